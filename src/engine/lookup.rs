//! Finds tables and files while a query is planned.
//!
//! A relation planner cannot see the session, but a table function that it calls can. This is that function.

use std::sync::Arc;

use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{TableReference, plan_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use super::{Failure, Result};
use crate::sources;

pub const NAME: &str = "__phenosql_lookup";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Table,
    Path,
    Meds,
}

impl Source {
    fn tag(self) -> Expr {
        lit(self as u8)
    }
}

pub fn scan(source: Source, name: &str, context: &dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let found = context.context_provider().get_table_function_source(NAME, vec![source.tag(), lit(name)]);
    let table = found.map_err(|error| match error {
        DataFusionError::Plan(message) => Failure::Invalid(message),
        other => Failure::Invalid(format!("cannot read '{name}': {}", other.strip_backtrace())),
    })?;
    let reference = if source == Source::Table { TableReference::parse_str(name) } else { TableReference::bare(name) };
    Ok(LogicalPlanBuilder::scan(reference, table, None)?.build()?)
}

#[derive(Debug)]
pub struct Lookup;

impl TableFunctionImpl for Lookup {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>, DataFusionError> {
        let [tag, Expr::Literal(name, _)] = arguments.exprs() else { return plan_err!("{NAME} is internal") };
        let (session, name) = (arguments.session(), name.to_string());
        wait_for(async {
            match [Source::Path, Source::Meds].into_iter().find(|source| source.tag() == *tag) {
                Some(Source::Path) => sources::open(session, &name).await,
                Some(_) => sources::open_meds(session, &name).await,
                None => table(session, &name).await,
            }
        })
    }
}

async fn table(session: &dyn Session, name: &str) -> Result<Arc<dyn TableProvider>, DataFusionError> {
    let defaults = &session.config_options().catalog;
    let full = TableReference::parse_str(name).resolve(&defaults.default_catalog, &defaults.default_schema);
    let schema = session.catalog_list().catalog(&full.catalog).and_then(|catalog| catalog.schema(&full.schema));
    let found = match schema {
        Some(schema) => schema.table(&full.table).await?,
        None => None,
    };
    found.map_or_else(|| plan_err!("table {name} not found; a path goes in single quotes"), Ok)
}

/// Planning is synchronous, and may be on a runtime's only thread, so the future gets a thread of its own.
fn wait_for<T: Send>(future: impl Future<Output = Result<T, DataFusionError>> + Send) -> Result<T, DataFusionError> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future);
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
