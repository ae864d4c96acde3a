//! The linear SVM, by dual coordinate descent.
//!
//! The dual needs a quadratic penalty on every parameter. The intercept has none, so it is tied to an anchor that
//! follows it from sweep to sweep (the proximal point method).

use std::array::from_fn;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::lanes::{self, Sample};
use super::problem::Problem;
use super::vectors::Real;
use super::{Effort, Outcome};
use crate::Result;

pub struct Dual<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    pub samples: Vec<Sample<F, N>>,
    /// Each sample's number, and how far its margin moves for a unit of its multiplier.
    order: Vec<(usize, f64)>,
    rng: ChaCha8Rng,
    /// `Σ multiplier × sign × row`.
    pub weights: Vec<[F; N]>,
    pub intercepts: [f64; N],
    intercept_rate: f64,
    /// `Σ multiplier × sign`, which is zero at the optimum.
    imbalances: [f64; N],
}

impl<'a, F: Real, const N: usize> Dual<'a, F, N> {
    pub fn new(problem: &'a Problem, samples: Vec<Sample<F, N>>, seed: u64) -> Self {
        let intercept_rate = Some(0.05 * problem.row_squares()).filter(|&rate| rate > 0.0).unwrap_or(1.0);
        let responses = (problem.design.tiles[0].iter())
            .map(|row| intercept_rate + row.iter().map(|cell| f64::from(cell.value).powi(2)).sum::<f64>());
        Self {
            problem,
            samples,
            order: responses.enumerate().collect(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            weights: vec![[F::zero(); N]; problem.design.columns()],
            intercepts: [0.0; N],
            intercept_rate,
            imbalances: [0.0; N],
        }
    }

    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        // Precision is cheap in a small problem.
        let size = self.problem.design.cells() as f64 / 4e6;
        let (tolerance, budget) = match effort {
            Effort::Final => ((0.01 * size).clamp(2e-4, 0.01), 5000),
            Effort::Trial => (0.03, 100),
        };
        let mut outcome = Outcome { iterations: 0, converged: false };
        while outcome.iterations < budget && !outcome.converged {
            self.problem.control.checkpoint()?;
            outcome = Outcome { iterations: outcome.iterations + 1, converged: self.sweep(c) <= tolerance };
        }
        let (rows, intercepts) = (&self.problem.design.tiles[0], self.intercepts.map(F::of));
        let samples = self.samples.par_iter_mut().enumerate();
        samples.for_each(|(number, own)| own.scores = lanes::scores(&rows[number], &self.weights, intercepts));
        Ok(outcome)
    }

    /// Returns about how far a margin moved.
    fn sweep(&mut self, c: f64) -> f64 {
        self.order.shuffle(&mut self.rng);
        let (bound, mut squares) = (c * self.problem.total_weight, 0.0);
        for &(number, response) in &self.order {
            let (sample, row) = (&mut self.samples[number], &self.problem.design.tiles[0][number]);
            let (sign, scores) = (sample.sign.into(), lanes::scores(row, &self.weights, self.intercepts.map(F::of)));
            let steps = from_fn(|model| {
                let (weight, old): (f64, f64) = (sample.weights[model].into(), sample.multipliers[model].into());
                let shortfall = 1.0 - sign * scores[model].into();
                sample.multipliers[model] = F::of((old + shortfall / response).clamp(0.0, bound * weight));
                let step = sign * (sample.multipliers[model].into() - old);
                squares += weight * (step * response).powi(2);
                self.intercepts[model] += self.intercept_rate * step;
                self.imbalances[model] += step;
                F::of(step)
            });
            lanes::add_row(&mut self.weights, row, steps);
        }
        let shifts = self.imbalances.map(|imbalance| self.intercept_rate * imbalance);
        self.intercepts = from_fn(|model| self.intercepts[model] + shifts[model]);
        ((squares + shifts.iter().map(|shift| shift * shift).sum::<f64>()) / N as f64).sqrt()
    }
}
