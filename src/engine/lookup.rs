//! Finds tables and files while a query is planned.
//!
//! DataFusion does not show the session to a relation planner, but does show it to a table function that the planner
//! calls. So we register an internal table function, which returns the session disguised as a table.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};

use super::arguments::Arguments;
use super::failure::{Failure, Result, fail};

pub const FUNCTION_NAME: &str = "__phenosql_lookup";

pub type Opening<'a> = BoxFuture<'a, Result<Arc<dyn TableProvider>>>;
/// Opens a path as a table. It is also given the call's constant arguments, which may hold options for reading.
pub type Opener = for<'a> fn(&'a dyn Session, &'a str, &'a Arguments) -> Opening<'a>;

/// Plans a scan of the files at `path`.
pub fn scan_files(
    open: Opener,
    path: &str,
    arguments: &Arguments,
    context: &dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let session = session(context)?;
    let table = wait_for(open(&session, path, arguments)).map_err(|failure| match failure {
        Failure::Upstream(DataFusionError::Plan(message)) => Failure::Invalid(message),
        Failure::Upstream(DataFusionError::Execution(message)) => Failure::BadData(message),
        other => other,
    })?;
    Ok(LogicalPlanBuilder::scan(TableReference::bare(path), provider_as_source(table), None)?.build()?)
}

/// Plans a scan of a table or a view in the catalog.
pub fn scan_table(name: TableReference, context: &dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let table = match session(context)?.schema_for_ref(name.clone()) {
        Ok(schema) => wait_for(schema.table(name.table()))?,
        Err(_) => None,
    };
    let Some(table) = table else { fail!("table {name} not found; a path goes in single quotes") };
    Ok(LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?)
}

/// The tables and views that need no qualifier, in order of name.
pub async fn tables(context: &SessionContext) -> Result<Vec<(String, Arc<dyn TableProvider>)>, DataFusionError> {
    let schema = context.state().schema_for_ref("")?;
    let mut tables = Vec::new();
    for name in schema.table_names() {
        tables.extend(schema.table(&name).await?.map(|table| (name, table)));
    }
    tables.sort_by(|(left, _), (right, _)| left.cmp(right));
    Ok(tables)
}

fn session(context: &dyn RelationPlannerContext) -> Result<SessionState> {
    let carrier: Arc<dyn Any> =
        source_as_provider(&context.context_provider().get_table_function_source(FUNCTION_NAME, vec![])?)?;
    let Some(SessionCarrier(state)) = carrier.downcast_ref() else { fail!("{FUNCTION_NAME} has been replaced") };
    Ok(state.clone())
}

/// Blocks until `future` is done. Planning is synchronous and may be on a runtime's only thread, so the future runs on
/// another runtime. That one is never shut down, because the connections that it opens to an object store are reused.
fn wait_for<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can be started")
    });
    std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The internal table function.
#[derive(Debug)]
pub struct SessionLookup;

impl TableFunctionImpl for SessionLookup {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>, DataFusionError> {
        let state = arguments.session().as_any().downcast_ref::<SessionState>();
        Ok(Arc::new(SessionCarrier(
            state.ok_or_else(|| plan_datafusion_err!("the session is not DataFusion's own"))?.clone(),
        )))
    }
}

/// The table that it returns, which holds the session and cannot be scanned.
#[derive(Debug)]
struct SessionCarrier(SessionState);

#[async_trait]
impl TableProvider for SessionCarrier {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        plan_err!("{FUNCTION_NAME} is internal")
    }
}
