//! Fits the linear SVM by dual coordinate descent.
//!
//! Each sample has a Lagrange multiplier, and the weights are a combination of the rows with those multipliers.
//! A sweep visits the samples in random order, and gives each multiplier its best value with the others held fixed.
//!
//! The dual needs a quadratic penalty on every parameter. The intercept has none, so it is penalised for its distance
//! from an anchor that follows it from sweep to sweep (the proximal point method).

use std::array::from_fn;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::design::Cell;
use super::lanes::{self, Sample};
use super::problem::{Convergence, Effort, Problem};
use super::vectors::Real;
use crate::Result;

pub struct DualSolver<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    pub samples: Vec<Sample<F, N>>,
    /// The order of a sweep. Beside each sample's index is its diagonal entry in the dual's Hessian, which is how far
    /// its margin moves when its multiplier moves by 1.
    order: Vec<(usize, f64)>,
    rng: ChaCha8Rng,
    /// The weights always equal `Σ multiplier × sign × row`.
    pub weights: Vec<[F; N]>,
    pub intercepts: [f64; N],
    /// How far an intercept moves when a multiplier moves by 1.
    intercept_rate: f64,
    /// Each model's `Σ multiplier × sign`, which is zero at the optimum.
    imbalances: [f64; N],
}

impl<'a, F: Real, const N: usize> DualSolver<'a, F, N> {
    pub fn new(problem: &'a Problem, samples: Vec<Sample<F, N>>, seed: u64) -> Self {
        let intercept_rate = Some(0.05 * problem.mean_squared_row_norm()).filter(|&rate| rate > 0.0).unwrap_or(1.0);
        let squared_norm = |row: &[Cell]| row.iter().map(|cell| f64::from(cell.value).powi(2)).sum::<f64>();
        let diagonal = problem.design.tiles[0].iter().map(|row| intercept_rate + squared_norm(row));
        Self {
            problem,
            samples,
            order: diagonal.enumerate().collect(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            weights: vec![[F::zero(); N]; problem.design.columns()],
            intercepts: [0.0; N],
            intercept_rate,
            imbalances: [0.0; N],
        }
    }

    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Convergence> {
        // A small problem gets a tighter tolerance, because precision is cheap there.
        let relative_size = self.problem.design.cells() as f64 / 4e6;
        let (tolerance, max_sweeps) = match effort {
            Effort::Final => ((0.01 * relative_size).clamp(2e-4, 0.01), 5000),
            Effort::Trial => (0.03, 100),
        };
        let mut iterations = 0;
        let mut converged = false;
        while iterations < max_sweeps && !converged {
            self.problem.control.checkpoint()?;
            converged = self.sweep(c) <= tolerance;
            iterations += 1;
        }
        let rows = &self.problem.design.tiles[0];
        let intercepts = self.intercepts.map(F::of);
        let samples = self.samples.par_iter_mut().enumerate();
        samples.for_each(|(index, sample)| sample.scores = lanes::scores(&rows[index], &self.weights, intercepts));
        Ok(Convergence { iterations, converged })
    }

    /// Updates every multiplier once, and returns roughly the root mean square of how far the margins moved.
    fn sweep(&mut self, c: f64) -> f64 {
        self.order.shuffle(&mut self.rng);
        let upper_bound = c * self.problem.total_weight;
        let mut squared_moves = 0.0;
        for &(index, diagonal) in &self.order {
            let sample = &mut self.samples[index];
            let row = &self.problem.design.tiles[0][index];
            let sign: f64 = sample.sign.into();
            let scores = lanes::scores(row, &self.weights, self.intercepts.map(F::of));
            let steps = from_fn(|model| {
                let loss_weight: f64 = sample.loss_weights[model].into();
                let old_multiplier: f64 = sample.multipliers[model].into();
                let shortfall = 1.0 - sign * scores[model].into();
                let unconstrained = old_multiplier + shortfall / diagonal;
                sample.multipliers[model] = F::of(unconstrained.clamp(0.0, upper_bound * loss_weight));
                let step = sign * (sample.multipliers[model].into() - old_multiplier);
                squared_moves += loss_weight * (step * diagonal).powi(2);
                self.intercepts[model] += self.intercept_rate * step;
                self.imbalances[model] += step;
                F::of(step)
            });
            lanes::add_row(&mut self.weights, row, steps);
        }
        // Each anchor now moves to its intercept, which shifts that intercept by as much again.
        let shifts = self.imbalances.map(|imbalance| self.intercept_rate * imbalance);
        self.intercepts = from_fn(|model| self.intercepts[model] + shifts[model]);
        ((squared_moves + shifts.iter().map(|shift| shift * shift).sum::<f64>()) / N as f64).sqrt()
    }
}
