//! The mixture model: its priors, its sufficient statistics ([`Counts`]) and its parameters ([`Groups`]).
//!
//! Each sample belongs to one of `k` groups. Within a group, each visit shows each code with a fixed chance, and the
//! gaps between visits are exponential.

use ndarray::Array2;
use rayon::prelude::*;

use super::numeric::{add_scaled, log_odds, normalise_logs};
use super::visits::HistorySummary;

/// Chances stay this far from 0 and 1, so that a code that a group never showed does not make a history impossible.
const MIN_CHANCE: f64 = 1e-12;

/// The priors are `Beta(alpha, beta)` on each code's chance, `Gamma(gamma, delta)` on each group's rate of visits, and
/// `Dirichlet(eta)` on the groups' shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Priors {
    /// Zero asks for the default, which is the mean chance of a code at a visit.
    pub alpha: f64,
    /// Zero asks for the default, which is 1 minus that mean chance.
    pub beta: f64,
    /// The shape of the prior on a rate of visits. The names here are those of the slides, and of the SQL options.
    pub gamma: f64,
    /// The time in that prior, which has nothing to do with a graph's `delta`.
    /// Zero asks for the default, which is `gamma` times the mean gap between visits.
    pub delta: f64,
    /// How strongly the groups' shares are drawn towards being equal.
    pub eta: f64,
}

impl Priors {
    /// With these values, the formulas for posterior means give the maximum-likelihood estimates.
    pub(super) const NONE: Self = Self { alpha: 0.0, beta: 0.0, gamma: 0.0, delta: 0.0, eta: 0.0 };

    /// Replaces each zero that asks for a default with its value on these samples.
    pub(super) fn with_defaults(self, summaries: &[&HistorySummary], code_count: usize) -> Self {
        let span = summaries.iter().fold(0.0, |span, summary| span + summary.span);
        let gaps: usize = summaries.iter().map(|summary| summary.gaps).sum();
        let mean_gap = if gaps > 0 { span / gaps as f64 } else { 1.0 };
        let seen: f64 = summaries.iter().flat_map(|summary| &summary.counts).map(|&(_, count)| f64::from(count)).sum();
        let opportunities: usize = summaries.iter().map(|summary| summary.visits * code_count).sum();
        let mean_chance = (seen + 0.5) / (opportunities + 1) as f64;
        let or_default = |value: f64, default: f64| if value > 0.0 { value } else { default };
        Self {
            alpha: or_default(self.alpha, mean_chance),
            beta: or_default(self.beta, 1.0 - mean_chance),
            delta: or_default(self.delta, self.gamma * mean_gap),
            ..self
        }
    }
}

/// Each group's totals, with every sample weighted by its membership.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    pub members: Vec<f64>,
    pub visits: Vec<f64>,
    /// The number of gaps between visits.
    pub gaps: Vec<f64>,
    /// The total length of those gaps.
    pub spans: Vec<f64>,
    /// The number of visits that showed a code, at `code * k + group`.
    pub seen: Vec<f64>,
}

impl Counts {
    pub fn zeros(k: usize, code_count: usize) -> Self {
        Self {
            members: vec![0.0; k],
            visits: vec![0.0; k],
            gaps: vec![0.0; k],
            spans: vec![0.0; k],
            seen: vec![0.0; code_count * k],
        }
    }

    /// Returns the number of groups.
    pub fn k(&self) -> usize {
        self.members.len()
    }

    /// Adds one sample, shared among the groups by `membership`. A `weight` of -1 takes it away again.
    #[inline]
    pub(super) fn add(&mut self, summary: &HistorySummary, membership: &[f64], weight: f64) {
        let k = self.k();
        add_scaled(&mut self.members, membership, weight);
        add_scaled(&mut self.visits, membership, weight * summary.visits as f64);
        add_scaled(&mut self.gaps, membership, weight * summary.gaps as f64);
        add_scaled(&mut self.spans, membership, weight * summary.span);
        for &(code, count) in &summary.counts {
            add_scaled(&mut self.seen[code as usize * k..][..k], membership, weight * f64::from(count));
        }
    }

    pub(super) fn merged(mut self, other: &Self) -> Self {
        add_scaled(&mut self.members, &other.members, 1.0);
        add_scaled(&mut self.visits, &other.visits, 1.0);
        add_scaled(&mut self.gaps, &other.gaps, 1.0);
        add_scaled(&mut self.spans, &other.spans, 1.0);
        add_scaled(&mut self.seen, &other.seen, 1.0);
        self
    }

    /// Returns each code's chance at a visit over all groups, smoothed so that it is never 0 or 1.
    pub(super) fn base_rates(&self) -> Vec<f64> {
        let visits: f64 = self.visits.iter().sum();
        self.seen.chunks_exact(self.k()).map(|seen| (seen.iter().sum::<f64>() + 0.5) / (visits + 1.0)).collect()
    }
}

