//! Expectation-maximisation from many starts. All get a few iterations, the best get more, and one is finished.

use rand::distr::weighted::WeightedIndex;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::{Counts, Groups, Priors, Summary};
use crate::{Control, Result};

/// Starts are compared on at most this many samples.
const PILOT_SAMPLES: usize = 2000;

pub struct Search<'a> {
    pub codes: usize,
    pub priors: Option<Priors>,
    pub starts: usize,
    pub seed: u64,
    pub control: &'a dyn Control,
}

pub struct Run {
    pub groups: Groups,
    log_likelihood: f64,
    pub iterations: usize,
    pub converged: bool,
}

impl Search<'_> {
    pub fn best(&self, summaries: &[&Summary], k: usize) -> Result<Run> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let pilot: Vec<_> = summaries.sample(&mut rng, PILOT_SAMPLES.max(50 * k)).copied().collect();
        let seeds: Vec<u64> = (0..if k == 1 { 1 } else { self.starts }).map(|_| rng.random()).collect();
        let race = |starts: Vec<Groups>, tolerance, max_iter, places: usize| -> Result<Vec<Groups>> {
            let runs = starts.into_par_iter().map(|groups| self.iterate(&pilot, groups, tolerance, max_iter));
            let mut runs = runs.collect::<Result<Vec<_>>>()?;
            runs.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
            Ok(runs.into_iter().take(places).map(|run| run.groups).collect())
        };
        let starts = seeds.par_iter().map(|&seed| self.start(&pilot, k, seed)).collect::<Result<_>>()?;
        let finalists = race(starts, 1e-5, 20, seeds.len().div_ceil(3))?;
        // With priors, the sampler does the finishing.
        let tolerance = if self.priors.is_some() {
            1e-6
        } else if pilot.len() < summaries.len() {
            1e-8
        } else {
            1e-11
        };
        let winner = race(finalists, 100.0 * tolerance, 300, 1)?.remove(0);
        self.iterate(summaries, winner, tolerance, 5000)
    }

    /// Each group starts halfway between everyone and one sample. As in k-means++, the worse the groups so far
    /// explain a sample, the likelier it is to be next.
    fn start(&self, summaries: &[&Summary], k: usize, seed: u64) -> Result<Groups> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut everyone = Counts::zeros(1, self.codes);
        summaries.iter().for_each(|summary| everyone.add(summary, &[1.0], 1.0));
        let mut best = Groups::new(&everyone, None).log_likelihoods(summaries);
        let plain = best.clone();
        let mut odds = vec![1.0; summaries.len()];
        let mut counts = Counts::zeros(k, self.codes);
        for group in 0..k {
            self.control.checkpoint()?;
            let chosen = summaries[WeightedIndex::new(&odds).map_or(0, |odds| rng.sample(odds))];
            let mut own = everyone.clone();
            own.add(chosen, &[1.0], rng.random_range(0.5..2.0) * everyone.visits[0] / chosen.visits as f64);
            let fits = Groups::new(&own, None).log_likelihoods(summaries);
            for (at, fit) in fits.into_iter().enumerate() {
                best[at] = best[at].max(fit);
                // What a group gains over the plain model, for each visit, says that the sample is taken care of.
                odds[at] = (-2.0 * (best[at] - plain[at]) / (summaries[at].visits as f64).sqrt()).exp();
            }
            (counts.members[group], counts.visits[group]) = (1.0, own.visits[0]);
            (counts.gaps[group], counts.spans[group]) = (own.gaps[0], own.spans[0]);
            own.seen.iter().enumerate().for_each(|(code, &seen)| counts.seen[code * k + group] = seen);
        }
        Ok(Groups::new(&counts, None))
    }

    fn iterate(&self, summaries: &[&Summary], mut groups: Groups, tolerance: f64, max_iter: usize) -> Result<Run> {
        let (mut before, mut iterations) = (f64::NEG_INFINITY, 0);
        loop {
            self.control.checkpoint()?;
            let (counts, log_likelihood) = self.expect(summaries, &groups);
            groups = Groups::new(&counts, self.priors);
            iterations += 1;
            // Measured by visits, since the log-likelihood's own size depends on the unit of time.
            let converged = (log_likelihood - before).abs() <= 10.0 * tolerance * counts.visits.iter().sum::<f64>();
            if converged || iterations == max_iter {
                return Ok(Run { groups, log_likelihood, iterations, converged });
            }
            before = log_likelihood;
        }
    }

    /// Halving fixes the order of the sums whatever the number of threads.
    fn expect(&self, summaries: &[&Summary], groups: &Groups) -> (Counts, f64) {
        if summaries.len() > PILOT_SAMPLES {
            let (first, second) = summaries.split_at(summaries.len() / 2);
            let (first, second) = rayon::join(|| self.expect(first, groups), || self.expect(second, groups));
            return (first.0.merged(&second.0), first.1 + second.1);
        }
        let (mut counts, mut membership) = (Counts::zeros(groups.k(), self.codes), vec![0.0; groups.k()]);
        let mut log_likelihood = 0.0;
        for summary in summaries {
            log_likelihood += groups.posterior(summary, &mut membership);
            counts.add(summary, &membership, 1.0);
        }
        (counts, log_likelihood)
    }
}
