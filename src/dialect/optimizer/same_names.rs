//! DataFusion 55 pushes a filter down a physical plan by the names of its columns. After a join of two tables that both
//! have `time`, a filter on the second's can land on the first's.

use std::collections::HashSet;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::joins::HashJoinExec;

use super::guard::{PhysicalPlan, PhysicalRule};

/// Applies the rule to the largest parts of the plan in which a name means one column. Scans still get their filters.
#[recursive::recursive]
pub fn where_names_differ(rule: &PhysicalRule, plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
    let is_unclear = |input: &&PhysicalPlan| input.exists(|node| Ok(repeats_a_name(node))).unwrap_or(true);
    match plan.children().iter().any(is_unclear) {
        true => plan.map_children(|input| where_names_differ(rule, input, config).map(Transformed::yes)).data(),
        false => rule.optimize(plan, config),
    }
}

/// A semi join shows one side's columns, but passes a filter on its key to the other side too.
fn repeats_a_name(node: &PhysicalPlan) -> bool {
    let schemas = match node.downcast_ref::<HashJoinExec>() {
        Some(join) if matches!(join.join_type(), JoinType::LeftSemi | JoinType::RightSemi) => {
            vec![join.left().schema(), join.right().schema()]
        }
        _ => vec![node.schema()],
    };
    let mut seen = HashSet::new();
    !schemas.iter().flat_map(|schema| schema.fields()).all(|field| seen.insert(field.name()))
}
