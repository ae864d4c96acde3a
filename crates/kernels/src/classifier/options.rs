//! The choices that a caller makes about a fit.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The loss of a linear SVM. The classes are weighted equally, because otherwise the optimum for a rare outcome is
    /// often `w = 0`.
    Hinge,
    Logistic,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub loss: Loss,
    /// The weight of the loss against the penalty. If it is `None`, cross-validation chooses it.
    pub c: Option<f64>,
    /// The share of the penalty that is L1, from 0 (ridge) to 1 (lasso).
    pub l1_ratio: f64,
    /// Asks for out-of-fold scores, even where the fit has no need of them.
    pub hold_out: bool,
    pub seed: u64,
}

impl Options {
    /// Returns whether the fit cross-validates: on request, to choose `c`, or to calibrate the hinge.
    pub fn needs_folds(&self) -> bool {
        self.hold_out || self.c.is_none() || self.loss == Loss::Hinge
    }
}
