//! The step in `A`: the point of the signatures' convex hull that is nearest to a graph.
//!
//! Minimises `½a'(G + ridge × I)a − pull·a` over the simplex, exactly, by Wolfe's active-set method. The support stays affinely
//! independent, so equal or empty signatures do no harm.

use fearless_simd::{f64x8, prelude::*};
use ndarray::{Array2, s};

/// Rows are padded to whole panels, which are summed in registers.
type Panel = [[f64; 8]; 2];
const PANEL: usize = 16;

/// What all samples share.
pub struct Hull {
    /// `G = BB'`, with `lift` added to every entry. That changes nothing on the simplex, and makes `G` definite on
    /// a support.
    gram: Vec<f64>,
    lift: f64,
    stride: usize,
}

impl Hull {
    pub fn new(gram: &Array2<f64>) -> Self {
        let mut norms: Vec<_> = gram.diag().iter().copied().filter(|&norm| norm > 0.0).collect();
        norms.sort_unstable_by(f64::total_cmp);
        let lift = norms.first().copied().unwrap_or(1.0).max(1e-6 * norms.last().unwrap_or(&0.0));
        let (k, stride) = (gram.nrows(), gram.nrows().next_multiple_of(PANEL));
        let mut padded = Array2::zeros((k, stride));
        padded.slice_mut(s![.., ..k]).assign(&(gram + lift));
        Self { gram: padded.into_iter().collect(), lift, stride }
    }

    #[inline(always)]
    fn row(&self, k: usize) -> &[f64] {
        &self.gram[k * self.stride..][..self.stride]
    }
}

/// One thread's working memory.
pub struct Simplex<'a, S> {
    simd: S,
    hull: &'a Hull,
    ridge: f64,
    support: Vec<Member>,
    /// The columns of the support's Cholesky factor, each carried on to every signature, so that admitting one more
    /// takes no triangular solve.
    factor: Vec<f64>,
    target: Vec<f64>,
    opposed_pull: Vec<f64>,
    gradient: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Member {
    k: usize,
    inverse_pivot: f64,
    /// Its entries of the factor's inverse applied to ones, and to the pull.
    one: f64,
    pull: f64,
}

impl<'a, S: Simd> Simplex<'a, S> {
    pub fn new(simd: S, hull: &'a Hull) -> Self {
        let (support, factor, target) = Default::default();
        let [opposed_pull, gradient] = [(); 2].map(|()| vec![0.0; hull.stride]);
        Self { simd, hull, ridge: 0.0, support, factor, target, opposed_pull, gradient }
    }

    /// Starts from `a`, or from the nearest signature if `a` is all zero. Returns the minimum.
    #[inline(always)]
    pub fn solve(&mut self, pull: &[f64], ridge: f64, a: &mut [f64]) -> f64 {
        self.ridge = ridge;
        self.opposed_pull.iter_mut().zip(pull).for_each(|(opposed, pull)| *opposed = -pull);
        self.start(pull, a);
        let mut best = f64::INFINITY;
        loop {
            while !self.step_to_target(a) {}
            let (curvature, attraction) = self.find_gradient(pull, a);
            let value = 0.5 * (curvature - self.hull.lift) - attraction;
            // On the support the gradient is level, so only a signature below that level can improve the point.
            let threshold = curvature - attraction - 1e-12 * (curvature + attraction.abs());
            self.support.iter().for_each(|member| self.gradient[member.k] = f64::INFINITY);
            let slopes = &self.gradient[..a.len()];
            let steepest = slopes.iter().fold(threshold, |low, &slope| if slope < low { slope } else { low });
            let entering = if steepest < threshold { slopes.iter().position(|&slope| slope == steepest) } else { None };
            // Rounding alone can keep a round from improving, and must not make it repeat.
            match entering {
                Some(k) if value < best && self.admit(k, pull) => best = value,
                _ => return value,
            }
        }
    }

