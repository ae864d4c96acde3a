//! Temporal signatures: graphs `W ≈ AB`, with bases `B ≥ 0` and each row of `A` on the simplex.
//!
//! The objective is `‖W − AB‖² / (2‖W‖²) + sparsity × mean‖Bᵏ‖₁ / mean‖Wⁿ‖₁ + lambda × Ω(A)`.

mod bases;
mod census;
mod dense;
mod guide;
mod matrix;
mod project;
pub mod refine;
mod regulariser;
mod seeding;
mod simplex;
mod solver;

use ndarray::{Array2, ArrayView1, Axis};

use crate::graph::Graphs;
use crate::{Control, Result, Scope};
use census::Census;
use matrix::Matrix;

pub use census::{EdgeLimits, KeptEdge, common_edges};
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
    Guide {
        /// A score for each sample, which is factorised as one more edge.
        scores: &'a [f64],
        /// Where those are out of fold, the scores that the guide's final weights give.
        final_scores: Option<&'a [f64]>,
    },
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

#[derive(Clone, Debug, Default, PartialEq)]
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
    /// The same under the guide's `final_scores`, if it has those.
    pub final_coefficients: Option<Array2<f64>>,
}

pub fn fit(problem: &Problem, options: &Options, control: &dyn Control) -> Result<Fit> {
    let Problem { graphs, patients, codes, supervision, parents } = *problem;
    let start = parents.map(|parents| fit_coarsely(problem, parents, options, &Scope::new(control))).transpose()?;
    let control = &Scope::new(control);
    let mut census = Census::take(graphs, patients, codes, options.limits, control)?;
    let (edges_kept, samples) = (census.kept.len(), patients.len() as f64);
    let (squares, penalty) = census.penalise(patients.len(), options);
    let Census { kept, edges_seen, dropped_share, known_codes, coverage } = census;

    let (mut guide, column) = match supervision {
        Supervision::Guide { scores, .. } if options.lambda > 0.0 => {
            GuideColumn::new(scores, options.lambda, squares / samples)
        }
        _ => (None, Vec::new()),
    };
    let omega = match supervision {
        Supervision::Regulariser(omega) if options.lambda > 0.0 => Some(omega),
        _ => None,
    };
    let unit = unit(squares, samples);
    let matrix = Matrix::build(graphs, &column, &kept, codes, unit, control)?;
    let all_squares = squares + column.iter().map(|value| value * value).sum::<f64>();
    let shift = match (supervision, &guide) {
        (Supervision::Guide { scores, final_scores: Some(final_scores) }, Some(guide)) => {
            Some(final_scores.iter().zip(scores).map(|(new, old)| (new - old) * guide.scale / unit).collect())
        }
        _ => None,
    };
    let task = solver::Task {
        matrix: &matrix,
        squares: all_squares / (unit * unit),
        penalty: penalty / unit,
        omega,
        start,
        shift,
    };
    let solution = solver::solve(task, options, control)?;

    let usage: Vec<_> = solution
        .coefficients
        .axis_iter(Axis(1))
        .map(|own| Usage::new(sums_by_patient(own, patients), samples))
        .collect();
    let (guide_bases, bases) = solution.bases.view().split_at(Axis(0), usize::from(guide.is_some()));
    let mut residual = solution.residual * unit * unit;
    if let Some(guide) = &mut guide {
        let weights = guide_bases.row(0).mapv(|weight| f64::from(weight) * unit);
        residual -= solution.coefficients.dot(&weights).iter().zip(&column).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        guide.weights = weights.to_vec();
    }
    let (edges, weights) =
        (kept.iter().map(|edge| edge.ends).collect(), bases.mapv(|weight| (f64::from(weight) * unit) as f32));
    let (signatures, order) = Signatures { edges, weights, guide, usage }.arranged();
    let solver::Solution { coefficients, shifted_coefficients, objectives, iterations, converged, .. } = solution;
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
    let in_order = |coefficients: Array2<f64>| coefficients.select(Axis(1), &order);
    Ok(Fit {
        signatures,
        report,
        coefficients: in_order(coefficients),
        final_coefficients: shifted_coefficients.map(in_order),
    })
}

fn fit_coarsely(problem: &Problem, parents: &[u32], options: &Options, control: &dyn Control) -> Result<Array2<f64>> {
    let graphs = &problem.graphs.rolled_up(parents, control)?;
    let codes = parents.iter().max().map_or(0, |&last| last as usize + 1);
    let coarse = Problem { graphs, codes, parents: None, ..*problem };
    Ok(fit(&coarse, &Options { sparsity: 0.0, ..*options }, control)?.coefficients)
}

/// About a graph's length. A power of two rescales without rounding.
fn unit(squares: f64, samples: f64) -> f64 {
    (squares / samples).sqrt().log2().round().exp2()
}

/// The sum of a signature's coefficients, and of the squares of each patient's total.
fn sums_by_patient(coefficients: ArrayView1<f64>, patients: &[u32]) -> (f64, f64) {
    let mut coefficients = coefficients.iter();
    let (mut sum, mut squares) = (0.0, 0.0);
    for samples in patients.chunk_by(|a, b| a == b) {
        let own: f64 = coefficients.by_ref().take(samples.len()).sum();
        sum += own;
        squares += own * own;
    }
    (sum, squares)
}

impl Usage {
    fn new((sum, squares): (f64, f64), samples: f64) -> Self {
        Self { share: sum / samples, patients: if squares > 0.0 { sum * sum / squares } else { 0.0 } }
    }
}

impl Signatures {
    /// Without the edges that have no weight, and with edges and signatures in their order.
    fn arranged(&self) -> (Self, Vec<usize>) {
        let mut order: Vec<_> = (0..self.usage.len()).collect();
        order.sort_by(|&a, &b| self.usage[b].share.total_cmp(&self.usage[a].share));
        let mut used: Vec<_> =
            (0..self.edges.len()).filter(|&edge| self.weights.row(edge).iter().any(|&weight| weight > 0.0)).collect();
        used.sort_unstable_by_key(|&edge| self.edges[edge]);
        let arranged = Self {
            edges: used.iter().map(|&edge| self.edges[edge]).collect(),
            weights: Array2::from_shape_fn((used.len(), order.len()), |(edge, k)| self.weights[[used[edge], order[k]]]),
            guide: self
                .guide
                .clone()
                .map(|own| GuideColumn { weights: order.iter().map(|&k| own.weights[k]).collect(), ..own }),
            usage: order.iter().map(|&k| self.usage[k]).collect(),
        };
        (arranged, order)
    }
}
