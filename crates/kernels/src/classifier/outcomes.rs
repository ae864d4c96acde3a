//! The labels of the training samples, with their patients and weights.

use rayon::prelude::*;

use super::logistic::log_loss;
use crate::{Error, Result};

/// What is known of each training sample besides its features.
#[derive(Clone, Copy)]
pub struct Outcomes<'a> {
    pub labels: &'a [bool],
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: &'a [u32],
    /// The samples' weights, which are positive with a mean of about 1. `None` gives each sample a weight of 1.
    pub weights: Option<&'a [f64]>,
}

impl Outcomes<'_> {
    pub fn weight(&self, sample: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[sample])
    }

    /// Returns the weighted log-likelihood of the labels, given each sample's log-odds in `scores`.
    pub fn log_likelihood(&self, scores: &[f64]) -> f64 {
        const CHUNK: usize = 4096;
        let chunk_loss = |(chunk, scores): (usize, &[f64])| {
            let samples = (chunk * CHUNK..).zip(scores);
            samples.map(|(sample, &score)| self.weight(sample) * log_loss(score, self.labels[sample])).sum()
        };
        let chunk_losses: Vec<f64> = scores.par_chunks(CHUNK).enumerate().map(chunk_loss).collect();
        -chunk_losses.iter().sum::<f64>()
    }
}

/// Fails, with a message for the user, unless some label is true and some label is false.
pub fn require_both_classes(mut labels: impl Iterator<Item = bool>) -> Result<()> {
    match labels.next() {
        Some(only) if labels.all(|label| label == only) => Err(Error::Invalid(format!(
            "every label is {only}, and a classifier needs both classes; check the outcome's code, and that it is not just one patient's"
        ))),
        Some(_) => Ok(()),
        None => Err(Error::Invalid("no sample has a label, so there is nothing to fit".into())),
    }
}
