//! The one pipeline of `risk_fit` and `cross_validate`: a representation of histories, and a linear model on it.

mod cohort;
mod describe;
mod explain;
mod guided;
mod learn;
mod tuning;

use crate::classifier::{self, Calibration, Feature};
use crate::records::Scale;
use crate::terms::{Described, Scorer, Term};
use crate::{Control, Result, folds, in_waves, motifs, patterns, signature};

pub use cohort::Cohort;
pub use describe::{Representation, Views};
pub use explain::Explainer;
pub use guided::{GraphGuide, guide_graphs};
pub use learn::Method;
pub use tuning::{Grid, Tuner};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    pub scale: Scale,
    /// Its `k` is that of motifs too.
    pub signatures: signature::Options,
    /// A share of the patients, or a number of them. `None` takes the lowest that stays within `max_patterns`.
    pub min_support: Option<f64>,
    pub patterns: patterns::Options,
    pub motifs: motifs::Options,
    pub classifier: classifier::Options,
}

pub struct Model {
    pub scale: Scale,
    pub representation: Representation,
    pub scorer: Scorer,
    /// The training mean of each covariate that is a measurement, in order. It stands in for a missing one.
    pub imputation_means: Vec<Feature>,
}

pub struct Fit {
    /// In the numbering of the codes and covariates that the training samples had.
    pub model: Model,
    pub known_codes: Vec<bool>,
    pub known_covariates: Vec<bool>,
    pub c: f64,
    /// Whether probabilities were calibrated on held-out scores.
    pub calibrated: bool,
    /// What the model gives its own training samples.
    pub training_scores: Vec<f64>,
    pub iterations: usize,
    pub converged: bool,
}

impl Model {
    pub fn score(&self, contributions: &[(Term, f64)]) -> f64 {
        contributions.iter().fold(self.scorer.intercept, |score, (_, part)| score + part)
    }
}

impl Fit {
    /// Of the samples that it was fitted on.
    pub fn log_likelihood(&self, cohort: &Cohort, labels: &[bool]) -> f64 {
        cohort.outcomes(labels).log_likelihood(&self.training_scores)
    }

    /// For samples in the numbering of the cohort that was fitted on.
    pub fn scores(&self, cohort: &Cohort, control: &dyn Control) -> Result<Vec<f64>> {
        let known = cohort.keeping(&self.known_codes, &self.known_covariates);
        let (explainer, mut scores) = (Explainer::new(&self.model, known.records.codes), Vec::new());
        let explain = |samples: &Vec<usize>| explainer.explain(&known.select(samples), control);
        in_waves(&known.chunks(), control, explain, |wave| {
            scores.extend(wave.iter().flat_map(Described::iter).map(|own| self.model.score(own)));
            Ok(())
        })?;
        Ok(scores)
    }
}

/// Everything is learned from `cohort` alone, down to the numbering of its codes.
pub fn fit(cohort: &Cohort, labels: &[bool], settings: &Settings, control: &dyn Control) -> Result<Fit> {
    let mut fit = learn::fit(cohort, labels, settings, control)?;
    // These signatures have seen the labels, so their classifier's own folds are not really held out.
    if settings.method.fits_signatures_to_labels() && fit.calibrated {
        let tuned = Settings { classifier: classifier::Options { c: Some(fit.c), ..settings.classifier }, ..*settings };
        let scores = held_out_scores(cohort, labels, &tuned, 3, control)?;
        let calibration = Calibration::fit(&scores, cohort.outcomes(labels));
        let mut scorer = Scorer { intercept: calibration.offset, ..Scorer::default() };
        scorer.add(&fit.model.scorer, calibration.slope);
        fit.model.scorer = scorer;
        fit.training_scores.iter_mut().for_each(|score| *score = calibration.of(*score));
    }
    Ok(fit)
}

/// Each sample's score from a fit on the other folds.
fn held_out_scores(
    cohort: &Cohort,
    labels: &[bool],
    settings: &Settings,
    count: usize,
    control: &dyn Control,
) -> Result<Vec<f64>> {
    let known: Vec<_> = labels.iter().copied().map(Some).collect();
    let assigned = folds::assign(&cohort.records.patients, &known, count, settings.classifier.seed);
    let mut scores = vec![0.0; labels.len()];
    for [train, test] in (0..count).map(|fold| folds::split(&assigned, fold)).filter(|[_, test]| !test.is_empty()) {
        let fit = learn::fit(&cohort.select(&train), &folds::pick(labels, &train), settings, control)?;
        test.iter()
            .zip(fit.scores(&cohort.select(&test), control)?)
            .for_each(|(&sample, score)| scores[sample] = score);
    }
    Ok(scores)
}
