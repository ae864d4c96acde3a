//! Platt's scaling: turns a margin into log-odds.

use rayon::prelude::*;

use super::losses::Total;
use super::{Linear, probability};
use crate::statistics::mean_and_spread;

#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub slope: f64,
    pub offset: f64,
}

impl Calibration {
    pub const NONE: Self = Self { slope: 1.0, offset: 0.0 };

    /// The slope is always positive: scores with no signal keep their order, and give the base rate.
    pub fn fit(scores: &[f64], labels: &[bool]) -> Self {
        const FLATTEST: f64 = 1e-3;
        let count = scores.len() as f64;
        let positives = labels.iter().filter(|&&label| label).count() as f64;
        // Targets short of 0 and 1 keep the slope finite when the classes separate.
        let targets = [1.0 / (count - positives + 2.0), (positives + 1.0) / (positives + 2.0)];
        let (mean, spread) = mean_and_spread(scores);
        let spread = if spread > 1e-12 { spread } else { 1.0 };
        let points =
            scores.iter().zip(labels).map(|(score, &label)| ((score - mean) / spread, targets[usize::from(label)]));
        let base = (positives / (count - positives)).ln();
        let (slope, offset) = match newton(&points.collect::<Vec<_>>(), base) {
            (slope, offset) if slope > FLATTEST => (slope, offset),
            _ => (FLATTEST, base),
        };
        Self { slope: slope / spread, offset: offset - slope * mean / spread }
    }

    /// Puts zero at the score that balances the classes, and gives scores a unit spread about it. Neither of the
    /// hinge's own is stable: its intercept can be undetermined, and its weights grow with the samples that they
    /// separate. A point is a training score and its weight, which is negative for a negative sample.
    pub fn standardising(points: &[(f64, f64)]) -> Self {
        let mut centre = 0.0;
        for _ in 0..50 {
            let (mut excess, mut rate) = (0.0, f64::MIN_POSITIVE);
            for &(score, weight) in points {
                let error = probability(weight.signum() * (centre - score));
                (excess, rate) = (excess - weight * error, rate + weight.abs() * error * (1.0 - error));
            }
            centre += (excess / rate).clamp(-1.0, 1.0);
            if excess.abs() < 0.05 * rate {
                break;
            }
        }
        let spread = points.iter().map(|(score, weight)| weight.abs() * (score - centre).powi(2)).sum::<f64>().sqrt();
        // A constant's spread is rounding.
        let slope = if spread > 1e-12 { 1.0 / spread } else { 1.0 };
        Self { slope, offset: -slope * centre }
    }

    pub fn after(self, first: Self) -> Self {
        Self { slope: self.slope * first.slope, offset: self.of(first.offset) }
    }

    pub fn of(&self, score: f64) -> f64 {
        self.slope * score + self.offset
    }

    pub fn apply(&self, linear: &mut Linear) {
        linear.weights.iter_mut().for_each(|weight| *weight *= self.slope);
        linear.intercept = self.of(linear.intercept);
    }
}

/// The slope and offset of a logistic curve through `(x, target)` points.
fn newton(points: &[(f64, f64)], base: f64) -> (f64, f64) {
    let mut line = (0.0, base);
    let mut sums = derivatives(points, line);
    for _ in 0..100 {
        let [loss, gx, g, hxx, hx, h] = sums;
        let determinant = hxx * h - hx * hx;
        let step = ((h * gx - hx * g) / determinant, (hxx * g - hx * gx) / determinant);
        if step.0 * gx + step.1 * g <= 1e-7 * loss {
            break;
        }
        let trials = (0..30).map(|halvings| 0.5f64.powi(halvings)).map(|t| (line.0 - t * step.0, line.1 - t * step.1));
        let mut trials = trials.map(|trial| (trial, derivatives(points, trial)));
        let Some(better) = trials.find(|(_, sums)| sums[0] < loss) else { break };
        (line, sums) = better;
    }
    line
}

/// The loss, its gradient and its Hessian.
fn derivatives(points: &[(f64, f64)], (slope, offset): (f64, f64)) -> [f64; 6] {
    let add = |a: [f64; 6], b: [f64; 6]| std::array::from_fn(|at| a[at] + b[at]);
    let of_part = |part: &[(f64, f64)]| {
        let mut losses = Total::ZERO;
        let terms = part.iter().map(|&(x, target)| {
            let score = slope * x + offset;
            let chance = losses.add_logistic(-score, 1.0);
            let (error, curvature) = (chance - target, chance * (1.0 - chance));
            [-target * score, error * x, error, curvature * x * x, curvature * x, curvature]
        });
        let mut sums = terms.fold([0.0; 6], add);
        sums[0] += losses.value();
        sums
    };
    let parts: Vec<_> = points.par_chunks(4096).map(of_part).collect();
    parts.into_iter().fold([0.0, 0.0, 0.0, 1e-9, 0.0, 1e-9], add)
}
