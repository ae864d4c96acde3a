//! What an estimator learns to predict. The outcome also decides how folds are stratified and how settings are compared.

use crate::classifier::Outcomes;
use crate::folds::{self, pick};
use crate::metrics::Scores;

/// A binary outcome for each sample.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub labels: Vec<bool>,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: Vec<u32>,
    /// How much each sample counts in a fit, with a mean of about 1. Without weights, all count alike.
    pub weights: Option<Vec<f64>>,
}

impl Outcome {
    pub fn sample_count(&self) -> usize {
        self.labels.len()
    }

    pub fn case_count(&self) -> usize {
        self.labels.iter().filter(|&&label| label).count()
    }

    /// The number of patients who have a sample of the rarer class.
    pub fn fewest_patients_in_a_class(&self) -> usize {
        let patient_count = |class: bool| {
            let mut patients: Vec<_> =
                self.patients.iter().zip(&self.labels).filter(|&(_, &label)| label == class).collect();
            patients.dedup();
            patients.len()
        };
        patient_count(true).min(patient_count(false))
    }

    pub fn select(&self, samples: &[usize]) -> Self {
        Self {
            labels: pick(&self.labels, samples),
            patients: pick(&self.patients, samples),
            weights: self.weights.as_ref().map(|weights| pick(weights, samples)),
        }
    }

    /// Gives each sample one of `fold_count` folds. A patient's samples share a fold, and the folds have alike shares of cases.
    pub fn assign_folds(&self, fold_count: usize, seed: u64) -> Vec<usize> {
        let strata: Vec<_> = self.labels.iter().copied().map(Some).collect();
        folds::assign(&self.patients, &strata, fold_count, seed)
    }

    /// The measure that tuning maximises, which is the AUC of `scores`. There is none if all labels are the same.
    pub fn tuning_measure(&self, scores: &[f64]) -> Option<f64> {
        Scores::new(self.labels.iter().copied().zip(scores.iter().copied())).roc_auc()
    }

    /// The outcome in the form that the linear solvers take.
    pub fn targets(&self) -> Outcomes<'_> {
        Outcomes { labels: &self.labels, patients: &self.patients, weights: self.weights.as_deref() }
    }
}
