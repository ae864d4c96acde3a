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

use datafusion::execution::{SessionState, SessionStateBuilder};

use super::pushdown::Rule;

/// `rules` take the place of the state's optimiser rules.
pub fn avoiding(state: &SessionState, rules: Vec<Rule>) -> SessionStateBuilder {
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_analyzer_rule(Arc::new(repeats::MatchRepeats))
        .with_analyzer_rule(Arc::new(empty_group::KeepEmptyGroups))
        .with_analyzer_rule(Arc::new(not_in::MindNulls))
        .with_analyzer_rule(Arc::new(unnest::HideUnnestKeys))
        .with_optimizer_rules(rules.into_iter().map(sampled_join::guard).collect())
        .with_optimizer_rule(Arc::new(offset::NumberRows))
        .with_physical_optimizer_rules(constants::adapt(state.physical_optimizers()))
        .with_physical_optimizer_rule(Arc::new(nan::ReadFloats));
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(distinct_index::IndexTheList));
    builder
}
