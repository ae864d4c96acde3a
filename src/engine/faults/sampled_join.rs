//! DataFusion 55 drops a join's repeated rows early if a `DISTINCT` follows, even where `random()` samples them first.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::engine::pushdown::Rule;

pub fn guard(rule: Rule) -> Rule {
    if rule.name() == "eliminate_join" { Arc::new(UnlessRandom(rule)) } else { rule }
}

#[derive(Debug)]
struct UnlessRandom(Rule);

impl OptimizerRule for UnlessRandom {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut is_random = false;
        plan.apply_with_subqueries(|node| {
            is_random |= node.expressions().iter().any(Expr::is_volatile);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if is_random { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
