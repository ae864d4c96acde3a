//! What every estimator gives.

use super::{Forest, LinearModel};
use crate::classifier::ClassifierFit;

/// A fitted model, whose log-odds are the sum of a linear part and some trees. Either may be empty.
pub struct Estimate {
    pub model: LinearModel,
    pub forest: Forest,
    /// The training scores, and the solver's account of the fit.
    pub report: ClassifierFit,
}
