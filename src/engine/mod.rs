//! Binds and plans our functions.
//!
//! A call in SQL is bound to its [`Function`] declaration, becomes a logical node and then a physical one, and runs
//! as a [`Job`].

mod aggregate;
mod arguments;
mod binder;
mod call;
mod copy;
mod csv_writes;
mod declaration;
mod exec;
mod failure;
mod group_rows;
mod input;
mod job;
mod lookup;
mod memory;
mod moving_constants;
mod notices;
mod progress;
mod pushdown;
mod query_planner;
mod recipe;
mod relation_planner;
mod shape;
mod sorted_writes;
mod tally;
mod wanted;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use crate::sources::csv::Surveys;
pub use aggregate::{Aggregate, Groups};
pub use arguments::{Arguments, Duration, Value};
pub use call::Call;
pub use declaration::{Basis, Function, Kind, Parameter};
pub(crate) use failure::fail;
pub use failure::{DAMAGED_FILE, Failure, OUR_FAULT, Result};
pub use input::Input;
pub use job::Job;
pub use lookup::{Opener, tables};
pub use memory::{Gauge, default_memory_limit};
pub use notices::{Notices, nearest, plural};
pub use progress::Progress;
pub use query_planner::{Copies, unoptimising};
pub use recipe::Recipe;
pub use shape::{Column, Others, Role, Shape, unpacked};
pub use tally::{Counts, Tally};

pub struct Library {
    pub tables: &'static [&'static Function],
    pub aggregates: &'static [&'static Aggregate],
    pub scalars: &'static [fn() -> ScalarUDF],
}

pub fn is_installed(state: &SessionState) -> bool {
    state.table_functions().contains_key(lookup::NAME)
}

/// `state` with the library's functions, and the planners that they need.
pub fn install(state: &SessionState, library: &Library, copies: Copies) -> SessionState {
    let notices = Arc::new(Notices::default());
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_optimizer_rules(
            [vec![Arc::new(moving_constants::Refresh) as _], pushdown::adapt(state.optimizers())].concat(),
        )
        .with_physical_optimizer_rules(
            [&[Arc::new(sorted_writes::KeepOrder) as _], state.physical_optimizers()].concat(),
        )
        .with_session_id(state.session_id().to_owned())
        .with_query_planner(Arc::new(query_planner::Planner { host: Arc::clone(state.query_planner()), copies }));
    builder.config().get_or_insert_default().set_extension(Arc::clone(&notices));
    builder.config().get_or_insert_default().set_extension(Arc::new(Surveys::default()));
    builder.relation_planners().get_or_insert_default().push(Arc::new(relation_planner::Planner(library.tables)));
    let scalars = library.scalars.iter().map(|scalar| Arc::new(scalar()));
    builder.scalar_functions().get_or_insert_default().extend(scalars);
    let adapt = |&declared| Arc::new(AggregateUDF::from(aggregate::Adapter::new(declared, Arc::clone(&notices))));
    builder.aggregate_functions().get_or_insert_default().extend(library.aggregates.iter().map(adapt));
    let mut state = builder.build();
    state.register_udtf(lookup::NAME, Arc::new(lookup::Lookup));
    state
}
