//! The step in the bases `B`, with the coefficients `A` held fixed.
//!
//! Each edge then has its own non-negative least squares problem, in its `k` weights. Coordinate descent solves them,
//! which in matrix factorisation is called hierarchical alternating least squares (HALS).

use fearless_simd::{Level, dispatch, f32x8, prelude::*};
use ndarray::Array2;
use rayon::prelude::*;

use super::dense::{DenseMatrix, LANES, Lanes};

/// The edges' problems are independent, so a group of edges is solved at once, one in each lane of this many vectors.
const GROUP_VECTORS: usize = 4;
const GROUP_EDGES: usize = GROUP_VECTORS * LANES;
const MAX_SWEEPS: usize = 20;
/// A group has converged when a sweep's squared change is at most this share of the first sweep's.
const SWEEP_TOLERANCE: f32 = 1e-3;

/// One number for each edge of a group.
type Group = [Lanes; GROUP_VECTORS];

/// The update of an edge's weights `b`, given its row `p` of `W'A`:
///
/// `b[i] = max(0, (p[i] − penalty) × inverse_diagonal[i] − Σ coupling[i][j] × b[j])`.
pub struct HalsStep {
    /// `A'A` with each row divided by its diagonal entry, and zeros on the diagonal.
    coupling: Vec<f32>,
    /// The reciprocals of the diagonal of `A'A`.
    inverse_diagonal: Vec<f32>,
    penalty: f32,
}

impl HalsStep {
    /// `gram` is `A'A`. A signature that no sample uses becomes zero.
    pub fn new(gram: &Array2<f64>, penalty: f64) -> Self {
        let inverse_diagonal: Vec<_> =
            gram.diag().iter().map(|&entry| if entry > 1e-12 { 1.0 / entry } else { 0.0 }).collect();
        let coupling =
            gram.indexed_iter().map(|((i, j), &entry)| if i == j { 0.0 } else { entry * inverse_diagonal[i] });
        Self {
            coupling: coupling.map(|value| value as f32).collect(),
            inverse_diagonal: inverse_diagonal.iter().map(|&value| value as f32).collect(),
            penalty: penalty as f32,
        }
    }

    /// Updates `bases` in place. `products` is `W'A` for the same edges.
    pub fn improve(&self, products: &DenseMatrix, bases: &mut [Lanes]) {
        let width = products.width();
        let groups = bases.par_chunks_mut(GROUP_EDGES * width).zip(products.vectors().par_chunks(GROUP_EDGES * width));
        let scratch = || [(); 2].map(|()| vec![Group::default(); self.inverse_diagonal.len()]);
        groups.for_each_init(scratch, |[weights, group_products], (bases, products)| {
            transpose(bases, width, weights);
            transpose(products, width, group_products);
            dispatch!(Level::new(), simd => self.coordinate_descent(simd, group_products, weights));
            for (edge, row) in bases.chunks_exact_mut(width).enumerate() {
                for (weight, group) in row.as_flattened_mut().iter_mut().zip(weights.iter()) {
                    *weight = group.as_flattened()[edge];
                }
            }
        });
    }

    #[inline(always)]
    fn coordinate_descent<S: Simd>(&self, simd: S, products: &[Group], weights: &mut [Group]) {
        let zero = f32x8::splat(simd, 0.0);
        let mut first_squared_change = None;
        for _ in 0..MAX_SWEEPS {
            let mut squared_change = zero;
            for (signature, couplings) in self.coupling.chunks_exact(self.inverse_diagonal.len()).enumerate() {
                let mut updated = [zero; GROUP_VECTORS];
                for (updated, product) in updated.iter_mut().zip(&products[signature]) {
                    *updated = (f32x8::load_array(simd, *product) - self.penalty) * self.inverse_diagonal[signature];
                }
                for (&coupling, other_weights) in couplings.iter().zip(weights.iter()) {
                    for (updated, lanes) in updated.iter_mut().zip(other_weights) {
                        *updated = f32x8::load_array(simd, *lanes).mul_add(-coupling, *updated);
                    }
                }
                for (updated, lanes) in updated.iter().zip(&mut weights[signature]) {
                    let new = updated.simd_gt(1e-12).select(*updated, zero);
                    let change = new - f32x8::load_array(simd, *lanes);
                    squared_change = change.mul_add(change, squared_change);
                    new.store_array(lanes);
                }
            }
            let squared_change: f32 = squared_change.to_array().iter().sum();
            if squared_change <= SWEEP_TOLERANCE * *first_squared_change.get_or_insert(squared_change) {
                break;
            }
        }
    }
}

/// Rearranges a row for each edge, of `width` vectors, into a [`Group`] for each signature.
fn transpose(rows: &[Lanes], width: usize, groups: &mut [Group]) {
    groups.fill(Group::default());
    for (edge, row) in rows.chunks_exact(width).enumerate() {
        for (&value, group) in row.as_flattened().iter().zip(groups.iter_mut()) {
            group.as_flattened_mut()[edge] = value;
        }
    }
}
