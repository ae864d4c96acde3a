//! The command's SQL and its drawings, for a program that wants results back.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use super::fitted::Ends;
use super::output::Keeper;
use super::script::{self, Statement};
pub use super::variables::Variable;
use super::variables::Variables;
use super::{Fault, diagnosis};
use crate::report::{Report, Section};

pub struct Answer {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    statement: Option<Statement>,
}

/// Runs every statement, and gives the last one's result.
pub async fn run(context: &SessionContext, text: &str, variables: &Variables) -> Result<Answer, Fault> {
    let mut last = Answer { schema: arrow::datatypes::Schema::empty().into(), batches: Vec::new(), statement: None };
    for statement in script::parse(text, 1, variables).map_err(|(_, fault)| fault)?.statements {
        last = match answer(context, &statement).await {
            Ok(answer) => answer,
            Err(error) => return Err(diagnosis::explain(error, &statement, context).await),
        };
    }
    Ok(last)
}

async fn answer(context: &SessionContext, statement: &Statement) -> Result<Answer> {
    let frame = super::replacing::execute(context, statement.clone().plan(&context.state()).await?).await?;
    let stream = frame.execute_stream().await?;
    let (schema, batches) = (stream.schema(), datafusion::physical_plan::common::collect(stream).await?);
    let schema = batches.first().map_or(schema, RecordBatch::schema);
    Ok(Answer { schema, batches, statement: Some(statement.clone()) })
}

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