/// The parameters of the mixture. They are posterior means, or maximum-likelihood estimates if there are no priors.
#[derive(Clone, Debug)]
pub struct Groups {
    /// Each group's share of the samples.
    pub shares: Vec<f64>,
    /// The chance of a code at a visit, at `code * k + group`.
    chances: Vec<f64>,
    /// The log-odds of each of `chances`.
    log_odds: Vec<f64>,
    log_shares: Vec<f64>,
    /// Each group's log-likelihood of a visit that shows no code.
    log_empty_visit: Vec<f64>,
    /// Each group's rate of visits. All are zero if no gap was seen, and timing is then ignored.
    rates: Vec<f64>,
    log_rates: Vec<f64>,
}

impl Groups {
    pub fn new(counts: &Counts, priors: Option<Priors>) -> Self {
        let Priors { alpha, beta, gamma, delta, eta } = priors.unwrap_or(Priors::NONE);
        let k = counts.k();
        let total = |values: &[f64]| values.iter().sum::<f64>();
        let ratio = |part: f64, whole: f64, otherwise: f64| if whole > 1e-9 { part / whole } else { otherwise };
        let all_members = total(&counts.members) + k as f64 * eta;
        let shares: Vec<_> =
            counts.members.iter().map(|members| ratio(members + eta, all_members, 1.0).max(0.0)).collect();
        let chance = |(index, seen): (usize, &f64)| {
            ratio(seen + alpha, counts.visits[index % k] + alpha + beta, 0.0).clamp(MIN_CHANCE, 1.0 - MIN_CHANCE)
        };
        let chances: Vec<_> = counts.seen.iter().enumerate().map(chance).collect();
        let mut log_empty_visit = vec![0.0; k];
        for (index, chance) in chances.iter().enumerate() {
            log_empty_visit[index % k] += (-chance).ln_1p();
        }

        let rate = |gaps: f64, span: f64| (gaps > 1e-9 && span > 0.0).then(|| gaps / span);
        let overall_rate = rate(total(&counts.gaps), total(&counts.spans));
        let group_rate = |group: usize| {
            overall_rate.map(|overall_rate| {
                rate(counts.gaps[group] + gamma, counts.spans[group] + delta).unwrap_or(overall_rate)
            })
        };
        Self {
            log_shares: shares.iter().map(|share| share.ln()).collect(),
            log_odds: chances.iter().map(|&chance| log_odds(chance)).collect(),
            rates: (0..k).map(|group| group_rate(group).unwrap_or(0.0)).collect(),
            log_rates: (0..k).map(|group| group_rate(group).map_or(0.0, f64::ln)).collect(),
            shares,
            chances,
            log_empty_visit,
        }
    }

    /// Returns the number of groups.
    pub fn k(&self) -> usize {
        self.shares.len()
    }

    /// Returns the mean gap between a group's visits, or `None` if timing is ignored.
    pub fn visit_gap(&self, group: usize) -> Option<f64> {
        (self.rates[group] > 0.0).then(|| 1.0 / self.rates[group])
    }

    /// Returns a code's chance at a visit, in each group.
    pub fn chances(&self, code: usize) -> &[f64] {
        &self.chances[code * self.k()..][..self.k()]
    }

    /// Fills `membership` with the chance of each group, and returns the history's log-likelihood.
    #[inline]
    pub fn posterior(&self, summary: &HistorySummary, membership: &mut [f64]) -> f64 {
        let k = self.k();
        membership.copy_from_slice(&self.log_shares);
        add_scaled(membership, &self.log_empty_visit, summary.visits as f64);
        add_scaled(membership, &self.log_rates, summary.gaps as f64);
        add_scaled(membership, &self.rates, -summary.span);
        for &(code, count) in &summary.counts {
            add_scaled(membership, &self.log_odds[code as usize * k..][..k], f64::from(count));
        }
        normalise_logs(membership)
    }

    /// Returns the chance that a sample with this history belongs to each group.
    pub fn membership(&self, summary: &HistorySummary) -> Vec<f64> {
        let mut membership = vec![0.0; self.k()];
        self.posterior(summary, &mut membership);
        membership
    }

    /// Returns a matrix with each sample's membership as a row.
    pub(super) fn memberships(&self, summaries: &[&HistorySummary]) -> Array2<f64> {
        let values = summaries.par_iter().flat_map_iter(|summary| self.membership(summary)).collect();
        Array2::from_shape_vec((summaries.len(), self.k()), values).expect("one row for each sample")
    }

    pub(super) fn log_likelihoods(&self, summaries: &[&HistorySummary]) -> Vec<f64> {
        summaries
            .par_iter()
            .map_init(|| vec![0.0; self.k()], |scratch, summary| self.posterior(summary, scratch))
            .collect()
    }
}
