//! DataFusion 55 pushes a filter that names no column, such as `random() < 0.5`, through any node. It would sample the
//! input of a `GROUP BY` or a join where the user asked for a sample of its output.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;

use super::guard::Rule;
use crate::dialect::plans::{filter, stacked_filters};

pub fn keep_above(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let (conditions, beneath) = stacked_filters(&plan);
    if matches!(beneath, LogicalPlan::Join(join) if join.filter.as_ref().is_some_and(Expr::is_volatile)) {
        return Ok(Transformed::no(plan));
    }
    let (kept, pushed): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|condition| must_stay_above(condition, beneath));
    match (&kept[..], &pushed[..]) {
        ([], _) => rule.rewrite(plan, config),
        (_, []) => Ok(Transformed::no(plan)),
        _ => rule.rewrite(filter(beneath.clone(), pushed)?, config)?.map_data(|rows| filter(rows, kept)),
    }
}

fn must_stay_above(condition: &Expr, plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::TableScan(_) => false,
        // An aggregate of no rows can still be a row.
        LogicalPlan::Aggregate(_) if condition.column_refs().is_empty() => true,
        _ => condition.is_volatile(),
    }
}
