//! Counts every distinct edge of the graphs, and chooses those that become columns of `W`.
//!
//! Rare edges are most of the distinct edges but little of the weight, so a fit leaves them out.

use foldhash::HashMap;
use rayon::prelude::*;

use super::options::{EdgeLimits, Options};
use super::scaling::MAX_WEIGHT;
use crate::graph::{Edges, Graphs};
use crate::{Control, Error, Result, Scope, in_waves};

/// The edges that a fit would keep, heaviest first.
pub fn common_edges(
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    limits: EdgeLimits,
    control: &dyn Control,
) -> Result<Vec<KeptEdge>> {
    Ok(EdgeStatistics::of_graphs(graphs, patients, codes, limits, control)?.kept)
}

/// An edge that is within the [`EdgeLimits`], with its totals over all samples.
pub struct KeptEdge {
    /// The source and target codes.
    pub ends: (u32, u32),
    /// The number of samples that have the edge.
    pub samples: usize,
    /// The sum of its weights.
    pub sum: f64,
    /// The sum of its squared weights.
    pub squares: f64,
}

/// The edges that were chosen, and what the choice left out. [`super::Report`] explains the fields that it shares.
pub struct EdgeStatistics {
    /// The chosen edges, in order of falling sum of squared weights.
    pub kept: Vec<KeptEdge>,
    pub edges_seen: usize,
    pub dropped_share: f64,
    pub known_codes: Vec<bool>,
    pub coverage: f64,
}

/// The running totals of one edge. There is one for every distinct edge, so it is packed.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct EdgeTotals {
    sum: f64,
    squares: f64,
    samples: u32,
    patients: u32,
    /// A patient's samples are adjacent, so the last patient seen is enough to count distinct patients.
    last_patient: u32,
}

/// The totals of the edges that leave one source code.
type TotalsByTarget = HashMap<u32, EdgeTotals>;

impl EdgeStatistics {
    /// Counts the edges of `graphs` and chooses among them.
    pub fn of_graphs(
        graphs: &Graphs,
        patients: &[u32],
        codes: usize,
        limits: EdgeLimits,
        control: &dyn Control,
    ) -> Result<Self> {
        let scope = Scope::new(control);
        Self::choose(
            &accumulate_totals(graphs, patients, codes, &scope)?,
            limits.min_patients(patients),
            limits.max_edges,
        )
    }

    /// Chooses among edges that are already counted. Each edge must occur once in `counts`.
    pub fn of_counts(
        counts: impl Iterator<Item = EdgeCount>,
        codes: usize,
        min_patients: usize,
        max_edges: usize,
    ) -> Result<Self> {
        let mut by_source = vec![TotalsByTarget::default(); codes];
        for EdgeCount { ends, sums: [samples, patients, sum, squares] } in counts {
            let totals =
                EdgeTotals { sum, squares, samples: samples as u32, patients: patients as u32, last_patient: 0 };
            by_source[ends.0 as usize].insert(ends.1, totals);
        }
        Self::choose(&by_source, min_patients, max_edges)
    }

    /// Drops the edges that the L1 penalty is sure to set to zero, and returns `(‖W‖², penalty)`.
    ///
    /// `‖W‖²` includes the edges dropped here. `penalty` is `sparsity` rescaled so that the objective times `‖W‖²`
    /// equals `½‖W − AB‖² + penalty × ΣB + lambda × ‖W‖² × Ω`.
    pub fn screen_by_penalty(&mut self, sample_count: usize, options: &Options) -> (f64, f64) {
        let squared_norm: f64 = self.kept.iter().map(|edge| edge.squares).sum();
        let total_weight: f64 = self.kept.iter().map(|edge| edge.sum).sum();
        let penalty = options.sparsity * squared_norm * sample_count as f64 / (options.k as f64 * total_weight);
        // Coefficients are at most 1, so an edge whose whole weight is under the penalty is zero in every signature.
        self.kept.retain(|edge| edge.sum > penalty);
        (squared_norm, penalty)
    }

