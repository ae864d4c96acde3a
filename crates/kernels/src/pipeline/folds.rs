//! Fits that learn nothing from other samples, not even which codes exist, so that they can be repeated on folds.

use super::training::{Settings, Trained, train};
use crate::classifier::{self, Calibration};
use crate::cohort::{Cohort, Renumbering, Renumberings};
use crate::estimators::LinearModel;
use crate::outcome::Outcome;
use crate::records::Scale;
use crate::statistics::{most_used, positive_quantiles, to_significant_digits};
use crate::values::variable_patients;
use crate::{Control, Error, Result, Scope, folds};

const CALIBRATION_FOLDS: usize = 3;
/// A model summarises the values of at most this many variables, those that the most patients have.
const MAX_VARIABLES: usize = 500;

pub struct RiskFit {
    /// Its model numbers only the codes, covariates and variables that the training samples had.
    pub trained: Trained,
    /// For each code of the cohort, whether the model has it.
    pub known_codes: Vec<bool>,
    pub known_covariates: Vec<bool>,
    pub known_variables: Vec<bool>,
    /// The scale of its graphs, which may have been learned.
    pub scale: Scale,
}

impl RiskFit {
    /// Scores samples whose codes and covariates are numbered as in the cohort that was fitted on.
    pub fn scores(&self, cohort: &Cohort, control: &dyn Control) -> Result<Vec<f64>> {
        self.trained.model.scores(&self.renumbered(cohort), control)
    }

    /// Gives such samples the numbering of the model.
    pub fn renumbered(&self, cohort: &Cohort) -> Cohort {
        keeping(cohort, [&self.known_codes, &self.known_covariates, &self.known_variables])
    }

    /// Whether there were enough patients to tune and calibrate on folds.
    pub fn had_folds(&self) -> bool {
        self.trained.report.held_out.is_some()
    }
}

/// Fits a risk model whose scores are calibrated log-odds.
pub fn fit(cohort: &Cohort, outcome: &Outcome, settings: &Settings, control: &dyn Control) -> Result<RiskFit> {
    let mut fit = fit_uncalibrated(cohort, outcome, settings, control)?;
    // Features that have seen the labels make the estimator's own folds too optimistic, so the whole fit is repeated on folds.
    if fit.trained.has_seen_labels && fit.had_folds() {
        let Trained { model, report, .. } = &mut fit.trained;
        let with_same_c =
            Settings { classifier: classifier::Options { c: Some(report.c), ..settings.classifier }, ..*settings };
        let scores = out_of_fold_scores(cohort, outcome, &with_same_c, CALIBRATION_FOLDS, control)?;
        let calibration = Calibration::fit(&scores, outcome.targets());
        let mut calibrated = LinearModel { intercept: calibration.offset, ..LinearModel::default() };
        calibrated.add(&model.weights, calibration.slope);
        model.weights = calibrated;
        let uncalibrated_forest = std::mem::take(&mut model.forest);
        model.forest.add(&uncalibrated_forest, calibration.slope);
        report.scores.iter_mut().for_each(|score| *score = calibration.apply(*score));
    }
    Ok(fit)
}

/// Each sample's score from a fit on the other folds.
pub(super) fn out_of_fold_scores(
    cohort: &Cohort,
    outcome: &Outcome,
    settings: &Settings,
    fold_count: usize,
    control: &dyn Control,
) -> Result<Vec<f64>> {
    let fold_of_sample = outcome.assign_folds(fold_count, settings.classifier.seed);
    let mut scores = vec![0.0; outcome.sample_count()];
    for fold in 0..fold_count {
        let [training, held_out] = folds::split(&fold_of_sample, fold);
        if !held_out.is_empty() {
            let fit = fit_uncalibrated(&cohort.select(&training), &outcome.select(&training), settings, control)?;
            let held_out_scores = fit.scores(&cohort.select(&held_out), control)?;
            held_out.into_iter().zip(held_out_scores).for_each(|(sample, score)| scores[sample] = score);
        }
    }
    Ok(scores)
}

fn fit_uncalibrated(cohort: &Cohort, outcome: &Outcome, settings: &Settings, control: &dyn Control) -> Result<RiskFit> {
    classifier::require_both_classes(outcome.labels.iter().copied())?;
    if cohort.records.events.items().is_empty() {
        let advice = "check that patient_id matches, and that the window is where the events are";
        return Err(Error::Invalid(format!("no training sample has an event, so there is nothing to fit; {advice}")));
    }
    let known_codes = most_used(&cohort.records.code_uses(), usize::MAX);
    let known_covariates = most_used(&cohort.covariate_uses(), usize::MAX);
    let patient_counts = variable_patients(&cohort.measurements, &outcome.patients, cohort.variable_count);
    let known_variables = most_used(&patient_counts, if settings.preset.uses_values() { MAX_VARIABLES } else { 0 });
    let mut settings = *settings;
    if settings.features.learns_scale {
        settings.features.scale = scale_for(cohort, settings.features.scale);
    }
    let known = keeping(cohort, [&known_codes, &known_covariates, &known_variables]);
    let trained = train(&known, outcome, &settings, &Scope::new(control))?;
    Ok(RiskFit { trained, known_codes, known_covariates, known_variables, scale: settings.features.scale })
}

/// Sets `r` to a sixth of the median age of an event. For a year's window, that is near the usual 30 days.
fn scale_for(cohort: &Cohort, given: Scale) -> Scale {
    let median_age = positive_quantiles(cohort.event_ages(), &[0.5]).pop().unwrap_or(6.0);
    let r = to_significant_digits(median_age / 6.0, 2);
    Scale { r, delta: to_significant_digits(3.0 * r, 3), ..given }
}

/// `known` marks the codes, the covariates and the variables to keep.
fn keeping(cohort: &Cohort, known: [&[bool]; 3]) -> Cohort {
    let [codes, covariates, variables] = known.map(Renumbering::keeping);
    cohort.renumbered(&Renumberings { codes, covariates, variables })
}
