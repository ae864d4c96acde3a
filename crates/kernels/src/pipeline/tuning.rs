//! The paper's greedy search for settings: first `r`, then `k`, then `lambda`, each on folds of the training samples.

use super::folds::out_of_fold_scores;
use super::presets::Preset;
use super::training::Settings;
use crate::cohort::Cohort;
use crate::features::featurizer::FeatureSettings;
use crate::outcome::Outcome;
use crate::{Control, Result};

/// The values to choose among. A list with one value is not searched.
#[derive(Clone, Debug)]
pub struct Grid {
    pub rs: Vec<f64>,
    pub ks: Vec<usize>,
    pub lambdas: Vec<f64>,
    pub fold_count: usize,
    /// The search uses about this many of the training samples at most.
    pub max_samples: usize,
}

/// Tunes any number of presets on one set of training samples.
pub struct Tuner<'a> {
    grid: &'a Grid,
    cohort: &'a Cohort,
    outcome: &'a Outcome,
    /// The best `r` and `k` of each preset that has been searched, since several presets may share them.
    best_r_and_k: Vec<(&'static str, FeatureSettings)>,
}

impl<'a> Tuner<'a> {
    pub fn new(grid: &'a Grid, cohort: &'a Cohort, outcome: &'a Outcome) -> Self {
        Self { grid, cohort, outcome, best_r_and_k: Vec::new() }
    }

    /// Gives `settings` with the best value from each list. A list that has not been searched yet stands at its first value.
    pub fn tune(&mut self, mut settings: Settings, control: &dyn Control) -> Result<Settings> {
        let grid = self.grid;
        let tuned_on = settings.preset.r_and_k_of;
        if let Some(&(_, features)) = self.best_r_and_k.iter().find(|(name, _)| *name == tuned_on) {
            settings.features = features;
        } else {
            let mut trial =
                Settings { preset: Preset::named(tuned_on).expect("presets name other presets"), ..settings };
            trial.features.scale.r = grid.rs[0];
            trial.features.signatures.k = grid.ks[0];
            trial.features.signatures.lambda = grid.lambdas[0];
            trial = self.best(trial, "r", &grid.rs, |features, r| features.scale.r = r, control)?;
            trial = self.best(trial, "k", &grid.ks, |features, k| features.signatures.k = k, control)?;
            self.best_r_and_k.push((tuned_on, trial.features));
            settings.features = trial.features;
        }
        self.best(settings, "lambda", &grid.lambdas, |features, lambda| features.signatures.lambda = lambda, control)
    }

    /// Tries each of `values` for one option, if the preset uses that option. The first of equals wins.
    fn best<T: Copy>(
        &self,
        settings: Settings,
        option: &str,
        values: &[T],
        set: fn(&mut FeatureSettings, T),
        control: &dyn Control,
    ) -> Result<Settings> {
        if values.len() == 1 || !settings.preset.uses(option) {
            return Ok(settings);
        }
        let samples = self.subsample(settings.classifier.seed);
        let cohort = self.cohort.select(&samples);
        let outcome = self.outcome.select(&samples);
        let (mut best_settings, mut best_measure) = (settings, None);
        for &value in values {
            let mut trial = settings;
            set(&mut trial.features, value);
            let measure =
                outcome.tuning_measure(&out_of_fold_scores(&cohort, &outcome, &trial, self.grid.fold_count, control)?);
            if measure > best_measure {
                (best_settings, best_measure) = (trial, measure);
            }
        }
        Ok(best_settings)
    }

    /// A stratified choice of whole patients, with no more than about `max_samples` samples.
    fn subsample(&self, seed: u64) -> Vec<usize> {
        const PARTS: usize = 1000;
        let part_of_sample = self.outcome.assign_folds(PARTS, seed);
        let share = self.grid.max_samples as f64 / part_of_sample.len() as f64;
        // Patients are dealt to parts one class after the other, so the parts that are taken must be evenly spaced.
        let is_taken = |part: usize| (part as f64 * share).fract() < share;
        (0..part_of_sample.len()).filter(|&sample| is_taken(part_of_sample[sample])).collect()
    }
}
