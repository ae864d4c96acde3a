//! Temporal motifs, a baseline for signatures, by one-sided convolutional non-negative matrix factorisation (NMF).
//!
//! A sample's events are binned into a matrix `Y` of counts, codes × time. A motif `F_r` is a short matrix of the same
//! kind that all samples share, and its activations `g_r` say how strongly it starts at each time in one sample:
//!
//! ```text
//! Y[i, t] ≈ Σ_r Σ_lag F_r[i, lag] × g_r[t − lag]
//! ```
//!
//! The loss is the Kullback-Leibler divergence (β = 1), which suits counts and needs only the cells that are not
//! zero. Both factors have an L1 penalty, each motif has unit norm, and the updates are multiplicative: each number is
//! scaled by the negative part of its gradient, the numerator, over the positive part, the denominator.

use fearless_simd::{Level, dispatch};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::records::Records;
use crate::time::whole_if_close;
use crate::{Control, Extent, Result};

/// A fit draws samples at random until they have this many activations between them.
const MAX_ACTIVATIONS: usize = 32 << 20;
/// The samples are cut into this many parallel tasks. It is fixed so that sums do not depend on the number of threads.
const STRIPES: usize = 8;
/// The activations' denominators are repeated this many times, so that a loop over them fills whole SIMD vectors.
const DENOMINATOR_REPEATS: usize = 32;
/// The number of updates that find a new sample's activations.
const TRANSFORM_STEPS: usize = 25;
/// Convergence is not tested before this many passes, because they gain little while the motifs are still alike.
const MIN_PASSES: usize = 20;
/// The least value of any factor. Multiplicative updates never leave zero, and are slow on denormal numbers.
const FLOOR: f32 = 1e-12;

/// The settings of a motif fit.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The number of motifs.
    pub k: usize,
    /// The length of a motif, in bins.
    pub width: usize,
    /// The length of a bin, in the records' units.
    pub bin: f64,
    /// The weight of the L1 penalties.
    pub sparsity: f64,
    /// The limit on passes, each of which updates the activations and then the motifs.
    pub max_iter: usize,
    /// The fit has converged when a pass changes the objective by at most this share of it.
    pub tol: f64,
    pub seed: u64,
}

/// Fitted motifs, with the [`Options`] that are needed to apply them.
#[derive(Clone, Debug, PartialEq)]
pub struct Motifs {
    pub k: usize,
    pub width: usize,
    pub bin: f64,
    pub sparsity: f64,
    /// The motifs' values, as codes × lags × motifs. The longest lag is first, so that a code's cells line up with a
    /// run of activations in time order.
    pub cells: Vec<f32>,
}

/// The result of [`fit`].
pub struct MotifFit {
    pub motifs: Motifs,
    /// The divergence plus the penalties after each pass, divided by the number of events.
    pub objectives: Vec<f64>,
    pub converged: bool,
}

/// One sample's counts and activations. Only the bins from which a motif can reach an event have activations, so long
/// gaps between events take no room.
struct Timeline {
    counts: Vec<BinCount>,
    /// The activations, as bins × motifs.
    activations: Vec<f32>,
}

/// A cell of `Y` that is not zero.
#[derive(Clone, Copy)]
struct BinCount {
    /// The position of the first of the `width × k` activations that reach this cell.
    start: usize,
    code: usize,
    count: f32,
}

impl Timeline {
    fn new(records: &Records, sample: usize, motifs: &Motifs) -> Self {
        let events = &records.events[sample];
        let bin_ticks = records.ticks(motifs.bin);
        let bin_of = |time| whole_if_close(records.axis.gap(events[0].time, time) / bin_ticks) as u64;
        let mut cells: Vec<_> = events.iter().map(|event| (bin_of(event.time), event.code)).collect();
        cells.sort_unstable();
        let mut counts = Vec::new();
        let mut previous_bin = 0;
        // This is the current bin, with every gap shortened to at most a motif's width.
        let mut compact_bin = 0;
        for repeats in cells.chunk_by(|a, b| a == b) {
            let (bin, code) = repeats[0];
            compact_bin += (bin - previous_bin).min(motifs.width as u64) as usize;
            previous_bin = bin;
            counts.push(BinCount { start: compact_bin * motifs.k, code: code as usize, count: repeats.len() as f32 });
        }
        let bins = if counts.is_empty() { 0 } else { compact_bin + motifs.width };
        Self { counts, activations: vec![1.0; bins * motifs.k] }
    }

