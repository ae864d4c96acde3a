//! The inverse Hessian that L-BFGS estimates from its latest steps, and the search direction that follows from it.

use std::collections::VecDeque;

use super::vectors::{self, Real, add_scaled, dot, update};

pub struct InverseHessian<F> {
    /// The latest steps, newest first.
    pairs: VecDeque<CorrectionPair<F>>,
    max_pairs: usize,
}

/// A past step, and how the gradient changed over it. Textbooks call them `s` and `y`.
struct CorrectionPair<F> {
    step: Vec<F>,
    gradient_change: Vec<F>,
    /// The dot product of the two vectors, which is positive.
    curvature: f64,
}

impl<F: Real> InverseHessian<F> {
    pub fn new(max_pairs: usize) -> Self {
        Self { pairs: VecDeque::new(), max_pairs }
    }

    /// Records a step, unless it would stop the estimate from being positive definite.
    pub fn push(&mut self, step: Vec<F>, gradient_change: Vec<F>) {
        let curvature = dot(&step, &gradient_change);
        if curvature > 0.0 {
            self.pairs.truncate(self.max_pairs - 1);
            self.pairs.push_front(CorrectionPair { step, gradient_change, curvature });
        }
    }

    /// Drops all recorded steps, and returns whether there were any.
    pub fn reset(&mut self) -> bool {
        !std::mem::take(&mut self.pairs).is_empty()
    }

    /// Adjusts the recorded steps for an L2 penalty that has grown by `ridge` on the first `weight_count` parameters.
    /// This keeps what they say about the curvature of the loss.
    pub fn add_ridge(&mut self, ridge: f64, weight_count: usize) {
        for CorrectionPair { step, mut gradient_change, .. } in std::mem::take(&mut self.pairs).into_iter().rev() {
            add_scaled(&mut gradient_change[..weight_count], &step[..weight_count], ridge);
            self.push(step, gradient_change);
        }
    }

    /// Returns minus the inverse Hessian times `gradient`, by the two-loop recursion.
    /// `preconditioner` is about one over the square root of the Hessian's diagonal.
    pub fn direction(&self, gradient: &[F], preconditioner: &[F]) -> Vec<F> {
        let mut direction = vectors::combine(gradient, gradient, |slope, _| -slope);
        let mut alphas = Vec::with_capacity(self.pairs.len());
        for pair in &self.pairs {
            let alpha = dot(&pair.step, &direction) / pair.curvature;
            add_scaled(&mut direction, &pair.gradient_change, -alpha);
            alphas.push(alpha);
        }
        // The recursion starts from a diagonal estimate, sized to agree with the newest step.
        let gamma = match self.pairs.front() {
            Some(newest) => newest.curvature / vectors::scaled_squares(&newest.gradient_change, preconditioner),
            None => 1.0,
        };
        update(&mut direction, preconditioner, |component, scale| component * scale * F::of(gamma) * scale);
        for (pair, alpha) in self.pairs.iter().zip(alphas).rev() {
            let beta = dot(&pair.gradient_change, &direction) / pair.curvature;
            add_scaled(&mut direction, &pair.step, alpha - beta);
        }
        direction
    }
}
