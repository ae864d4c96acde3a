//! The logistic function and its loss.

use super::vectors::Real;

/// Turns log-odds into a probability, by the logistic function.
pub fn probability(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

/// Returns minus the log of the probability that the log-odds `score` gives to `label`, without overflow.
pub fn log_loss(score: f64, label: bool) -> f64 {
    let margin = if label { score } else { -score };
    (-margin.abs()).exp().ln_1p() + (-margin).max(0.0)
}

/// A weighted sum of losses, held as `plain + weight × ln(product)`.
///
/// Each logistic loss needs a logarithm, which is slow. Successive losses of equal weight share one, of a product.
#[derive(Clone, Copy)]
pub struct LossSum {
    plain: f64,
    weight: f64,
    product: f64,
}

impl LossSum {
    pub const ZERO: Self = Self { plain: 0.0, weight: 0.0, product: 1.0 };

    /// Adds a loss that is already weighted.
    #[inline(always)]
    pub fn add(&mut self, weighted_loss: f64) {
        self.plain += weighted_loss;
    }

    /// Adds `weight × ln(1 + exp(−margin))`. Returns the steepness: how fast the unweighted loss falls with the margin.
    #[inline(always)]
    pub fn add_logistic<F: Real>(&mut self, margin: F, weight: f64) -> F {
        if weight != self.weight || self.product > 1e300 {
            *self = Self { plain: self.value(), weight, product: 1.0 };
        }
        let odds = (-margin.abs()).exp();
        self.plain += weight * (-margin.into()).max(0.0);
        self.product *= 1.0 + odds.into();
        (if margin > F::zero() { odds } else { F::one() }) / (F::one() + odds)
    }

    pub fn value(&self) -> f64 {
        self.plain + self.weight * self.product.ln()
    }
}
