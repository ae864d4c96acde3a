//! Implements `--check`, which plans each statement in full without running it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{DdlStatement, EmptyRelation, LogicalPlan};

use crate::session::Session;
use crate::session::script::Statement;
use crate::sources::DryRunOutputs;

/// Plans `statement`. A table or file that it would write is left with its columns but no rows, so that later statements
/// can be planned against it.
pub async fn dry_run(session: &Session, statement: &Statement) -> Result<()> {
    let context = session.context();
    let state = context.state();
    let mut plan = session.plan(statement).await?;
    match &mut plan {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
            let optimized = state.optimize(&table.input)?;
            state.create_physical_plan(&table.input).await?;
            let no_rows = EmptyRelation { produce_one_row: false, schema: Arc::clone(optimized.schema()) };
            table.input = Arc::new(LogicalPlan::EmptyRelation(no_rows));
        }
        LogicalPlan::Copy(copy) => {
            let planned_files: Arc<DryRunOutputs> = state.config().get_extension().unwrap_or_default();
            let columns = schema_when_read(copy, state.optimize(&copy.input)?.schema().as_arrow());
            planned_files.pretend_written(&copy.output_url, columns);
        }
        _ => {}
    }
    // This makes tables and views, and only plans a query or a write.
    context.execute_logical_plan(plan).await?.create_physical_plan().await.map(drop)
}

/// Returns the columns that reading the output of `copy` would give.
fn schema_when_read(copy: &CopyTo, written: &Schema) -> SchemaRef {
    let fields = written.fields().iter().map(|field| {
        let data_type = if copy.partition_by.contains(field.name()) { &DataType::Utf8 } else { field.data_type() };
        Field::new(field.name().to_lowercase(), data_type.clone(), true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
