//! Gives each operation the types and the meaning that it has in PostgreSQL and DuckDB.
//!
//! The binder settles an expression as it builds it, and the analyser settles those of any other plan. A plan can be
//! analysed more than once, so settling a settled expression must change nothing.

mod arithmetic;
mod calls;
mod frames;
mod kind;
mod settle;
mod unify;
mod value;

pub use arithmetic::quotient;
pub use kind::{Kind, in_microseconds};
pub use settle::settle;
pub use unify::{common_type, comparable, compare, unified};
pub use value::{Typed, decimal_constant};
