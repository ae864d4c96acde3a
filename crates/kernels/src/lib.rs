//! The maths of phenosql, on plain slices.
//!
//! Kernels run on the caller's rayon pool. No result depends on the number of threads: the data alone decides how work
//! is divided, and floating-point sums are reduced in a fixed order.

pub mod activity;
pub mod chrono;
pub mod classifier;
pub mod cohort;
mod control;
mod error;
pub mod estimators;
pub mod features;
pub mod folds;
pub mod graph;
pub mod graph_guide;
pub mod icd;
pub mod matching;
pub mod metrics;
pub mod motifs;
pub mod outcome;
pub mod pairs;
pub mod patterns;
pub mod pipeline;
pub mod records;
mod rows;
pub mod signature;
pub mod simulate;
pub mod statistics;
pub mod stored;
pub mod time;
pub mod values;

pub use control::{Control, Extent, Scope, Unlimited, in_waves};
pub use error::{Error, Result};
pub use rows::Rows;
