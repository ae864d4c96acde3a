//! Runs `CREATE TABLE … AS` in DataFusion's place. DataFusion drops the old table before it has made the new one, and
//! fails where it has wrongly inferred that a column is never null.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect_partitioned;
use datafusion::prelude::{DataFrame, SessionContext};

/// As `execute_logical_plan`, but an old table stands if the statement that would replace it fails or is stopped.
pub async fn execute(context: &SessionContext, plan: LogicalPlan) -> Result<DataFrame> {
    if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) = &plan
        && !matches!(*table.input, LogicalPlan::EmptyRelation(_))
        && ((table.or_replace && !table.if_not_exists) || !context.table_exist(table.name.clone())?)
    {
        let query = context.state().create_physical_plan(&table.input).await?;
        let inferred = query.schema();
        let nullable_fields: Vec<_> =
            inferred.fields().iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        let schema = Arc::new(Schema::new_with_metadata(nullable_fields, inferred.metadata().clone()));
        let mut partitions = collect_partitioned(query, context.task_ctx()).await?;
        for batch in partitions.iter_mut().flatten() {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            *batch = RecordBatch::try_new_with_options(Arc::clone(&schema), batch.columns().to_vec(), &options)?;
        }
        let stored = MemTable::try_new(schema, partitions)?
            .with_constraints(table.constraints.clone())
            .with_column_defaults(table.column_defaults.iter().cloned().collect());
        context.deregister_table(table.name.clone())?;
        context.register_table(table.name.clone(), Arc::new(stored))?;
        return Ok(DataFrame::new(context.state(), LogicalPlanBuilder::empty(false).build()?));
    }
    context.execute_logical_plan(plan).await
}
