//! Runs a job as `phenosql` does, with each statement's heavy work done by the cluster.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, exec_err, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan, Statement};
use datafusion::prelude::SessionContext;
use futures::future::try_join_all;
use phenosql::Rewriter;
use phenosql::portable::{self, Current, Recipe, shared_tables};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::split::{is_shared, provider};
use crate::store::{Stored, private_folder};
use crate::{Failure, remote, task};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub scheduler: String,
    /// The job's own, within the shared one.
    pub folder: PathBuf,
    pub parts: usize,
}

/// Returns the job's exit code.
pub fn submit(scheduler: &str, shared: &Path, parts: usize, arguments: Vec<OsString>) -> Result<u8, Failure> {
    let folder = shared.canonicalize().and_then(|own| private_folder(&own));
    let folder = folder.map_err(|error| format!("cannot write to {}: {error}", shared.display()))?;
    let cluster = Cluster { scheduler: scheduler.into(), folder: folder.path().into(), parts };
    let rewriter = Rewriter(Box::new(move |context, plan| {
        let (wanted, dropped) = watch::channel(());
        let client = Client { cluster: cluster.clone(), context, dropped };
        Box::pin(async move {
            // Walks of a plan cannot await, so this one blocks a thread.
            let plan = SpawnedTask::spawn_blocking(move || client.rewrite(plan)).join_unwind().await;
            drop(wanted);
            plan.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
        })
    }));
    Ok(phenosql::cli::main([OsString::from("phenosql")].into_iter().chain(arguments), Some(rewriter)))
}

/// For one statement.
pub struct Client {
    pub cluster: Cluster,
    pub context: SessionContext,
    dropped: watch::Receiver<()>,
}

impl Client {
    fn rewrite(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(match plan {
            LogicalPlan::Statement(Statement::SetVariable(own)) => {
                return not_impl_err!("SET {} would not reach the cluster", own.variable);
            }
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) if needs_cluster(&table.input)? => {
                self.create(table)?
            }
            LogicalPlan::Copy(mut copy) if needs_cluster(&copy.input)? => {
                copy.input = Arc::new(remote::query(&self.cluster, self.without_calls(&copy.input)?)?);
                LogicalPlan::Copy(copy)
            }
            LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => plan,
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => plan,
            query if needs_cluster(&query)? => remote::query(&self.cluster, self.without_calls(&query)?)?,
            small => small,
        })
    }

    /// Gives a statement that finds the table there, and so does nothing.
    fn create(&self, mut table: CreateMemoryTable) -> Result<LogicalPlan> {
        if table.or_replace || !self.context.table_exist(table.name.clone())? {
            let plan = self.without_calls(&table.input)?;
            let stored = self.store(&Arc::clone(plan.schema()), vec![plan], 1)?;
            self.context.deregister_table(table.name.clone())?;
            self.context.register_table(table.name.clone(), stored.table(None)?)?;
            (table.if_not_exists, table.or_replace) = (true, false);
        }
        Ok(LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)))
    }

    /// Has Ballista run plans without calls, all at once, and keeps their rows together as `columns`.
    pub fn store(&self, columns: &DFSchema, plans: Vec<LogicalPlan>, parts: usize) -> Result<Stored> {
        let mut stored = Stored::create(&self.cluster.folder, columns)?;
        let queries = plans
            .into_iter()
            .map(async |plan| self.value(remote::query(&self.cluster, stored.writer(plan, parts)?)?).await);
        let files = self.wait(try_join_all(queries))?;
        stored.add(&files.concat());
        Ok(stored)
    }

    /// Keeps the rows of a plan that this process runs.
    pub fn store_here(&self, plan: LogicalPlan) -> Result<Stored> {
        let mut stored = Stored::create(&self.cluster.folder, plan.schema())?;
        stored.add(&self.wait(self.value(stored.writer(plan, 1)?))?);
        Ok(stored)
    }

    /// Has an executor run each plan, all at once, and keeps their rows together.
    pub fn perform(&self, plans: Vec<LogicalPlan>) -> Result<Stored> {
        let (stored, notices) = self.perform_quietly(plans)?;
        for (part, own) in (1..).zip(&notices) {
            let place = if notices.len() > 1 { format!(", part {part} of {}", notices.len()) } else { String::new() };
            for (function, message) in own.iter().filter_map(|notice| notice.split_once(": ")) {
                portable::notify(&self.context, &format!("{function}{place}"), message);
            }
        }
        Ok(stored)
    }

    /// With each plan's notices.
    pub fn perform_quietly(&self, plans: Vec<LogicalPlan>) -> Result<(Stored, Vec<Vec<String>>)> {
        let mut stored = Stored::create(&self.cluster.folder, plans[0].schema())?;
        let tasks = plans.into_iter().map(async |plan| {
            let query = remote::query(&self.cluster, task::running(stored.writer(plan, 1)?)?)?;
            task::outcome(&self.value(query).await?)
        });
        let (notices, files): (_, Vec<_>) = self.wait(try_join_all(tasks))?.into_iter().unzip();
        stored.add(&files.concat());
        Ok((stored, notices))
    }

    /// Of a plan that gives one.
    pub async fn value(&self, plan: LogicalPlan) -> Result<String> {
        task::only_value(&self.context.execute_logical_plan(plan).await?.collect().await?)
    }

    /// Until `work` ends or the statement is stopped.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut dropped = self.dropped.clone();
        Handle::current().block_on(async {
            tokio::select! {
                outcome = work => outcome,
                _ = dropped.changed() => exec_err!("stopped"),
            }
        })
    }
}

/// A plan that reads no file and calls no table function is small. Ballista cannot run a recursive one.
fn needs_cluster(plan: &LogicalPlan) -> Result<bool> {
    let (mut is_large, mut is_recursive) = (false, false);
    let mut note = |node: &LogicalPlan| {
        let reads_files =
            provider(node).is_some_and(|own| own.downcast_ref::<Current>().is_some() || is_shared(own.as_ref()));
        is_large |= reads_files || Recipe::of(node).is_some();
        is_recursive |= matches!(node, LogicalPlan::RecursiveQuery(_));
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(&mut note)?;
    for (_, rows) in shared_tables(plan, &|rows| Ok(rows.clone()))? {
        rows.apply_with_subqueries(&mut note)?;
    }
    Ok(is_large && !is_recursive)
}
