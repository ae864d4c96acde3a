//! DataFusion 55 answers `count`, `min` and `max` from statistics where it can. Looking for the aggregate to answer, it
//! passes over one that has a `FILTER`, and takes the value of another beneath it.

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;

use super::guard::{PhysicalPlan, PhysicalRule};

pub fn unless_filtered(rule: &PhysicalRule, plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
    let has_filter = |aggregate: &AggregateExec| aggregate.filter_expr().iter().any(Option::is_some);
    match plan.exists(|node| Ok(node.downcast_ref().is_some_and(has_filter)))? {
        true => Ok(plan),
        false => rule.optimize(plan, config),
    }
}
