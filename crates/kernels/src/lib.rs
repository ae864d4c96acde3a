//! The maths of phenosql, on plain slices.
//!
//! Kernels run on the caller's rayon pool. No result depends on its size: work is cut by the data alone, and
//! floating-point sums are reduced in a fixed order.

pub mod activity;
pub mod chrono;
pub mod classifier;
mod control;
pub mod folds;
pub mod graph;
pub mod icd;
pub mod matching;
pub mod metrics;
pub mod missing;
pub mod motifs;
pub mod pairs;
pub mod patterns;
pub mod records;
pub mod risk;
mod rows;
pub mod signature;
pub mod simulate;
pub mod statistics;
pub mod terms;
pub mod time;

pub use control::{Control, Error, Extent, Result, Scope, Unlimited, in_waves};
pub use rows::Rows;
