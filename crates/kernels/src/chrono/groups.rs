//! The mixture. In a group, each visit shows each code with a fixed chance, and gaps between visits are exponential.

use ndarray::Array2;
use rayon::prelude::*;

use super::Summary;

/// Keeps a code that a group never showed from making a history impossible.
const RAREST: f64 = 1e-12;

/// `Beta(alpha, beta)` on each chance, `Gamma(gamma, delta)` on each rate of visits, `Dirichlet(eta)` on the shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Priors {
    /// Zero stands for the data's mean chance, and in `beta` for one less that.
    pub alpha: f64,
    pub beta: f64,
    pub gamma: f64,
    /// In units of time. Zero stands for `gamma` times the data's mean gap.
    pub delta: f64,
    pub eta: f64,
}

impl Priors {
    pub(super) const NONE: Self = Self { alpha: 0.0, beta: 0.0, gamma: 0.0, delta: 0.0, eta: 0.0 };

    pub(super) fn settled(self, summaries: &[&Summary], codes: usize) -> Self {
        let (span, gaps) = summaries.iter().fold((0.0, 0), |(span, gaps), own| (span + own.span, gaps + own.gaps));
        let mean_gap = if gaps > 0 { span / gaps as f64 } else { 1.0 };
        let seen: f64 = summaries.iter().flat_map(|own| &own.counts).map(|&(_, count)| f64::from(count)).sum();
        let chance = (seen + 0.5) / (summaries.iter().map(|own| own.visits * codes).sum::<usize>() + 1) as f64;
        let or = |given: f64, usual: f64| if given > 0.0 { given } else { usual };
        Self {
            alpha: or(self.alpha, chance),
            beta: or(self.beta, 1.0 - chance),
            delta: or(self.delta, self.gamma * mean_gap),
            ..self
        }
    }
}

/// Each group's totals, with every sample weighted by its membership.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    pub members: Vec<f64>,
    pub visits: Vec<f64>,
    pub gaps: Vec<f64>,
    pub spans: Vec<f64>,
    /// Visits that showed a code: codes × groups.
    pub seen: Vec<f64>,
}

impl Counts {
    pub fn zeros(k: usize, codes: usize) -> Self {
        let [members, visits, gaps, spans] = [(); 4].map(|()| vec![0.0; k]);
        Self { members, visits, gaps, spans, seen: vec![0.0; codes * k] }
    }

