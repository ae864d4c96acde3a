//! `--check`: plans a statement in full, and leaves behind only the columns that later ones will look for.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{DdlStatement, EmptyRelation, LogicalPlan};

use crate::session::Session;
use crate::session::script::Statement;
use crate::sources::Rehearsal;

pub async fn rehearse(session: &Session, statement: &Statement) -> Result<()> {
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
            let rehearsal: Arc<Rehearsal> = state.config().get_extension().unwrap_or_default();
            let columns = read_back(copy, state.optimize(&copy.input)?.schema().as_arrow());
            rehearsal.pretend_written(&copy.output_url, columns);
        }
        _ => {}
    }
    // This makes tables and views, and only plans a query or a write.
    context.execute_logical_plan(plan).await?.create_physical_plan().await.map(drop)
}

fn read_back(copy: &CopyTo, written: &Schema) -> SchemaRef {
    let fields = written.fields().iter().map(|own| {
        let data_type = if copy.partition_by.contains(own.name()) { &DataType::Utf8 } else { own.data_type() };
        Field::new(own.name().to_lowercase(), data_type.clone(), true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
