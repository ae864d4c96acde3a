//! Checks that new samples suit a risk model, before any of them is scored.

use phenosql_kernels::classifier::Feature;
use phenosql_kernels::cohort::Cohort;

use super::activity::BatchActivity;
use super::cohort_reader::{MatchCounts, Windowing};
use super::model::RiskModel;
use crate::engine::{Job, Result, fail};
use crate::relations::clock::Clock;
use crate::relations::coverage::{Known, Usage, require_usual_features};
use crate::relations::vocabulary::Vocabulary;

/// Refuses a call that lacks a column or a relation which the model was fitted with. `samples` names the list of samples.
pub fn require_inputs(job: &Job, model: &RiskModel, samples: &str) -> Result<()> {
    let has_index_time = |relation| job.arguments.column_type(relation, "index_time").is_some();
    if matches!(model.windowing, Windowing::ByModel(_)) && !has_index_time(samples) {
        fail!("the model cuts a window before each index_time, so give `patients` with that column");
    }
    if model.windowing == Windowing::Beforehand && !has_index_time("events") {
        fail!("the model was fitted on events that observation_window had cut; cut these in the same way");
    }
    if model.covariates.len() > 0 && !job.arguments.has("covariates") {
        fail!("the model was fitted with covariates, such as '{}'; give `covariates`", model.covariates.name(0));
    }
    Ok(())
}

/// What a pass over all the parts of a batch has found.
pub struct BatchSummary<'a> {
    model: &'a RiskModel,
    /// The names of the batch's covariates.
    covariates: Vocabulary,
    /// For each covariate of the model, its number in the batch.
    covariate_in_batch: Vec<Option<u32>>,
    code_usage: Usage,
    activity: BatchActivity,
    /// The number of samples that lack a measurement, and the model's number for one such measurement.
    incomplete_count: usize,
    missing_example: Option<u32>,
}

impl<'a> BatchSummary<'a> {
    pub fn new(model: &'a RiskModel, covariates: Vocabulary) -> Self {
        Self {
            model,
            covariate_in_batch: model.covariates.translate(&covariates),
            covariates,
            code_usage: Usage::default(),
            activity: BatchActivity::default(),
            incomplete_count: 0,
            missing_example: None,
        }
    }

    /// `codes` names the codes of `part`.
    pub fn add(&mut self, part: &Cohort, codes: &Vocabulary) {
        self.code_usage.add(codes, part.records.code_uses());
        if let Some(profile) = &self.model.profile {
            profile.count(part, &mut self.activity);
        }
        for given in part.covariates.iter() {
            if let Some(measurement) = self.first_missing(given) {
                self.incomplete_count += 1;
                self.missing_example.get_or_insert(measurement);
            }
        }
    }

    fn first_missing(&self, given: &[Feature]) -> Option<u32> {
        let is_given = |column: u32| given.binary_search_by_key(&column, |feature| feature.column).is_ok();
        let mut measurements = self.model.fitted.imputation_means().iter().map(|mean| mean.column);
        measurements.find(|&measurement| !self.covariate_in_batch[measurement as usize].is_some_and(is_given))
    }

    /// Refuses a batch that is unlike the training data, and tells the user of smaller differences.
    pub fn check(&self, job: &Job, counts: &MatchCounts, clock: Clock) -> Result<()> {
        let Self { model, covariates, code_usage, .. } = self;
        counts.report(job)?;
        Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(
            job,
            &code_usage.codes,
            &code_usage.uses,
        )?;
        if let Some(profile) = &model.profile {
            profile.check(job, &self.activity, code_usage, if clock.is_calendar() { " days" } else { "" })?;
        }
        require_usual_features(job, &model.covariates, &model.prevalence, covariates, counts.samples)?;
        if let Some(unknown) = covariates.translate(&model.covariates).iter().position(Option::is_none) {
            let name = covariates.name(unknown as u32);
            job.notify(&format!("ignored covariates that the model does not know, such as '{name}'"));
        }
        if let Some(measurement) = self.missing_example {
            job.notify(&format!(
                "samples that lack a covariate, such as '{}', and are scored as missing it: {} of {}",
                model.covariates.name(measurement),
                self.incomplete_count,
                counts.samples
            ));
        }
        Ok(())
    }
}
