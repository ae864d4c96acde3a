//! The step in `A`: finds the point of the signatures' convex hull that is nearest to a graph.
//!
//! For one sample's coefficients `a`, this is the quadratic program
//!
//! ```text
//! minimise ½a'(G + ridge × I)a − linear·a    subject to a ≥ 0 and Σa = 1
//! ```
//!
//! where `G = BB'`, and the term `linear` is the graph's inner product with each signature. Wolfe's active-set method
//! solves it exactly. The support is the set of signatures whose coefficients may be positive. Each round moves to the
//! minimum on the support, removing any signature that reaches zero on the way, and then adds the signature with the
//! lowest gradient. The support stays affinely independent, so equal or empty signatures do no harm.

use fearless_simd::{f64x8, prelude::*};
use ndarray::{Array2, s};

/// Rows are padded to whole panels, which are summed in registers.
type Panel = [[f64; 8]; 2];
const PANEL_WIDTH: usize = 16;

/// The Gram matrix `G = BB'` with a constant added to every entry. All samples share it.
///
/// On the simplex, the shift changes the objective only by a constant. It makes the matrix positive definite on any
/// affinely independent support, so that a Cholesky factor exists.
pub struct ShiftedGram {
    /// The shifted matrix, row by row, with each row padded to `stride` numbers.
    entries: Vec<f64>,
    shift: f64,
    stride: usize,
}

impl ShiftedGram {
    pub fn new(gram: &Array2<f64>) -> Self {
        let mut squared_norms: Vec<_> = gram.diag().iter().copied().filter(|&norm| norm > 0.0).collect();
        squared_norms.sort_unstable_by(f64::total_cmp);
        // A shift as small as the smallest signature costs little precision. The floor keeps it above rounding.
        let shift = squared_norms.first().copied().unwrap_or(1.0).max(1e-6 * squared_norms.last().unwrap_or(&0.0));
        let k = gram.nrows();
        let stride = k.next_multiple_of(PANEL_WIDTH);
        let mut padded = Array2::zeros((k, stride));
        padded.slice_mut(s![.., ..k]).assign(&(gram + shift));
        Self { entries: padded.into_iter().collect(), shift, stride }
    }

    #[inline(always)]
    fn row(&self, signature: usize) -> &[f64] {
        &self.entries[signature * self.stride..][..self.stride]
    }
}

/// One thread's solver, whose working memory is reused from one sample to the next.
pub struct SimplexSolver<'a, S> {
    simd: S,
    gram: &'a ShiftedGram,
    ridge: f64,
    support: Vec<SupportMember>,
    /// The columns of `L`, the Cholesky factor of the support's part of the Gram matrix. Each column is extended to
    /// every signature, so that adding one to the support takes no triangular solve.
    cholesky: Vec<f64>,
    /// The minimum on the support's affine hull, with a coefficient for each member. These may be negative.
    target: Vec<f64>,
    negated_linear: Vec<f64>,
    gradient: Vec<f64>,
}

/// A signature in the support.
#[derive(Clone, Copy)]
struct SupportMember {
    signature: usize,
    /// The reciprocal of its diagonal entry in the Cholesky factor `L`.
    inverse_pivot: f64,
    /// Its entry of `L⁻¹` times a vector of ones.
    solved_one: f64,
    /// Its entry of `L⁻¹` times the linear term.
    solved_linear: f64,
}

impl<'a, S: Simd> SimplexSolver<'a, S> {
    pub fn new(simd: S, gram: &'a ShiftedGram) -> Self {
        Self {
            simd,
            gram,
            ridge: 0.0,
            support: Vec::new(),
            cholesky: Vec::new(),
            target: Vec::new(),
            negated_linear: vec![0.0; gram.stride],
            gradient: vec![0.0; gram.stride],
        }
    }

    /// Overwrites the coefficients `a` with the solution, and returns the minimum. The search starts from `a`, or from
    /// the nearest signature if `a` is all zero.
    #[inline(always)]
    pub fn solve(&mut self, linear: &[f64], ridge: f64, a: &mut [f64]) -> f64 {
        self.ridge = ridge;
        self.negated_linear.iter_mut().zip(linear).for_each(|(negated, linear)| *negated = -linear);
        self.initialise_support(linear, a);
        let mut best = f64::INFINITY;
        loop {
            while !self.step_to_target(a) {}
            let (quadratic_value, linear_value) = self.find_gradient(linear, a);
            let value = 0.5 * (quadratic_value - self.gram.shift) - linear_value;
            // On the support the gradient is constant, so only a signature with a lower gradient can improve the point.
            let threshold = quadratic_value - linear_value - 1e-12 * (quadratic_value + linear_value.abs());
            self.support.iter().for_each(|member| self.gradient[member.signature] = f64::INFINITY);
            let slopes = &self.gradient[..a.len()];
            let steepest = slopes.iter().fold(threshold, |low, &slope| if slope < low { slope } else { low });
            let entering = if steepest < threshold { slopes.iter().position(|&slope| slope == steepest) } else { None };
            // Rounding alone can keep a round from improving, and must not make it repeat.
            match entering {
                Some(signature) if value < best && self.add_to_support(signature, linear) => best = value,
                _ => return value,
            }
        }
    }

