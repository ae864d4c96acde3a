//! The `submit` command. It runs a job as `phenosql` does, but rewrites each statement's plan so that the cluster does
//! the heavy work.

use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan, Statement};
use phenosql::Rewriter;
use phenosql::portable::{Current, Recipe, shared_tables};
use tokio::sync::watch;

use crate::client::Client;
use crate::remote::{self, Cluster};
use crate::split::{is_on_shared_disk, scanned_table};
use crate::store::private_folder;

/// Runs `phenosql` with `arguments`, and returns its exit code.
pub fn submit(scheduler: &str, shared: &Path, parts: usize, arguments: Vec<OsString>) -> Result<u8, Box<dyn Error>> {
    let folder = shared.canonicalize().and_then(|shared| private_folder(&shared));
    let folder = folder.map_err(|error| format!("cannot write to {}: {error}", shared.display()))?;
    let cluster = Cluster { scheduler: scheduler.into(), folder: folder.path().into(), parts };
    let rewriter = Rewriter(Box::new(move |context, plan| {
        // Stopping the statement drops the future below, and with it the sender, which ends the client's waits.
        let (cancel_on_drop, cancelled) = watch::channel(());
        let client = Client { cluster: cluster.clone(), context, cancelled };
        Box::pin(async move {
            // A traversal of a plan cannot await, so it blocks a thread of its own.
            let plan = SpawnedTask::spawn_blocking(move || rewrite(&client, plan)).join_unwind().await;
            drop(cancel_on_drop);
            plan.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
        })
    }));
    Ok(phenosql::cli::main([OsString::from("phenosql")].into_iter().chain(arguments), Some(rewriter)))
}

/// Returns the plan that this process runs in place of `plan`.
fn rewrite(client: &Client, plan: LogicalPlan) -> Result<LogicalPlan> {
    let on_cluster = |query: &LogicalPlan| remote::query(&client.cluster, client.without_calls(query)?);
    Ok(match plan {
        LogicalPlan::Statement(Statement::SetVariable(set)) => {
            return not_impl_err!("SET {} would not reach the cluster", set.variable);
        }
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) if needs_cluster(&table.input)? => {
            create_table(client, table)?
        }
        LogicalPlan::Copy(mut copy) if needs_cluster(&copy.input)? => {
            copy.input = Arc::new(on_cluster(&copy.input)?);
            LogicalPlan::Copy(copy)
        }
        LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => plan,
        LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => plan,
        query if needs_cluster(&query)? => on_cluster(&query)?,
        local_query => local_query,
    })
}

/// Stores the table in the shared folder and registers it. Returns a `CREATE TABLE IF NOT EXISTS`, which does nothing.
fn create_table(client: &Client, mut table: CreateMemoryTable) -> Result<LogicalPlan> {
    if table.or_replace || !client.context.table_exist(table.name.clone())? {
        let plan = client.without_calls(&table.input)?;
        let stored = client.store_remotely(&Arc::clone(plan.schema()), vec![plan], 1)?;
        client.context.deregister_table(table.name.clone())?;
        client.context.register_table(table.name.clone(), stored.table(None)?)?;
        table.if_not_exists = true;
        table.or_replace = false;
    }
    Ok(LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)))
}

/// A plan that reads no file and calls no table function is small enough to run here. A recursive one must run here,
/// because Ballista cannot run it.
fn needs_cluster(plan: &LogicalPlan) -> Result<bool> {
    let mut is_large = false;
    let mut is_recursive = false;
    let mut visit = |node: &LogicalPlan| {
        let reads_files = scanned_table(node)
            .is_some_and(|table| table.downcast_ref::<Current>().is_some() || is_on_shared_disk(table.as_ref()));
        is_large |= reads_files || Recipe::of(node).is_some();
        is_recursive |= matches!(node, LogicalPlan::RecursiveQuery(_));
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(&mut visit)?;
    for (_, definition) in shared_tables(plan, &|definition| Ok(definition.clone()))? {
        definition.apply_with_subqueries(&mut visit)?;
    }
    Ok(is_large && !is_recursive)
}
