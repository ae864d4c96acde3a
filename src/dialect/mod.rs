//! What makes DataFusion's SQL right and complete. It knows nothing of health records.
//!
//! Where PostgreSQL and DuckDB agree on a query, the dialect gives their answer or refuses it. A statement passes
//! through these modules in order, of which a host's own context gets the last three:
//!
//! 1. [`syntax`] parses it.
//! 2. [`statement`] and [`bind`] plan it, with [`types`] for the meaning of each operation.
//! 3. [`analyzer`] turns its [`subqueries`] into joins, and keeps the [`order`] of its rows.
//! 4. [`optimizer`] keeps DataFusion's optimiser from the rewrites that it gets wrong.
//! 5. [`lowering`] readies it to be run.

mod analyzer;
mod bind;
mod distinct;
mod kernels;
mod lowering;
mod memory_tables;
mod null_keys;
mod optimizer;
mod order;
mod plans;
mod references;
mod shared;
mod statement;
mod subqueries;
mod syntax;
mod types;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::AnalyzerRule;

pub use bind::{ASOF_ADVICE, macro_names, table};
pub use kernels::{LOCAL_TIME, REQUIRE};
pub use lowering::{reading, shared_tables};
pub use optimizer::Keyless;
pub use plans::{filter, stacked_filters};
pub use statement::{alias_named, plan};
pub use syntax::parse;

pub fn is_installed(state: &SessionState) -> bool {
    state.analyzer().rules.iter().any(|rule| rule.name() == analyzer::Analyzer.name())
}

/// Returns a copy of `state` with the dialect's rules and planners added.
pub fn install(state: &SessionState) -> SessionState {
    let mut analyzers = state.analyzer().rules.clone();
    analyzers.insert(0, Arc::new(analyzer::Analyzer));
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_owned())
        .with_analyzer_rules(analyzers)
        .with_optimizer_rules(optimizer::logical_rules(state.optimizers()))
        .with_physical_optimizer_rules(optimizer::physical_rules(state.physical_optimizers()))
        .with_query_planner(Arc::new(lowering::Planner { host: Arc::clone(state.query_planner()) }));
    let options = builder.config().get_or_insert_default().options_mut();
    options.sql_parser.enable_subquery_sort_elimination = false;
    // This check fails where DataFusion's logical and physical planners disagree on whether an expression can be null.
    options.execution.skip_physical_aggregate_schema_check = true;
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(optimizer::IndexTheList));
    builder.relation_planners().get_or_insert_default().push(Arc::new(statement::Relations));
    builder.scalar_functions().get_or_insert_default().extend(kernels::all());
    builder.aggregate_functions().get_or_insert_default().extend(kernels::all_sliding());
    builder.build()
}
