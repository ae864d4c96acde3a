//! Minimises the sum of the `N` models' objectives by L-BFGS, or with an L1 penalty by its orthant-wise form, OWL-QN.
//!
//! L-BFGS needs a smooth loss, so the hinge's corner is smoothed. That is close enough to compare values of `c`.
//! A final fit reaches the exact hinge by the method of multipliers, which solves a series of smoothed problems.
//!
//! As in LIBLINEAR, samples far on the right side of the boundary are *shrunk*: evaluations skip them for some steps.

use std::array::from_fn;

use rayon::prelude::*;

use super::lanes::Sample;
use super::lbfgs::InverseHessian;
use super::linear::Linear;
use super::losses::{INITIAL_SMOOTHING_WIDTH, Losses};
use super::options::Loss;
use super::problem::{Convergence, Effort, Problem};
use super::vectors::{self, Real, combine, dot, update};
use crate::Result;

/// The shrunk samples are checked again after this many steps.
const UNSHRINK_INTERVAL: usize = 15;
/// The warm start uses one sample in this many.
const WARM_START_STRIDE: usize = 5;

pub struct PrimalSolver<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    pub losses: Losses<'a, F, N>,
    /// The current parameters: `N` weights for each column, then the `N` scores of the mean sample. Those scores
    /// stand in for the intercepts, because their best values depend far less on the weights.
    point: Vec<F>,
    /// The solution for the value of `c` before the last one.
    earlier_solution: Option<Vec<F>>,
    /// The strength of the L1 penalty, when the loss is a mean over the samples.
    l1: f64,
    /// The strength of the L2 penalty, on the same scale.
    l2: f64,
    inverse_hessian: InverseHessian<F>,
}

/// The objective at one point, and the gradient of all of it but the L1 penalty.
struct Evaluation<F> {
    objective: f64,
    gradient: Vec<F>,
}

impl<'a, F: Real, const N: usize> PrimalSolver<'a, F, N> {
    /// Starts with zero weights, and with each intercept at the log-odds of the classes.
    pub fn new(problem: &'a Problem, samples: Vec<Sample<F, N>>) -> Result<Self> {
        let class_weight = |model: usize, sign: f64| -> f64 {
            let in_class = samples.iter().filter(|sample| sample.sign.into() == sign);
            in_class.map(|sample| sample.loss_weights[model].into()).sum()
        };
        let columns = problem.design.columns();
        // L-BFGS keeps enough past steps that using them costs about as much as one pass over the features.
        let max_pairs = (problem.design.cells() / (2 * columns + 1)).clamp(5, 30);
        problem.control.reserve((2 * max_pairs + 10) * columns * size_of::<[F; N]>())?;
        let mut point = vec![F::zero(); columns * N];
        point.extend((0..N).map(|model| F::of((class_weight(model, 1.0) / class_weight(model, -1.0)).ln())));
        Ok(Self {
            problem,
            losses: Losses::new(problem, samples),
            point,
            earlier_solution: None,
            l1: 0.0,
            l2: 0.0,
            inverse_hessian: InverseHessian::new(max_pairs),
        })
    }

    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Convergence> {
        // Tuning raises `c` by a constant factor, so extrapolating from the last two solutions gives a good start.
        let has_solved_before = self.l1 + self.l2 > 0.0;
        let last_solution = has_solved_before.then(|| self.point.clone());
        if let Some(earlier) = std::mem::replace(&mut self.earlier_solution, last_solution) {
            self.point = self.point_along(&combine(&self.point, &earlier, |now, before| now - before), 1.0);
        }

        let strength = 1.0 / (c * self.problem.total_weight);
        let l1_ratio = self.problem.l1_ratio;
        self.inverse_hessian.add_ridge(strength * (1.0 - l1_ratio) - self.l2, self.point.len() - N);
        self.l1 = strength * l1_ratio;
        self.l2 = strength * (1.0 - l1_ratio);

        // At these tolerances, what is left to gain is far below the sampling noise. A small problem gets tighter
        // ones, because precision is cheap there.
        let cells = self.problem.design.cells() as f64;
        Ok(match (effort, self.problem.loss) {
            (Effort::Final, Loss::Logistic) => {
                self.warm_start()?;
                self.minimise((cells / 1e8).powi(3).clamp(1e-11, 5e-5), 2000)?.0
            }
            (Effort::Final, Loss::Hinge) => self.minimise_exact_hinge((cells / 2e6).powi(2).clamp(1e-6, 0.01), 5000)?,
            // Smoothing would change which weights an L1 penalty sets to zero.
            (Effort::Trial, Loss::Hinge) if l1_ratio > 0.0 => self.minimise_exact_hinge(0.02, 200)?,
            (Effort::Trial, Loss::Hinge | Loss::Logistic) => self.minimise(2e-4, 200)?.0,
        })
    }

