//! Logistic regression by L-BFGS, orthant-wise (OWL-QN) where there is an L1 penalty.

use std::collections::VecDeque;

use ndarray::{Array1, Zip};

use super::design::{Problem, add_scaled, dot};
use super::{Effort, Linear, Outcome};
use crate::Result;

const MEMORY: usize = 10;

/// The weights, then the score of the mean sample. That depends on the weights far less than the intercept does.
type Vector = Array1<f64>;

pub struct Solver<'a> {
    problem: &'a Problem<'a>,
    point: Vector,
    /// Each parameter's penalties. The intercept has none.
    l1: Vector,
    l2: Vector,
    /// The diagonal of the loss's Hessian at the base rate. Common and rare features differ in it by thousands.
    curvature: Vector,
    /// Of each feature, and a zero for the last parameter.
    means: Vector,
    /// Parts of the samples that are summed side by side. Each costs a gradient of its own.
    stripes: usize,
}

/// A past step, and the change of gradient over it.
struct Pair {
    step: Vector,
    change: Vector,
    product: f64,
}

impl<'a> Solver<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let (columns, base) = (problem.design.columns(), problem.positive_share);
        let vector =
            |weight, intercept| Vector::from_shape_fn(columns + 1, |j| if j < columns { weight } else { intercept });
        let total: f64 = problem.weights().sum();
        let (mut squares, mut means) = (vector(0.0, total), vector(0.0, 0.0));
        for ((row, _), weight) in problem.rows().zip(problem.weights()) {
            for cell in row {
                squares[cell.column as usize] += weight * f64::from(cell.value).powi(2);
                means[cell.column as usize] += weight * f64::from(cell.value) / total;
            }
        }
        let curvature = (squares - means.pow2() * total).mapv(|spread| spread.max(0.0));
        Self {
            problem,
            point: vector(0.0, (base / (1.0 - base)).ln()),
            l1: vector(problem.options.l1_ratio, 0.0),
            l2: vector(1.0 - problem.options.l1_ratio, 0.0),
            curvature: curvature * (base * (1.0 - base)),
            means,
            stripes: (problem.design.rows.items().len() / (100_000 + 8 * columns)).clamp(1, 64),
        }
    }

    pub fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        let (tolerance, max_iter) = match effort {
            // Either way, what is left to gain is far under the noise of the sample.
            Effort::Final => (1e-11 * (self.problem.samples.len() as f64 / 200.0).powi(3).clamp(1.0, 2e6), 2000),
            Effort::Trial => (5e-5, 200),
        };
        let scale =
            (&self.curvature * c + &self.l2).mapv(|curvature| if curvature > 0.0 { 1.0 / curvature } else { 0.0 });
        let mut pairs = VecDeque::with_capacity(MEMORY);
        let (mut value, mut gradient) = self.evaluate(&self.point, c);
        for iterations in 0..max_iter {
            self.problem.control.checkpoint()?;
            let slope = self.steepest_slope(&gradient);
            if (&slope * &scale).dot(&slope) <= tolerance * value {
                return Ok(Outcome { iterations, converged: true });
            }
            let mut direction = quasi_newton(&slope, &scale, &pairs);
            Zip::from(&mut direction).and(&slope).and(&self.l1).and(&self.point).for_each(|step, slope, &l1, &at| {
                if l1 > 0.0 && at == 0.0 && *step * slope >= 0.0 {
                    *step = 0.0;
                }
            });
            let found = (0..40).find_map(|halvings| {
                let point = self.advance(&direction, 0.5f64.powi(halvings));
                let (new_value, new_gradient) = self.evaluate(&point, c);
                let promised = (&point - &self.point).dot(&slope).min(0.0);
                (new_value < value + 1e-4 * promised).then_some((point, new_value, new_gradient))
            });
            let Some((point, new_value, new_gradient)) = found else {
                if pairs.is_empty() {
                    return Ok(Outcome { iterations, converged: false });
                }
                pairs.clear();
                continue;
            };
            let (step, mut change) = (&point - &self.point, &new_gradient - &gradient);
            // Weights held at zero are outside the problem that the curvature should describe.
            change.zip_mut_with(&step, |change, &step| *change *= f64::from(step != 0.0));
            let product = step.dot(&change);
            if product > 0.0 {
                pairs.truncate(MEMORY - 1);
                pairs.push_front(Pair { step, change, product });
            }
            (self.point, value, gradient) = (point, new_value, new_gradient);
        }
        Ok(Outcome { iterations: max_iter, converged: false })
    }

    /// The objective, and the gradient of its smooth part.
    fn evaluate(&self, point: &Vector, c: f64) -> (f64, Vector) {
        let (weights, intercept) = self.split(point);
        let (loss, mut gradient) = self.sum_over(&self.problem.samples, self.stripes, weights, intercept);
        gradient *= c;
        let ridge = point * &self.l2;
        let through_means = &self.means * gradient[weights.len()];
        (c * loss + 0.5 * ridge.dot(point) + point.abs().dot(&self.l1), ridge + gradient - through_means)
    }

    /// The loss and its gradient. Halving fixes the order of the sums whatever the number of threads.
    fn sum_over(&self, samples: &[usize], stripes: usize, weights: &[f64], intercept: f64) -> (f64, Vector) {
        if stripes > 1 {
            let (first, second) = samples.split_at(samples.len() / 2);
            let half = |own| self.sum_over(own, stripes / 2, weights, intercept);
            let (first, second) = rayon::join(|| half(first), || half(second));
            return (first.0 + second.0, first.1 + second.1);
        }
        let Problem { design, labels, weights: sample_weights, .. } = *self.problem;
        let (mut gradient, mut loss, mut errors) = (vec![0.0; weights.len()], 0.0, 0.0);
        // One logarithm of a product stands for many.
        let mut product = 1f64;
        for &sample in samples {
            let (row, sign) = (&design.rows[sample], if labels[sample] { 1.0 } else { -1.0 });
            let (margin, weight) =
                (sign * (dot(row, weights) + intercept), sample_weights.map_or(1.0, |own| own[sample]));
            let odds = (-margin.abs()).exp();
            let error = -sign * weight * if margin > 0.0 { odds } else { 1.0 } / (1.0 + odds);
            loss += weight * (-margin).max(0.0);
            if weight == 1.0 && product < 1e300 {
                product *= 1.0 + odds;
            } else {
                loss += weight * odds.ln_1p() + std::mem::replace(&mut product, 1.0).ln();
            }
            errors += error;
            add_scaled(&mut gradient, row, error);
        }
        gradient.push(errors);
        (loss + product.ln(), gradient.into())
    }

    pub fn state(&self) -> Vec<f64> {
        self.point.to_vec()
    }

    pub fn start_from(&mut self, state: Vec<f64>) {
        self.point = state.into();
    }

    /// The subgradient nearest to zero.
    fn steepest_slope(&self, gradient: &Vector) -> Vector {
        Zip::from(gradient).and(&self.point).and(&self.l1).map_collect(|&slope, &at, &l1| {
            if at == 0.0 { slope - slope.clamp(-l1, l1) } else { slope + l1 * at.signum() }
        })
    }

    /// A weight under an L1 penalty stops at zero rather than change sign.
    fn advance(&self, direction: &Vector, length: f64) -> Vector {
        Zip::from(&self.point).and(direction).and(&self.l1).map_collect(|&at, step, &l1| {
            let next = at + length * step;
            if l1 > 0.0 && at * next < 0.0 { 0.0 } else { next }
        })
    }

    pub fn linear(&self) -> Linear {
        let (weights, intercept) = self.split(&self.point);
        Linear { weights: weights.to_vec(), intercept }
    }
    fn split<'b>(&self, point: &'b Vector) -> (&'b [f64], f64) {
        let (&at_mean, weights) = point.as_slice().and_then(<[f64]>::split_last).expect("a point has a last parameter");
        (weights, at_mean - self.means.dot(point))
    }
}

/// The two-loop recursion. `pairs` has the newest first.
fn quasi_newton(slope: &Vector, scale: &Vector, pairs: &VecDeque<Pair>) -> Vector {
    let mut direction = -slope;
    let mut shares = Vec::with_capacity(pairs.len());
    for pair in pairs {
        let share = pair.step.dot(&direction) / pair.product;
        direction.scaled_add(-share, &pair.change);
        shares.push(share);
    }
    direction *= scale;
    if let Some(newest) = pairs.front() {
        direction *= newest.product / (&newest.change * scale).dot(&newest.change);
    }
    for (pair, share) in pairs.iter().zip(shares).rev() {
        let correction = share - pair.change.dot(&direction) / pair.product;
        direction.scaled_add(correction, &pair.step);
    }
    direction
}