    /// Keeps the heaviest `max_edges` of the edges that `min_patients` have, and measures what is lost.
    fn choose(by_source: &[TotalsByTarget], min_patients: usize, max_edges: usize) -> Result<Self> {
        let (kept, source_squares): (Vec<_>, Vec<_>) = by_source
            .par_iter()
            .enumerate()
            .map(|(source, by_target)| common_edges_from(source as u32, by_target, min_patients))
            .unzip();
        let mut kept: Vec<_> = kept.into_iter().flatten().collect();
        let total_squares: f64 = source_squares.iter().sum();
        if total_squares < MAX_WEIGHT.powi(-2) {
            return Err(Error::Invalid(format!("every weight is zero, or under {:e}", 1.0 / MAX_WEIGHT)));
        }
        if kept.is_empty() {
            return Err(Error::Invalid(format!(
                "no edge occurs in {min_patients} patients; lower min_patients, or group the codes"
            )));
        }
        kept.par_sort_unstable_by(|a, b| b.squares.total_cmp(&a.squares).then(a.ends.cmp(&b.ends)));
        kept.truncate(max_edges);

        let mut known_codes = vec![false; by_source.len()];
        for code in kept.iter().flat_map(|edge| <[u32; 2]>::from(edge.ends)) {
            known_codes[code as usize] = true;
        }
        let mut known_endpoints = 0;
        let mut endpoints = 0;
        for (source, by_target) in by_source.iter().enumerate() {
            for (&target, totals) in by_target {
                let known_per_edge = u64::from(known_codes[source]) + u64::from(known_codes[target as usize]);
                known_endpoints += known_per_edge * u64::from(totals.samples);
                endpoints += 2 * u64::from(totals.samples);
            }
        }
        let edges_seen = by_source.iter().map(TotalsByTarget::len).sum();
        let kept_share = kept.iter().map(|edge| edge.squares).sum::<f64>() / total_squares;
        let dropped_share = if kept.len() == edges_seen { 0.0 } else { (1.0 - kept_share).max(0.0) };
        Ok(Self { kept, edges_seen, dropped_share, known_codes, coverage: known_endpoints as f64 / endpoints as f64 })
    }
}

/// One edge's totals over some of the patients. The totals of disjoint sets of patients can be added.
pub struct EdgeCount {
    /// The source and target codes.
    pub ends: (u32, u32),
    /// The number of samples, the number of patients, the sum of weights and the sum of squared weights.
    pub sums: [f64; 4],
}

/// The totals of every distinct edge of `graphs`, in no particular order.
pub fn count_edges(
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    control: &dyn Control,
) -> Result<impl Iterator<Item = EdgeCount>> {
    Ok((0..).zip(accumulate_totals(graphs, patients, codes, control)?).flat_map(|(source, by_target)| {
        by_target.into_iter().map(move |(target, EdgeTotals { sum, squares, samples, patients, .. })| EdgeCount {
            ends: (source, target),
            sums: [samples.into(), patients.into(), sum, squares],
        })
    }))
}

/// Returns the totals of the edges from each source code.
fn accumulate_totals(
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    control: &dyn Control,
) -> Result<Vec<TotalsByTarget>> {
    let mut by_source = vec![TotalsByTarget::default(); codes];
    let mut reserved = 0;
    let build_edges = |samples: &std::ops::Range<usize>| graphs.edges(samples.clone());
    in_waves(&graphs.chunks(), control, build_edges, |wave| {
        add_wave(&wave, patients, &mut by_source);
        let bytes = by_source.iter().map(TotalsByTarget::capacity).sum::<usize>() * size_of::<(u32, EdgeTotals)>();
        let growth = bytes - reserved;
        reserved = bytes;
        control.reserve(growth)
    })?;
    Ok(by_source)
}

/// Adds a wave of graphs to the totals. Each thread takes a shard of the source codes, so each edge is still summed in
/// the order of the samples.
fn add_wave(wave: &[Edges], patients: &[u32], by_source: &mut [TotalsByTarget]) {
    let shard_size = by_source.len().div_ceil(4 * rayon::current_num_threads()).max(1);
    by_source.par_chunks_mut(shard_size).enumerate().for_each(|(shard_index, shard)| {
        let first_source = shard_index * shard_size;
        for edges in wave {
            for fan in &edges.fans {
                let Some(by_target) = shard.get_mut((fan.source as usize).wrapping_sub(first_source)) else { continue };
                let patient = patients[fan.sample as usize];
                for (target, weight) in edges.targets_and_weights(fan).filter(|&(_, weight)| weight > 0.0) {
                    let totals = by_target.entry(target).or_default();
                    totals.patients += u32::from(totals.samples == 0 || totals.last_patient != patient);
                    totals.last_patient = patient;
                    totals.samples += 1;
                    totals.sum += weight;
                    totals.squares += weight * weight;
                }
            }
        }
    });
}

/// Returns the edges from `source` that enough patients have, and the sum of squared weights of all its edges.
fn common_edges_from(source: u32, by_target: &TotalsByTarget, min_patients: usize) -> (Vec<KeptEdge>, f64) {
    let mut sorted: Vec<_> = by_target.iter().map(|(&target, totals)| (target, totals)).collect();
    sorted.sort_unstable_by_key(|&(target, _)| target);
    let common = sorted.iter().filter(|(_, totals)| totals.patients as usize >= min_patients);
    let kept = common.map(|&(target, totals)| KeptEdge {
        ends: (source, target),
        samples: totals.samples as usize,
        sum: totals.sum,
        squares: totals.squares,
    });
    (kept.collect(), sorted.iter().map(|(_, totals)| totals.squares).sum())
}