    /// The rate at which `direction·a` grows as `direction` is added to the linear term, while the support stays the
    /// same. It applies to the last solve.
    #[inline(always)]
    pub fn sensitivity(&mut self, direction: &[f64]) -> f64 {
        // With `d = L⁻¹ × direction` and `u = L⁻¹ × ones`, the rate is `d·d − (d·u)² / u·u`.
        // `target` is reused to hold `d`.
        let mut d_dot_d = 0.0;
        let mut d_dot_u = 0.0;
        let mut u_dot_u = 0.0;
        self.target.clear();
        for member in &self.support {
            let earlier = self.target.iter().zip(self.cholesky.chunks_exact(self.gram.stride));
            let known_part: f64 = earlier.map(|(solved, column)| solved * column[member.signature]).sum();
            let solved = *self.target.push_mut((direction[member.signature] - known_part) * member.inverse_pivot);
            d_dot_d += solved * solved;
            d_dot_u += solved * member.solved_one;
            u_dot_u += member.solved_one * member.solved_one;
        }
        (d_dot_d - d_dot_u * d_dot_u / u_dot_u).max(0.0)
    }

    /// Makes the support from the positive coefficients of `a`. A signature that is affinely dependent on earlier ones
    /// gives its coefficient to the first member.
    #[inline(always)]
    fn initialise_support(&mut self, linear: &[f64], a: &mut [f64]) {
        const SMALL: f64 = 0.02;
        self.support.clear();
        // Small coefficients go last: they are the likeliest to leave, and a removal must rotate every later column.
        for (low, high) in [(SMALL, f64::INFINITY), (0.0, SMALL)] {
            for first in (0..a.len()).step_by(64) {
                // A bit mask finds the coefficients in this range without a branch for each.
                let coefficients = a[first..].iter().take(64).rev();
                let mut bits =
                    coefficients.fold(0u64, |bits, &value| 2 * bits + u64::from((low < value) & (value <= high)));
                while bits != 0 {
                    let signature = first + bits.trailing_zeros() as usize;
                    bits &= bits - 1;
                    if !self.add_to_support(signature, linear) {
                        a[self.support[0].signature] += std::mem::take(&mut a[signature]);
                    }
                }
            }
        }
        if self.support.is_empty() {
            let value = |signature: usize| 0.5 * self.gram.row(signature)[signature] - linear[signature];
            self.add_to_support((0..a.len()).min_by(|&i, &j| value(i).total_cmp(&value(j))).unwrap_or(0), linear);
        }
    }

    /// Removes the member at position `leaving`. Givens rotations make the Cholesky factor triangular again.
    #[inline(always)]
    fn remove_from_support(&mut self, leaving: usize) {
        let stride = self.gram.stride;
        for index in leaving..self.support.len() - 1 {
            let current = self.support[index];
            let next = self.support[index + 1];
            let (left, right) = self.cholesky[index * stride..][..2 * stride].split_at_mut(stride);
            // The rotation folds the next member's diagonal entry into the entry on its left.
            let (x, y) = (left[next.signature], right[next.signature]);
            let inverse_pivot = 1.0 / (x * x + y * y).sqrt();
            let (cos, sin) = (x * inverse_pivot, y * inverse_pivot);
            let rotate = |x: f64, y: f64| (cos * x + sin * y, cos * y - sin * x);
            left.iter_mut().zip(right).for_each(|(x, y)| (*x, *y) = rotate(*x, *y));
            let ones = rotate(current.solved_one, next.solved_one);
            let linears = rotate(current.solved_linear, next.solved_linear);
            self.support[index] = SupportMember {
                signature: next.signature,
                inverse_pivot,
                solved_one: ones.0,
                solved_linear: linears.0,
            };
            self.support[index + 1] = SupportMember { solved_one: ones.1, solved_linear: linears.1, ..next };
        }
        self.support.pop();
    }

    /// Adds a signature to the support and returns true, unless it lies in the support's affine hull.
    #[inline(always)]
    fn add_to_support(&mut self, signature: usize, linear: &[f64]) -> bool {
        let stride = self.gram.stride;
        let gram_row = self.gram.row(signature);
        let used = self.support.len() * stride;
        if self.cholesky.len() < used + stride {
            self.cholesky.resize(used + stride, 0.0);
        }
        let (earlier, new_column) = self.cholesky.split_at_mut(used);
        let columns = (0..self.support.len()).map(|index| &earlier[index * stride..][..stride]);
        let mut pivot = gram_row[signature] + self.ridge;
        let mut solved_one = 1.0;
        let mut solved_linear = linear[signature];
        for (member, column) in self.support.iter().zip(columns.clone()) {
            pivot -= column[signature] * column[signature];
            solved_one -= column[signature] * member.solved_one;
            solved_linear -= column[signature] * member.solved_linear;
        }
        if pivot <= 1e-12 * gram_row[signature] {
            return false;
        }
        let inverse_pivot = 1.0 / pivot.sqrt();
        linear_combination(
            self.simd,
            gram_row,
            columns.map(|column| (-column[signature], column)),
            inverse_pivot,
            &mut new_column[..stride],
        );
        new_column[signature] += self.ridge * inverse_pivot;
        self.support.push(SupportMember {
            signature,
            inverse_pivot,
            solved_one: solved_one * inverse_pivot,
            solved_linear: solved_linear * inverse_pivot,
        });
        true
    }

