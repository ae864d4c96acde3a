//! Estimators, which learn to predict an outcome from a feature matrix.

pub mod blend;
pub mod boosting;
mod estimate;
mod forest;
pub mod linear;
mod linear_model;
pub mod stored_columns;
pub mod stored_weights;

pub use estimate::Estimate;
pub use forest::Forest;
pub use linear_model::{BlockWeights, LinearModel};
