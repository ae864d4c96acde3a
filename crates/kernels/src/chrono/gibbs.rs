//! Collapsed Gibbs sampling: shares, chances and rates are integrated out, and only the groups of samples are drawn.

use ndarray::Array2;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::groups::{add_scaled, normalise_logs};
use super::{Priors, Summary, most_likely, rows};
use crate::{Control, Extent, Result};

/// `ln Γ(start + n) − ln Γ(start)` for each whole `n`.
struct LogRising(Vec<f64>);

impl LogRising {
    fn new(start: f64, up_to: usize) -> Self {
        let sums = (0..=up_to).scan(0.0, |sum, n| Some(std::mem::replace(sum, *sum + (start + n as f64).ln())));
        Self(sums.collect())
    }

    #[inline]
    fn step(&self, from: usize, by: usize) -> f64 {
        self.0[from + by] - self.0[from]
    }
}

#[derive(Clone)]
struct Group {
    members: usize,
    visits: usize,
    gaps: usize,
    span: f64,
    seen: Vec<usize>,
}

impl Group {
    fn change(&mut self, summary: &Summary, sign: isize) {
        let shift = |total: &mut usize, by: usize| *total = total.wrapping_add_signed(sign * by as isize);
        shift(&mut self.members, 1);
        shift(&mut self.visits, summary.visits);
        shift(&mut self.gaps, summary.gaps);
        self.span = if self.gaps == 0 { 0.0 } else { self.span + sign as f64 * summary.span };
        summary.counts.iter().for_each(|&(code, count)| shift(&mut self.seen[code as usize], count as usize));
    }
}

pub struct Sampler<'a> {
    summaries: &'a [&'a Summary],
    priors: Priors,
    present: LogRising,
    absent: LogRising,
    either: LogRising,
    gaps: LogRising,
    groups: Vec<Group>,
    pub assignments: Vec<usize>,
    /// Samples × groups: the chances that each sample's group was last drawn with.
    conditionals: Array2<f64>,
}

impl<'a> Sampler<'a> {
    pub fn new(summaries: &'a [&'a Summary], codes: usize, k: usize, priors: Priors, assignments: Vec<usize>) -> Self {
        let visits = summaries.iter().map(|summary| summary.visits).sum();
        let [present, absent, either, gaps] = [priors.alpha, priors.beta, priors.alpha + priors.beta, priors.gamma]
            .map(|start| LogRising::new(start, visits));
        let mut groups = vec![Group { members: 0, visits: 0, gaps: 0, span: 0.0, seen: vec![0; codes] }; k];
        summaries.iter().zip(&assignments).for_each(|(summary, &group)| groups[group].change(summary, 1));
        let conditionals = Array2::zeros((summaries.len(), k));
        Self { summaries, priors, present, absent, either, gaps, groups, assignments, conditionals }
    }

    pub fn sweep(&mut self, rng: &mut ChaCha8Rng, control: &dyn Control) -> Result<()> {
        let mut chances = vec![0.0; self.groups.len()];
        for (sample, summary) in self.summaries.iter().enumerate() {
            if sample % 1024 == 0 {
                control.checkpoint()?;
            }
            self.groups[self.assignments[sample]].change(summary, -1);
            chances
                .iter_mut()
                .zip(&self.groups)
                .for_each(|(chance, group)| *chance = self.log_predictive(group, summary));
            normalise_logs(&mut chances);
            let mut left = rng.random::<f64>();
            let drawn = chances.iter().position(|chance| {
                left -= chance;
                left < 0.0
            });
            self.assignments[sample] = drawn.unwrap_or_else(|| most_likely(&chances));
            self.groups[self.assignments[sample]].change(summary, 1);
            self.conditionals.row_mut(sample).iter_mut().zip(&chances).for_each(|(kept, &chance)| *kept = chance);
        }
        Ok(())
    }

    /// The log of the chance that the sample joins the group and then has its history, up to a constant.
    #[inline]
    fn log_predictive(&self, group: &Group, summary: &Summary) -> f64 {
        let visits = summary.visits;
        // Every code is first taken as absent from every visit, and those that were seen are then corrected.
        let all_absent: f64 = group.seen.iter().map(|seen| self.absent.step(group.visits - seen, visits)).sum();
        let corrections = summary.counts.iter().map(|&(code, count)| {
            let (seen, count) = (group.seen[code as usize], count as usize);
            self.present.step(seen, count) - self.absent.step(group.visits - seen + visits - count, count)
        });
        let codes =
            all_absent + corrections.sum::<f64>() - group.seen.len() as f64 * self.either.step(group.visits, visits);

        let (shape, rate) = (self.priors.gamma + group.gaps as f64, self.priors.delta + group.span);
        let timing = self.gaps.step(group.gaps, summary.gaps)
            - shape * (summary.span / rate).ln_1p()
            - summary.gaps as f64 * (rate + summary.span).ln();
        (group.members as f64 + self.priors.eta).ln() + codes + timing
    }
}

/// Each sample's posterior chance of each group, from a chain that begins at `start`'s likeliest groups.
pub fn average_memberships(
    summaries: &[&Summary],
    codes: usize,
    priors: Priors,
    start: &Array2<f64>,
    sweeps: usize,
    mut rng: ChaCha8Rng,
    control: &dyn Control,
) -> Result<Array2<f64>> {
    let k = start.ncols();
    control.reserve(4 * summaries.iter().map(|summary| summary.visits).sum::<usize>() * size_of::<f64>())?;
    let mut sampler = Sampler::new(summaries, codes, k, priors, rows(start).map(most_likely).collect());
    let burn_in = sweeps / 4;
    let mut sums = Array2::zeros(start.raw_dim());
    for sweep in 0..sweeps {
        control.report("sweep", sweep, Extent::Exactly(sweeps));
        sampler.sweep(&mut rng, control)?;
        if sweep >= burn_in {
            let names = align(&sampler.assignments, if sweep == burn_in { start } else { &sums });
            for (group, name) in names.into_iter().enumerate() {
                sums.column_mut(name).scaled_add(1.0, &sampler.conditionals.column(group));
            }
        }
    }
    control.report("sweep", sweeps, Extent::Exactly(sweeps));
    Ok(sums / (sweeps - burn_in) as f64)
}

/// The chain may swap the groups' labels. Gives each the label in `reference` that it overlaps most, greedily.
fn align(assignments: &[usize], reference: &Array2<f64>) -> Vec<usize> {
    let k = reference.ncols();
    let mut overlaps = vec![0.0; k * k];
    for (&group, own) in assignments.iter().zip(rows(reference)) {
        add_scaled(&mut overlaps[group * k..][..k], own, 1.0);
    }
    let mut pairs: Vec<_> = (0..k * k).collect();
    pairs.sort_by(|&a, &b| overlaps[b].total_cmp(&overlaps[a]));
    let (mut names, mut taken) = (vec![None; k], vec![false; k]);
    for (group, name) in pairs.into_iter().map(|pair| (pair / k, pair % k)) {
        if names[group].is_none() && !std::mem::replace(&mut taken[name], true) {
            names[group] = Some(name);
        }
    }
    names.into_iter().flatten().collect()
}

#[test]
fn swapped_labels_are_undone() {
    let reference = ndarray::array![[0.9, 0.1, 0.0], [0.8, 0.2, 0.0], [0.0, 0.7, 0.3], [0.0, 0.0, 1.0]];
    assert_eq!(align(&[2, 2, 0, 1], &reference), [1, 2, 0]);
}
