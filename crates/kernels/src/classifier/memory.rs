//! L-BFGS's picture of the curvature, from its latest steps.

use std::collections::VecDeque;

use super::vectors::{self, Real, add_scaled, dot, update};

pub struct Memory<F> {
    /// The newest first.
    pairs: VecDeque<Pair<F>>,
    length: usize,
}

/// A past step, and the change of gradient over it.
struct Pair<F> {
    step: Vec<F>,
    change: Vec<F>,
    product: f64,
}

impl<F: Real> Memory<F> {
    pub fn new(length: usize) -> Self {
        Self { pairs: VecDeque::new(), length }
    }

    pub fn remember(&mut self, step: Vec<F>, change: Vec<F>) {
        let product = dot(&step, &change);
        if product > 0.0 {
            self.pairs.truncate(self.length - 1);
            self.pairs.push_front(Pair { step, change, product });
        }
    }

    /// Says whether there was anything to forget.
    pub fn forget(&mut self) -> bool {
        !std::mem::take(&mut self.pairs).is_empty()
    }

    /// What it has learned of the loss still holds when the ridge on the first `weights` parameters changes.
    pub fn add_ridge(&mut self, ridge: f64, weights: usize) {
        for Pair { step, mut change, .. } in std::mem::take(&mut self.pairs).into_iter().rev() {
            add_scaled(&mut change[..weights], &step[..weights], ridge);
            self.remember(step, change);
        }
    }

    /// The two-loop recursion. `scale` is about one over the root of the Hessian's diagonal.
    pub fn direction(&self, slope: &[F], scale: &[F]) -> Vec<F> {
        let mut direction = vectors::combine(slope, slope, |slope, _| -slope);
        let mut shares = Vec::with_capacity(self.pairs.len());
        for pair in &self.pairs {
            let share = dot(&pair.step, &direction) / pair.product;
            add_scaled(&mut direction, &pair.change, -share);
            shares.push(share);
        }
        let stretch = self.pairs.front().map_or(1.0, |own| own.product / vectors::scaled_squares(&own.change, scale));
        update(&mut direction, scale, |own, scale| own * scale * F::of(stretch) * scale);
        for (pair, share) in self.pairs.iter().zip(shares).rev() {
            let correction = share - dot(&pair.change, &direction) / pair.product;
            add_scaled(&mut direction, &pair.step, correction);
        }
        direction
    }
}
