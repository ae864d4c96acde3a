//! The last steps on an optimised plan, before the host's planner makes it physical.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, TableScan, when};
use datafusion::physical_plan::ExecutionPlan;

use super::kernels::{CAST, DIVIDE, REQUIRE, SCALE_INTERVAL};
use super::null_keys;
use super::optimizer::{Keyless, extremes};
use super::plans::contains;
use super::shared::Shared;

#[derive(Debug)]
pub struct Planner {
    pub host: Arc<dyn QueryPlanner + Send + Sync>,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        // A shared table that another one reads comes first, so that it is ready when the other is planned.
        let mut tables = Vec::new();
        for (shared, rows) in shared_tables(plan, &|rows| session.optimize(rows))? {
            let source = lower(rows, &tables)?;
            let table = shared.for_one_run(self.host.create_physical_plan(&source, session).await?)?;
            tables.push((shared, table));
        }
        self.host.create_physical_plan(&lower(plan.clone(), &tables)?, session).await
    }
}

/// Lists the shared tables that `plan` reads, each with its optimised plan. Each comes after those that it reads
/// itself.
pub fn shared_tables(
    plan: &LogicalPlan,
    optimize: &dyn Fn(&LogicalPlan) -> Result<LogicalPlan>,
) -> Result<Vec<(Arc<Shared>, LogicalPlan)>> {
    let mut found = Vec::new();
    find_shared(plan, optimize, &mut found).map(|()| found)
}

fn find_shared(
    plan: &LogicalPlan,
    optimize: &dyn Fn(&LogicalPlan) -> Result<LogicalPlan>,
    found: &mut Vec<(Arc<Shared>, LogicalPlan)>,
) -> Result<()> {
    let walk = plan.apply_with_subqueries(|node| {
        if let Some(shared) = Shared::scanned_by(node)
            && !found.iter().any(|(known, _)| Arc::ptr_eq(known, &shared))
        {
            let rows = optimize(&shared.plan)?;
            find_shared(&rows, optimize, found)?;
            found.push((shared, rows));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    walk.map(drop)
}

/// Replaces each scan of a shared plan with a scan of the table that `tables` gives for it.
pub fn reading(plan: LogicalPlan, tables: &[(Arc<Shared>, Arc<dyn TableProvider>)]) -> Result<LogicalPlan> {
    let replaced = plan.transform_up_with_subqueries(|node| {
        let table =
            Shared::scanned_by(&node).and_then(|shared| tables.iter().find(|(known, _)| Arc::ptr_eq(known, &shared)));
        Ok(match (node, table) {
            (LogicalPlan::TableScan(scan), Some((_, table))) => Transformed::yes(LogicalPlan::TableScan(TableScan {
                source: provider_as_source(Arc::clone(table)),
                ..scan
            })),
            (other, _) => Transformed::no(other),
        })
    });
    replaced.data()
}

fn lower(plan: LogicalPlan, tables: &[(Arc<Shared>, Arc<dyn TableProvider>)]) -> Result<LogicalPlan> {
    let lowered = reading(plan, tables)?.transform_up_with_subqueries(|node| {
        Ok(Transformed::yes(match node {
            LogicalPlan::Join(join) => LogicalPlan::Join(null_keys::as_keys(join)?),
            LogicalPlan::Filter(mut filter) => {
                filter.predicate = guarded(filter.predicate)?;
                LogicalPlan::Filter(filter)
            }
            LogicalPlan::Aggregate(aggregate) => extremes::of_ranks(aggregate)?,
            _ => Keyless::removed(node),
        }))
    });
    lowered.data()
}

/// DataFusion computes every part of `n <> 0 AND total / n > 1` for every row. Here a part that can fail is computed only
/// for the rows that pass the parts before it, and all those that cannot fail.
fn guarded(condition: Expr) -> Result<Expr> {
    let (risky, safe): (Vec<_>, Vec<_>) = split_conjunction_owned(condition.clone()).into_iter().partition(can_fail);
    if risky.is_empty() || condition.is_volatile() {
        return Ok(condition);
    }
    let guard = conjunction(safe);
    let mut tests = guard.clone().into_iter().chain(risky).rev();
    let last = tests.next().expect("one test is risky");
    let in_turn = tests.try_fold(last, |later, earlier| when(earlier, later).end())?;
    // The safe parts also stand alone, where a scan can use them.
    Ok(guard.map_or(in_turn.clone(), |guard| guard.and(in_turn)))
}

fn can_fail(test: &Expr) -> bool {
    contains(test, |part| match part {
        Expr::BinaryExpr(binary) => {
            matches!(binary.op, Operator::Divide | Operator::Modulo) && binary.right.as_literal().is_none()
        }
        Expr::ScalarFunction(call)
            if matches!(call.name(), "sqrt" | "power" | "to_date" | "to_timestamp" | "__strptime") =>
        {
            true
        }
        _ => [CAST, DIVIDE, REQUIRE, SCALE_INTERVAL].iter().any(|kernel| kernel.arguments_in(part).is_some()),
    })
}
