//! One interface to the primal and dual solvers, which picks the one that suits the problem.
//!
//! A solver fits `N` models at once: one for each fold while tuning, and a single one in the final fit.

use super::calibration::Calibration;
use super::dual::DualSolver;
use super::lanes::{self, Sample};
use super::linear::Linear;
use super::primal::PrimalSolver;
use super::problem::{Convergence, Effort, Problem};
use super::vectors::Real;
use crate::Result;

pub enum Solver<'a, F, const N: usize> {
    Primal(Box<PrimalSolver<'a, F, N>>),
    Dual(Box<DualSolver<'a, F, N>>),
}

impl<'a, F: Real, const N: usize> Solver<'a, F, N> {
    /// `trains_on(sample)` says which of the models train on that sample.
    pub fn new(problem: &'a Problem, trains_on: impl Fn(usize) -> [bool; N], seed: u64) -> Result<Self> {
        let samples = lanes::samples(problem, trains_on);
        Ok(if problem.suits_dual() {
            Self::Dual(Box::new(DualSolver::new(problem, samples, seed)))
        } else {
            Self::Primal(Box::new(PrimalSolver::new(problem, samples)?))
        })
    }

    /// Fits the models, starting from the previous call's solution. `c` must not fall from one call to the next.
    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Convergence> {
        match self {
            Self::Primal(primal) => primal.solve(c, effort),
            Self::Dual(dual) => dual.solve(c, effort),
        }
    }

    /// Returns the samples with their current scores under every model, including those that hold them out.
    pub fn samples(&self) -> &[Sample<F, N>] {
        match self {
            Self::Primal(primal) => &primal.losses.samples,
            Self::Dual(dual) => &dual.samples,
        }
    }

    /// Returns the map that standardises one model's hinge scores, which makes them comparable with another's.
    pub fn standardisation(&self, model: usize) -> Calibration {
        let scores_by_class = [false, true].map(|class| {
            let training = self.samples().iter().filter(|sample| sample.loss_weights[model] > F::zero());
            let in_class = training.filter(|sample| (sample.sign > F::zero()) == class);
            in_class.map(|sample| sample.scores[model].into()).collect()
        });
        Calibration::standardising(&scores_by_class, 1000.0 * F::epsilon().into())
    }

    /// Returns the mean of the `N` models, in the units of the design matrix.
    pub fn mean_model(&self) -> Linear {
        let (weights, intercepts) = match self {
            Self::Primal(primal) => primal.parameters(),
            Self::Dual(dual) => (&dual.weights[..], dual.intercepts),
        };
        let mean = |by_model: [f64; N]| by_model.iter().sum::<f64>() / N as f64;
        Linear {
            weights: weights.iter().map(|by_model| mean(by_model.map(Into::into))).collect(),
            intercept: mean(intercepts),
        }
    }
}

impl<'a> Solver<'a, f64, 1> {
    /// Makes a solver for one model that trains on every sample. Only the primal solver can use `start`.
    pub fn on_all_samples(problem: &'a Problem, start: Option<&Linear>, seed: u64) -> Result<Self> {
        let mut solver = Self::new(problem, |_| [true], seed)?;
        if let (Self::Primal(primal), Some(start)) = (&mut solver, start) {
            primal.start_from(start);
        }
        Ok(solver)
    }

    pub fn scores(&self) -> Vec<f64> {
        self.samples().iter().map(|sample| sample.scores[0]).collect()
    }
}
