//! Temporal signatures: graphs `W ≈ AB`, with bases `B ≥ 0` and each row of `A` on the simplex.
//!
//! The objective is `‖W − AB‖² / (2‖W‖²) + sparsity × mean‖Bᵏ‖₁ / mean‖Wⁿ‖₁ + lambda × Ω(A)`.

mod bases;
mod census;
mod dense;
mod edge_map;
mod guide;
mod matrix;
mod project;
mod regulariser;
mod seeding;
mod simplex;
mod solver;

use ndarray::{Array2, ArrayView1, Axis};

use crate::graph::Graphs;
use crate::{Control, Result, Scope};
use census::Census;
use matrix::Matrix;

pub use census::{EdgeLimits, common_edges};
pub use guide::GuideColumn;
pub use project::{Projection, Projector};
pub use regulariser::{Link, Omega, RIDGE};

/// The solver works in `f32`, whose range this leaves room in.
pub const MAX_WEIGHT: f64 = 1e30;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub k: usize,
    pub sparsity: f64,
    /// The weight of the supervision.
    pub lambda: f64,
    pub limits: EdgeLimits,
    pub max_iter: usize,
    pub tol: f64,
    pub seed: u64,
}

#[derive(Clone, Copy)]
pub enum Supervision<'a> {
    None,
    Regulariser(Omega<'a>),
    /// A score for each sample, which is factorised as one more edge.
    Guide(&'a [f64]),
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub graphs: &'a Graphs,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: &'a [u32],
    /// Codes are below this.
    pub codes: usize,
    pub supervision: Supervision<'a>,
    /// Each code's coarser code, to start from a fit of those.
    pub parents: Option<&'a [u32]>,
}

/// In order of falling share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signatures {
    /// Those where a signature has weight: source and target, in that order of sorting.
    pub edges: Vec<(u32, u32)>,
    /// Edges × signatures.
    pub weights: Array2<f32>,
    pub guide: Option<GuideColumn>,
    pub usage: Vec<Usage>,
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
pub struct Report {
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
    /// The objective after each pass that had its final form.
    pub objectives: Vec<f64>,
    pub iterations: usize,
    pub converged: bool,
}

pub struct Fit {
    pub signatures: Signatures,
    pub report: Report,
    /// Samples × signatures: the projection, free of labels.
    pub coefficients: Array2<f64>,
}

pub fn fit(problem: &Problem, options: &Options, control: &dyn Control) -> Result<Fit> {
    let Problem { graphs, patients, codes, supervision, parents } = *problem;
    let start = parents.map(|parents| fit_coarsely(problem, parents, options, &Scope::new(control))).transpose()?;
    let control = &Scope::new(control);
    let Census { mut kept, edges_seen, dropped_share, known_codes, coverage } =
        Census::take(graphs, patients, codes, options.limits, control)?;
    let (edges_kept, samples) = (kept.len(), patients.len() as f64);
    let squares: f64 = kept.iter().map(|edge| edge.squares).sum();
    // The objective times ‖W‖² is ½‖W − AB‖² + penalty × ΣB + lambda × ‖W‖² × Ω.
    let penalty =
        options.sparsity * squares * samples / (options.k as f64 * kept.iter().map(|edge| edge.sum).sum::<f64>());
    // Coefficients are at most 1, so an edge whose whole weight is under the penalty is zero in every signature.
    kept.retain(|edge| edge.sum > penalty);

    let (mut guide, column) = match supervision {
        Supervision::Guide(scores) if options.lambda > 0.0 => {
            GuideColumn::new(scores, options.lambda, squares / samples)
        }
        _ => (None, Vec::new()),
    };
    let omega = match supervision {
        Supervision::Regulariser(omega) if options.lambda > 0.0 => Some(omega),
        _ => None,
    };
    // A power of two rescales without rounding.
    let unit = (squares / samples).sqrt().log2().round().exp2();
    let matrix = Matrix::build(graphs, &column, &kept, codes, unit, control)?;
    let all_squares = squares + column.iter().map(|value| value * value).sum::<f64>();
    let task =
        solver::Task { matrix: &matrix, squares: all_squares / (unit * unit), penalty: penalty / unit, omega, start };
    let solution = solver::solve(task, options, control)?;

    let usage: Vec<_> = solution.coefficients.axis_iter(Axis(1)).map(|own| usage(own, patients)).collect();
    let mut order: Vec<_> = (0..options.k).collect();
    order.sort_by(|&a, &b| usage[b].share.total_cmp(&usage[a].share));
    let (guide_bases, bases) = solution.bases.view().split_at(Axis(0), usize::from(guide.is_some()));
    let mut residual = solution.residual * unit * unit;
    if let Some(guide) = &mut guide {
        let weights = guide_bases.row(0).mapv(|weight| f64::from(weight) * unit);
        residual -= solution.coefficients.dot(&weights).iter().zip(&column).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        guide.weights = order.iter().map(|&k| weights[k]).collect();
    }
    let mut used: Vec<_> = (0..kept.len()).filter(|&edge| bases.row(edge).iter().any(|&weight| weight > 0.0)).collect();
    used.sort_unstable_by_key(|&edge| kept[edge].ends);
    let weight = |(edge, k): (usize, usize)| (f64::from(bases[[used[edge], order[k]]]) * unit) as f32;
    let signatures = Signatures {
        edges: used.iter().map(|&edge| kept[edge].ends).collect(),
        weights: Array2::from_shape_fn((used.len(), options.k), weight),
        usage: order.iter().map(|&k| usage[k]).collect(),
        guide,
    };
    let solver::Solution { coefficients, objectives, iterations, converged, .. } = solution;
    let relative_error = residual.max(0.0) / squares;
    let report = Report {
        known_codes,
        coverage,
        edges_seen,
        edges_kept,
        dropped_share,
        relative_error,
        objectives,
        iterations,
        converged,
    };
    Ok(Fit { signatures, report, coefficients: coefficients.select(Axis(1), &order) })
}

fn fit_coarsely(problem: &Problem, parents: &[u32], options: &Options, control: &dyn Control) -> Result<Array2<f64>> {
    let graphs = &problem.graphs.rolled_up(parents, control)?;
    let codes = parents.iter().max().map_or(0, |&last| last as usize + 1);
    let coarse = Problem { graphs, codes, parents: None, ..*problem };
    Ok(fit(&coarse, &Options { sparsity: 0.0, ..*options }, control)?.coefficients)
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
