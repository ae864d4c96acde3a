//! Binds, plans and runs phenosql's functions, without knowing any function or argument by name.
//!
//! A call of a table function passes through these steps:
//!
//! 1. `relation_planner` finds it in a `FROM` clause, and `binder` checks it against its [`Function`] declaration.
//! 2. It becomes a [`Call`], a node of the logical plan, which `pushdown` optimises.
//! 3. `query_planner` turns that into a physical node, which is defined in `exec`.
//! 4. Each execution of that node is a [`Job`], from which the function reads its [`Input`]s and sends its rows.
//!
//! A `COPY` runs in the same kind of physical node (see `copy`). Aggregates have an adapter in `aggregate_udf`.
//! `install` adds all of this to a session.

mod aggregate;
mod aggregate_udf;
mod arguments;
mod binder;
mod call;
mod copy;
mod csv_writes;
mod damaged_files;
mod declaration;
mod exec;
mod failure;
mod fusion;
mod group_rows;
mod input;
mod install;
mod job;
mod lookup;
mod memory;
mod notices;
mod patient_filter;
mod progress;
mod pushdown;
mod query_planner;
mod recipe;
mod relation_planner;
mod shape;
mod sorted_writes;
mod staging_store;
mod tally;
mod time_dependent;
mod wording;

pub use aggregate::{Aggregate, Groups};
pub use arguments::{Arguments, Duration, Value};
pub use call::Call;
pub use damaged_files::blaming_damaged_files;
pub use declaration::{Basis, Function, Kind, Parameter};
pub(crate) use failure::fail;
pub use failure::{DAMAGED_FILE, Failure, OUR_FAULT, Result, io_cause};
pub use input::Input;
pub use install::{Library, install, is_installed};
pub use job::Job;
pub use lookup::{Opener, tables};
pub use memory::{Gauge, default_memory_limit};
pub use notices::Notices;
pub use progress::Progress;
pub use query_planner::{CopyMode, unoptimising};
pub use recipe::Recipe;
pub use shape::{CANDIDATE_PREFIX, Column, Others, Role, Shape, unpacked};
pub use tally::{Counts, Tally};
pub use wording::{nearest, plural};