    /// Moves `a` towards the minimum on the support's affine hull, and returns whether it got there. If a coefficient
    /// reaches zero first, the move stops and that signature leaves the support.
    #[inline(always)]
    fn step_to_target(&mut self, a: &mut [f64]) -> bool {
        if let [only] = self.support[..] {
            a[only.signature] = 1.0;
            return true;
        }
        self.find_target();
        // The ratio test finds the shortest step at which a coefficient reaches zero, and that member of the support.
        let mut blocking: Option<(f64, usize)> = None;
        for (index, (&SupportMember { signature, .. }, &target)) in self.support.iter().zip(&self.target).enumerate() {
            if target <= 0.0 {
                let step = if a[signature] > 0.0 { a[signature] / (a[signature] - target) } else { 0.0 };
                if blocking.is_none_or(|(shortest, _)| step < shortest) {
                    blocking = Some((step, index));
                }
            }
        }
        let Some((step, leaving)) = blocking else {
            let total: f64 = self.target.iter().sum();
            self.support.iter().zip(&self.target).for_each(|(member, target)| a[member.signature] = target / total);
            return true;
        };
        for (&SupportMember { signature, .. }, target) in self.support.iter().zip(&self.target) {
            a[signature] = (a[signature] + step * (target - a[signature])).max(0.0);
        }
        a[self.support[leaving].signature] = 0.0;
        self.remove_from_support(leaving);
        false
    }

    /// Computes `target` by back substitution, with the Lagrange multiplier that makes it sum to 1.
    #[inline(always)]
    fn find_target(&mut self) {
        let mut one_dot_one = 0.0;
        let mut one_dot_linear = 0.0;
        for member in &self.support {
            one_dot_one += member.solved_one * member.solved_one;
            one_dot_linear += member.solved_one * member.solved_linear;
        }
        let multiplier = (1.0 - one_dot_linear) / one_dot_one;
        self.target.clear();
        self.target.extend(self.support.iter().map(|member| member.solved_linear + multiplier * member.solved_one));
        for (index, member) in self.support.iter().enumerate().rev() {
            let solved = self.target[index] * member.inverse_pivot;
            self.target[index] = solved;
            for (column, rest) in self.target[..index].iter_mut().enumerate() {
                *rest -= solved * self.cholesky[column * self.gram.stride + member.signature];
            }
        }
    }

    /// Computes `gradient`, leaving out the ridge, which is zero off the support. It returns `a'(G + ridge × I)a`, with
    /// `G` shifted, and `linear·a`.
    #[inline(always)]
    fn find_gradient(&mut self, linear: &[f64], a: &[f64]) -> (f64, f64) {
        let terms = self.support.iter().map(|member| (a[member.signature], self.gram.row(member.signature)));
        linear_combination(self.simd, &self.negated_linear, terms, 1.0, &mut self.gradient);
        let mut quadratic_value = 0.0;
        let mut linear_value = 0.0;
        for &SupportMember { signature, .. } in &self.support {
            let coefficient = a[signature];
            quadratic_value += coefficient * (self.gradient[signature] + linear[signature] + self.ridge * coefficient);
            linear_value += coefficient * linear[signature];
        }
        (quadratic_value, linear_value)
    }
}

/// Sets `out` to `scale × (base + Σ weight × row)`, where each of `terms` is a weight and a row.
#[inline(always)]
fn linear_combination<'a, S: Simd>(
    simd: S,
    base: &[f64],
    terms: impl Iterator<Item = (f64, &'a [f64])> + Clone,
    scale: f64,
    out: &mut [f64],
) {
    for (index, out) in out.as_chunks_mut().0.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let [low, high] = *panel(base, index);
        let mut sums = [f64x8::load_array(simd, low), f64x8::load_array(simd, high)];
        for (weight, row) in terms.clone() {
            for (sum, lanes) in sums.iter_mut().zip(panel(row, index)) {
                *sum = f64x8::load_array(simd, *lanes).mul_add(weight, *sum);
            }
        }
        for (sum, lanes) in sums.iter().zip(out) {
            (*sum * scale).store_array(lanes);
        }
    }
}

#[inline(always)]
fn panel(row: &[f64], index: usize) -> &Panel {
    &row.as_chunks().0.as_chunks().0[index]
}
