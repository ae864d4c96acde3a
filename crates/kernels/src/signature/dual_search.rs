//! Finds how strongly a margin loss moves one sample's coefficients.
//!
//! The loss adds a multiple of the classifier `Θ` to the linear term of the sample's problem. The multiple is in
//! proportion to a dual variable, which is from 0 to 1. At the optimum, that variable equals the loss's downward slope
//! at the margin that results from it. The margin is a rising, piecewise linear function of the variable, so Newton's
//! method finds it, with bisection as a safeguard.

use crate::classifier::{Loss, probability};

const TOLERANCE: f64 = 1e-5;
const MAX_ROUNDS: usize = 40;

/// The search for one sample's dual variable.
pub struct DualSearch {
    loss: Loss,
    pub label: bool,
    /// The weight of the sample's loss in the objective.
    loss_weight: f64,
    dual: f64,
    /// A value that is known to be too low, and one that is known to be too high.
    bracket: [Option<f64>; 2],
    rounds: usize,
}

impl DualSearch {
    /// Starts from the multiplier that the sample's last search found.
    #[inline(always)]
    pub fn new(loss: Loss, label: bool, loss_weight: f64, last_multiplier: f64) -> Self {
        let dual = (last_multiplier.abs() / loss_weight).min(1.0);
        Self { loss, label, loss_weight, dual, bracket: [None; 2], rounds: 0 }
    }

    /// The multiple of `Θ` that the current dual variable adds to the sample's linear term.
    #[inline(always)]
    pub fn multiplier(&self) -> f64 {
        self.dual * self.loss_weight * sign(self.label)
    }

    /// Moves to the next value to try and returns true, or returns false if the search is over. `margin` results from
    /// the current value, and `sensitivity` gives the rate at which the score grows with the multiplier.
    #[inline(always)]
    pub fn advance(&mut self, margin: f64, sensitivity: impl FnOnce() -> f64) -> bool {
        // The residual is zero at the optimum. A hinge's slope is between its bounds only at the corner.
        let (residual, slope) = match self.loss {
            Loss::Hinge => (margin - 1.0, 0.0),
            Loss::Logistic => {
                let slope = probability(-margin);
                (self.dual - slope, slope)
            }
        };
        let is_too_high = residual > 0.0;
        let is_at_bound = self.dual == if is_too_high { 0.0 } else { 1.0 };
        self.rounds += 1;
        if residual.abs() < TOLERANCE || self.rounds == MAX_ROUNDS || is_at_bound {
            return false;
        }
        self.bracket[usize::from(is_too_high)] = Some(self.dual);
        let margin_rate = self.loss_weight * sensitivity();
        let derivative = match self.loss {
            Loss::Hinge => margin_rate,
            Loss::Logistic => 1.0 + slope * (1.0 - slope) * margin_rate,
        };
        let [low, high] = self.bracket;
        self.dual = match (self.dual - residual / derivative).clamp(0.0, 1.0) {
            next if low.is_none_or(|low| low < next) && high.is_none_or(|high| next < high) => next,
            _ => low.unwrap_or(0.0).midpoint(high.unwrap_or(1.0)),
        };
        true
    }
}

/// A label as +1 or −1.
pub fn sign(label: bool) -> f64 {
    if label { 1.0 } else { -1.0 }
}