    /// After a solve: how fast `direction·a` grows as `direction` is added to the pull, while the support holds.
    #[inline(always)]
    pub fn sensitivity(&mut self, direction: &[f64]) -> f64 {
        let (mut squares, mut along, mut norm) = (0.0, 0.0, 0.0);
        self.target.clear();
        for member in &self.support {
            let earlier = self.target.iter().zip(self.factor.chunks_exact(self.hull.stride));
            let explained: f64 = earlier.map(|(solved, column)| solved * column[member.k]).sum();
            let solved = *self.target.push_mut((direction[member.k] - explained) * member.inverse_pivot);
            (squares, along, norm) =
                (squares + solved * solved, along + solved * member.one, norm + member.one * member.one);
        }
        (squares - along * along / norm).max(0.0)
    }

    #[inline(always)]
    fn start(&mut self, pull: &[f64], a: &mut [f64]) {
        const SMALL: f64 = 0.02;
        self.support.clear();
        // Small coefficients go last: they are the likeliest to leave, and what follows a leaver must be rotated.
        for (low, high) in [(SMALL, f64::INFINITY), (0.0, SMALL)] {
            for first in (0..a.len()).step_by(64) {
                let shares = a[first..].iter().take(64).rev();
                let mut bits = shares.fold(0u64, |bits, &own| 2 * bits + u64::from((low < own) & (own <= high)));
                while bits != 0 {
                    let k = first + bits.trailing_zeros() as usize;
                    bits &= bits - 1;
                    if !self.admit(k, pull) {
                        a[self.support[0].k] += std::mem::take(&mut a[k]);
                    }
                }
            }
        }
        if self.support.is_empty() {
            let value = |k: usize| 0.5 * self.hull.row(k)[k] - pull[k];
            self.admit((0..a.len()).min_by(|&i, &j| value(i).total_cmp(&value(j))).unwrap_or(0), pull);
        }
    }

    /// Takes a member out of the support. Givens rotations make the factor triangular again.
    #[inline(always)]
    fn dismiss(&mut self, leaving: usize) {
        let stride = self.hull.stride;
        for at in leaving..self.support.len() - 1 {
            let (this, next) = (self.support[at], self.support[at + 1]);
            let (left, right) = self.factor[at * stride..][..2 * stride].split_at_mut(stride);
            let inverse_pivot = 1.0 / (left[next.k] * left[next.k] + right[next.k] * right[next.k]).sqrt();
            let (cos, sin) = (left[next.k] * inverse_pivot, right[next.k] * inverse_pivot);
            let rotate = |x: f64, y: f64| (cos * x + sin * y, cos * y - sin * x);
            left.iter_mut().zip(right).for_each(|(x, y)| (*x, *y) = rotate(*x, *y));
            let (ones, pulls) = (rotate(this.one, next.one), rotate(this.pull, next.pull));
            self.support[at] = Member { k: next.k, inverse_pivot, one: ones.0, pull: pulls.0 };
            self.support[at + 1] = Member { one: ones.1, pull: pulls.1, ..next };
        }
        self.support.pop();
    }

    /// Adds a signature to the support, unless it lies in the support's affine hull.
    #[inline(always)]
    fn admit(&mut self, k: usize, pull: &[f64]) -> bool {
        let (stride, gram) = (self.hull.stride, self.hull.row(k));
        let used = self.support.len() * stride;
        if self.factor.len() < used + stride {
            self.factor.resize(used + stride, 0.0);
        }
        let (earlier, new) = self.factor.split_at_mut(used);
        let columns = (0..self.support.len()).map(|at| &earlier[at * stride..][..stride]);
        let (mut pivot, mut one, mut own_pull) = (gram[k] + self.ridge, 1.0, pull[k]);
        for (member, column) in self.support.iter().zip(columns.clone()) {
            pivot -= column[k] * column[k];
            one -= column[k] * member.one;
            own_pull -= column[k] * member.pull;
        }
        if pivot <= 1e-12 * gram[k] {
            return false;
        }
        let inverse_pivot = 1.0 / pivot.sqrt();
        combine(self.simd, gram, columns.map(|column| (-column[k], column)), inverse_pivot, &mut new[..stride]);
        new[k] += self.ridge * inverse_pivot;
        self.support.push(Member { k, inverse_pivot, one: one * inverse_pivot, pull: own_pull * inverse_pivot });
        true
    }