    /// Makes one multiplicative update of the activations. `numerators` is working memory.
    #[inline(always)]
    fn update_activations(&mut self, motifs: &Motifs, denominators: &[f32], numerators: &mut Vec<f32>) {
        numerators.clear();
        numerators.resize(self.activations.len(), 0.0);
        for &BinCount { start, code, count } in &self.counts {
            let cells = motifs.cells_of(code);
            add_scaled(&mut numerators[start..], cells, count / dot(cells, &self.activations[start..]).max(FLOOR));
        }
        let length = denominators.len();
        for (activations, numerators) in self.activations.chunks_mut(length).zip(numerators.chunks(length)) {
            for ((activation, numerator), denominator) in activations.iter_mut().zip(numerators).zip(denominators) {
                *activation = (*activation * numerator / denominator).max(FLOOR);
            }
        }
    }

    /// Adds each motif's activations to its total. `totals` may hold the `k` motifs several times over.
    #[inline(always)]
    fn add_totals(&self, totals: &mut [f64]) {
        for activations in self.activations.chunks(totals.len()) {
            totals.iter_mut().zip(activations).for_each(|(total, &activation)| *total += f64::from(activation));
        }
    }
}

/// The sums over some samples from which the motifs are updated.
struct PassSums {
    /// The negative part of the divergence's gradient in each of the motifs' cells.
    numerators: Vec<f32>,
    /// Each motif's total activation.
    totals: Vec<f64>,
    /// `Σ y × (ln(y / ŷ) − 1)`, which is the divergence without its term `Σ ŷ`.
    divergence: f64,
}

impl Motifs {
    /// One code's cells, as lags × motifs.
    #[inline(always)]
    fn cells_of(&self, code: usize) -> &[f32] {
        &self.cells[code * self.width * self.k..][..self.width * self.k]
    }

    /// For each motif, the sum of `term(position, cell)`.
    fn sum_by_motif(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.k];
        for (row, cells) in self.cells.chunks_exact(self.k).enumerate() {
            (0..self.k).for_each(|motif| sums[motif] += term(row * self.k + motif, f64::from(cells[motif])));
        }
        sums
    }

    /// The denominator of the activations' update: each motif's sum, plus the penalty. The list is repeated
    /// [`DENOMINATOR_REPEATS`] times.
    fn denominators(&self) -> Vec<f32> {
        self.sum_by_motif(|_, cell| cell)
            .into_iter()
            .map(|sum| (sum + self.sparsity) as f32)
            .collect::<Vec<_>>()
            .repeat(DENOMINATOR_REPEATS)
    }

    /// Scales each motif to unit norm.
    fn normalise(&mut self) {
        let squared_norms = self.sum_by_motif(|_, cell| cell * cell);
        self.cells
            .iter_mut()
            .zip(squared_norms.iter().cycle())
            .for_each(|(cell, squared_norm)| *cell = (*cell / squared_norm.sqrt() as f32).max(FLOOR));
    }

    /// Updates the activations of `timelines` once, and returns their sums.
    #[inline(always)]
    fn run_pass(&self, timelines: &mut [Timeline], denominators: &[f32]) -> PassSums {
        let mut sums = PassSums {
            numerators: vec![0.0; self.cells.len()],
            totals: vec![0.0; denominators.len()],
            divergence: 0.0,
        };
        let mut scratch = Vec::new();
        for timeline in timelines {
            timeline.update_activations(self, denominators, &mut scratch);
            timeline.add_totals(&mut sums.totals);
            for &BinCount { start, code, count } in &timeline.counts {
                let activations = &timeline.activations[start..][..self.width * self.k];
                let ratio = count / dot(self.cells_of(code), activations).max(FLOOR);
                add_scaled(&mut sums.numerators[code * activations.len()..], activations, ratio);
                sums.divergence += f64::from(count * (ratio.ln() - 1.0));
            }
        }
        sums.totals = (0..self.k).map(|motif| sums.totals[motif..].iter().step_by(self.k).sum()).collect();
        sums
    }

    /// Makes one multiplicative update of the motifs. It follows the gradient of the normalised motifs, so that
    /// rescaling cannot evade the penalty.
    fn update_cells(&mut self, numerators: &[f32], totals: &[f64]) {
        let sums = self.sum_by_motif(|_, cell| cell);
        let weighted_numerators = self.sum_by_motif(|position, cell| cell * f64::from(numerators[position]));
        for (position, (cell, &numerator)) in self.cells.iter_mut().zip(numerators).enumerate() {
            let motif = position % self.k;
            let old = f64::from(*cell);
            let denominator = totals[motif] + self.sparsity;
            *cell = (old * (f64::from(numerator) + old * denominator * sums[motif])
                / (denominator + old * weighted_numerators[motif]).max(1e-30)) as f32;
        }
        self.normalise();
    }

    /// For each of `samples`, each motif's total activation.
    pub fn transform(&self, records: &Records, samples: std::ops::Range<usize>) -> Vec<Vec<f64>> {
        let denominators = self.denominators();
        let mut scratch = Vec::new();
        let totals = samples.map(|sample| {
            let mut timeline = Timeline::new(records, sample, self);
            let mut totals = vec![0.0; self.k];
            dispatch!(Level::new(), _ => {
                for _ in 0..TRANSFORM_STEPS {
                    timeline.update_activations(self, &denominators, &mut scratch);
                }
            });
            timeline.add_totals(&mut totals);
            totals
        });
        totals.collect()
    }
}

