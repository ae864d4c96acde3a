//! A risk score as one more column of `W`. It is a function of the record, so a new patient needs no label.

use crate::statistics::mean_and_spread;

#[derive(Clone, Debug, PartialEq)]
pub struct GuideColumn {
    /// The column is `(score − floor) × scale`.
    pub floor: f64,
    pub scale: f64,
    /// Each signature's entry in it.
    pub weights: Vec<f64>,
}

impl GuideColumn {
    /// The column's variance is `5 × lambda` of a graph's mean squared norm: half, at the usual 0.1. There is no
    /// column if all scores are equal.
    pub(super) fn new(scores: &[f64], lambda: f64, mean_squares: f64) -> (Option<Self>, Vec<f64>) {
        let spread @ 1e-9.. = mean_and_spread(scores).1 else { return (None, Vec::new()) };
        let floor = scores.iter().copied().fold(f64::INFINITY, f64::min);
        let guide = Self { floor, scale: (5.0 * lambda * mean_squares).sqrt() / spread, weights: Vec::new() };
        let column = scores.iter().map(|&score| guide.entry(score)).collect();
        (Some(guide), column)
    }

    pub(super) fn entry(&self, score: f64) -> f64 {
        (score - self.floor) * self.scale
    }
}
