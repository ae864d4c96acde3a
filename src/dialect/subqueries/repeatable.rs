//! Makes a plan safe to read twice, as the rewrite of a subquery may need to.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::dialect::plans::{contains, has_node, is_volatile};
use crate::dialect::shared::{can_share, share};

/// Whether reading `rows` twice is cheap, and gives the same rows both times.
pub fn is_repeatable(rows: &LogicalPlan) -> bool {
    // A sum of floats, or the first of tied rows, can differ from one run to the next.
    let is_exact = |call: &Expr| {
        !contains(
            call,
            |part| matches!(part, Expr::AggregateFunction(call) if !matches!(call.func.name(), "count" | "min" | "max")),
        )
    };
    !is_volatile(rows)
        && !has_node(rows, |node| match node {
            LogicalPlan::Aggregate(aggregate) => !aggregate.aggr_expr.iter().all(is_exact),
            _ => matches!(node, LogicalPlan::Limit(_) | LogicalPlan::Window(_) | LogicalPlan::Extension(_)),
        })
}

/// The same rows, in a form that is safe to read twice.
pub fn repeatable(rows: LogicalPlan) -> Result<LogicalPlan> {
    match is_repeatable(&rows) {
        false if can_share(&rows) => share(rows),
        false if is_volatile(&rows) => {
            plan_err!("random() cannot stand in this subquery; draw the numbers in a table first")
        }
        _ => Ok(rows),
    }
}
