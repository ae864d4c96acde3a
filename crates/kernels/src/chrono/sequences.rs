//! What each group shows over successive visits: which code follows which, and how soon a code comes back.

use ndarray::Array2;
use rayon::prelude::*;

use super::groups::Priors;
use super::numeric::{add_scaled, rows};
use super::visits::Visits;
use crate::{Control, Result, Rows};

/// How often a *source* code at one visit is followed by a *target* code at the next, in each group.
///
/// Counts are weighted by membership. Only the pairs of codes that occur are stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transitions {
    /// The number of visits that had a code and were not their sample's last, at `code * k + group`.
    pub sources: Vec<f64>,
    /// For each source, the targets that followed it, in increasing order.
    pub targets: Rows<u32>,
    /// How often each target followed its source. There are `k` counts, one for each group, for each item of `targets`.
    pub followed: Vec<f64>,
}

impl Transitions {
    pub(super) fn count(visits: &Visits, memberships: &Array2<f64>, control: &dyn Control) -> Result<Self> {
        let code_count = visits.code_count();
        let k = memberships.ncols();
        let memberships: Vec<_> = rows(memberships).collect();
        // For each source, this lists the visits that follow it, as a sample and a position in its history.
        let mut visits_after = vec![Vec::new(); code_count];
        for (sample, history) in visits.histories().enumerate() {
            for next in 1..history.times.len() {
                for &source in history.visit(next - 1) {
                    visits_after[source as usize].push((sample as u32, next as u32));
                }
            }
        }
        let by_source = visits_after.par_iter().map_init(
            || vec![0.0; code_count * k],
            |target_counts, next_visits| {
                control.checkpoint()?;
                let mut source_counts = vec![0.0; k];
                for &(sample, next) in next_visits {
                    let membership = memberships[sample as usize];
                    add_scaled(&mut source_counts, membership, 1.0);
                    for &target in visits.history(sample as usize).visit(next as usize) {
                        add_scaled(&mut target_counts[target as usize * k..][..k], membership, 1.0);
                    }
                }
                let mut targets = Vec::new();
                let mut followed = Vec::new();
                for (target, by_group) in (0..).zip(target_counts.chunks_exact_mut(k)) {
                    if by_group.iter().any(|&count| count > 0.0) {
                        targets.push(target);
                        // Taking the counts leaves the buffer at zero for the next source.
                        followed.extend(by_group.iter_mut().map(std::mem::take));
                    }
                }
                control.reserve(2 * size_of_val(followed.as_slice()))?;
                Ok((source_counts, targets, followed))
            },
        );
        let mut transitions = Self::default();
        for (source_counts, targets, followed) in by_source.collect::<Result<Vec<_>>>()? {
            transitions.sources.extend(source_counts);
            transitions.targets.push_row(targets);
            transitions.followed.extend(followed);
        }
        Ok(transitions)
    }

    /// Returns the number of groups.
    pub fn k(&self) -> usize {
        self.sources.len() / self.targets.len().max(1)
    }

    /// Iterates over each code that ever followed `source`, with its counts by group.
    pub fn after(&self, source: usize) -> impl Iterator<Item = (u32, &[f64])> {
        let counts = self.followed[self.targets.start(source) * self.k()..].chunks_exact(self.k());
        self.targets[source].iter().copied().zip(counts)
    }

    /// Returns the chance of a target at the visit after one with `source`, given that it did follow `followed` times in
    /// this group. Returns `None` if the group has no visit after one with `source`.
    pub fn chance(&self, source: usize, group: usize, followed: f64, priors: Option<Priors>) -> Option<f64> {
        let Priors { alpha, beta, .. } = priors.unwrap_or(Priors::NONE);
        let visits = self.sources[source * self.k() + group];
        (visits > 1e-6).then(|| ((followed + alpha) / (visits + alpha + beta)).min(1.0))
    }
}

/// The gaps between a code's successive appearances in a history, weighted by membership. Each matrix has a row for
/// each code and a column for each group.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrence {
    /// The number of gaps.
    pub gaps: Array2<f64>,
    /// Their total length.
    pub spans: Array2<f64>,
}

impl Recurrence {
    pub(super) fn count(visits: &Visits, memberships: &Array2<f64>) -> Self {
        let shape = (visits.code_count(), memberships.ncols());
        let mut gaps = Array2::zeros(shape);
        let mut spans = Array2::zeros(shape);
        // This records when each code was first and last seen in the current history, and how often.
        let mut seen = vec![(0.0, 0.0, 0.0); visits.code_count()];
        for (history, membership) in visits.histories().zip(memberships.rows()) {
            for (&time, codes) in history.times.iter().zip(history.visits()) {
                for &code in codes {
                    let (first, _, count) = seen[code as usize];
                    seen[code as usize] = (if count == 0.0 { time } else { first }, time, count + 1.0);
                }
            }
            // Taking each entry counts its code once, and clears it for the next history.
            for &code in history.visits().flatten() {
                if let (first, last, count @ 2.0..) = std::mem::take(&mut seen[code as usize]) {
                    gaps.row_mut(code as usize).scaled_add(count - 1.0, &membership);
                    spans.row_mut(code as usize).scaled_add(last - first, &membership);
                }
            }
        }
        Self { gaps, spans }
    }

    /// Returns a code's mean gap in one group, or `None` if it never recurred. With priors, the group's mean is drawn
    /// towards the code's mean over all groups.
    pub fn mean_gap(&self, code: usize, group: usize, priors: Option<Priors>) -> Option<f64> {
        let prior_gaps = priors.unwrap_or(Priors::NONE).gamma;
        let overall = self.overall_gap(code)?;
        let gaps = self.gaps[[code, group]] + prior_gaps;
        (gaps > 1e-6).then(|| (self.spans[[code, group]] + prior_gaps * overall) / gaps)
    }

    /// Returns a code's mean gap for a sample with this membership.
    pub fn expected_gap(&self, code: usize, membership: &[f64], priors: Option<Priors>) -> Option<f64> {
        let overall = self.overall_gap(code)?;
        let weighted_gap =
            |(group, share): (usize, &f64)| share * self.mean_gap(code, group, priors).unwrap_or(overall);
        Some(membership.iter().enumerate().map(weighted_gap).sum())
    }

    /// Returns a code's mean gap over all groups, or `None` if it never recurred.
    pub(super) fn overall_gap(&self, code: usize) -> Option<f64> {
        let gaps = self.gaps.row(code).sum();
        (gaps > 0.0).then(|| self.spans.row(code).sum() / gaps)
    }
}
