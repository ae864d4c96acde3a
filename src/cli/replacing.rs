//! DataFusion's `CREATE OR REPLACE TABLE` drops the old table before it has made the new one.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};

/// As `execute_logical_plan`, but the old table stands if the statement fails or is stopped.
pub async fn execute(context: &SessionContext, plan: LogicalPlan) -> Result<DataFrame> {
    let mut _old = None;
    if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(created)) = &plan
        && let Ok(table) = context.table_provider(created.name.clone()).await
    {
        _old = Some(Old { context, name: created.name.clone(), table });
    }
    context.execute_logical_plan(plan).await
}

struct Old<'a> {
    context: &'a SessionContext,
    name: TableReference,
    table: Arc<dyn TableProvider>,
}

impl Drop for Old<'_> {
    fn drop(&mut self) {
        // This is refused if the new table is there.
        drop(self.context.register_table(self.name.clone(), Arc::clone(&self.table)));
    }
}
