//! Runs the calls in a plan as tasks, and leaves scans of their results.
//!
//! A function that takes each patient alone gets a task for each part of the patients. A chain of them stays in those
//! tasks, so graphs are never written down. Any other function is one task.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count_distinct;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, col};
use phenosql::portable::{Current, FEWEST_TO_REFUSE, Keyless, Recipe, reading, shared_tables};

use crate::client::Client;
use crate::remote;

impl Client {
    pub fn without_calls(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.optimized(plan)?;
        // Rows that the query must see alike wherever it reads them are stored first.
        let mut stored = Vec::new();
        for (shared, rows) in shared_tables(&plan, &|rows| self.optimized(rows))? {
            let rows = self.settle(reading(rows, &stored)?, false)?;
            let table = self.store(&Arc::clone(rows.schema()), vec![rows], 1)?.table(None)?;
            stored.push((shared, table));
        }
        self.settle(reading(plan, &stored)?, false)
    }

    /// Filters and projections pass into calls here. Ballista's sessions hide keys again where they must.
    fn optimized(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.context.state().optimize(&self.with_files_as_they_are(plan.clone())?)?;
        plan.transform_up_with_subqueries(|node| Ok(Transformed::yes(Keyless::removed(node)))).data()
    }

    fn with_files_as_they_are(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            let table = provider(&node);
            let (LogicalPlan::TableScan(scan), Some(current)) =
                (&node, table.as_ref().and_then(|own| own.downcast_ref::<Current>()))
            else {
                return Ok(Transformed::no(node));
            };
            let table = provider_as_source(self.wait(current.portable(&self.context.state()))?);
            LogicalPlanBuilder::scan(scan.table_name.clone(), table, scan.projection.clone())?
                .build()
                .map(Transformed::yes)
        })
        .data()
    }

    /// Graphs are kept for a task to make, since they are many times the size of their events.
    fn settle(&self, plan: LogicalPlan, keeps_graphs: bool) -> Result<LogicalPlan> {
        plan.transform_down_with_subqueries(|node| {
            let stored = match Recipe::of(&node) {
                Some(call) if keeps_graphs && call.function.name == "temporal_graph" => {
                    return Ok(Transformed::no(node));
                }
                Some(call) => self.perform(self.tasks(call, &node)?)?,
                None if is_beyond_ballista(&node) => self
                    .perform(vec![node.map_children(|input| self.settle(input, false).map(Transformed::yes))?.data])?,
                // Ballista 55 can lose a branch of a union, or wait for it for ever.
                None if matches!(node, LogicalPlan::Union(_)) => {
                    let branches = node.inputs().into_iter().map(|own| self.settle(own.clone(), false));
                    self.store(node.schema(), branches.collect::<Result<_>>()?, 1)?
                }
                None if is_only_here(&node) => self.store_here(node)?,
                None => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::new(stored.plan(None)?, true, TreeNodeRecursion::Jump))
        })
        .data()
    }

    fn tasks(&self, call: Recipe, node: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
        match self.cluster.parts {
            2.. if is_divisible(node) && !self.lists_few(&call, node)? => self.divide(node),
            2.. if let Some(tasks) = self.fit_in_parts(&call, node)? => Ok(tasks),
            _ => Ok(vec![
                call.applied_to(node.inputs().into_iter().map(|own| self.for_one_task(own)).collect::<Result<_>>()?)?,
            ]),
        }
    }

    /// A prediction refuses an input with nothing for its `patients`, unless they are few. In parts, they could all be few.
    fn lists_few(&self, call: &Recipe, node: &LogicalPlan) -> Result<bool> {
        let Some(at) = call.relations.iter().position(|name| name == "patients") else { return Ok(false) };
        let patients = LogicalPlanBuilder::new(self.settle(node.inputs()[at].clone(), false)?);
        let count = patients.aggregate([] as [Expr; 0], [count_distinct(col("patient_id"))])?.build()?;
        let count = self.wait(self.value(remote::query(&self.cluster, count)?))?;
        Ok(count.parse().is_ok_and(|count: usize| count < FEWEST_TO_REFUSE * self.cluster.parts))
    }

    pub fn for_one_task(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.settle(plan.clone(), true)
    }

    /// A plan for each part of the patients.
    pub fn divide(&self, plan: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
        let parts = self.cluster.parts;
        if !is_divisible(plan) {
            let stored = self.store(plan.schema(), vec![self.settle(plan.clone(), false)?], parts)?;
            return (0..parts).map(|part| stored.plan(Some(part))).collect();
        }
        let divided = |input: &LogicalPlan| match input.schema().has_column_with_unqualified_name("patient_id") {
            true => self.divide(input),
            // Stored, so that every task sees the same model.
            false => Ok(vec![self.store_here(self.settle(input.clone(), false)?)?.plan(None)?; parts]),
        };
        let inputs = plan.inputs().into_iter().map(divided).collect::<Result<Vec<_>>>()?;
        (0..parts)
            .map(|part| plan.with_new_exprs(plan.expressions(), inputs.iter().map(|own| own[part].clone()).collect()))
            .collect()
    }
}

