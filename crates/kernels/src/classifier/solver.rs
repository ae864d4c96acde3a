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
        let trained = self.samples().iter().filter(|own| own.weights[model] > F::zero());
        let points = trained.map(|own| (own.scores[model].into(), own.sign.into() * own.weights[model].into()));
        Calibration::standardising(&points.collect::<Vec<_>>())
    }

    /// The mean of the models, which is a good start for one on all their samples. The dual needs none.
    pub fn start(&self) -> Vec<f64> {
        let Self::Primal(own) = self else { return Vec::new() };
        own.point.chunks(N).map(|models| models.iter().map(|&own| own.into()).sum::<f64>() / N as f64).collect()
    }
}

impl<'a> Solver<'a, f64, 1> {
    /// One model, on all samples.
    pub fn whole(problem: &'a Problem, start: Option<&[f64]>, seed: u64) -> Result<Self> {
        let mut solver = Self::new(problem, |_| [true], seed)?;
        if let (Self::Primal(own), Some(start)) = (&mut solver, start) {
            own.point.copy_from_slice(start);
        }
        Ok(solver)
    }

    pub fn linear(&self) -> Linear {
        let (weights, [intercept]) = match self {
            Self::Primal(own) => own.split(&own.point),
            Self::Dual(own) => (&own.weights[..], own.intercepts),
        };
        Linear { weights: weights.as_flattened().to_vec(), intercept }
    }

    pub fn scores(&self) -> Vec<f64> {
        self.samples().iter().map(|own| own.scores[0]).collect()
    }
}
