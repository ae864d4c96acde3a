//! Turns the syntax tree of a query into a logical plan.
//!
//! DataFusion's own planner knows a column only by its name, which loses the merged key of a `USING` join and confuses
//! `x` with `CAST(x AS DATE)`. So the clauses of a query are bound here, with a scope of visible names that is kept
//! apart from the plan's columns. DataFusion still plans each single operation of an expression, and each table.

mod aggregates;
mod binder;
mod calls;
mod changes;
mod conversions;
mod ctes;
mod division;
mod expression;
mod grouping;
mod items;
mod joins;
mod macros;
mod names;
mod operators;
mod ordering;
mod outputs;
mod pipes;
mod query;
mod scope;
mod select;
mod tables;
mod unnest;
mod windows;

pub use binder::bind;
pub use conversions::standard_type;
pub use joins::ASOF_ADVICE;
pub use macros::macro_names;
pub use select::{everything, query_of};
pub use tables::{refuse_sample, table};
