//! Featurizers, which turn each sample's history into a row of numbers.
//!
//! Each has a file here, and implements the two traits of [`featurizer`]. A method uses it by listing it in
//! [`crate::pipeline::PRESETS`].

mod batch;
pub mod featurizer;
mod matrix;

pub mod counts;
pub mod edges;
pub mod given;
pub mod motifs;
pub mod patterns;
pub mod recency;
pub mod record_size;
pub mod shares;
pub mod signatures;
pub mod value_ranks;
pub mod value_summaries;

pub use batch::Batch;
pub use matrix::FeatureMatrix;
