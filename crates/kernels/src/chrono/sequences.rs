//! What each group shows over successive visits: which code follows which, and how soon a code comes back.

use ndarray::Array2;
use rayon::prelude::*;

use super::groups::add_scaled;
use super::{Priors, Visits, rows};
use crate::{Control, Result, Rows};

/// Counts weighted by membership, for the pairs of codes that ever occur in successive visits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transitions {
    /// Visits that had a code and were not the last: codes × groups.
    pub sources: Vec<f64>,
    /// For each code, those that followed it, rising.
    pub targets: Rows<u32>,
    /// How often: one row for each item of `targets`, and one column for each group.
    pub followed: Vec<f64>,
}

impl Transitions {
    pub(super) fn count(visits: &Visits, memberships: &Array2<f64>, control: &dyn Control) -> Result<Self> {
        let (codes, k) = (visits.code_count(), memberships.ncols());
        let memberships: Vec<_> = rows(memberships).collect();
        let mut occurrences = vec![Vec::new(); codes];
        for (sample, history) in visits.histories().enumerate() {
            for next in 1..history.times.len() {
                history
                    .visit(next - 1)
                    .iter()
                    .for_each(|&code| occurrences[code as usize].push((sample as u32, next as u32)));
            }
        }
        let each_source = occurrences.par_iter().map_init(
            || vec![0.0; codes * k],
            |sums, occurrences| {
                control.checkpoint()?;
                let mut source = vec![0.0; k];
                for &(sample, next) in occurrences {
                    let membership = memberships[sample as usize];
                    add_scaled(&mut source, membership, 1.0);
                    for &target in visits.history(sample as usize).visit(next as usize) {
                        add_scaled(&mut sums[target as usize * k..][..k], membership, 1.0);
                    }
                }
                let (mut targets, mut followed) = (Vec::new(), Vec::new());
                for (target, own) in
                    (0..).zip(sums.chunks_exact_mut(k)).filter(|(_, own)| own.iter().any(|&sum| sum > 0.0))
                {
                    targets.push(target);
                    followed.extend(own.iter_mut().map(std::mem::take));
                }
                control.reserve(2 * size_of_val(followed.as_slice()))?;
                Ok((source, targets, followed))
            },
        );
        let mut all = Self::default();
        for (source, targets, followed) in each_source.collect::<Result<Vec<_>>>()? {
            all.sources.extend(source);
            all.targets.push_row(targets);
            all.followed.extend(followed);
        }
        Ok(all)
    }

    pub fn k(&self) -> usize {
        self.sources.len() / self.targets.len().max(1)
    }

    /// Each code that ever followed `source`, with its counts by group.
    pub fn after(&self, source: usize) -> impl Iterator<Item = (u32, &[f64])> {
        let counts = self.followed[self.targets.start(source) * self.k()..].chunks_exact(self.k());
        self.targets[source].iter().copied().zip(counts)
    }

    /// The chance of a target at the visit after one with `source`, if it followed so often. `None` if the group
    /// has no such visit.
    pub fn chance(&self, source: usize, group: usize, followed: f64, priors: Option<Priors>) -> Option<f64> {
        let Priors { alpha, beta, .. } = priors.unwrap_or(Priors::NONE);
        let visits = self.sources[source * self.k() + group];
        (visits > 1e-6).then(|| ((followed + alpha) / (visits + alpha + beta)).min(1.0))
    }
}

/// The gaps between a code's successive appearances, weighted by membership: codes × groups.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrence {
    pub gaps: Array2<f64>,
    pub spans: Array2<f64>,
}

impl Recurrence {
    pub(super) fn count(visits: &Visits, memberships: &Array2<f64>) -> Self {
        let [mut gaps, mut spans] = [(); 2].map(|()| Array2::zeros((visits.code_count(), memberships.ncols())));
        // When each code was first and last seen in the history in hand, and how often.
        let mut seen = vec![(0.0, 0.0, 0.0); visits.code_count()];
        for (history, membership) in visits.histories().zip(memberships.rows()) {
            for (&time, codes) in history.times.iter().zip(history.visits()) {
                for &code in codes {
                    let (first, _, count) = seen[code as usize];
                    seen[code as usize] = (if count == 0.0 { time } else { first }, time, count + 1.0);
                }
            }
            for &code in history.visits().flatten() {
                if let (first, last, count @ 2.0..) = std::mem::take(&mut seen[code as usize]) {
                    gaps.row_mut(code as usize).scaled_add(count - 1.0, &membership);
                    spans.row_mut(code as usize).scaled_add(last - first, &membership);
                }
            }
        }
        Self { gaps, spans }
    }

    /// With priors, a group's mean is drawn towards the code's mean over all groups. `None` if it never recurred.
    pub fn mean_gap(&self, code: usize, group: usize, priors: Option<Priors>) -> Option<f64> {
        let weight = priors.unwrap_or(Priors::NONE).gamma;
        let (overall, gaps) = (self.overall_gap(code)?, self.gaps[[code, group]] + weight);
        (gaps > 1e-6).then(|| (self.spans[[code, group]] + weight * overall) / gaps)
    }

    /// The mean gap of someone with this membership.
    pub fn expected_gap(&self, code: usize, membership: &[f64], priors: Option<Priors>) -> Option<f64> {
        let overall = self.overall_gap(code)?;
        let part = |(group, share): (usize, &f64)| share * self.mean_gap(code, group, priors).unwrap_or(overall);
        Some(membership.iter().enumerate().map(part).sum())
    }

    pub(super) fn overall_gap(&self, code: usize) -> Option<f64> {
        let gaps = self.gaps.row(code).sum();
        (gaps > 0.0).then(|| self.spans.row(code).sum() / gaps)
    }
}
