//! `classifier_fit`, `classifier_predict` and `classifier_weights`: the pipeline on features that the user computed.

mod fit;
mod model;
mod predict;

pub use fit::{C, FIT, L1_RATIO, LOSS, loss_name, options};
pub use predict::{PREDICT, WEIGHTS};
