//! Platt's scaling: turns a margin into log-odds.

use rayon::prelude::*;

use super::losses::Total;
use super::{Linear, Outcomes, probability};
use crate::statistics::mean_and_spread;

#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub slope: f64,
    pub offset: f64,
}

impl Calibration {
    pub const NONE: Self = Self { slope: 1.0, offset: 0.0 };

    /// The slope is always positive: scores with no signal keep their order, and give the base rate.
    pub fn fit(scores: &[f64], outcomes: Outcomes) -> Self {
        let labels = outcomes.labels;
        const FLATTEST: f64 = 1e-3;
        let count = scores.len() as f64;
        let positives = labels.iter().filter(|&&label| label).count() as f64;
        // Targets short of 0 and 1 keep the slope finite when the classes separate.
        let targets = [1.0 / (count - positives + 2.0), (positives + 1.0) / (positives + 2.0)];
        let (mean, spread) = mean_and_spread(scores);
        let spread = if spread > 1e-12 { spread } else { 1.0 };
        let mut class_weights = [0.0; 2];
        (0..labels.len()).for_each(|sample| class_weights[usize::from(labels[sample])] += outcomes.weight(sample));
        let points = scores.iter().zip(labels).enumerate().map(|(sample, (score, &label))| Point {
            score: (score - mean) / spread,
            target: targets[usize::from(label)],
            weight: outcomes.weight(sample),
        });
        let base = (class_weights[1] / class_weights[0]).ln();
        let (slope, offset) = match newton(&points.collect::<Vec<_>>(), base) {
            (slope, offset) if slope > FLATTEST => (slope, offset),
            _ => (FLATTEST, base),
        };
        Self { slope: slope / spread, offset: offset - slope * mean / spread }
    }

    /// Puts zero at the score that balances the classes, and gives scores a unit spread about it. Neither of the
    /// hinge's own is stable: its intercept can be undetermined, and its weights grow with the samples that they
    /// separate. Scores that differ by no more than their relative `precision` all become zero.
    pub fn standardising(classes: &[Vec<f64>; 2], precision: f64) -> Self {
        let mean = |term: &dyn Fn(f64) -> f64| -> f64 {
            classes.iter().map(|own| 0.5 * own.iter().map(|&score| term(score)).sum::<f64>() / own.len() as f64).sum()
        };
        let spread_about = |centre: f64| mean(&|score| (score - centre).powi(2)).sqrt();
        let middle = mean(&|score| score);
        let spread = spread_about(middle);
        if spread <= 1e-15 + precision * middle.abs() {
            return Self { slope: 0.0, offset: 0.0 };
        }
        // Newton's method, until a logistic curve about the centre errs as much on one class as on the other.
        let mut centre = if spread < 1.0 { middle } else { 0.0 };
        for _ in (0..50).take_while(|_| spread > 1e-3) {
            let (mut excess, mut rate) = (0.0, f64::MIN_POSITIVE);
            for (own, sign) in classes.iter().zip([1.0, -1.0]) {
                let errors = own.iter().map(|score| probability(sign * (score - centre)));
                let (sum, squares) = errors.fold((0.0, 0.0), |(sum, squares), own| (sum + own, squares + own * own));
                excess += sign * sum / own.len() as f64;
                rate += (sum - squares) / own.len() as f64;
            }
            centre += (excess / rate).clamp(-1.0, 1.0);
            if excess.abs() < 0.05 * rate {
                break;
            }
        }
        let slope = 1.0 / spread_about(centre);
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

#[derive(Clone, Copy)]
struct Point {
    score: f64,
    target: f64,
    weight: f64,
}

/// The slope and offset of a logistic curve through the points.
fn newton(points: &[Point], base: f64) -> (f64, f64) {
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
fn derivatives(points: &[Point], (slope, offset): (f64, f64)) -> [f64; 6] {
    let add = |a: [f64; 6], b: [f64; 6]| std::array::from_fn(|at| a[at] + b[at]);
    let of_part = |part: &[Point]| {
        let mut losses = Total::ZERO;
        let terms = part.iter().map(|&Point { score: x, target, weight }| {
            let score = slope * x + offset;
            let chance = losses.add_logistic(-score, weight);
            let (error, curvature) = (chance - target, chance * (1.0 - chance));
            [-target * score, error * x, error, curvature * x * x, curvature * x, curvature].map(|term| weight * term)
        });
        let mut sums = terms.fold([0.0; 6], add);
        sums[0] += losses.value();
        sums
    };
    let parts: Vec<_> = points.par_chunks(4096).map(of_part).collect();
    parts.into_iter().fold([0.0, 0.0, 0.0, 1e-9, 0.0, 1e-9], add)
}
