//! DataFusion 55 drops a join's repeated rows early if a `DISTINCT` follows, even where `random()` samples them first.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;

use super::guard::Rule;
use crate::dialect::plans::is_volatile;

pub fn unless_random(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    if is_volatile(&plan) { Ok(Transformed::no(plan)) } else { rule.rewrite(plan, config) }
}
