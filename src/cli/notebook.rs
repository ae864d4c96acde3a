//! Shows an [`Answer`] as the command would, for Python's notebooks and prompt.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use super::preview::Preview;
use crate::report::{Report, RowCollector, Section};
use crate::session::Answer;

impl Answer {
    /// Renders the answer as a section of a report, to go inside another page.
    pub async fn html(&self, context: &SessionContext) -> Result<String> {
        let Some(statement) = self.statement.as_ref().filter(|_| !self.schema.fields().is_empty()) else {
            return Ok(String::new());
        };
        let mut collector = RowCollector::new(&self.schema);
        self.batches.iter().for_each(|batch| collector.push(batch));
        let section =
            Section { caption: statement.caption.clone(), sql: statement.text().into(), rows: collector.rows()? };
        Report { sections: vec![section], is_fragment: true, ..Report::default() }.html(context).await
    }

    /// Renders the answer as the table that the REPL would print.
    pub fn text(&self) -> Result<String> {
        if self.schema.fields().is_empty() {
            return Ok(String::new());
        }
        let mut preview = Preview::new(20);
        self.batches.iter().for_each(|batch| preview.push(batch));
        preview.render(&self.schema, 120)
    }
}
