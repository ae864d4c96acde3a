//! Counts every distinct edge, and chooses those that a fit keeps.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{MAX_WEIGHT, Options};
use crate::graph::{Edges, Graphs};
use crate::{Control, Error, Result, Scope, in_waves};

#[derive(Clone, Copy, Debug)]
pub struct EdgeLimits {
    /// `None` is 5, or 1 under 50 patients.
    pub min_patients: Option<usize>,
    pub max_edges: usize,
}

impl EdgeLimits {
    pub fn min_patients(&self, patients: &[u32]) -> usize {
        self.min_patients_of(patients.chunk_by(|a, b| a == b).count())
    }

    pub fn min_patients_of(&self, count: usize) -> usize {
        self.min_patients.unwrap_or(if count < 50 { 1 } else { 5 })
    }
}

/// The edges that a fit would keep.
pub fn common_edges(
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    limits: EdgeLimits,
    control: &dyn Control,
) -> Result<Vec<KeptEdge>> {
    Ok(Census::take(graphs, patients, codes, limits, control)?.kept)
}

pub struct KeptEdge {
    pub ends: (u32, u32),
    pub samples: usize,
    pub sum: f64,
    pub squares: f64,
}

pub struct Census {
    /// Heaviest first.
    pub kept: Vec<KeptEdge>,
    pub edges_seen: usize,
    pub dropped_share: f64,
    pub known_codes: Vec<bool>,
    pub coverage: f64,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Tally {
    sum: f64,
    squares: f64,
    samples: u32,
    patients: u32,
    last_patient: u32,
}

/// One source's tallies, by target.
type Tallies = HashMap<u32, Tally>;

impl Census {
    pub fn take(
        graphs: &Graphs,
        patients: &[u32],
        codes: usize,
        limits: EdgeLimits,
        control: &dyn Control,
    ) -> Result<Self> {
        let scope = Scope::new(control);
        Self::choose(&tally(graphs, patients, codes, &scope)?, limits.min_patients(patients), limits.max_edges)
    }

    /// Each edge comes once.
    pub fn of_counts(
        counts: impl Iterator<Item = EdgeCount>,
        codes: usize,
        min_patients: usize,
        max_edges: usize,
    ) -> Result<Self> {
        let mut sources = vec![Tallies::default(); codes];
        for EdgeCount { ends, sums: [samples, patients, sum, squares] } in counts {
            let tally = Tally { sum, squares, samples: samples as u32, patients: patients as u32, last_patient: 0 };
            sources[ends.0 as usize].insert(ends.1, tally);
        }
        Self::choose(&sources, min_patients, max_edges)
    }

    /// `‖W‖²` and the penalty on `ΣB`, which makes the objective times `‖W‖²` equal
    /// `½‖W − AB‖² + penalty × ΣB + lambda × ‖W‖² × Ω`. Drops the edges that the penalty is sure to.
    pub fn penalise(&mut self, samples: usize, options: &Options) -> (f64, f64) {
        let squares: f64 = self.kept.iter().map(|edge| edge.squares).sum();
        let sum: f64 = self.kept.iter().map(|edge| edge.sum).sum();
        let penalty = options.sparsity * squares * samples as f64 / (options.k as f64 * sum);
        // Coefficients are at most 1, so an edge whose whole weight is under the penalty is zero in every signature.
        self.kept.retain(|edge| edge.sum > penalty);
        (squares, penalty)
    }

