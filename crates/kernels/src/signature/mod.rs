//! Temporal signatures: graphs `W ≈ AB`, with bases `B ≥ 0` and each row of `A` on the simplex.
//!
//! The objective is `‖W − AB‖² / (2‖W‖²) + sparsity × mean‖Bᵏ‖₁ / mean‖Wⁿ‖₁`.

mod bases;
mod census;
mod dense;
mod edge_map;
mod matrix;
mod project;
mod seeding;
mod simplex;
mod solver;

use ndarray::{Array2, ArrayView1, Axis};

use crate::graph::Graphs;
use crate::{Control, Result};
use census::Census;
use matrix::Matrix;

pub use project::{Projection, project};

/// The solver works in `f32`, whose range this leaves room in.
pub const MAX_WEIGHT: f64 = 1e30;

#[derive(Clone, Debug)]
pub struct Options {
    pub k: usize,
    pub sparsity: f64,
    pub min_patients: usize,
    pub max_edges: usize,
    pub max_iter: usize,
    pub tol: f64,
    pub seed: u64,
}

/// The bases, on the edges where at least one has weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Signatures {
    /// Source and target, in that order of sorting.
    pub edges: Vec<(u32, u32)>,
    /// Edges × signatures.
    pub weights: Array2<f32>,
}

/// How much a signature is used in training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    /// The mean coefficient.
    pub share: f64,
    /// Kish's effective number of patients.
    pub patients: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// In order of falling share.
    pub signatures: Signatures,
    pub usage: Vec<Usage>,
    /// For each code, whether a kept edge touches it.
    pub known_codes: Vec<bool>,
    /// The share of all edges' ends that are known codes.
    pub coverage: f64,
    pub edges_seen: usize,
    pub edges_kept: usize,
    /// The share of `‖W‖²` on edges that were not kept.
    pub dropped_share: f64,
    /// `‖W − AB‖² / ‖W‖²` over the kept edges.
    pub relative_error: f64,
    pub iterations: usize,
    pub converged: bool,
}

/// `patients` numbers each sample's patient, and a patient's samples are adjacent. Codes are below `codes`.
pub fn fit(graphs: &Graphs, patients: &[u32], codes: usize, options: &Options, control: &dyn Control) -> Result<Fit> {
    let Census { mut kept, edges_seen, dropped_share, known_codes, coverage } =
        Census::take(graphs, patients, codes, options, control)?;
    let edges_kept = kept.len();
    let squares: f64 = kept.iter().map(|edge| edge.squares).sum();
    let mean_norm = kept.iter().map(|edge| edge.sum).sum::<f64>() / patients.len() as f64;
    // The objective times ‖W‖² is ½‖W − AB‖² + penalty × ΣB.
    let penalty = options.sparsity * squares / (options.k as f64 * mean_norm);
    // Coefficients are at most 1, so an edge whose whole weight is under the penalty is zero in every signature.
    kept.retain(|edge| edge.sum > penalty);

    // A power of two rescales without rounding.
    let unit = (squares / patients.len() as f64).sqrt().log2().round().exp2();
    let matrix = Matrix::build(graphs, &kept, codes, unit, control)?;
    let solution = solver::solve(&matrix, squares / (unit * unit), penalty / unit, options, control)?;

    let usage: Vec<_> = solution.coefficients.axis_iter(Axis(1)).map(|own| usage(own, patients)).collect();
    let mut order: Vec<_> = (0..options.k).collect();
    order.sort_by(|&a, &b| usage[b].share.total_cmp(&usage[a].share));
    let bases = solution.bases.view();
    let mut used: Vec<_> = (0..kept.len()).filter(|&edge| bases.row(edge).iter().any(|&weight| weight > 0.0)).collect();
    used.sort_unstable_by_key(|&edge| kept[edge].ends);
    let weight = |(edge, k): (usize, usize)| (f64::from(bases[[used[edge], order[k]]]) * unit) as f32;
    Ok(Fit {
        signatures: Signatures {
            edges: used.iter().map(|&edge| kept[edge].ends).collect(),
            weights: Array2::from_shape_fn((used.len(), options.k), weight),
        },
        usage: order.iter().map(|&k| usage[k]).collect(),
        known_codes,
        coverage,
        edges_seen,
        edges_kept,
        dropped_share,
        relative_error: solution.relative_error,
        iterations: solution.iterations,
        converged: solution.converged,
    })
}

fn usage(coefficients: ArrayView1<f64>, patients: &[u32]) -> Usage {
    let mut coefficients = coefficients.iter();
    let (mut sum, mut squares) = (0.0, 0.0);
    for samples in patients.chunk_by(|a, b| a == b) {
        let own: f64 = coefficients.by_ref().take(samples.len()).sum();
        sum += own;
        squares += own * own;
    }
    Usage { share: sum / patients.len() as f64, patients: if squares > 0.0 { sum * sum / squares } else { 0.0 } }
}
