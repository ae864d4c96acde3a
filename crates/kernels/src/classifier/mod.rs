//! Linear classifiers on sparse features.
//!
//! The objective is `c × Σ loss + l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ‖w‖² / 2`, with an unpenalised intercept.
//!
//! [`fit()`] scales the features (`design`), chooses `c` by cross-validation (`tuning`), minimises the objective
//! (`solver`, which uses `primal` or `dual`), and turns hinge scores into log-odds (`calibration`).

mod calibration;
mod design;
mod dual;
mod fit;
mod lanes;
mod lbfgs;
mod linear;
mod logistic;
mod losses;
mod options;
mod outcomes;
mod primal;
mod problem;
mod solver;
mod tuning;
mod vectors;

pub use fit::{ClassifierFit, fit};
pub use linear::{Feature, Linear, MAX_VALUE};
pub use logistic::probability;
pub use options::{Loss, Options};
pub use outcomes::{Outcomes, require_both_classes};
pub use tuning::MIN_PATIENTS_TO_TUNE;

pub(crate) use calibration::Calibration;
pub(crate) use design::Cell;
pub(crate) use fit::{fit_exactly, fit_ridge};
pub(crate) use logistic::log_loss;