    pub fn k(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub(super) fn add(&mut self, summary: &Summary, membership: &[f64], times: f64) {
        let k = self.k();
        add_scaled(&mut self.members, membership, times);
        add_scaled(&mut self.visits, membership, times * summary.visits as f64);
        add_scaled(&mut self.gaps, membership, times * summary.gaps as f64);
        add_scaled(&mut self.spans, membership, times * summary.span);
        for &(code, count) in &summary.counts {
            add_scaled(&mut self.seen[code as usize * k..][..k], membership, times * f64::from(count));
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

    /// Each code's chance at any visit, short of 0 and 1.
    pub(super) fn base_rates(&self) -> Vec<f64> {
        let visits: f64 = self.visits.iter().sum();
        self.seen.chunks_exact(self.k()).map(|seen| (seen.iter().sum::<f64>() + 0.5) / (visits + 1.0)).collect()
    }
}

#[inline]
pub(super) fn add_scaled(sums: &mut [f64], terms: &[f64], factor: f64) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// The parameters: posterior means, or plain ratios if there are no priors.
#[derive(Clone, Debug)]
pub struct Groups {
    pub shares: Vec<f64>,
    /// Codes × groups.
    chances: Vec<f64>,
    log_odds: Vec<f64>,
    log_shares: Vec<f64>,
    /// The log-likelihood of a visit that shows nothing.
    empty_visit: Vec<f64>,
    /// Zero if no gap was ever seen, and timing is then ignored.
    rates: Vec<f64>,
    log_rates: Vec<f64>,
}

impl Groups {
    pub fn new(counts: &Counts, priors: Option<Priors>) -> Self {
        let Priors { alpha, beta, gamma, delta, eta } = priors.unwrap_or(Priors::NONE);
        let (k, total) = (counts.k(), |values: &[f64]| values.iter().sum::<f64>());
        let ratio = |part: f64, whole: f64, otherwise: f64| if whole > 1e-9 { part / whole } else { otherwise };
        let everyone = total(&counts.members) + k as f64 * eta;
        let shares: Vec<_> =
            counts.members.iter().map(|members| ratio(members + eta, everyone, 1.0).max(0.0)).collect();
        let chance = |(at, seen): (usize, &f64)| ratio(seen + alpha, counts.visits[at % k] + alpha + beta, 0.0);
        let chances: Vec<_> =
            counts.seen.iter().enumerate().map(chance).map(|own| own.clamp(RAREST, 1.0 - RAREST)).collect();
        let mut empty_visit = vec![0.0; k];
        chances.iter().enumerate().for_each(|(at, chance)| empty_visit[at % k] += (-chance).ln_1p());

        let rate = |gaps: f64, span: f64| (gaps > 1e-9 && span > 0.0).then(|| gaps / span);
        let overall = rate(total(&counts.gaps), total(&counts.spans));
        let own_rate = |group: usize| {
            overall.map(|overall| rate(counts.gaps[group] + gamma, counts.spans[group] + delta).unwrap_or(overall))
        };
        Self {
            log_shares: shares.iter().map(|share| share.ln()).collect(),
            log_odds: chances.iter().map(|&chance| log_odds(chance)).collect(),
            rates: (0..k).map(|group| own_rate(group).unwrap_or(0.0)).collect(),
            log_rates: (0..k).map(|group| own_rate(group).map_or(0.0, f64::ln)).collect(),
            shares,
            chances,
            empty_visit,
        }
    }

    pub fn k(&self) -> usize {
        self.shares.len()
    }

    /// The mean gap between a group's visits.
    pub fn visit_gap(&self, group: usize) -> Option<f64> {
        (self.rates[group] > 0.0).then(|| 1.0 / self.rates[group])
    }

    /// A code's chance at a visit, in each group.
    pub fn chances(&self, code: usize) -> &[f64] {
        &self.chances[code * self.k()..][..self.k()]
    }

    /// Fills `membership` with the chance of each group, and returns the history's log-likelihood.
    #[inline]
    pub fn posterior(&self, summary: &Summary, membership: &mut [f64]) -> f64 {
        let k = self.k();
        membership.copy_from_slice(&self.log_shares);
        add_scaled(membership, &self.empty_visit, summary.visits as f64);
        add_scaled(membership, &self.log_rates, summary.gaps as f64);
        add_scaled(membership, &self.rates, -summary.span);
        for &(code, count) in &summary.counts {
            add_scaled(membership, &self.log_odds[code as usize * k..][..k], f64::from(count));
        }
        normalise_logs(membership)
    }

    pub fn membership(&self, summary: &Summary) -> Vec<f64> {
        let mut membership = vec![0.0; self.k()];
        self.posterior(summary, &mut membership);
        membership
    }

    /// Samples × groups.
    pub(super) fn memberships(&self, summaries: &[&Summary]) -> Array2<f64> {
        let all = summaries.par_iter().flat_map_iter(|summary| self.membership(summary)).collect();
        Array2::from_shape_vec((summaries.len(), self.k()), all).expect("one row for each sample")
    }

    pub(super) fn log_likelihoods(&self, summaries: &[&Summary]) -> Vec<f64> {
        summaries
            .par_iter()
            .map_init(|| vec![0.0; self.k()], |scratch, summary| self.posterior(summary, scratch))
            .collect()
    }
}

pub(super) fn log_odds(chance: f64) -> f64 {
    (chance / (1.0 - chance)).ln()
}

/// Turns logs of weights into probabilities, and returns the log of their total.
#[inline]
pub(super) fn normalise_logs(values: &mut [f64]) -> f64 {
    let top = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    // The cut spares an `exp`, and keeps denormal numbers out of later sums.
    values.iter_mut().for_each(|value| *value = if *value - top < -40.0 { 0.0 } else { (*value - top).exp() });
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
    top + total.ln()
}
