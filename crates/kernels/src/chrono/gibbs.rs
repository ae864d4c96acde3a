//! Fits the Bayesian mixture by collapsed Gibbs sampling.
//!
//! The groups' shares, chances and rates are integrated out, so the only state is which group each sample is in.
//! A sweep takes each sample out of its group in turn, and draws a new group given where all the others are.

use ndarray::Array2;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::groups::Priors;
use super::numeric::{add_scaled, most_likely, normalise_logs, rows};
use super::visits::HistorySummary;
use crate::{Control, Extent, Result};

/// A table of `ln Γ(start + n) − ln Γ(start)`, the log of the rising factorial, for each whole `n`.
struct LogRisingFactorial(Vec<f64>);

impl LogRisingFactorial {
    fn new(start: f64, up_to: usize) -> Self {
        let sums = (0..=up_to).scan(0.0, |sum, n| Some(std::mem::replace(sum, *sum + (start + n as f64).ln())));
        Self(sums.collect())
    }

    /// Returns `ln Γ(start + from + by) − ln Γ(start + from)`.
    #[inline]
    fn increase(&self, from: usize, by: usize) -> f64 {
        self.0[from + by] - self.0[from]
    }
}

/// The totals over the samples that are now in one group.
#[derive(Clone)]
struct GroupTotals {
    members: usize,
    visits: usize,
    gaps: usize,
    span: f64,
    /// For each code, the number of visits that had it.
    seen: Vec<usize>,
}

impl GroupTotals {
    /// Adds a sample if `sign` is 1, and removes it if `sign` is -1.
    fn update(&mut self, summary: &HistorySummary, sign: isize) {
        let shift = |total: &mut usize, by: usize| *total = total.wrapping_add_signed(sign * by as isize);
        shift(&mut self.members, 1);
        shift(&mut self.visits, summary.visits);
        shift(&mut self.gaps, summary.gaps);
        self.span = if self.gaps == 0 { 0.0 } else { self.span + sign as f64 * summary.span };
        summary.counts.iter().for_each(|&(code, count)| shift(&mut self.seen[code as usize], count as usize));
    }
}

/// The state of the Markov chain.
pub struct GibbsSampler<'a> {
    summaries: &'a [&'a HistorySummary],
    priors: Priors,
    /// The four tables start at `alpha`, `beta`, `alpha + beta` and `gamma`. They are indexed by a number of visits
    /// with a code, of visits without it, of all visits, and of gaps.
    present_table: LogRisingFactorial,
    absent_table: LogRisingFactorial,
    visits_table: LogRisingFactorial,
    gaps_table: LogRisingFactorial,
    groups: Vec<GroupTotals>,
    /// Each sample's current group.
    pub assignments: Vec<usize>,
    /// For each sample, a row of the probabilities with which its group was last drawn.
    conditionals: Array2<f64>,
}