    /// Runs a rough fit on a subsample, if there is no better start and there are many samples for each feature.
    /// That cheaply learns most of the curvature, and ends near the solution.
    fn warm_start(&mut self) -> Result<()> {
        let (weights, _) = self.parameters();
        let is_at_zero = weights.iter().all(|by_model| *by_model == [F::zero(); N]);
        let min_samples = (10 * WARM_START_STRIDE * self.problem.design.columns()).max(20_000);
        if is_at_zero && self.l1 == 0.0 && self.losses.samples.len() >= min_samples {
            self.losses.stride = WARM_START_STRIDE;
            self.minimise(5e-4, 30)?;
            self.losses.stride = 1;
        }
        Ok(())
    }

    /// Runs the method of multipliers, which alternates minimising the smoothed hinge with updating the multipliers.
    /// It stops when their gap, as a share of the objective, is within `tolerance`.
    fn minimise_exact_hinge(&mut self, tolerance: f64, max_iterations: usize) -> Result<Convergence> {
        let mut iterations = 0;
        let mut gap = 1f64;
        self.losses.smoothing_width = INITIAL_SMOOTHING_WIDTH;
        while iterations < max_iterations {
            let inner_tolerance = 0.02 * tolerance.max(0.1 * gap.min(0.1));
            let (inner, objective) = self.minimise(inner_tolerance, max_iterations - iterations)?;
            iterations += inner.iterations.max(1);
            let previous_gap = gap;
            gap = self.losses.update_multipliers() / objective;
            if inner.converged && gap <= tolerance && previous_gap <= 10.0 * tolerance {
                return Ok(Convergence { iterations, converged: true });
            }
            if gap > 0.3 * previous_gap {
                self.losses.smoothing_width *= 0.5;
            }
        }
        Ok(Convergence { iterations, converged: false })
    }

    /// Runs L-BFGS until the gradient is small beside the objective. The second result is the final objective.
    fn minimise(&mut self, tolerance: f64, max_iterations: usize) -> Result<(Convergence, f64)> {
        // A small gradient can hide a large gain along the difference of two correlated features. With few columns,
        // a tighter tolerance finds it cheaply.
        let narrow_tolerance = 2e-4 * (self.problem.design.columns() as f64 / 1000.0).powi(2);
        let tolerance = tolerance.min(narrow_tolerance.max(F::epsilon().into()));
        let mut current = self.evaluate_all_samples();
        let preconditioner = self.preconditioner();
        let is_stationary = |pseudo_gradient: &[F], objective: f64| {
            vectors::scaled_squares(pseudo_gradient, &preconditioner) <= tolerance * objective
        };
        let mut pseudo_gradient = self.pseudo_gradient(&current.gradient);
        // While samples are shrunk, this holds the last point where all were evaluated, and its objective.
        let mut last_verified = None;
        let mut iterations = 0;
        loop {
            self.problem.control.checkpoint()?;
            if self.losses.is_shrunk() {
                last_verified.get_or_insert_with(|| (self.point.clone(), current.objective));
            }
            let improved = self.step(&current, &pseudo_gradient, &preconditioner);
            let step_failed = improved.is_none();
            // After a failed step, the search restarts with no curvature estimate. If it had none, it cannot go on.
            let is_stuck = step_failed && !self.inverse_hessian.reset();
            current = improved.unwrap_or(current);
            iterations += 1;
            pseudo_gradient = self.pseudo_gradient(&current.gradient);
            let mut converged = is_stationary(&pseudo_gradient, current.objective);

            let is_check_due = converged || iterations % UNSHRINK_INTERVAL == 0 || iterations == max_iterations;
            if step_failed || (self.losses.is_shrunk() && is_check_due) {
                current = self.evaluate_all_samples();
                if let Some((verified_point, verified_objective)) = last_verified.take()
                    && current.objective > verified_objective
                {
                    // The steps raised the shrunk samples' loss by more than they gained. Undo them, and shrink less.
                    self.point = verified_point;
                    self.losses.shrink_margin *= 2.0;
                    self.inverse_hessian.reset();
                    current = self.evaluate_all_samples();
                }
                pseudo_gradient = self.pseudo_gradient(&current.gradient);
                converged = is_stationary(&pseudo_gradient, current.objective);
            }
            if converged || is_stuck || iterations == max_iterations {
                return Ok((Convergence { iterations, converged }, current.objective));
            }
        }
    }