    /// Moves towards the best point of the support's affine hull. If a coefficient reaches zero first, its
    /// signature leaves the support, and the answer is `false`.
    #[inline(always)]
    fn step_to_target(&mut self, a: &mut [f64]) -> bool {
        if let [only] = self.support[..] {
            a[only.k] = 1.0;
            return true;
        }
        self.find_target();
        let mut blocked: Option<(f64, usize)> = None;
        for (at, (&Member { k, .. }, &target)) in self.support.iter().zip(&self.target).enumerate() {
            if target <= 0.0 {
                let reach = if a[k] > 0.0 { a[k] / (a[k] - target) } else { 0.0 };
                if blocked.is_none_or(|(shortest, _)| reach < shortest) {
                    blocked = Some((reach, at));
                }
            }
        }
        let Some((reach, leaving)) = blocked else {
            let total: f64 = self.target.iter().sum();
            self.support.iter().zip(&self.target).for_each(|(member, target)| a[member.k] = target / total);
            return true;
        };
        for (&Member { k, .. }, target) in self.support.iter().zip(&self.target) {
            a[k] = (a[k] + reach * (target - a[k])).max(0.0);
        }
        a[self.support[leaving].k] = 0.0;
        self.dismiss(leaving);
        false
    }

    #[inline(always)]
    fn find_target(&mut self) {
        let (norm, along) =
            self.support.iter().fold((0.0, 0.0), |(n, s), own| (n + own.one * own.one, s + own.one * own.pull));
        let multiplier = (1.0 - along) / norm;
        self.target.clear();
        self.target.extend(self.support.iter().map(|member| member.pull + multiplier * member.one));
        for (at, member) in self.support.iter().enumerate().rev() {
            let solved = self.target[at] * member.inverse_pivot;
            self.target[at] = solved;
            for (column, rest) in self.target[..at].iter_mut().enumerate() {
                *rest -= solved * self.factor[column * self.hull.stride + member.k];
            }
        }
    }

    /// Also returns `a'Ga`, lifted, and `pull·a`.
    #[inline(always)]
    fn find_gradient(&mut self, pull: &[f64], a: &[f64]) -> (f64, f64) {
        let terms = self.support.iter().map(|member| (a[member.k], self.hull.row(member.k)));
        combine(self.simd, &self.opposed_pull, terms, 1.0, &mut self.gradient);
        self.support.iter().fold((0.0, 0.0), |(curvature, attraction), &Member { k, .. }| {
            (curvature + a[k] * (self.gradient[k] + pull[k] + self.ridge * a[k]), attraction + a[k] * pull[k])
        })
    }
}

/// `out = scale × (base + Σ weight × row)`.
#[inline(always)]
fn combine<'a, S: Simd>(
    simd: S,
    base: &[f64],
    terms: impl Iterator<Item = (f64, &'a [f64])> + Clone,
    scale: f64,
    out: &mut [f64],
) {
    for (at, out) in out.as_chunks_mut().0.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let [low, high] = *panel(base, at);
        let mut sums = [f64x8::load_array(simd, low), f64x8::load_array(simd, high)];
        for (weight, row) in terms.clone() {
            for (sum, lanes) in sums.iter_mut().zip(panel(row, at)) {
                *sum = f64x8::load_array(simd, *lanes).mul_add(weight, *sum);
            }
        }
        for (sum, lanes) in sums.iter().zip(out) {
            (*sum * scale).store_array(lanes);
        }
    }
}

#[inline(always)]
fn panel(row: &[f64], at: usize) -> &Panel {
    &row.as_chunks().0.as_chunks().0[at]
}