impl<'a> GibbsSampler<'a> {
    /// Starts a chain of `k` groups, with each sample in the group that `assignments` gives.
    pub fn new(
        summaries: &'a [&'a HistorySummary],
        code_count: usize,
        k: usize,
        priors: Priors,
        assignments: Vec<usize>,
    ) -> Self {
        let total_visits = summaries.iter().map(|summary| summary.visits).sum();
        let table_from = |start| LogRisingFactorial::new(start, total_visits);
        let mut groups = vec![GroupTotals { members: 0, visits: 0, gaps: 0, span: 0.0, seen: vec![0; code_count] }; k];
        summaries.iter().zip(&assignments).for_each(|(summary, &group)| groups[group].update(summary, 1));
        Self {
            summaries,
            priors,
            present_table: table_from(priors.alpha),
            absent_table: table_from(priors.beta),
            visits_table: table_from(priors.alpha + priors.beta),
            gaps_table: table_from(priors.gamma),
            groups,
            assignments,
            conditionals: Array2::zeros((summaries.len(), k)),
        }
    }

    /// Draws a new group for every sample, in order.
    pub fn sweep(&mut self, rng: &mut ChaCha8Rng, control: &dyn Control) -> Result<()> {
        let mut chances = vec![0.0; self.groups.len()];
        for (sample, summary) in self.summaries.iter().enumerate() {
            if sample % 1024 == 0 {
                control.checkpoint()?;
            }
            self.groups[self.assignments[sample]].update(summary, -1);
            for (chance, group) in chances.iter_mut().zip(&self.groups) {
                *chance = self.log_predictive(group, summary);
            }
            normalise_logs(&mut chances);
            let mut remaining = rng.random::<f64>();
            let drawn = chances.iter().position(|chance| {
                remaining -= chance;
                remaining < 0.0
            });
            // Rounding can leave the chances' sum just short of the random number.
            self.assignments[sample] = drawn.unwrap_or_else(|| most_likely(&chances));
            self.groups[self.assignments[sample]].update(summary, 1);
            self.conditionals.row_mut(sample).iter_mut().zip(&chances).for_each(|(stored, &chance)| *stored = chance);
        }
        Ok(())
    }

    /// Returns the log of the chance that the sample joins the group and then has its history, up to a constant.
    #[inline]
    fn log_predictive(&self, group: &GroupTotals, summary: &HistorySummary) -> f64 {
        let visits = summary.visits;
        // The codes are beta-binomial. Every code is first taken as absent from every visit, and then the terms of
        // those that the sample had are corrected.
        let all_absent: f64 =
            group.seen.iter().map(|seen| self.absent_table.increase(group.visits - seen, visits)).sum();
        let corrections = summary.counts.iter().map(|&(code, count)| {
            let seen = group.seen[code as usize];
            let count = count as usize;
            self.present_table.increase(seen, count)
                - self.absent_table.increase(group.visits - seen + visits - count, count)
        });
        let normaliser = group.seen.len() as f64 * self.visits_table.increase(group.visits, visits);
        let codes_term = all_absent + corrections.sum::<f64>() - normaliser;

        // The gaps are exponential, at a rate whose posterior is this gamma distribution.
        let shape = self.priors.gamma + group.gaps as f64;
        let rate = self.priors.delta + group.span;
        let timing_term = self.gaps_table.increase(group.gaps, summary.gaps)
            - shape * (summary.span / rate).ln_1p()
            - summary.gaps as f64 * (rate + summary.span).ln();
        (group.members as f64 + self.priors.eta).ln() + codes_term + timing_term
    }
}

/// Estimates each sample's posterior chance of each group, by averaging over a chain after its burn-in.
/// The chain begins with each sample in its likeliest group under the memberships `start`.
pub fn average_memberships(
    summaries: &[&HistorySummary],
    code_count: usize,
    priors: Priors,
    start: &Array2<f64>,
    sweeps: usize,
    mut rng: ChaCha8Rng,
    control: &dyn Control,
) -> Result<Array2<f64>> {
    let k = start.ncols();
    control.reserve(4 * summaries.iter().map(|summary| summary.visits).sum::<usize>() * size_of::<f64>())?;
    let mut sampler = GibbsSampler::new(summaries, code_count, k, priors, rows(start).map(most_likely).collect());
    let burn_in = sweeps / 4;
    let mut sums = Array2::zeros(start.raw_dim());
    for sweep in 0..sweeps {
        control.report("sweep", sweep, Extent::Exactly(sweeps));
        sampler.sweep(&mut rng, control)?;
        if sweep >= burn_in {
            let labels = align_labels(&sampler.assignments, if sweep == burn_in { start } else { &sums });
            for (group, label) in labels.into_iter().enumerate() {
                sums.column_mut(label).scaled_add(1.0, &sampler.conditionals.column(group));
            }
        }
    }
    control.report("sweep", sweeps, Extent::Exactly(sweeps));
    Ok(sums / (sweeps - burn_in) as f64)
}

/// Undoes label switching, in which the chain permutes the groups. Returns, for each group, the column of `reference`
/// that it overlaps most. The pairs are matched greedily, largest overlap first.
fn align_labels(assignments: &[usize], reference: &Array2<f64>) -> Vec<usize> {
    let k = reference.ncols();
    let mut overlaps = vec![0.0; k * k];
    for (&group, membership) in assignments.iter().zip(rows(reference)) {
        add_scaled(&mut overlaps[group * k..][..k], membership, 1.0);
    }
    let mut pairs: Vec<_> = (0..k * k).collect();
    pairs.sort_by(|&a, &b| overlaps[b].total_cmp(&overlaps[a]));
    let mut labels = vec![None; k];
    let mut taken = vec![false; k];
    for (group, label) in pairs.into_iter().map(|pair| (pair / k, pair % k)) {
        if labels[group].is_none() && !std::mem::replace(&mut taken[label], true) {
            labels[group] = Some(label);
        }
    }
    labels.into_iter().flatten().collect()
}

#[test]
fn swapped_labels_are_undone() {
    let reference = ndarray::array![[0.9, 0.1, 0.0], [0.8, 0.2, 0.0], [0.0, 0.7, 0.3], [0.0, 0.0, 1.0]];
    assert_eq!(align_labels(&[2, 2, 0, 1], &reference), [1, 2, 0]);
}