    /// Takes one step, and returns the evaluation at the new point. Returns `None` if no lower point was found.
    fn step(&mut self, current: &Evaluation<F>, pseudo_gradient: &[F], preconditioner: &[F]) -> Option<Evaluation<F>> {
        let mut direction = self.inverse_hessian.direction(pseudo_gradient, preconditioner);
        if self.l1 > 0.0 {
            // A weight at zero may only leave it downhill.
            let weights = &self.point[..pseudo_gradient.len() - N];
            for ((component, &slope), &weight) in direction.iter_mut().zip(pseudo_gradient).zip(weights) {
                if weight == F::zero() && *component * slope >= F::zero() {
                    *component = F::zero();
                }
            }
        }
        // A backtracking line search halves the step until it meets the Armijo condition.
        let (point, step, next) = (0..30).find_map(|halvings| {
            let point = self.point_along(&direction, 0.5f64.powi(halvings));
            let next = self.evaluate(&point);
            let step = combine(&point, &self.point, |new, old| new - old);
            let target = current.objective + 1e-4 * dot(&step, pseudo_gradient).min(0.0);
            (next.objective <= target).then_some((point, step, next))
        })?;
        let mut gradient_change = combine(&next.gradient, &current.gradient, |new, old| new - old);
        if self.l1 > 0.0 {
            // The curvature estimate should describe only the weights that are free, and not those held at zero.
            update(&mut gradient_change, &step, |change, step| if step == F::zero() { step } else { change });
        }
        self.inverse_hessian.push(step, gradient_change);
        self.point = point;
        Some(next)
    }

    /// Evaluates every sample at the current point, and then chooses again which to shrink.
    fn evaluate_all_samples(&mut self) -> Evaluation<F> {
        self.losses.unshrink();
        let evaluation = self.evaluate(&self.point.clone());
        self.losses.shrink();
        evaluation
    }

    fn evaluate(&mut self, point: &[F]) -> Evaluation<F> {
        let Self { l1, l2, .. } = *self;
        let (weights, intercepts) = self.weights_and_intercepts(point);
        let (loss, mut gradient) = self.losses.evaluate(weights, intercepts.map(F::of));
        let intercept_slopes = gradient[weights.len()];
        // With the mean sample's score held fixed, a change of weight moves the intercept too, which the last term
        // accounts for.
        let columns = (&mut gradient, weights, &self.problem.column_means).into_par_iter().with_min_len(8192);
        columns.for_each(|(slopes, weights, &mean)| {
            *slopes =
                from_fn(|model| slopes[model] + F::of(l2) * weights[model] - F::of(mean) * intercept_slopes[model]);
        });
        let weights = weights.as_flattened();
        let penalty = vectors::sum(weights, weights, |weight, _| weight.abs() * (l1 + 0.5 * l2 * weight.abs()));
        Evaluation { objective: loss + penalty, gradient: gradient.into_flattened() }
    }

    /// Estimates one over the square root of the Hessian's diagonal, whose entries for common and rare features
    /// differ by a factor of thousands.
    fn preconditioner(&self) -> Vec<F> {
        let curvature = self.losses.mean_curvature().max(1e-3);
        let weight_entries = self.problem.column_variances.iter().map(|variance| curvature * variance + self.l2);
        let diagonal = weight_entries.chain([curvature]);
        diagonal.flat_map(|entry| [F::of(if entry > 0.0 { entry.sqrt().recip() } else { 0.0 }); N]).collect()
    }

    /// Adds the L1 penalty's slope to `gradient`. At a weight of zero, it takes the subgradient nearest to zero.
    fn pseudo_gradient(&self, gradient: &[F]) -> Vec<F> {
        let l1 = F::of(self.l1);
        let mut pseudo_gradient = combine(gradient, &self.point, |slope, weight| {
            slope + if weight == F::zero() { -slope.max(-l1).min(l1) } else { l1.copysign(weight) }
        });
        // The intercepts have no penalty.
        let weight_count = gradient.len() - N;
        pseudo_gradient[weight_count..].copy_from_slice(&gradient[weight_count..]);
        pseudo_gradient
    }

    /// Returns the current point plus `step_size × direction`. Under an L1 penalty, a weight stops at zero rather
    /// than change sign.
    fn point_along(&self, direction: &[F], step_size: f64) -> Vec<F> {
        let step_size = F::of(step_size);
        let mut point = combine(&self.point, direction, |parameter, component| parameter + step_size * component);
        if self.l1 > 0.0 {
            let weights = &mut point[..direction.len() - N];
            update(weights, &self.point, |new, old| if old * new < F::zero() { F::zero() } else { new });
        }
        point
    }

    /// Returns the current weights and intercepts.
    pub fn parameters(&self) -> (&[[F; N]], [f64; N]) {
        self.weights_and_intercepts(&self.point)
    }

    /// Sets every model to `start`.
    pub fn start_from(&mut self, start: &Linear) {
        let mean_score = start.intercept + dot(&start.weights, &self.problem.column_means);
        self.point = start.weights.iter().chain([&mean_score]).flat_map(|&parameter| [F::of(parameter); N]).collect();
    }

    fn weights_and_intercepts<'b>(&self, point: &'b [F]) -> (&'b [[F; N]], [f64; N]) {
        let (mean_scores, weights) = point.as_chunks::<N>().0.split_last().expect("a point has a last parameter");
        let mut intercepts = mean_scores.map(Into::into);
        for (column_weights, mean) in weights.iter().zip(&self.problem.column_means) {
            intercepts = from_fn(|model| intercepts[model] - mean * column_weights[model].into());
        }
        (weights, intercepts)
    }
}
