//! Finds tables and files while a query is planned.
//!
//! A relation planner cannot see the session, but a table function that it calls can. Ours hands the session back.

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

use super::{Arguments, Failure, Result, fail};

pub const NAME: &str = "__phenosql_lookup";

pub type Opening<'a> = BoxFuture<'a, Result<Arc<dyn TableProvider>>>;
/// Opens a path, with a call's other arguments.
pub type Opener = for<'a> fn(&'a dyn Session, &'a str, &'a Arguments) -> Opening<'a>;

pub const ANY_FILES: Opener = |session, path, _| Box::pin(async { Ok(crate::sources::open(session, path).await?) });

pub fn files(open: Opener, path: &str, with: &Arguments, context: &dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let session = session(context)?;
    let table = wait_for(open(&session, path, with)).map_err(|failure| match failure {
        Failure::Upstream(DataFusionError::Plan(message)) => Failure::Invalid(message),
        Failure::Upstream(DataFusionError::Execution(message)) => Failure::BadData(message),
        other => other,
    })?;
    Ok(LogicalPlanBuilder::scan(TableReference::bare(path), provider_as_source(table), None)?.build()?)
}

pub fn table(name: TableReference, context: &dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let found = match session(context)?.schema_for_ref(name.clone()) {
        Ok(schema) => wait_for(schema.table(name.table()))?,
        Err(_) => None,
    };
    let Some(table) = found else { fail!("table {name} not found; a path goes in single quotes") };
    Ok(LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?)
}

/// The tables and views that need no qualifier, in order of name.
pub async fn tables(context: &SessionContext) -> Result<Vec<(String, Arc<dyn TableProvider>)>, DataFusionError> {
    let (schema, mut found) = (context.state().schema_for_ref("")?, Vec::new());
    for name in schema.table_names() {
        found.extend(schema.table(&name).await?.map(|table| (name, table)));
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

fn session(context: &dyn RelationPlannerContext) -> Result<SessionState> {
    let carrier: Arc<dyn Any> =
        source_as_provider(&context.context_provider().get_table_function_source(NAME, vec![])?)?;
    let Some(Carrier(state)) = carrier.downcast_ref() else { fail!("{NAME} has been replaced") };
    Ok(state.clone())
}

/// Planning is synchronous, and may be on a runtime's only thread. The runtime here outlives the call, as the
/// connections that it opens to an object store do.
fn wait_for<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can be started")
    });
    std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[derive(Debug)]
pub struct Lookup;

impl TableFunctionImpl for Lookup {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>, DataFusionError> {
        let state = arguments.session().as_any().downcast_ref::<SessionState>();
        Ok(Arc::new(Carrier(state.ok_or_else(|| plan_datafusion_err!("the session is not DataFusion's own"))?.clone())))
    }
}

#[derive(Debug)]
struct Carrier(SessionState);

#[async_trait]
impl TableProvider for Carrier {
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
        plan_err!("{NAME} is internal")
    }
}
