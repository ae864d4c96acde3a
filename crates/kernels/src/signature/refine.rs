//! A fit without labels, of graphs that are split into parts, as they are on a cluster.
//!
//! 1. [`count_edges`] runs on each part, and an ordinary fit of some of the parts gives initial signatures.
//! 2. [`start`] chooses the edges from the summed counts, and extends the initial signatures to them.
//! 3. [`pass`] projects each part. It returns only `W'A` and `A'A`, which are all that the step in `B` needs.
//! 4. [`step`] improves the signatures from the sums of those, and says whether to go back to 3.

use foldhash::HashMap;
use ndarray::{Array2, Axis};

use super::bases::HalsStep;
use super::dense::{self, DenseMatrix};
use super::edge_statistics::EdgeStatistics;
pub use super::edge_statistics::{EdgeCount, count_edges};
use super::model::Signatures;
use super::options::Options;
use super::project::Projector;
use super::report::Report;
use super::scaling::weight_unit;
use super::usage::{CoefficientSums, Usage, sums_by_patient};
use crate::graph::Graphs;
use crate::{Control, Result, in_waves};

/// The sufficient statistics of one pass. Those of different parts can be added.
pub struct Sums {
    /// `W'A`, as edges × signatures.
    pub products: Array2<f64>,
    /// `A'A`, as signatures × signatures.
    pub gram: Array2<f64>,
    /// For each signature, the sum of the squares of each patient's total coefficient.
    pub patient_squares: Vec<f64>,
}

/// What one [`step`] hands on to the next, besides the signatures and the report.
#[derive(Clone, Copy)]
pub struct Progress {
    /// `‖W‖²`, over all the parts.
    pub squared_norm: f64,
    /// The weight of `ΣB` in `objective`.
    pub penalty: f64,
    /// `½‖W − AB‖² + penalty × ΣB` at the last pass.
    pub objective: f64,
}

/// Extends the `initial` signatures, with zeros, to all the edges that a fit of every part keeps. `translation` gives
/// each of their codes its number in `counts`. `samples` and `patients` are the totals over all the parts.
pub fn start(
    counts: impl Iterator<Item = EdgeCount>,
    codes: usize,
    [samples, patients]: [usize; 2],
    initial: &Signatures,
    translation: &[Option<u32>],
    options: &Options,
) -> Result<(Signatures, Report, Progress)> {
    let mut statistics =
        EdgeStatistics::of_counts(counts, codes, options.limits.min_patients_of(patients), options.limits.max_edges)?;
    let edges_kept = statistics.kept.len();
    let (squared_norm, penalty) = statistics.screen_by_penalty(samples, options);
    let EdgeStatistics { kept, edges_seen, dropped_share, known_codes, coverage } = statistics;
    let translated = |&(source, target): &(u32, u32)| (translation[source as usize], translation[target as usize]);
    let initial_rows: HashMap<_, _> = initial.edges.iter().map(translated).zip(initial.weights.rows()).collect();
    let mut weights = Array2::zeros((kept.len(), options.k));
    for (edge, mut row) in kept.iter().zip(weights.rows_mut()) {
        let (source, target) = edge.ends;
        if let Some(initial_row) = initial_rows.get(&(Some(source), Some(target))) {
            row.assign(initial_row);
        }
    }
    let edges = kept.iter().map(|edge| edge.ends).collect();
    Ok((
        Signatures { edges, weights, guide: None, usage: initial.usage.clone() },
        Report { known_codes, coverage, edges_seen, edges_kept, dropped_share, ..Report::default() },
        Progress { squared_norm, penalty, objective: f64::MAX },
    ))
}

/// Projects one part's graphs onto `signatures`, and returns their sums. `translation` is as for [`Projector::new`].
pub fn pass(
    signatures: &Signatures,
    translation: &[Option<u32>],
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    control: &dyn Control,
) -> Result<Sums> {
    let projector = Projector::new(signatures, translation, codes);
    let coefficients = projector.project(graphs, None, control)?.coefficients;
    control.reserve(signatures.weights.len() * size_of::<f64>())?;
    let match_edges = |samples: &std::ops::Range<usize>| {
        let edges = graphs.edges(samples.clone())?;
        let matches = samples.clone().zip(edges.by_sample(samples.clone())).map(|(sample, fans)| {
            let mut matched_edges = Vec::new();
            projector.edge_rows().look_up_all(&edges, fans, &mut matched_edges);
            (sample, matched_edges)
        });
        Result::<_>::Ok(matches.collect::<Vec<_>>())
    };
    let mut products = Array2::zeros(signatures.weights.dim());
    in_waves(&graphs.chunks(), control, match_edges, |wave| {
        for (sample, matched_edges) in wave.iter().flatten() {
            for (signature, &coefficient) in coefficients.row(*sample).iter().enumerate() {
                if coefficient > 0.0 {
                    for &(edge, weight) in matched_edges {
                        products[[edge as usize, signature]] += coefficient * weight;
                    }
                }
            }
        }
        Ok(())
    })?;
    let patient_squares =
        coefficients.axis_iter(Axis(1)).map(|column| sums_by_patient(column, patients).patient_squares).collect();
    Ok(Sums { products, gram: coefficients.t().dot(&coefficients), patient_squares })
}

/// Evaluates `signatures` from the `sums` of their pass. If another pass is due, it improves them and returns true.
/// Otherwise it puts them in their final order and returns false.
pub fn step(
    signatures: &mut Signatures,
    sums: &Sums,
    progress: &mut Progress,
    report: &mut Report,
    options: &Options,
) -> bool {
    let Progress { squared_norm, penalty, objective: previous_objective } = *progress;
    let weights = signatures.weights.mapv(f64::from);
    let fitted_squared_norm = (&sums.gram * &dense::gram(signatures.weights.view())).sum();
    let squared_error = (squared_norm - 2.0 * (&sums.products * &weights).sum() + fitted_squared_norm).max(0.0);
    progress.objective = 0.5 * squared_error + penalty * weights.sum();
    report.relative_error = squared_error / squared_norm;
    report.converged =
        previous_objective - progress.objective <= options.tol * progress.objective.max(1e-3 * squared_norm);
    // Each row of `A` sums to 1, so a row of `A'A` sums to a signature's total coefficient, and all of it to the number
    // of samples.
    let sample_count = sums.gram.sum();
    let totals = sums.gram.sum_axis(Axis(1));
    let usage = |(total, &patient_squares)| Usage::new(CoefficientSums { total, patient_squares }, sample_count);
    signatures.usage = totals.into_iter().zip(&sums.patient_squares).map(usage).collect();
    if report.converged || report.iterations >= options.max_iter {
        *signatures = signatures.pruned_and_sorted().0;
        return false;
    }
    report.iterations += 1;
    let unit = weight_unit(squared_norm, sample_count);
    let [products, mut bases] = [&sums.products, &weights].map(|matrix| {
        let mut scaled = DenseMatrix::zeros(matrix.nrows(), matrix.ncols());
        for ((edge, signature), value) in matrix.indexed_iter() {
            scaled.row_mut(edge)[signature] = (value / unit) as f32;
        }
        scaled
    });
    HalsStep::new(&sums.gram, penalty / unit).improve(&products, bases.vectors_mut());
    signatures.weights = bases.view().mapv(|weight| (f64::from(weight) * unit) as f32);
    true
}
