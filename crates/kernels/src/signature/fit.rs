//! Fits signatures to graphs that are all on one machine. This prepares `W` for the solver, and turns its solution
//! back into the graphs' units.

use ndarray::{Array2, Axis};

use super::edge_statistics::EdgeStatistics;
use super::guide::GuideColumn;
use super::matrix::SparseMatrix;
use super::model::Signatures;
use super::options::Options;
use super::regulariser::Omega;
use super::report::Report;
use super::scaling::weight_unit;
use super::solver;
use super::usage::{Usage, sums_by_patient};
use crate::graph::Graphs;
use crate::{Control, Result, Scope};

/// How outcomes steer the signatures.
#[derive(Clone, Copy)]
pub enum Supervision<'a> {
    None,
    /// The objective includes `lambda × Ω(A)`.
    Regulariser(Omega<'a>),
    /// A risk model, the guide, supplies one more column of `W`. See [`GuideColumn`].
    Guide {
        /// A score for each sample, which is factorised as one more edge.
        scores: &'a [f64],
        /// If `scores` are out of fold, these are the scores from the guide's final weights.
        final_scores: Option<&'a [f64]>,
    },
}

/// The training data of a signature fit.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub graphs: &'a Graphs,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: &'a [u32],
    /// The number of codes. Every code in the graphs is below it.
    pub codes: usize,
    pub supervision: Supervision<'a>,
    /// Each code's parent in a hierarchy. If it is given, a fit of the parents' graphs supplies the first coefficients.
    pub parents: Option<&'a [u32]>,
}

/// The result of [`fit()`].
pub struct SignatureFit {
    pub signatures: Signatures,
    pub report: Report,
    /// The projection of each training graph onto the signatures, as samples × signatures. `Ω` plays no part in it.
    pub coefficients: Array2<f64>,
    /// The projection with the guide's `final_scores` in place of its `scores`, if those were given.
    pub final_coefficients: Option<Array2<f64>>,
}

/// Learns signatures from the graphs. The result is a local minimum, so it depends on the seed.
pub fn fit(problem: &Problem, options: &Options, control: &dyn Control) -> Result<SignatureFit> {
    let Problem { graphs, patients, codes, supervision, parents } = *problem;
    let initial_coefficients =
        parents.map(|parents| fit_parent_codes(problem, parents, options, &Scope::new(control))).transpose()?;
    let control = &Scope::new(control);
    let sample_count = patients.len() as f64;

    let mut statistics = EdgeStatistics::of_graphs(graphs, patients, codes, options.limits, control)?;
    let edges_kept = statistics.kept.len();
    let (squared_norm, penalty) = statistics.screen_by_penalty(patients.len(), options);
    let EdgeStatistics { kept, edges_seen, dropped_share, known_codes, coverage } = statistics;

    let mut guide = None;
    let mut guide_entries = Vec::new();
    let mut omega = None;
    // At a `lambda` of zero the supervision has no weight, so the fit is the same as one without it.
    let supervision = if options.lambda > 0.0 { supervision } else { Supervision::None };
    match supervision {
        Supervision::None => {}
        Supervision::Regulariser(regulariser) => omega = Some(regulariser),
        Supervision::Guide { scores, .. } => {
            (guide, guide_entries) = GuideColumn::new(scores, options.lambda, squared_norm / sample_count);
        }
    }

    // The solver sees every weight divided by `unit`.
    let unit = weight_unit(squared_norm, sample_count);
    let matrix = SparseMatrix::build(graphs, &guide_entries, &kept, codes, unit, control)?;
    let squared_norm_with_guide = squared_norm + guide_entries.iter().map(|entry| entry * entry).sum::<f64>();
    let guide_shift = if let Supervision::Guide { scores, final_scores: Some(final_scores) } = supervision
        && let Some(guide) = &guide
    {
        Some(final_scores.iter().zip(scores).map(|(new, old)| (new - old) * guide.scale / unit).collect())
    } else {
        None
    };
    let scaled_problem = solver::ScaledProblem {
        matrix: &matrix,
        squared_norm: squared_norm_with_guide / (unit * unit),
        penalty: penalty / unit,
        omega,
        initial_coefficients,
        guide_shift,
    };
    let solver::Solution {
        bases,
        coefficients,
        shifted_coefficients,
        squared_error,
        objectives,
        iterations,
        converged,
    } = solver::solve(scaled_problem, options, control)?;

    // The guide's column is not an edge, so it is taken out of the bases and of the reported error.
    let (guide_bases, edge_bases) = bases.view().split_at(Axis(0), usize::from(guide.is_some()));
    let mut squared_error = squared_error * unit * unit;
    if let Some(guide) = &mut guide {
        let weights = guide_bases.row(0).mapv(|weight| f64::from(weight) * unit);
        let fitted_entries = coefficients.dot(&weights);
        let guide_errors = fitted_entries.iter().zip(&guide_entries).map(|(fitted, entry)| (fitted - entry).powi(2));
        squared_error -= guide_errors.sum::<f64>();
        guide.weights = weights.to_vec();
    }

    let edges = kept.iter().map(|edge| edge.ends).collect();
    let weights = edge_bases.mapv(|weight| (f64::from(weight) * unit) as f32);
    let usage = coefficients
        .axis_iter(Axis(1))
        .map(|column| Usage::new(sums_by_patient(column, patients), sample_count))
        .collect();
    let (signatures, order) = Signatures { edges, weights, guide, usage }.pruned_and_sorted();
    let report = Report {
        known_codes,
        coverage,
        edges_seen,
        edges_kept,
        dropped_share,
        relative_error: squared_error.max(0.0) / squared_norm,
        objectives,
        iterations,
        converged,
    };
    let in_order = |coefficients: Array2<f64>| coefficients.select(Axis(1), &order);
    Ok(SignatureFit {
        signatures,
        report,
        coefficients: in_order(coefficients),
        final_coefficients: shifted_coefficients.map(in_order),
    })
}

/// Replaces each code by its parent, fits those graphs with no L1 penalty, and returns the coefficients.
fn fit_parent_codes(
    problem: &Problem,
    parents: &[u32],
    options: &Options,
    control: &dyn Control,
) -> Result<Array2<f64>> {
    let graphs = &problem.graphs.rolled_up(parents, control)?;
    let codes = parents.iter().max().map_or(0, |&last| last as usize + 1);
    let rolled_up = Problem { graphs, codes, parents: None, ..*problem };
    Ok(fit(&rolled_up, &Options { sparsity: 0.0, ..*options }, control)?.coefficients)
}
