//! One-sided convolutional NMF of the code × time matrix: `Y[i, t] ≈ Σ_r Σ_lag F_r[i, lag] × g_r[t − lag]`.
//!
//! The loss is the Kullback-Leibler divergence (β = 1), which suits counts and needs only the cells that are not
//! zero. Both factors have an L1 penalty, each motif `F_r` has unit norm, and the updates are multiplicative.

use fearless_simd::{Level, dispatch};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::records::Records;
use crate::time::whole_if_close;
use crate::{Control, Extent, Result};

/// A fit takes samples, at random, until their activations are this many numbers.
const MAX_ACTIVATIONS: usize = 32 << 20;
const STRIPES: usize = 8;
const REPEATS: usize = 32;
const TRANSFORM_STEPS: usize = 25;
/// Multiplicative updates never leave zero, and are slow on denormal numbers.
const FLOOR: f32 = 1e-12;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub k: usize,
    /// In bins.
    pub width: usize,
    /// In the records' units.
    pub bin: f64,
    pub sparsity: f64,
    pub max_iter: usize,
    pub tol: f64,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Motifs {
    pub k: usize,
    pub width: usize,
    pub bin: f64,
    pub sparsity: f64,
    /// Codes × lags × motifs, with the longest lag first, as activations lie in time.
    pub cells: Vec<f32>,
}

pub struct Fit {
    pub motifs: Motifs,
    /// The divergence and the penalties after each pass, for each event.
    pub objectives: Vec<f64>,
    pub converged: bool,
}

/// One sample. Only the bins from which a motif can reach an event have activations.
struct Timeline {
    /// A cell of `Y`: where the activations that reach it begin, its code and its count.
    counts: Vec<(usize, usize, f32)>,
    /// Bins × motifs.
    activations: Vec<f32>,
}

impl Timeline {
    fn new(records: &Records, sample: usize, motifs: &Motifs) -> Self {
        let (events, bin) = (&records.events[sample], records.ticks(motifs.bin));
        let bin_of = |time| whole_if_close(records.axis.gap(events[0].time, time) / bin) as u64;
        let mut cells: Vec<_> = events.iter().map(|event| (bin_of(event.time), event.code)).collect();
        cells.sort_unstable();
        let (mut start, mut previous, mut counts) = (0, 0, Vec::new());
        for same in cells.chunk_by(|a, b| a == b) {
            let (bin, code) = same[0];
            start += (bin - std::mem::replace(&mut previous, bin)).min(motifs.width as u64) as usize;
            counts.push((start * motifs.k, code as usize, same.len() as f32));
        }
        Self { activations: vec![1.0; if counts.is_empty() { 0 } else { (start + motifs.width) * motifs.k }], counts }
    }

    #[inline(always)]
    fn update_activations(&mut self, motifs: &Motifs, costs: &[f32], gains: &mut Vec<f32>) {
        gains.clear();
        gains.resize(self.activations.len(), 0.0);
        for &(start, code, count) in &self.counts {
            let cells = motifs.of(code);
            add_scaled(&mut gains[start..], cells, count / dot(cells, &self.activations[start..]).max(FLOOR));
        }
        for (activations, gains) in self.activations.chunks_mut(costs.len()).zip(gains.chunks(costs.len())) {
            activations
                .iter_mut()
                .zip(gains)
                .zip(costs)
                .for_each(|((own, gain), cost)| *own = (*own * gain / cost).max(FLOOR));
        }
    }

    #[inline(always)]
    fn add_totals(&self, totals: &mut [f64]) {
        for activations in self.activations.chunks(totals.len()) {
            totals.iter_mut().zip(activations).for_each(|(total, &own)| *total += f64::from(own));
        }
    }
}

/// What a pass over some samples says of the motifs.
struct Evidence {
    gains: Vec<f32>,
    totals: Vec<f64>,
    /// `Σ y × (ln(y / ŷ) − 1)`.
    divergence: f64,
}

impl Motifs {
    #[inline(always)]
    fn of(&self, code: usize) -> &[f32] {
        &self.cells[code * self.width * self.k..][..self.width * self.k]
    }

