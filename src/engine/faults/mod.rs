//! Ordinary SQL that DataFusion 55 gets wrong, and how each case is kept from it.

mod constants;
mod distinct_index;
mod empty_group;
mod nan;
mod not_in;
mod offset;
mod repeats;
mod sampled_join;
pub mod unnest;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use super::pushdown::Rule;

/// `rules` take the place of the state's optimiser rules.
pub fn avoiding(state: &SessionState, rules: Vec<Rule>) -> SessionStateBuilder {
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_analyzer_rule(Arc::new(MendPlan))
        .with_optimizer_rules(rules.into_iter().map(sampled_join::guard).collect())
        .with_optimizer_rule(Arc::new(offset::NumberRows))
        .with_physical_optimizer_rules(constants::adapt(state.physical_optimizers()))
        .with_physical_optimizer_rule(Arc::new(nan::ReadFloats));
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(distinct_index::IndexTheList));
    builder
}

#[derive(Debug)]
struct MendPlan;

impl AnalyzerRule for MendPlan {
    fn name(&self) -> &str {
        "mend_plan"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // Empty groups come before nulls, whose fix makes an `EXISTS` of the same query.
        repeats::match_repeats(plan)
            .and_then(empty_group::keep_empty_groups)
            .and_then(not_in::mind_nulls)
            .and_then(unnest::hide_keys)
    }
}
