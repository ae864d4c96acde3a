//! Estimators, which learn to predict an outcome from a feature matrix.

pub mod blend;
pub mod linear;
mod linear_model;
pub mod stored_weights;

pub use linear_model::{BlockWeights, Contribution, LinearModel};
