//! Keeps DataFusion 55's optimiser from the rewrites that it gets wrong.
//!
//! `tests/suite/dialect/upstream.rs` shows that DataFusion alone still needs each piece. Delete a piece when that test says so.

mod constants;
mod distinct_index;
pub mod extremes;
mod filters;
mod guard;
mod nan;
mod offset;
mod same_names;
mod sampled_join;
mod statistics;
mod unnest;
mod waiting_joins;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;

use super::null_keys;
pub use distinct_index::IndexTheList;
use guard::{Guard, Guarded, GuardedPhysical, PhysicalRule, Rule};
pub use unnest::{Keyless, hide_keys};

pub fn logical_rules(rules: &[Rule]) -> Vec<Rule> {
    let guarded = |rule: &Rule| {
        let guard: Guard = match rule.name() {
            "eliminate_join" => sampled_join::unless_random,
            "extract_equijoin_predicate" => only_plain_keys,
            "push_down_filter" => filters::keep_above,
            _ => return Arc::clone(rule),
        };
        Arc::new(Guarded { rule: Arc::clone(rule), guard })
    };
    rules.iter().map(guarded).chain([Arc::new(offset::NumberRows) as Rule]).collect()
}

pub fn physical_rules(rules: &[PhysicalRule]) -> Vec<PhysicalRule> {
    let with_ours = |rule: &PhysicalRule| -> Vec<PhysicalRule> {
        let guarded = |guard| vec![Arc::new(GuardedPhysical { rule: Arc::clone(rule), guard }) as PhysicalRule];
        match rule.name() {
            "FilterPushdown" | "FilterPushdown(Post)" => guarded(same_names::where_names_differ),
            "EnsureRequirements" => {
                vec![Arc::new(constants::HideConstants), Arc::clone(rule)]
            }
            "aggregate_statistics" => guarded(statistics::unless_filtered),
            // It keeps only the first groups, even beneath a window that counts them all (apache/datafusion#25066).
            "LimitAggregation" => Vec::new(),
            _ => vec![Arc::clone(rule)],
        }
    };
    let last: [PhysicalRule; 2] = [Arc::new(nan::ReadFloats), Arc::new(waiting_joins::NeverWait)];
    rules.iter().flat_map(with_ours).chain(last).collect()
}

fn only_plain_keys(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    Ok(rule.rewrite(plan, config)?.update_data(|node| match node {
        LogicalPlan::Join(join) => LogicalPlan::Join(null_keys::unmarked(join)),
        other => other,
    }))
}
