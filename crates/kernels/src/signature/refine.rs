//! A fit without labels, of graphs that are in parts. It starts from a fit of some, and each pass over the parts
//! returns only `W'A` and `A'A`, which are all that the step in `B` needs.

use foldhash::HashMap;
use ndarray::{Array2, Axis};

use super::bases::Step;
use super::census::Census;
pub use super::census::{EdgeCount, count_edges};
use super::dense::{self, Dense};
use super::{Options, Projector, Report, Signatures, Usage, sums_by_patient, unit};
use crate::graph::Graphs;
use crate::{Control, Result, in_waves};

/// Of a pass. Those of parts add up.
pub struct Sums {
    /// `W'A`
    pub pulls: Array2<f64>,
    /// `A'A`
    pub gram: Array2<f64>,
    pub patient_squares: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct Standing {
    /// `‖W‖²`
    pub squares: f64,
    pub penalty: f64,
    /// At the last pass.
    pub objective: f64,
}

/// Widens `pilot` to all the edges that a fit of everyone keeps. `translation` numbers its codes as `counts` does.
pub fn start(
    counts: impl Iterator<Item = EdgeCount>,
    codes: usize,
    [samples, patients]: [usize; 2],
    pilot: &Signatures,
    translation: &[Option<u32>],
    options: &Options,
) -> Result<(Signatures, Report, Standing)> {
    let mut census =
        Census::of_counts(counts, codes, options.limits.min_patients_of(patients), options.limits.max_edges)?;
    let edges_kept = census.kept.len();
    let (squares, penalty) = census.penalise(samples, options);
    let Census { kept, edges_seen, dropped_share, known_codes, coverage } = census;
    let translated = |&(source, target): &(u32, u32)| (translation[source as usize], translation[target as usize]);
    let rows: HashMap<_, _> = pilot.edges.iter().map(translated).zip(pilot.weights.rows()).collect();
    let mut weights = Array2::zeros((kept.len(), options.k));
    for (edge, mut row) in kept.iter().zip(weights.rows_mut()) {
        rows.get(&(Some(edge.ends.0), Some(edge.ends.1))).into_iter().for_each(|known| row.assign(known));
    }
    let edges = kept.iter().map(|edge| edge.ends).collect();
    Ok((
        Signatures { edges, weights, guide: None, usage: pilot.usage.clone() },
        Report { known_codes, coverage, edges_seen, edges_kept, dropped_share, ..Report::default() },
        Standing { squares, penalty, objective: f64::MAX },
    ))
}

/// `translation` is as for a [`Projector`].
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
    let make = |samples: &std::ops::Range<usize>| {
        let edges = graphs.edges(samples.clone())?;
        let found = samples.clone().zip(edges.by_sample(samples.clone())).map(|(sample, fans)| {
            let mut found = Vec::new();
            projector.positions.find(&edges, fans, &mut found);
            (sample, found)
        });
        Result::<_>::Ok(found.collect::<Vec<_>>())
    };
    let mut pulls = Array2::zeros(signatures.weights.dim());
    in_waves(&graphs.chunks(), control, make, |wave| {
        for (sample, found) in wave.iter().flatten() {
            for (k, &share) in coefficients.row(*sample).iter().enumerate().filter(|&(_, &share)| share > 0.0) {
                found.iter().for_each(|&(edge, weight)| pulls[[edge as usize, k]] += share * weight);
            }
        }
        Ok(())
    })?;
    let patient_squares = coefficients.axis_iter(Axis(1)).map(|own| sums_by_patient(own, patients).1).collect();
    Ok(Sums { pulls, gram: coefficients.t().dot(&coefficients), patient_squares })
}

/// Judges `signatures` by their pass. Improves them and returns true if another is due, and otherwise finishes them.
pub fn step(
    signatures: &mut Signatures,
    sums: &Sums,
    standing: &mut Standing,
    report: &mut Report,
    options: &Options,
) -> bool {
    let Standing { squares, penalty, objective: before } = *standing;
    let weights = signatures.weights.mapv(f64::from);
    let overlap = (&sums.gram * &dense::gram(signatures.weights.view())).sum();
    let residual = (squares - 2.0 * (&sums.pulls * &weights).sum() + overlap).max(0.0);
    standing.objective = 0.5 * residual + penalty * weights.sum();
    report.relative_error = residual / squares;
    report.converged = before - standing.objective <= options.tol * standing.objective.max(1e-3 * squares);
    // Each row of `A` sums to 1.
    let (samples, totals) = (sums.gram.sum(), sums.gram.sum_axis(Axis(1)));
    signatures.usage =
        totals.into_iter().zip(sums.patient_squares.iter().copied()).map(|own| Usage::new(own, samples)).collect();
    if report.converged || report.iterations >= options.max_iter {
        *signatures = signatures.arranged().0;
        return false;
    }
    report.iterations += 1;
    let unit = unit(squares, samples);
    let [pulls, mut bases] = [&sums.pulls, &weights].map(|wide| {
        let mut narrow = Dense::zeros(wide.nrows(), wide.ncols());
        wide.indexed_iter().for_each(|((edge, k), value)| narrow.row_mut(edge)[k] = (value / unit) as f32);
        narrow
    });
    Step::new(&sums.gram, penalty / unit).improve(&pulls, bases.vectors_mut());
    signatures.weights = bases.view().mapv(|weight| (f64::from(weight) * unit) as f32);
    true
}