/// Whether it is a call that takes each patient alone, or does to such a call's rows only what leaves them with their patient.
fn is_divisible(plan: &LogicalPlan) -> bool {
    let is_plain = |expr: &Expr| {
        let reaches_out =
            |own: &Expr| Ok(matches!(own, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)));
        !expr.is_volatile() && matches!(expr.exists(reaches_out), Ok(false))
    };
    let keeps_id = |expr: &Expr| {
        expr.qualified_name().1 != "patient_id"
            || matches!(expr.clone().unalias_nested().data, Expr::Column(own) if own.name == "patient_id")
    };
    match plan {
        LogicalPlan::SubqueryAlias(own) => is_divisible(&own.input),
        LogicalPlan::Filter(own) => is_plain(&own.predicate) && is_divisible(&own.input),
        LogicalPlan::Projection(own) => {
            own.expr.iter().all(|expr| is_plain(expr) && keeps_id(expr)) && is_divisible(&own.input)
        }
        _ if Recipe::of(plan).is_some_and(|call| call.is_by_patient()) => {
            let id_type = |input: &LogicalPlan| {
                Some(input.schema().field_with_unqualified_name("patient_id").ok()?.data_type().clone())
            };
            let Some(first) = plan.inputs().first().copied().and_then(id_type) else { return false };
            // Ids of two kinds can be equal and yet be spelled differently.
            let mut others = plan.inputs().into_iter().filter_map(id_type);
            others.all(|own| (own.is_integer() && first.is_integer()) || (own.is_string() && first.is_string()))
        }
        _ => false,
    }
}

/// CSV, tables in memory and object stores are this process's to read. An empty relation would lose its columns on the way.
fn is_only_here(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(own) => !own.schema.fields().is_empty(),
        _ => provider(plan).is_some_and(|own| !is_shared(own.as_ref())),
    }
}

/// Its stages would lose a window's `FILTER` or `IGNORE NULLS`. In a join that it cannot divide by a key, each task would
/// decide alone which rows have no match, and one with a further condition can panic.
fn is_beyond_ballista(plan: &LogicalPlan) -> bool {
    let is_qualified = |expr: &Expr| {
        Ok(
            matches!(expr, Expr::WindowFunction(own) if own.params.filter.is_some() || own.params.null_treatment.is_some()),
        )
    };
    match plan {
        LogicalPlan::Window(own) => own.window_expr.iter().any(|expr| expr.exists(is_qualified).unwrap_or(true)),
        LogicalPlan::Join(own) => {
            own.join_type != JoinType::Inner && (own.on.is_empty() || own.filter.is_some() || own.null_aware)
        }
        _ => false,
    }
}

pub fn is_shared(table: &dyn TableProvider) -> bool {
    table.downcast_ref::<ListingTable>().is_some_and(|own| own.table_paths().iter().all(|path| path.scheme() == "file"))
}

pub fn provider(plan: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    if let LogicalPlan::TableScan(scan) = plan { source_as_provider(&scan.source).ok() } else { None }
}
