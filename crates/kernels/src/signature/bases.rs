//! The step in `B`: coordinate descent (HALS) on every edge's non-negative least squares problem.

use fearless_simd::{Level, dispatch, f32x8, prelude::*};
use ndarray::Array2;
use rayon::prelude::*;

use super::dense::{Dense, LANES, Lanes};

/// Edges are independent, so a group of them fills the lanes of several vectors.
const VECTORS: usize = 4;
const GROUP: usize = VECTORS * LANES;
const MAX_SWEEPS: usize = 20;
/// A group is done when a sweep moves it this much less than its first did, in squares.
const SETTLED: f32 = 1e-3;

type Group = [Lanes; VECTORS];

/// The update `b[k] = max(0, (pull[k] - penalty) × inverse[k] - Σ coupling[k][j] × b[j])`.
pub struct Step {
    coupling: Vec<f32>,
    inverse: Vec<f32>,
    penalty: f32,
}

impl Step {
    /// `gram` is `A'A`. A signature that no sample uses becomes zero.
    pub fn new(gram: &Array2<f64>, penalty: f64) -> Self {
        let inverse: Vec<_> = gram.diag().iter().map(|&own| if own > 1e-12 { 1.0 / own } else { 0.0 }).collect();
        let coupling = gram.indexed_iter().map(|((k, j), &shared)| if k == j { 0.0 } else { shared * inverse[k] });
        Self {
            coupling: coupling.map(|value| value as f32).collect(),
            inverse: inverse.iter().map(|&value| value as f32).collect(),
            penalty: penalty as f32,
        }
    }

    /// `pulls` is `W'A` for the edges of `bases`.
    pub fn improve(&self, pulls: &Dense, bases: &mut [Lanes]) {
        let width = pulls.width();
        let groups = bases.par_chunks_mut(GROUP * width).zip(pulls.vectors().par_chunks(GROUP * width));
        let scratch = || [(); 2].map(|()| vec![Group::default(); self.inverse.len()]);
        groups.for_each_init(scratch, |[weights, targets], (bases, pulls)| {
            transpose(bases, width, weights);
            transpose(pulls, width, targets);
            dispatch!(Level::new(), simd => self.descend(simd, targets, weights));
            for (edge, row) in bases.chunks_exact_mut(width).enumerate() {
                for (weight, group) in row.as_flattened_mut().iter_mut().zip(weights.iter()) {
                    *weight = group.as_flattened()[edge];
                }
            }
        });
    }

    #[inline(always)]
    fn descend<S: Simd>(&self, simd: S, pulls: &[Group], weights: &mut [Group]) {
        let zero = f32x8::splat(simd, 0.0);
        let mut first_move = None;
        for _ in 0..MAX_SWEEPS {
            let mut moved = zero;
            for (k, coupling) in self.coupling.chunks_exact(self.inverse.len()).enumerate() {
                let mut best = [zero; VECTORS];
                for (best, pull) in best.iter_mut().zip(&pulls[k]) {
                    *best = (f32x8::load_array(simd, *pull) - self.penalty) * self.inverse[k];
                }
                for (&shared, other) in coupling.iter().zip(weights.iter()) {
                    for (best, lanes) in best.iter_mut().zip(other) {
                        *best = f32x8::load_array(simd, *lanes).mul_add(-shared, *best);
                    }
                }
                for (best, lanes) in best.iter().zip(&mut weights[k]) {
                    let new = best.simd_gt(1e-12).select(*best, zero);
                    let change = new - f32x8::load_array(simd, *lanes);
                    moved = change.mul_add(change, moved);
                    new.store_array(lanes);
                }
            }
            let moved: f32 = moved.to_array().iter().sum();
            if moved <= SETTLED * *first_move.get_or_insert(moved) {
                break;
            }
        }
    }
}

fn transpose(rows: &[Lanes], width: usize, groups: &mut [Group]) {
    groups.fill(Group::default());
    for (edge, row) in rows.chunks_exact(width).enumerate() {
        for (&value, group) in row.as_flattened().iter().zip(groups.iter_mut()) {
            group.as_flattened_mut()[edge] = value;
        }
    }
}
