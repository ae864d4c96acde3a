//! Fits the mixture by expectation-maximisation (EM) from many random starts.
//!
//! EM finds only a local optimum, so the starts compete on a subsample. All get a few iterations, the best third get
//! more, and the winner runs to convergence on every sample.

use rand::distr::weighted::WeightedIndex;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::groups::{Counts, Groups, Priors};
use super::visits::HistorySummary;
use crate::{Control, Result};

/// Starts are compared on this many samples, or on 50 for each group if that is more.
const PILOT_SAMPLES: usize = 2000;

/// The settings that every run of EM in one fit shares.
pub struct MultiStartEm<'a> {
    pub code_count: usize,
    pub priors: Option<Priors>,
    pub starts: usize,
    pub seed: u64,
    pub control: &'a dyn Control,
}

/// Where one run of EM ended.
pub struct EmRun {
    pub groups: Groups,
    log_likelihood: f64,
    pub iterations: usize,
    pub converged: bool,
}

impl MultiStartEm<'_> {
    /// Fits `k` groups, and returns the final run of the best start.
    pub fn fit(&self, summaries: &[&HistorySummary], k: usize) -> Result<EmRun> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let pilot: Vec<_> = summaries.sample(&mut rng, PILOT_SAMPLES.max(50 * k)).copied().collect();
        let start_count = if k == 1 { 1 } else { self.starts };
        let seeds: Vec<u64> = (0..start_count).map(|_| rng.random()).collect();
        let keep_best = |starts: Vec<Groups>, tolerance, max_iterations, survivors: usize| -> Result<Vec<Groups>> {
            let runs = starts.into_par_iter().map(|groups| self.iterate(&pilot, groups, tolerance, max_iterations));
            let mut runs = runs.collect::<Result<Vec<_>>>()?;
            runs.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
            Ok(runs.into_iter().take(survivors).map(|run| run.groups).collect())
        };
        let starts = seeds.par_iter().map(|&seed| self.random_start(&pilot, k, seed)).collect::<Result<_>>()?;
        let finalists = keep_best(starts, 1e-5, 20, start_count.div_ceil(3))?;
        // With priors the tolerance can be loose, because the Gibbs sampler refines the result.
        let tolerance = if self.priors.is_some() {
            1e-6
        } else if pilot.len() < summaries.len() {
            1e-8
        } else {
            1e-11
        };
        let winner = keep_best(finalists, 100.0 * tolerance, 300, 1)?.remove(0);
        self.iterate(summaries, winner, tolerance, 5000)
    }

    /// Starts each group about halfway between the whole population and one sample. As in k-means++, the worse the
    /// groups so far explain a sample, the likelier it is to be drawn next.
    fn random_start(&self, summaries: &[&HistorySummary], k: usize, seed: u64) -> Result<Groups> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut population = Counts::zeros(1, self.code_count);
        summaries.iter().for_each(|summary| population.add(summary, &[1.0], 1.0));
        let population_log_likelihoods = Groups::new(&population, None).log_likelihoods(summaries);
        let mut best_log_likelihoods = population_log_likelihoods.clone();
        let mut draw_weights = vec![1.0; summaries.len()];
        let mut counts = Counts::zeros(k, self.code_count);
        for group in 0..k {
            self.control.checkpoint()?;
            let drawn = summaries[WeightedIndex::new(&draw_weights).map_or(0, |distribution| rng.sample(distribution))];
            let mut blend = population.clone();
            blend.add(drawn, &[1.0], rng.random_range(0.5..2.0) * population.visits[0] / drawn.visits as f64);
            let log_likelihoods = Groups::new(&blend, None).log_likelihoods(summaries);
            for (sample, log_likelihood) in log_likelihoods.into_iter().enumerate() {
                best_log_likelihoods[sample] = best_log_likelihoods[sample].max(log_likelihood);
                // A sample is well explained if some group fits it much better than the population does.
                let gain = best_log_likelihoods[sample] - population_log_likelihoods[sample];
                draw_weights[sample] = (-2.0 * gain / (summaries[sample].visits as f64).sqrt()).exp();
            }
            counts.members[group] = 1.0;
            counts.visits[group] = blend.visits[0];
            counts.gaps[group] = blend.gaps[0];
            counts.spans[group] = blend.spans[0];
            for (code, &seen) in blend.seen.iter().enumerate() {
                counts.seen[code * k + group] = seen;
            }
        }
        Ok(Groups::new(&counts, None))
    }

    /// Alternates E and M steps, starting from `groups`, until the log-likelihood settles.
    fn iterate(
        &self,
        summaries: &[&HistorySummary],
        mut groups: Groups,
        tolerance: f64,
        max_iterations: usize,
    ) -> Result<EmRun> {
        let mut previous_log_likelihood = f64::NEG_INFINITY;
        let mut iterations = 0;
        loop {
            self.control.checkpoint()?;
            let (counts, log_likelihood) = self.e_step(summaries, &groups);
            groups = Groups::new(&counts, self.priors);
            iterations += 1;
            // The change is measured against the number of visits, because the log-likelihood's size depends on the
            // unit of time.
            let converged = (log_likelihood - previous_log_likelihood).abs()
                <= 10.0 * tolerance * counts.visits.iter().sum::<f64>();
            if converged || iterations == max_iterations {
                return Ok(EmRun { groups, log_likelihood, iterations, converged });
            }
            previous_log_likelihood = log_likelihood;
        }
    }

    /// Returns the expected counts under `groups`, and the log-likelihood of the samples.
    fn e_step(&self, summaries: &[&HistorySummary], groups: &Groups) -> (Counts, f64) {
        if summaries.len() > PILOT_SAMPLES {
            // Splitting in halves fixes the order of the sums, whatever the number of threads.
            let (left, right) = summaries.split_at(summaries.len() / 2);
            let ((left_counts, left_log_likelihood), (right_counts, right_log_likelihood)) =
                rayon::join(|| self.e_step(left, groups), || self.e_step(right, groups));
            return (left_counts.merged(&right_counts), left_log_likelihood + right_log_likelihood);
        }
        let mut counts = Counts::zeros(groups.k(), self.code_count);
        let mut membership = vec![0.0; groups.k()];
        let mut log_likelihood = 0.0;
        for summary in summaries {
            log_likelihood += groups.posterior(summary, &mut membership);
            counts.add(summary, &membership, 1.0);
        }
        (counts, log_likelihood)
    }
}
