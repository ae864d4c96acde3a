//! Runs plans on behalf of one statement, and stores their rows in the shared folder.
//!
//! A plan can run in three places: as Ballista's own distributed query, whole on one executor, or in this process.

use datafusion::common::{DFSchema, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use futures::future::try_join_all;
use phenosql::portable;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::remote::{self, Cluster};
use crate::store::StoredTable;
use crate::task;

/// The methods of a client block until their plans have run, or until the statement is stopped.
pub struct Client {
    pub cluster: Cluster,
    pub context: SessionContext,
    /// The sender of this channel is dropped when the statement is stopped.
    pub cancelled: watch::Receiver<()>,
}

impl Client {
    /// Has Ballista run `plans` concurrently, and stores all their rows as one table, divided by patient into `parts`.
    /// The plans must not call table functions.
    pub fn store_remotely(&self, columns: &DFSchema, plans: Vec<LogicalPlan>, parts: usize) -> Result<StoredTable> {
        let mut stored = StoredTable::create(&self.cluster.folder, columns)?;
        let queries = plans
            .into_iter()
            .map(async |plan| self.execute(remote::query(&self.cluster, stored.write_plan(plan, parts)?)?).await);
        let files = self.wait(try_join_all(queries))?;
        stored.add_files(&files.concat());
        Ok(stored)
    }

    /// Runs `plan` in this process, and stores its rows.
    pub fn store_locally(&self, plan: LogicalPlan) -> Result<StoredTable> {
        let mut stored = StoredTable::create(&self.cluster.folder, plan.schema())?;
        stored.add_files(&self.single_value(stored.write_plan(plan, 1)?)?);
        Ok(stored)
    }

    /// Runs each plan whole on an executor, concurrently, and stores all their rows as one table. Their notices are
    /// passed on to the user.
    pub fn run_tasks(&self, plans: Vec<LogicalPlan>) -> Result<StoredTable> {
        let (stored, notices_by_task) = self.run_tasks_quietly(plans)?;
        let task_count = notices_by_task.len();
        for (part, notices) in (1..).zip(&notices_by_task) {
            let suffix = if task_count > 1 { format!(", part {part} of {task_count}") } else { String::new() };
            for (function, message) in notices.iter().filter_map(|notice| notice.split_once(": ")) {
                portable::notify(&self.context, &format!("{function}{suffix}"), message);
            }
        }
        Ok(stored)
    }

    /// Runs plans as [`Self::run_tasks`] does, but returns each task's notices instead of passing them on.
    pub fn run_tasks_quietly(&self, plans: Vec<LogicalPlan>) -> Result<(StoredTable, Vec<Vec<String>>)> {
        let mut stored = StoredTable::create(&self.cluster.folder, plans[0].schema())?;
        let tasks = plans.into_iter().map(async |plan| {
            let query = remote::query(&self.cluster, task::wrap(stored.write_plan(plan, 1)?)?)?;
            task::parse_outcome(&self.execute(query).await?)
        });
        let (notices, files): (_, Vec<_>) = self.wait(try_join_all(tasks))?.into_iter().unzip();
        stored.add_files(&files.concat());
        Ok((stored, notices))
    }

    /// Runs a plan that returns one value, and returns the value as text.
    pub fn single_value(&self, plan: LogicalPlan) -> Result<String> {
        self.wait(self.execute(plan))
    }

    async fn execute(&self, plan: LogicalPlan) -> Result<String> {
        task::single_value(&self.context.execute_logical_plan(plan).await?.collect().await?)
    }

    /// Blocks until `work` ends or the statement is stopped.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut cancelled = self.cancelled.clone();
        Handle::current().block_on(async {
            tokio::select! {
                outcome = work => outcome,
                _ = cancelled.changed() => exec_err!("stopped"),
            }
        })
    }
}
