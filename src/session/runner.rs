//! Plans and runs the statements of a script, one after another.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::common::collect;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use futures::future::BoxFuture;

use super::fault::Fault;
use super::statement::Statement;
use super::variables::Variables;
use super::{diagnosis, script, tables};
use crate::engine::{blaming_damaged_files, default_memory_limit};
use crate::{context, dialect};

/// Runs scripts in phenosql's SQL. Its tables and views last as long as it and its clones do.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), phenosql::Fault> {
/// let session = phenosql::Session::new();
/// let rows = session.sql("CREATE TABLE e AS FROM simulate_ehr(10); SELECT DISTINCT patient_id FROM e").await?;
/// assert_eq!(rows.count().await?, 10);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
}

/// The whole result of a script's last statement.
pub struct Answer {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    pub(crate) statement: Option<Statement>,
}

pub type Rewritten = BoxFuture<'static, Result<LogicalPlan>>;

/// A hook among a session's settings. It is given each statement's plan, and returns the plan to run in its place. The
/// cluster uses one to send work to its executors.
pub struct Rewriter(pub Box<dyn Fn(SessionContext, LogicalPlan) -> Rewritten + Send + Sync>);

impl Session {
    /// Makes a session with a thread for each core, and a memory limit that follows the machine's or the container's
    /// memory.
    pub fn new() -> Self {
        Self::with_config(SessionConfig::new(), resources(None).unwrap_or_default())
    }

    /// Makes a session with your own settings and resources.
    pub fn with_config(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Self {
        Self { context: context::session_with(config, runtime) }
    }

    /// Makes a session on a context of your own, to which it adds the functions and the dialect.
    pub fn on(context: SessionContext) -> Self {
        context::register(&context);
        Self { context }
    }

    /// The DataFusion context, for registering tables and for DataFrames. SQL text that is given to it directly is
    /// parsed as DataFusion's SQL, not ours.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Runs a script, and gives its last statement's rows to be collected or streamed. A write is done on return,
    /// whether or not its count of rows is read.
    pub async fn sql(&self, text: &str) -> Result<DataFrame, Fault> {
        match self.run_to_last(text, &[]).await? {
            Some((write, count)) if matches!(count.logical_plan(), LogicalPlan::Copy(_) | LogicalPlan::Dml(_)) => {
                Ok(self.context.read_batches(self.answer(write, count).await?.batches)?)
            }
            Some((_, rows)) => Ok(rows),
            None => Ok(self.context.read_empty()?.limit(0, Some(0))?),
        }
    }

    /// Runs a whole script, with a value for each `$name` in it. Dropping the future stops the work.
    pub async fn run(&self, text: &str, variables: &Variables) -> Result<Answer, Fault> {
        match self.run_to_last(text, variables).await? {
            Some((statement, rows)) => self.answer(statement, rows).await,
            None => Ok(Answer { schema: Schema::empty().into(), batches: Vec::new(), statement: None }),
        }
    }

    /// Parses the whole script, runs every statement but the last to its end, and returns the last with its unread
    /// rows.
    async fn run_to_last(&self, text: &str, variables: &Variables) -> Result<Option<(Statement, DataFrame)>, Fault> {
        let mut last = None;
        for statement in script::parse(text, 1, variables).map_err(|(_, fault)| fault)?.statements {
            if let Some((earlier, rows)) = last.take() {
                self.answer(earlier, rows).await?;
            }
            let started = async { self.start(self.plan(&statement).await?).await };
            let rows = self.explaining(&statement, blaming_damaged_files(&self.context, started).await).await?;
            last = Some((statement, rows));
        }
        Ok(last)
    }

    /// Reads all the rows of a statement that has been started.
    async fn answer(&self, statement: Statement, rows: DataFrame) -> Result<Answer, Fault> {
        let collected = blaming_damaged_files(&self.context, async {
            let stream = rows.execute_stream().await?;
            Ok((stream.schema(), collect(stream).await?))
        });
        let (planned_schema, batches) = self.explaining(&statement, collected.await).await?;
        let schema = batches.first().map_or(planned_schema, RecordBatch::schema);
        Ok(Answer { schema, batches, statement: Some(statement) })
    }

    pub(crate) async fn plan(&self, statement: &Statement) -> Result<LogicalPlan> {
        dialect::plan(statement.syntax()?, self.context.state()).await
    }

    /// Makes a table or a view at once. A query or a write runs when its rows are read.
    pub(crate) async fn start(&self, mut plan: LogicalPlan) -> Result<DataFrame> {
        if let Some(rewriter) = self.context.copied_config().get_extension::<Rewriter>() {
            plan = rewriter.0(self.context.clone(), plan).await?;
        }
        tables::execute(&self.context, plan).await
    }

    /// Turns an error of `statement` into one that shows its place, and the name that may have been meant.
    pub(crate) async fn explaining<T>(&self, statement: &Statement, outcome: Result<T>) -> Result<T, Fault> {
        match outcome {
            Ok(value) => Ok(value),
            Err(error) => Err(diagnosis::explain(error, statement, &self.context).await),
        }
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

/// Makes the runtime for a session, with a memory limit in bytes or else the default one. A job may write to a folder
/// and then read it, so listings of folders are never cached.
pub fn resources(memory_limit: Option<usize>) -> Result<Arc<RuntimeEnv>> {
    let memory_limit = memory_limit.unwrap_or_else(default_memory_limit);
    RuntimeEnvBuilder::new().with_object_list_cache_limit(0).with_memory_limit(memory_limit, 1.0).build_arc()
}
