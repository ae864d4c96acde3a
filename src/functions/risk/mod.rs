//! `risk_fit`, `risk_predict`, `risk_explain`, `risk_weights` and `cross_validate`: the pipeline on events.

mod activity;
mod cohort_reader;
mod cross_validate;
mod explain;
mod fit;
mod input_checks;
mod model;
mod plan;
mod predict;
mod scoring;
mod training;
mod value_profile;

pub use cross_validate::CROSS_VALIDATE;
pub use explain::{EXPLAIN, WEIGHTS};
pub use fit::FIT;
pub use predict::PREDICT;
