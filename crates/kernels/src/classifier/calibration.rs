//! Platt scaling, which turns a classifier's scores into log-odds by a logistic regression of the labels on them.

use rayon::prelude::*;

use super::linear::Linear;
use super::logistic::{LossSum, probability};
use super::outcomes::Outcomes;
use crate::statistics::mean_and_spread;

/// The map `score ↦ slope × score + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub slope: f64,
    pub offset: f64,
}

impl Calibration {
    pub const IDENTITY: Self = Self { slope: 1.0, offset: 0.0 };

    /// Fits Platt scaling. The slope is always positive, so scores with no signal keep their order, and all give about
    /// the base rate.
    pub fn fit(scores: &[f64], outcomes: Outcomes) -> Self {
        const MIN_SLOPE: f64 = 1e-3;
        let labels = outcomes.labels;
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
        let base_log_odds = (class_weights[1] / class_weights[0]).ln();
        let (slope, offset) = match fit_logistic_curve(&points.collect::<Vec<_>>(), base_log_odds) {
            (slope, offset) if slope > MIN_SLOPE => (slope, offset),
            _ => (MIN_SLOPE, base_log_odds),
        };
        Self { slope: slope / spread, offset: offset - slope * mean / spread }
    }

    /// Returns the map that puts zero at the score that balances the classes, and gives the scores a unit spread about
    /// it. Scores that differ by no more than the relative `precision` all become zero.
    ///
    /// Raw hinge scores have no stable centre or spread: the intercept can be undetermined, and the weights grow with
    /// the number of samples that they separate.
    pub fn standardising(scores_by_class: &[Vec<f64>; 2], precision: f64) -> Self {
        let balanced_mean = |term: &dyn Fn(f64) -> f64| -> f64 {
            let half_mean =
                |scores: &Vec<f64>| 0.5 * scores.iter().map(|&score| term(score)).sum::<f64>() / scores.len() as f64;
            scores_by_class.iter().map(half_mean).sum()
        };
        let spread_about = |centre: f64| balanced_mean(&|score| (score - centre).powi(2)).sqrt();
        let middle = balanced_mean(&|score| score);
        let spread = spread_about(middle);
        if spread <= 1e-15 + precision * middle.abs() {
            return Self { slope: 0.0, offset: 0.0 };
        }
        // Newton's method moves the centre until a logistic curve about it errs as much on one class as on the other.
        let mut centre = if spread < 1.0 { middle } else { 0.0 };
        let max_steps = if spread > 1e-3 { 50 } else { 0 };
        for _ in 0..max_steps {
            let mut imbalance = 0.0;
            let mut derivative = f64::MIN_POSITIVE;
            for (scores, sign) in scores_by_class.iter().zip([1.0, -1.0]) {
                let errors = scores.iter().map(|score| probability(sign * (score - centre)));
                let (sum, squares) =
                    errors.fold((0.0, 0.0), |(sum, squares), error| (sum + error, squares + error * error));
                imbalance += sign * sum / scores.len() as f64;
                derivative += (sum - squares) / scores.len() as f64;
            }
            centre += (imbalance / derivative).clamp(-1.0, 1.0);
            if imbalance.abs() < 0.05 * derivative {
                break;
            }
        }
        let slope = 1.0 / spread_about(centre);
        Self { slope, offset: -slope * centre }
    }

    /// Returns the map that applies `first`, and then this one.
    pub fn after(self, first: Self) -> Self {
        Self { slope: self.slope * first.slope, offset: self.apply(first.offset) }
    }

    /// Returns the calibrated value of `score`.
    pub fn apply(&self, score: f64) -> f64 {
        self.slope * score + self.offset
    }

    /// Changes `linear` so that it gives calibrated scores.
    pub fn fold_into(&self, linear: &mut Linear) {
        linear.weights.iter_mut().for_each(|weight| *weight *= self.slope);
        linear.intercept = self.apply(linear.intercept);
    }
}

/// One sample in the regression, with its standardised score and the probability that it should get.
#[derive(Clone, Copy)]
struct Point {
    score: f64,
    target: f64,
    weight: f64,
}

/// Returns the slope and offset of a logistic curve through the points, by Newton's method with backtracking.
fn fit_logistic_curve(points: &[Point], base_log_odds: f64) -> (f64, f64) {
    let mut slope = 0.0;
    let mut offset = base_log_odds;
    let mut derivatives = loss_and_derivatives(points, slope, offset);
    for _ in 0..100 {
        // `g` is the gradient and `h` the Hessian, with `s` for the slope and `o` for the offset.
        let [loss, g_s, g_o, h_ss, h_so, h_oo] = derivatives;
        let determinant = h_ss * h_oo - h_so * h_so;
        let slope_step = (h_oo * g_s - h_so * g_o) / determinant;
        let offset_step = (h_ss * g_o - h_so * g_s) / determinant;
        if slope_step * g_s + offset_step * g_o <= 1e-7 * loss {
            break;
        }
        let improved = (0..30).find_map(|halvings| {
            let step_size = 0.5f64.powi(halvings);
            let (slope, offset) = (slope - step_size * slope_step, offset - step_size * offset_step);
            let derivatives @ [trial_loss, ..] = loss_and_derivatives(points, slope, offset);
            (trial_loss < loss).then_some((slope, offset, derivatives))
        });
        let Some(improved) = improved else { break };
        (slope, offset, derivatives) = improved;
    }
    (slope, offset)
}

/// Returns the loss, the two entries of its gradient, and the three distinct entries of its Hessian.
fn loss_and_derivatives(points: &[Point], slope: f64, offset: f64) -> [f64; 6] {
    let add = |a: [f64; 6], b: [f64; 6]| std::array::from_fn(|index| a[index] + b[index]);
    let chunk_sum = |chunk: &[Point]| {
        let mut losses = LossSum::ZERO;
        let terms = chunk.iter().map(|&Point { score: x, target, weight }| {
            let score = slope * x + offset;
            let chance = losses.add_logistic(-score, weight);
            let error = chance - target;
            let curvature = chance * (1.0 - chance);
            [-target * score, error * x, error, curvature * x * x, curvature * x, curvature].map(|term| weight * term)
        });
        let mut sums = terms.fold([0.0; 6], add);
        sums[0] += losses.value();
        sums
    };
    let chunk_sums: Vec<_> = points.par_chunks(4096).map(chunk_sum).collect();
    // The small start on the Hessian's diagonal keeps it invertible.
    chunk_sums.into_iter().fold([0.0, 0.0, 0.0, 1e-9, 0.0, 1e-9], add)
}
