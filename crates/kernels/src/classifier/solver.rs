//! Fits `N` models at once, by whichever method suits the problem. Each `solve` starts from the last one's answer.

use super::Linear;
use super::calibration::Calibration;
use super::dual::Dual;
use super::lanes::{self, Sample};
use super::primal::Primal;
use super::problem::Problem;
use super::vectors::Real;
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Enough to compare values of `c`.
    Trial,
    Final,
}

pub struct Outcome {
    pub iterations: usize,
    pub converged: bool,
}

pub enum Solver<'a, F, const N: usize> {
    Primal(Box<Primal<'a, F, N>>),
    Dual(Box<Dual<'a, F, N>>),
}

impl<'a, F: Real, const N: usize> Solver<'a, F, N> {
    /// `trains` says which models a sample is for.
    pub fn new(problem: &'a Problem, trains: impl Fn(usize) -> [bool; N], seed: u64) -> Result<Self> {
        let samples = lanes::samples(problem, trains);
        Ok(if problem.suits_dual() {
            Self::Dual(Box::new(Dual::new(problem, samples, seed)))
        } else {
            Self::Primal(Box::new(Primal::new(problem, samples)?))
        })
    }

    /// `c` may not fall from one call to the next.
    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        match self {
            Self::Primal(own) => own.solve(c, effort),
            Self::Dual(own) => own.solve(c, effort),
        }
    }

    pub fn samples(&self) -> &[Sample<F, N>] {
        match self {
            Self::Primal(own) => &own.losses.samples,
            Self::Dual(own) => &own.samples,
        }
    }

    /// What makes one model's hinge scores comparable with another's.
    pub fn standardising(&self, model: usize) -> Calibration {
        let scores = [false, true].map(|class| {
            let own =
                self.samples().iter().filter(|own| own.weights[model] > F::zero() && (own.sign > F::zero()) == class);
            own.map(|own| own.scores[model].into()).collect()
        });
        Calibration::standardising(&scores, 1000.0 * F::epsilon().into())
    }

    /// The mean of the models.
    pub fn linear(&self) -> Linear {
        let (weights, intercepts) = match self {
            Self::Primal(own) => own.parameters(),
            Self::Dual(own) => (&own.weights[..], own.intercepts),
        };
        let mean = |models: [f64; N]| models.iter().sum::<f64>() / N as f64;
        Linear { weights: weights.iter().map(|own| mean(own.map(Into::into))).collect(), intercept: mean(intercepts) }
    }
}

impl<'a> Solver<'a, f64, 1> {
    /// One model, on all samples. The dual has no use for a `start`.
    pub fn whole(problem: &'a Problem, start: Option<&Linear>, seed: u64) -> Result<Self> {
        let mut solver = Self::new(problem, |_| [true], seed)?;
        if let (Self::Primal(own), Some(start)) = (&mut solver, start) {
            own.start_from(start);
        }
        Ok(solver)
    }

    pub fn scores(&self) -> Vec<f64> {
        self.samples().iter().map(|own| own.scores[0]).collect()
    }
}
