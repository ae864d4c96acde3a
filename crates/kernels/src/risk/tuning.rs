//! The paper's greedy search: `r`, then `k`, then `lambda`, each by AUC on folds of the training samples.

use super::{Cohort, Method, Settings, held_out_scores};
use crate::metrics::Scores;
use crate::{Control, Result, folds};

#[derive(Clone, Debug)]
pub struct Grid {
    pub rs: Vec<f64>,
    pub ks: Vec<usize>,
    pub lambdas: Vec<f64>,
    pub folds: usize,
    pub max_samples: usize,
}

/// For one set of training samples.
pub struct Tuner<'a> {
    grid: &'a Grid,
    cohort: &'a Cohort,
    labels: &'a [bool],
    /// The paper's four methods all take `r` and `k` from the unregularised one.
    unregularised: Option<Settings>,
}

impl<'a> Tuner<'a> {
    pub fn new(grid: &'a Grid, cohort: &'a Cohort, labels: &'a [bool]) -> Self {
        Self { grid, cohort, labels, unregularised: None }
    }

    /// `settings` with the best of each list. A list that is yet to be searched stands at its first item.
    pub fn tune(&mut self, mut settings: Settings, control: &dyn Control) -> Result<Settings> {
        let (grid, method) = (self.grid, settings.method);
        (settings.scale.r, settings.signatures.k, settings.signatures.lambda) =
            (grid.rs[0], grid.ks[0], grid.lambdas[0]);
        if method == Method::Signature || method.fits_signatures_to_labels() {
            let plain = Settings { method: Method::Signature, ..settings };
            let plain = self.unregularised.map_or_else(|| self.best_r_and_k(plain, control), Ok)?;
            self.unregularised = Some(plain);
            settings = Settings { method, ..plain };
        } else {
            settings = self.best_r_and_k(settings, control)?;
        }
        self.best(settings, method.uses_lambda(), &grid.lambdas, |own, lambda| own.signatures.lambda = lambda, control)
    }

    fn best_r_and_k(&self, settings: Settings, control: &dyn Control) -> Result<Settings> {
        let settings =
            self.best(settings, settings.method.uses_graphs(), &self.grid.rs, |own, r| own.scale.r = r, control)?;
        self.best(settings, settings.method.uses_k(), &self.grid.ks, |own, k| own.signatures.k = k, control)
    }

    fn best<T: Copy>(
        &self,
        settings: Settings,
        matters: bool,
        values: &[T],
        set: fn(&mut Settings, T),
        control: &dyn Control,
    ) -> Result<Settings> {
        if !matters || values.len() == 1 {
            return Ok(settings);
        }
        let samples = self.samples(settings.classifier.seed);
        let (cohort, labels) = (self.cohort.select(&samples), folds::pick(self.labels, &samples));
        let mut best = (None, settings);
        for &value in values {
            let mut trial = settings;
            set(&mut trial, value);
            let scores = held_out_scores(&cohort, &labels, &trial, self.grid.folds, control)?;
            let auc = Scores::new(labels.iter().copied().zip(scores)).roc_auc();
            if auc > best.0 {
                best = (auc, trial);
            }
        }
        Ok(best.1)
    }

    /// Whole patients, stratified, and no more than about `max_samples`.
    fn samples(&self, seed: u64) -> Vec<usize> {
        const PARTS: usize = 1000;
        let known: Vec<_> = self.labels.iter().copied().map(Some).collect();
        let parts = folds::assign(&self.cohort.records.patients, &known, PARTS, seed);
        let share = self.grid.max_samples as f64 / self.labels.len() as f64;
        // Evenly spaced parts, since they are dealt class by class.
        let is_taken = |part: usize| (part as f64 * share).fract() < share;
        (0..self.labels.len()).filter(|&sample| is_taken(parts[sample])).collect()
    }
}
