//! Minimises the models' objectives as one sum, by L-BFGS, orthant-wise (OWL-QN) where there is an L1 penalty.
//!
//! Trials of `c` leave the hinge rounded. A final fit takes the rounding away by the method of multipliers.

use std::array::from_fn;

use rayon::prelude::*;

use super::lanes::Sample;
use super::losses::{Losses, USUAL_WIDTH};
use super::memory::Memory;
use super::problem::Problem;
use super::vectors::{self, Real, combine, dot, update};
use super::{Effort, Linear, Loss, Outcome};
use crate::Result;

/// Steps between evaluations of every sample.
const REST: usize = 15;
/// A rehearsal sees one sample in this many.
const STRIDE: usize = 5;

pub struct Primal<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    pub losses: Losses<'a, F, N>,
    /// Each feature's weights, then the scores of the mean sample. Those depend on the weights far less than
    /// intercepts do.
    point: Vec<F>,
    /// The answer for the `c` before last.
    earlier: Option<Vec<F>>,
    /// The penalties, beside a mean loss.
    l1: f64,
    l2: f64,
    memory: Memory<F>,
}

impl<'a, F: Real, const N: usize> Primal<'a, F, N> {
    pub fn new(problem: &'a Problem, samples: Vec<Sample<F, N>>) -> Result<Self> {
        let class = |model: usize, sign: f64| -> f64 {
            samples.iter().filter(|own| own.sign.into() == sign).map(|own| own.weights[model].into()).sum()
        };
        let (columns, cells) = (problem.design.columns(), problem.design.cells());
        // As many past steps as cost about as much as a pass over the features.
        let length = (cells / (2 * columns + 1)).clamp(5, 30);
        problem.control.reserve((2 * length + 10) * columns * size_of::<[F; N]>())?;
        let mut point = vec![F::zero(); columns * N];
        point.extend((0..N).map(|model| F::of((class(model, 1.0) / class(model, -1.0)).ln())));
        let losses = Losses::new(problem, samples);
        Ok(Self { problem, losses, point, earlier: None, l1: 0.0, l2: 0.0, memory: Memory::new(length) })
    }

    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        // The values of c rise evenly, so the answer goes on much as it last moved.
        let last = (self.l1 + self.l2 > 0.0).then(|| self.point.clone());
        if let Some(earlier) = std::mem::replace(&mut self.earlier, last) {
            self.point = self.advance(&combine(&self.point, &earlier, |now, before| now - before), 1.0);
        }
        let (strength, l1_ratio) = (1.0 / (c * self.problem.total_weight), self.problem.l1_ratio);
        self.memory.add_ridge(strength * (1.0 - l1_ratio) - self.l2, self.point.len() - N);
        (self.l1, self.l2) = (strength * l1_ratio, strength * (1.0 - l1_ratio));
        // What is left to gain is far under the noise of the sample. In a small problem precision is cheap.
        let cells = self.problem.design.cells() as f64;
        Ok(match (effort, self.problem.loss) {
            (Effort::Final, Loss::Logistic) => {
                self.rehearse()?;
                self.descend((cells / 1e8).powi(3).clamp(1e-11, 5e-5), 2000)?.0
            }
            (Effort::Final, Loss::Hinge) => self.sharpen((cells / 2e6).powi(2).clamp(1e-6, 0.01), 5000)?,
            // Which weights an L1 penalty leaves depends on the corner.
            (Effort::Trial, Loss::Hinge) if l1_ratio > 0.0 => self.sharpen(0.02, 200)?,
            (Effort::Trial, _) => self.descend(2e-4, 200)?.0,
        })
    }

    /// With many samples to a feature, a few of them teach most of the curvature, and lead near the answer.
    fn rehearse(&mut self) -> Result<()> {
        let (samples, is_cold) =
            (self.losses.samples.len(), self.parameters().0.iter().all(|own| *own == [F::zero(); N]));
        if is_cold && self.l1 == 0.0 && samples >= (10 * STRIDE * self.problem.design.columns()).max(20_000) {
            self.losses.stride = STRIDE;
            self.descend(5e-4, 30)?;
            self.losses.stride = 1;
        }
        Ok(())
    }

    /// The method of multipliers. It ends when their gap is within `tolerance` of the objective.
    fn sharpen(&mut self, tolerance: f64, budget: usize) -> Result<Outcome> {
        let (mut iterations, mut gap) = (0, 1f64);
        self.losses.width = USUAL_WIDTH;
        while iterations < budget {
            let (outcome, value) = self.descend(0.02 * tolerance.max(0.1 * gap.min(0.1)), budget - iterations)?;
            iterations += outcome.iterations.max(1);
            let before = std::mem::replace(&mut gap, self.losses.update_multipliers() / value);
            if outcome.converged && gap <= tolerance && before <= 10.0 * tolerance {
                return Ok(Outcome { iterations, converged: true });
            }
            if gap > 0.3 * before {
                self.losses.width *= 0.5;
            }
        }
        Ok(Outcome { iterations, converged: false })
    }

    /// Also gives the objective.
    fn descend(&mut self, tolerance: f64, budget: usize) -> Result<(Outcome, f64)> {
        // The slope hides what there is to gain from the difference of two like features. With few, going on is cheap.
        let few = 2e-4 * (self.problem.design.columns() as f64 / 1000.0).powi(2);
        let tolerance = tolerance.min(few.max(F::epsilon().into()));
        let (mut value, mut gradient) = self.review();
        let (scale, mut iterations) = (self.scale(), 0);
        let is_level = |slope: &[F], value: f64| vectors::scaled_squares(slope, &scale) <= tolerance * value;
        let (mut slope, mut reviewed) = (self.steepest_slope(&gradient), None);
        loop {
            self.problem.control.checkpoint()?;
            if self.losses.some_rest() {
                reviewed.get_or_insert_with(|| (self.point.clone(), value));
            }
            let lower = self.step(value, &gradient, &slope, &scale);
            let has_failed = lower.is_none();
            let is_stuck = has_failed && !self.memory.forget();
            (value, gradient) = lower.unwrap_or((value, gradient));
            (iterations, slope) = (iterations + 1, self.steepest_slope(&gradient));
            let mut converged = is_level(&slope, value);
            if has_failed || (self.losses.some_rest() && (converged || iterations % REST == 0 || iterations == budget))
            {
                (value, gradient) = self.review();
                if let Some((point, _)) = reviewed.take().filter(|&(_, before)| value > before) {
                    // The steps since then wronged samples that were resting.
                    (self.point, self.losses.certain) = (point, 2.0 * self.losses.certain);
                    self.memory.forget();
                    (value, gradient) = self.review();
                }
                slope = self.steepest_slope(&gradient);
                converged = is_level(&slope, value);
            }
            if converged || is_stuck || iterations == budget {
                return Ok((Outcome { iterations, converged }, value));
            }
        }
    }

    /// Moves to a lower point, if it finds one, and gives the objective and the gradient there.
    fn step(&mut self, value: f64, gradient: &[F], slope: &[F], scale: &[F]) -> Option<(f64, Vec<F>)> {
        let mut direction = self.memory.direction(slope, scale);
        if self.l1 > 0.0 {
            for ((step, &slope), &at) in direction.iter_mut().zip(slope).zip(&self.point[..slope.len() - N]) {
                if at == F::zero() && *step * slope >= F::zero() {
                    *step = F::zero();
                }
            }
        }
        let (point, step, lower, new_gradient) = (0..30).find_map(|halvings| {
            let point = self.advance(&direction, 0.5f64.powi(halvings));
            let (new_value, new_gradient) = self.evaluate(&point);
            let step = combine(&point, &self.point, |new, old| new - old);
            (new_value <= value + 1e-4 * dot(&step, slope).min(0.0)).then_some((point, step, new_value, new_gradient))
        })?;
        let mut change = combine(&new_gradient, gradient, |new, old| new - old);
        if self.l1 > 0.0 {
            // Weights held at zero are outside the problem that the curvature should describe.
            update(&mut change, &step, |change, step| if step == F::zero() { step } else { change });
        }
        self.memory.remember(step, change);
        self.point = point;
        Some((lower, new_gradient))
    }

    /// Evaluates every sample at the current point, and chooses anew those that rest.
    fn review(&mut self) -> (f64, Vec<F>) {
        self.losses.wake();
        let evaluation = self.evaluate(&self.point.clone());
        self.losses.rest_the_certain();
        evaluation
    }

    /// The objective, and the gradient of its smooth part.
    fn evaluate(&mut self, point: &[F]) -> (f64, Vec<F>) {
        let (weights, intercepts) = self.split(point);
        let (loss, mut gradient) = self.losses.evaluate(weights, intercepts.map(F::of));
        let (pulls, l1, l2) = (gradient[weights.len()], self.l1, self.l2);
        let columns = (&mut gradient, weights, &self.problem.means).into_par_iter().with_min_len(8192);
        columns.for_each(|(slopes, weights, &mean)| {
            *slopes = from_fn(|model| slopes[model] + F::of(l2) * weights[model] - F::of(mean) * pulls[model]);
        });
        let weights = weights.as_flattened();
        let penalty = vectors::sum(weights, weights, |own, _| own.abs() * (l1 + 0.5 * l2 * own.abs()));
        (loss + penalty, gradient.into_flattened())
    }

    /// About one over the root of the Hessian's diagonal. Common and rare features differ in it by thousands.
    fn scale(&self) -> Vec<F> {
        let curvature = self.losses.curvature().max(1e-3);
        let diagonal = self.problem.variances.iter().map(|variance| curvature * variance + self.l2).chain([curvature]);
        diagonal.flat_map(|own| [F::of(if own > 0.0 { own.sqrt().recip() } else { 0.0 }); N]).collect()
    }

    /// The subgradient nearest to zero.
    fn steepest_slope(&self, gradient: &[F]) -> Vec<F> {
        let (l1, weights) = (F::of(self.l1), gradient.len() - N);
        let mut slope = combine(gradient, &self.point, |slope, at| {
            slope + if at == F::zero() { -slope.max(-l1).min(l1) } else { l1.copysign(at) }
        });
        slope[weights..].copy_from_slice(&gradient[weights..]);
        slope
    }

    /// A weight under an L1 penalty stops at zero rather than change sign.
    fn advance(&self, direction: &[F], length: f64) -> Vec<F> {
        let (length, weights) = (F::of(length), direction.len() - N);
        let mut point = combine(&self.point, direction, |at, step| at + length * step);
        if self.l1 > 0.0 {
            update(&mut point[..weights], &self.point, |next, at| if at * next < F::zero() { F::zero() } else { next });
        }
        point
    }

    /// The weights and the intercepts.
    pub fn parameters(&self) -> (&[[F; N]], [f64; N]) {
        self.split(&self.point)
    }

    pub fn start_from(&mut self, start: &Linear) {
        let at_mean = start.intercept + dot(&start.weights, &self.problem.means);
        self.point = start.weights.iter().chain([&at_mean]).flat_map(|&own| [F::of(own); N]).collect();
    }

    fn split<'b>(&self, point: &'b [F]) -> (&'b [[F; N]], [f64; N]) {
        let (at_mean, weights) = point.as_chunks::<N>().0.split_last().expect("a point has a last parameter");
        let mut intercepts = at_mean.map(Into::into);
        for (weights, mean) in weights.iter().zip(&self.problem.means) {
            intercepts = from_fn(|model| intercepts[model] - mean * weights[model].into());
        }
        (weights, intercepts)
    }
}