    /// For each motif, the sum of `term(position, cell)`.
    fn sums(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.k];
        for (row, cells) in self.cells.chunks_exact(self.k).enumerate() {
            (0..self.k).for_each(|own| sums[own] += term(row * self.k + own, f64::from(cells[own])));
        }
        sums
    }

    /// Each motif's sum, plus the penalty, repeated so that a loop over them fills whole vectors.
    fn costs(&self) -> Vec<f32> {
        self.sums(|_, cell| cell)
            .into_iter()
            .map(|sum| (sum + self.sparsity) as f32)
            .collect::<Vec<_>>()
            .repeat(REPEATS)
    }

    fn normalise(&mut self) {
        let norms = self.sums(|_, cell| cell * cell);
        self.cells
            .iter_mut()
            .zip(norms.iter().cycle())
            .for_each(|(cell, norm)| *cell = (*cell / norm.sqrt() as f32).max(FLOOR));
    }

    #[inline(always)]
    fn study(&self, timelines: &mut [Timeline], costs: &[f32]) -> Evidence {
        let mut evidence =
            Evidence { gains: vec![0.0; self.cells.len()], totals: vec![0.0; costs.len()], divergence: 0.0 };
        let mut scratch = Vec::new();
        for timeline in timelines {
            timeline.update_activations(self, costs, &mut scratch);
            timeline.add_totals(&mut evidence.totals);
            for &(start, code, count) in &timeline.counts {
                let activations = &timeline.activations[start..][..self.width * self.k];
                let ratio = count / dot(self.of(code), activations).max(FLOOR);
                add_scaled(&mut evidence.gains[code * activations.len()..], activations, ratio);
                evidence.divergence += f64::from(count * (ratio.ln() - 1.0));
            }
        }
        evidence.totals = (0..self.k).map(|own| evidence.totals[own..].iter().step_by(self.k).sum()).collect();
        evidence
    }

    /// The update that allows for the norm, so the penalty cannot be dodged by scaling.
    fn improve(&mut self, gains: &[f32], totals: &[f64]) {
        let (sums, along) = (self.sums(|_, cell| cell), self.sums(|at, cell| cell * f64::from(gains[at])));
        for (at, (cell, &gain)) in self.cells.iter_mut().zip(gains).enumerate() {
            let (own, old) = (at % self.k, f64::from(*cell));
            let cost = totals[own] + self.sparsity;
            *cell = (old * (f64::from(gain) + old * cost * sums[own]) / (cost + old * along[own]).max(1e-30)) as f32;
        }
        self.normalise();
    }

    /// For each of `samples`, each motif's total activation.
    pub fn transform(&self, records: &Records, samples: std::ops::Range<usize>) -> Vec<Vec<f64>> {
        let (costs, mut scratch) = (self.costs(), Vec::new());
        let totals = samples.map(|sample| {
            let (mut timeline, mut totals) = (Timeline::new(records, sample, self), vec![0.0; self.k]);
            dispatch!(Level::new(), _ => for _ in 0..TRANSFORM_STEPS { timeline.update_activations(self, &costs, &mut scratch) });
            timeline.add_totals(&mut totals);
            totals
        });
        totals.collect()
    }
}

pub fn fit(records: &Records, options: &Options, control: &dyn Control) -> Result<Fit> {
    let Options { k, width, bin, sparsity, .. } = *options;
    let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
    control.reserve((STRIPES + 1) * records.codes * width * k * size_of::<f32>())?;
    let cells = records.code_uses().into_iter().flat_map(|uses| std::iter::repeat_n(uses as f32, width * k));
    let cells = cells.map(|uses| uses * (0.01 + rng.random::<f32>().powi(4))).collect();
    let mut motifs = Motifs { k, width, bin, sparsity, cells };
    motifs.normalise();

    let mut samples: Vec<_> = (0..records.samples()).collect();
    samples.shuffle(&mut rng);
    let (mut timelines, mut activations) = (Vec::new(), 0);
    while let Some(sample) = samples.pop().filter(|_| activations < MAX_ACTIVATIONS) {
        let own = timelines.push_mut(Timeline::new(records, sample, &motifs)).activations.len();
        control.reserve(own * size_of::<f32>())?;
        activations += own;
    }
    let events: f64 = timelines.iter().flat_map(|own| &own.counts).map(|cell| f64::from(cell.2)).sum();
    let stripe = timelines.len().div_ceil(STRIPES).max(1);

    let (mut objectives, mut converged) = (Vec::<f64>::new(), false);
    while objectives.len() < options.max_iter && !converged {
        control.report("pass", objectives.len(), Extent::AtMost(options.max_iter));
        control.checkpoint()?;
        let costs = motifs.costs();
        let parts = timelines.par_chunks_mut(stripe).map(|own| dispatch!(Level::new(), _ => motifs.study(own, &costs)));
        let merged = parts.collect::<Vec<_>>().into_iter().reduce(|mut all, part| {
            add_scaled(&mut all.gains, &part.gains, 1.0);
            all.totals.iter_mut().zip(part.totals).for_each(|(total, own)| *total += own);
            Evidence { divergence: all.divergence + part.divergence, ..all }
        });
        let Some(Evidence { gains, totals, divergence }) = merged else { break };
        let costs =
            costs.iter().zip(&totals).map(|(&cost, total)| f64::from(cost) * (total + sparsity) - sparsity * sparsity);
        let objective = (divergence + costs.sum::<f64>()) / events;
        // The first passes gain little, while the motifs are still alike.
        converged = objectives.len() >= 20
            && objectives.last().is_some_and(|last| (last - objective).abs() <= options.tol * last);
        objectives.push(objective);
        motifs.improve(&gains, &totals);
    }
    Ok(Fit { motifs, objectives, converged })
}

/// Over the length of `a`.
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
