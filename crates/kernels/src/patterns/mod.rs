//! Frequent sequential patterns, which are a baseline for signatures.
//!
//! A pattern is a series of sets of simultaneous codes, such as "A and B together, and then C". Its support is the
//! number of patients who have it. [`mine()`] finds the frequent patterns, and a [`Counter`] counts their occurrences
//! in a history.

mod count;
mod mine;
mod pattern;
mod sequences;

pub use count::{Counter, Tree};
pub use mine::{Options, mine, mine_or_fail};
pub use pattern::{Patterns, Step};
