//! An answer as the command would show it, for a notebook.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use super::fitted::Ends;
use super::output::Keeper;
use crate::report::{Report, Section};
use crate::session::Answer;

impl Answer {
    /// Its section of a report, to go within another page.
    pub async fn html(&self, context: &SessionContext) -> Result<String> {
        let Some(statement) = self.statement.as_ref().filter(|_| !self.schema.fields().is_empty()) else {
            return Ok(String::new());
        };
        let mut keeper = Keeper::new(&self.schema);
        self.batches.iter().for_each(|batch| keeper.push(batch));
        let section =
            Section { caption: statement.caption.clone(), sql: statement.text().into(), rows: keeper.rows()? };
        Report { sections: vec![section], is_fragment: true, ..Report::default() }.html(context).await
    }

    /// As the prompt would show it.
    pub fn text(&self) -> Result<String> {
        if self.schema.fields().is_empty() {
            return Ok(String::new());
        }
        let mut ends = Ends::new(20);
        self.batches.iter().for_each(|batch| ends.push(batch));
        ends.render(&self.schema, 120)
    }
}
