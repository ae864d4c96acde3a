//! Adds a library of functions to a DataFusion session.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use super::aggregate::Aggregate;
use super::aggregate_udf::AggregateAdapter;
use super::declaration::Function;
use super::lookup::{self, Opener};
use super::notices::Notices;
use super::pushdown;
use super::query_planner::{CopyMode, LoweringPlanner};
use super::relation_planner::FromClausePlanner;
use super::sorted_writes::KeepOrder;
use super::time_dependent::RefreshArguments;

/// The functions to add to a session.
pub struct Library {
    pub tables: &'static [&'static Function],
    pub aggregates: &'static [&'static Aggregate],
    pub scalars: &'static [fn() -> ScalarUDF],
}

/// Whether `state` came from [`install`].
pub fn is_installed(state: &SessionState) -> bool {
    state.table_functions().contains_key(lookup::FUNCTION_NAME)
}

/// Returns `state` with the library's functions, and the planners and rules that they need.
///
/// `default_opener` opens a quoted path that stands for a table, either after `FROM` or as a function's argument.
pub fn install(state: &SessionState, library: &Library, default_opener: Opener, copy_mode: CopyMode) -> SessionState {
    let logical_rules = [vec![Arc::new(RefreshArguments) as _], pushdown::adapt(state.optimizers())];
    let physical_rules = [&[Arc::new(KeepOrder) as _], state.physical_optimizers()].concat();
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_optimizer_rules(logical_rules.concat())
        .with_physical_optimizer_rules(physical_rules)
        .with_session_id(state.session_id().to_owned())
        .with_query_planner(Arc::new(LoweringPlanner { host: Arc::clone(state.query_planner()), copy_mode }));

    let notices = Arc::new(Notices::default());
    builder.config().get_or_insert_default().set_extension(Arc::clone(&notices));
    let from_clause_planner = FromClausePlanner { functions: library.tables, default_opener };
    builder.relation_planners().get_or_insert_default().push(Arc::new(from_clause_planner));
    let scalars = library.scalars.iter().map(|scalar| Arc::new(scalar()));
    builder.scalar_functions().get_or_insert_default().extend(scalars);
    let adapt = |&declaration| Arc::new(AggregateUDF::from(AggregateAdapter::new(declaration, Arc::clone(&notices))));
    builder.aggregate_functions().get_or_insert_default().extend(library.aggregates.iter().map(adapt));

    let mut state = builder.build();
    state.register_udtf(lookup::FUNCTION_NAME, Arc::new(lookup::SessionLookup));
    state
}