    fn choose(sources: &[Tallies], min_patients: usize, max_edges: usize) -> Result<Self> {
        let (kept, summaries): (Vec<_>, Vec<_>) =
            sources.par_iter().enumerate().map(|(source, tallies)| sift(source as u32, tallies, min_patients)).unzip();
        let mut kept: Vec<_> = kept.into_iter().flatten().collect();
        let all_squares: f64 = summaries.iter().sum();
        if all_squares < MAX_WEIGHT.powi(-2) {
            return Err(Error::Invalid(format!("every weight is zero, or under {:e}", 1.0 / MAX_WEIGHT)));
        }
        if kept.is_empty() {
            return Err(Error::Invalid(format!(
                "no edge occurs in {min_patients} patients; lower min_patients, or group the codes"
            )));
        }
        kept.par_sort_unstable_by(|a, b| b.squares.total_cmp(&a.squares).then(a.ends.cmp(&b.ends)));
        kept.truncate(max_edges);

        let mut known_codes = vec![false; sources.len()];
        for code in kept.iter().flat_map(|edge| <[u32; 2]>::from(edge.ends)) {
            known_codes[code as usize] = true;
        }
        let (mut known_ends, mut ends) = (0, 0);
        for (source, tallies) in sources.iter().enumerate() {
            for (&target, tally) in tallies {
                let known = u64::from(known_codes[source]) + u64::from(known_codes[target as usize]);
                known_ends += known * u64::from(tally.samples);
                ends += 2 * u64::from(tally.samples);
            }
        }
        let edges_seen = sources.iter().map(Tallies::len).sum();
        let kept_share = kept.iter().map(|edge| edge.squares).sum::<f64>() / all_squares;
        let dropped_share = if kept.len() == edges_seen { 0.0 } else { (1.0 - kept_share).max(0.0) };
        Ok(Self { kept, edges_seen, dropped_share, known_codes, coverage: known_ends as f64 / ends as f64 })
    }
}

/// What adds up over parts of the patients.
pub struct EdgeCount {
    pub ends: (u32, u32),
    /// Samples, patients, weights and their squares.
    pub sums: [f64; 4],
}

pub fn count_edges(
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    control: &dyn Control,
) -> Result<impl Iterator<Item = EdgeCount>> {
    Ok((0..).zip(tally(graphs, patients, codes, control)?).flat_map(|(source, tallies)| {
        tallies.into_iter().map(move |(target, Tally { sum, squares, samples, patients, .. })| EdgeCount {
            ends: (source, target),
            sums: [samples.into(), patients.into(), sum, squares],
        })
    }))
}

fn tally(graphs: &Graphs, patients: &[u32], codes: usize, control: &dyn Control) -> Result<Vec<Tallies>> {
    let mut sources = vec![Tallies::default(); codes];
    let mut reserved = 0;
    let make = |samples: &std::ops::Range<usize>| graphs.edges(samples.clone());
    in_waves(&graphs.chunks(), control, make, |wave| {
        count(&wave, patients, &mut sources);
        let bytes = sources.iter().map(Tallies::capacity).sum::<usize>() * size_of::<(u32, Tally)>();
        control.reserve(bytes - std::mem::replace(&mut reserved, bytes))
    })?;
    Ok(sources)
}

/// Threads share out the sources, so each edge is still summed in the order of the samples.
fn count(wave: &[Edges], patients: &[u32], sources: &mut [Tallies]) {
    let shard = sources.len().div_ceil(4 * rayon::current_num_threads()).max(1);
    sources.par_chunks_mut(shard).enumerate().for_each(|(number, own)| {
        for edges in wave {
            for fan in &edges.fans {
                let Some(tallies) = own.get_mut((fan.source as usize).wrapping_sub(number * shard)) else { continue };
                let patient = patients[fan.sample as usize];
                for (target, weight) in edges.of(fan).filter(|&(_, weight)| weight > 0.0) {
                    let tally = tallies.entry(target).or_default();
                    tally.patients += u32::from(tally.samples == 0 || tally.last_patient != patient);
                    tally.last_patient = patient;
                    tally.samples += 1;
                    tally.sum += weight;
                    tally.squares += weight * weight;
                }
            }
        }
    });
}

/// A source's edges that enough patients have, and the sum of squares of all its edges.
fn sift(source: u32, tallies: &Tallies, min_patients: usize) -> (Vec<KeptEdge>, f64) {
    let mut sorted: Vec<_> = tallies.iter().map(|(&target, tally)| (target, tally)).collect();
    sorted.sort_unstable_by_key(|&(target, _)| target);
    let common = sorted.iter().filter(|(_, tally)| tally.patients as usize >= min_patients);
    let kept = common.map(|&(target, tally)| KeptEdge {
        ends: (source, target),
        samples: tally.samples as usize,
        sum: tally.sum,
        squares: tally.squares,
    });
    (kept.collect(), sorted.iter().map(|(_, tally)| tally.squares).sum())
}