/// Learns motifs from the records, or from a random subset of the samples if there are many.
pub fn fit(records: &Records, options: &Options, control: &dyn Control) -> Result<MotifFit> {
    let Options { k, width, bin, sparsity, .. } = *options;
    let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
    control.reserve((STRIPES + 1) * records.codes * width * k * size_of::<f32>())?;
    // The first motifs are random, and in proportion to each code's number of events.
    let cells = records.code_uses().into_iter().flat_map(|uses| std::iter::repeat_n(uses as f32, width * k));
    let cells = cells.map(|uses| uses * (0.01 + rng.random::<f32>().powi(4))).collect();
    let mut motifs = Motifs { k, width, bin, sparsity, cells };
    motifs.normalise();

    let mut samples: Vec<_> = (0..records.samples()).collect();
    samples.shuffle(&mut rng);
    let mut timelines = Vec::new();
    let mut activation_count = 0;
    while let Some(sample) = samples.pop().filter(|_| activation_count < MAX_ACTIVATIONS) {
        let timeline = Timeline::new(records, sample, &motifs);
        control.reserve(timeline.activations.len() * size_of::<f32>())?;
        activation_count += timeline.activations.len();
        timelines.push(timeline);
    }
    let events: f64 = timelines.iter().flat_map(|timeline| &timeline.counts).map(|cell| f64::from(cell.count)).sum();
    let stripe_size = timelines.len().div_ceil(STRIPES).max(1);

    let mut objectives = Vec::<f64>::new();
    let mut converged = false;
    while objectives.len() < options.max_iter && !converged {
        control.report("pass", objectives.len(), Extent::AtMost(options.max_iter));
        control.checkpoint()?;
        let denominators = motifs.denominators();
        let stripe_sums: Vec<_> = timelines
            .par_chunks_mut(stripe_size)
            .map(|stripe| dispatch!(Level::new(), _ => motifs.run_pass(stripe, &denominators)))
            .collect();
        let merged = stripe_sums.into_iter().reduce(|mut sums, stripe| {
            add_scaled(&mut sums.numerators, &stripe.numerators, 1.0);
            sums.totals.iter_mut().zip(stripe.totals).for_each(|(total, term)| *total += term);
            PassSums { divergence: sums.divergence + stripe.divergence, ..sums }
        });
        let Some(PassSums { numerators, totals, divergence }) = merged else { break };
        // For each motif, this expands to its part of `Σ ŷ` and its two L1 penalties.
        let linear_terms = denominators
            .iter()
            .zip(&totals)
            .map(|(&denominator, total)| f64::from(denominator) * (total + sparsity) - sparsity * sparsity);
        let objective = (divergence + linear_terms.sum::<f64>()) / events;
        converged = objectives.len() >= MIN_PASSES
            && objectives.last().is_some_and(|last| (last - objective).abs() <= options.tol * last);
        objectives.push(objective);
        motifs.update_cells(&numerators, &totals);
    }
    Ok(MotifFit { motifs, objectives, converged })
}

/// The dot product of `a` and the start of `b`. It keeps sixteen partial sums, so that it vectorises.
#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a_parts, a_rest), (b_parts, b_rest)) = (a.as_chunks::<16>(), b[..a.len()].as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a_parts.iter().zip(b_parts) {
        (0..16).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| sums[lane] += sums[lane + half]);
    }
    a_rest.iter().zip(b_rest).fold(sums[0], |sum, (a, b)| sum + a * b)
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], terms: &[f32], factor: f32) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
