//! The linear SVM, by dual coordinate descent with shrinking.
//!
//! The dual needs a quadratic penalty on every parameter. The intercept has none, nor have the weights when
//! `l1_ratio` is 1, so each is tied to an anchor that follows it from sweep to sweep (the proximal point method).

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::design::{Cell, Problem, add_scaled, dot};
use super::{Effort, Linear, Outcome};
use crate::Result;

/// The least curvature that the weights get, from their penalty and their anchor together.
const MIN_CURVATURE: f64 = 0.5;

struct Sample<'a> {
    number: usize,
    row: &'a [Cell],
    sign: f64,
    /// The class's weight.
    limit: f64,
    /// How far the margin moves for a unit of `alpha`.
    response: f64,
    alpha: f64,
}

pub struct Solver<'a> {
    problem: &'a Problem<'a>,
    samples: Vec<Sample<'a>>,
    rng: ChaCha8Rng,
    c: f64,
    curvature: f64,
    /// `Σ alpha × sign × row`, plus the anchors' pull. The weights are these, soft-thresholded.
    sums: Vec<f64>,
    anchors: Vec<f64>,
    weights: Vec<f64>,
    intercept: f64,
    intercept_rate: f64,
    /// `Σ alpha × sign`, which is zero at the optimum.
    imbalance: f64,
}

impl<'a> Solver<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let curvature = (1.0 - problem.options.l1_ratio).max(MIN_CURVATURE);
        let sample = |((row, label), &number): ((&'a [Cell], bool), _)| Sample {
            number,
            row,
            sign: if label { 1.0 } else { -1.0 },
            limit: 0.5 / if label { problem.positive_share } else { 1.0 - problem.positive_share },
            response: row.iter().map(|cell| f64::from(cell.value).powi(2)).sum::<f64>() / curvature,
            alpha: 0.0,
        };
        let mut samples: Vec<_> = problem.rows().zip(&problem.samples).map(sample).collect();
        let mean_response = samples.iter().map(|sample| sample.response).sum::<f64>() / samples.len() as f64;
        let intercept_rate = if mean_response > 0.0 { 0.05 * mean_response } else { 1.0 };
        samples.iter_mut().for_each(|sample| sample.response += intercept_rate);
        let [sums, anchors, weights] = [(); 3].map(|()| vec![0.0; problem.design.columns()]);
        let rng = ChaCha8Rng::seed_from_u64(problem.options.seed);
        Self {
            problem,
            samples,
            rng,
            c: 0.0,
            curvature,
            sums,
            anchors,
            weights,
            intercept: 0.0,
            intercept_rate,
            imbalance: 0.0,
        }
    }

    /// `c` may not fall from one call to the next.
    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        // Precision is cheap in a small problem, and in a large one the worst sample's margin matters little.
        let size = self.problem.design.rows.items().len() as f64 / 4e6;
        let (tolerance, full_sweeps) = match effort {
            Effort::Final => ((0.25 * size).clamp(0.005, 0.25), 3000),
            Effort::Trial => ((0.25 * size).clamp(0.1, 0.25), (30.0 / size).clamp(30.0, 200.0) as usize),
        };
        self.c = c;
        let all = self.samples.len();
        let mut budget = full_sweeps * all.max(1000);
        let (mut active, mut violation, mut iterations) = (all, f64::INFINITY, 0);
        while budget >= all {
            self.problem.control.checkpoint()?;
            iterations += 1;
            budget -= active.max(all / 100).max(1);
            let saw_all = active == all;
            violation = self.sweep(&mut active, violation).max(self.move_anchors());
            if violation <= tolerance {
                if saw_all {
                    return Ok(Outcome { iterations, converged: true });
                }
                (active, violation) = (all, f64::INFINITY);
            } else if iterations % 50 == 0 {
                // The anchors move the optimum, so samples set aside long ago may matter again.
                active = all;
            }
        }
        Ok(Outcome { iterations, converged: false })
    }

    /// Updates the first `active` samples, and sets aside those held at a bound by more than `slack`. Returns the
    /// largest violation of a margin.
    fn sweep(&mut self, active: &mut usize, slack: f64) -> f64 {
        self.samples[..*active].shuffle(&mut self.rng);
        let (l1, give) = (self.problem.options.l1_ratio, 1.0 / self.curvature);
        let (mut at, mut violation) = (0, 0.0f64);
        while at < *active {
            let sample = &mut self.samples[at];
            let excess = sample.sign * (dot(sample.row, &self.weights) + self.intercept) - 1.0;
            let alpha = (sample.alpha - excess / sample.response).clamp(0.0, self.c * sample.limit);
            let step = sample.sign * (alpha - std::mem::replace(&mut sample.alpha, alpha));
            if step == 0.0 && excess.abs() > slack {
                *active -= 1;
                self.samples.swap(at, *active);
                continue;
            }
            at += 1;
            if step != 0.0 {
                violation = violation.max(excess.abs());
                self.intercept += self.intercept_rate * step;
                self.imbalance += step;
                if l1 == 0.0 {
                    // The weights are then the sums themselves.
                    add_scaled(&mut self.weights, sample.row, step);
                    continue;
                }
                for cell in sample.row {
                    let sum = &mut self.sums[cell.column as usize];
                    *sum += step * f64::from(cell.value);
                    self.weights[cell.column as usize] = shrink(*sum, l1) * give;
                }
            }
        }
        violation
    }

    /// Returns about how far that moved the margins.
    fn move_anchors(&mut self) -> f64 {
        let shift = self.intercept_rate * self.imbalance;
        self.intercept += shift;
        let l1 = self.problem.options.l1_ratio;
        let tie = self.curvature - (1.0 - l1);
        let mut squares = 0.0;
        if tie > 0.0 {
            for ((sum, anchor), weight) in self.sums.iter_mut().zip(&mut self.anchors).zip(&mut self.weights) {
                let drift = *weight - std::mem::replace(anchor, *weight);
                *sum += tie * drift;
                *weight = shrink(*sum, l1) / self.curvature;
                squares += drift * drift;
            }
        }
        shift.abs().max(squares.sqrt())
    }

    /// Each of the design's samples' `alpha`, and then the intercept.
    pub fn state(&self) -> Vec<f64> {
        let mut state = vec![0.0; self.problem.labels.len()];
        self.samples.iter().for_each(|sample| state[sample.number] = sample.alpha);
        state.push(self.intercept);
        state
    }

    pub fn start_from(&mut self, state: &[f64]) {
        for sample in &mut self.samples {
            sample.alpha = state[sample.number];
            self.imbalance += sample.sign * sample.alpha;
            add_scaled(&mut self.sums, sample.row, sample.sign * sample.alpha);
        }
        let l1 = self.problem.options.l1_ratio;
        self.weights = self.sums.iter().map(|&sum| shrink(sum, l1) / self.curvature).collect();
        self.intercept = state[state.len() - 1];
    }

    pub fn linear(&self) -> Linear {
        Linear { weights: self.weights.clone(), intercept: self.intercept }
    }

    /// Scores are centred on the training samples. The hinge can leave its own intercept undetermined, which
    /// would make folds' scores incomparable, and calibration sets the intercept in any case.
    pub fn centred(&self) -> Linear {
        let total: f64 = self.problem.rows().map(|(row, _)| dot(row, &self.weights)).sum();
        Linear { weights: self.weights.clone(), intercept: -total / self.samples.len() as f64 }
    }
}

#[inline]
fn shrink(value: f64, by: f64) -> f64 {
    value - value.max(-by).min(by)
}
