//! Guided signatures, which factorise a risk score as one more column of `W`.
//!
//! The model that gives the score is called the guide. Its column makes the signatures spread out along the risk. The
//! score is a function of the record alone, so a new patient needs no label.

use crate::statistics::mean_and_spread;

/// How a guide's score becomes an entry of `W`, and what the signatures hold in that column.
#[derive(Clone, Debug, PartialEq)]
pub struct GuideColumn {
    /// The lowest score in training, which keeps the training entries non-negative.
    pub floor: f64,
    /// A sample's entry is `(score − floor) × scale`.
    pub scale: f64,
    /// Each signature's weight in the column.
    pub weights: Vec<f64>,
}

impl GuideColumn {
    /// Returns the column, with no weights yet, and each sample's entry in it. There is no column if all scores are
    /// equal.
    ///
    /// The entries' variance is `5 × lambda` times a graph's mean squared norm, which is half of it at the usual
    /// `lambda` of 0.1.
    pub(super) fn new(scores: &[f64], lambda: f64, mean_squared_norm: f64) -> (Option<Self>, Vec<f64>) {
        let spread @ 1e-9.. = mean_and_spread(scores).1 else { return (None, Vec::new()) };
        let floor = scores.iter().copied().fold(f64::INFINITY, f64::min);
        let guide = Self { floor, scale: (5.0 * lambda * mean_squared_norm).sqrt() / spread, weights: Vec::new() };
        let entries = scores.iter().map(|&score| guide.entry(score)).collect();
        (Some(guide), entries)
    }

    pub(super) fn entry(&self, score: f64) -> f64 {
        (score - self.floor) * self.scale
    }
}
