//! Checks that new samples suit a risk model, before any of them is scored.

use std::collections::BTreeMap;

use phenosql_kernels::activity::Threshold;
use phenosql_kernels::cohort::Cohort;

use super::activity::BatchActivity;
use super::cohort_reader::{MatchCounts, Windowing};
use super::model::{RiskModel, ValueProfile};
use crate::engine::{Job, Result, fail};
use crate::relations::clock::Clock;
use crate::relations::covariates::{Covariates, column_of};
use crate::relations::coverage::{FEWEST_TO_REFUSE, Known, Usage, require_usual_features};
use crate::relations::values::{self, value_counts};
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
    if let Some(profile) = &model.value_profile {
        if !values::has_values(&job.arguments) {
            fail!(
                "the model was fitted with values, such as those of '{}'; give `events` their numeric_value",
                profile.variables.name(0)
            );
        }
        values::require_numbers(&job.arguments)?;
    }
    Ok(())
}

/// A wide table shows by its columns which covariates it has, however few its samples are.
pub fn require_columns(job: &Job, model: &RiskModel, covariates: Option<&Covariates>) -> Result<()> {
    let Some(columns) = covariates.and_then(|covariates| covariates.wide_columns.as_ref()) else { return Ok(()) };
    let is_given =
        |covariate: &&str| columns.iter().any(|column| column == covariate || column == column_of(covariate));
    match model.covariates.names().find(|covariate| !is_given(covariate)) {
        Some(covariate) if job.arguments.number("min_coverage") > 0.0 => {
            fail!(
                "the model was fitted with the covariate {}, and `covariates` has no such column; add it",
                column_of(covariate)
            )
        }
        _ => Ok(()),
    }
}

/// What a pass over all the parts of a batch has found.
pub struct BatchSummary<'a> {
    model: &'a RiskModel,
    /// The names of the batch's covariates.
    covariates: Vocabulary,
    /// For each covariate of the model, its number in the batch.
    covariate_in_batch: Vec<Option<u32>>,
    code_usage: Usage,
    variable_usage: Usage,
    samples_with_values: usize,
    activity: BatchActivity,
    /// For each covariate of the batch, the number of samples that have it.
    having_counts: Vec<usize>,
    /// For each of the model's usual ranges, the number of values outside it.
    unusual_counts: Vec<usize>,
}

impl<'a> BatchSummary<'a> {
    pub fn new(model: &'a RiskModel, covariates: Vocabulary) -> Self {
        Self {
            model,
            covariate_in_batch: model.covariates.translate(&covariates),
            having_counts: vec![0; covariates.len()],
            covariates,
            code_usage: Usage::default(),
            variable_usage: Usage::default(),
            samples_with_values: 0,
            activity: BatchActivity::default(),
            unusual_counts: vec![0; model.usual_ranges.len()],
        }
    }

    /// `codes` and `variables` name those of `part`.
    pub fn add(&mut self, part: &Cohort, codes: &Vocabulary, variables: &Vocabulary) {
        self.variable_usage.add(variables, value_counts(part.measurements.items(), variables.len()));
        self.samples_with_values += part.measurements.iter().filter(|of_sample| !of_sample.is_empty()).count();
        self.code_usage.add(codes, part.records.code_uses());
        if let Some(profile) = &self.model.profile {
            profile.count(part, &mut self.activity);
        }
        part.covariates.items().iter().for_each(|feature| self.having_counts[feature.column as usize] += 1);
        for ((covariate, range), unusual_count) in self.model.usual_ranges.iter().zip(&mut self.unusual_counts) {
            let values = part
                .covariates
                .items()
                .iter()
                .filter(|feature| Some(feature.column) == self.covariate_in_batch[*covariate as usize]);
            *unusual_count += values.filter(|feature| !range.contains(&{ feature.value })).count();
        }
    }

    /// The number of samples that have a covariate of the model.
    fn having(&self, covariate: u32) -> usize {
        self.covariate_in_batch[covariate as usize].map_or(0, |number| self.having_counts[number as usize])
    }

    /// If most values of a covariate are far outside those of training, its unit has changed.
    fn require_usual_scales(&self, job: &Job) -> Result<()> {
        let min_coverage = job.arguments.number("min_coverage");
        for ((covariate, range), &unusual_count) in self.model.usual_ranges.iter().zip(&self.unusual_counts) {
            let count = self.having(*covariate);
            if count >= FEWEST_TO_REFUSE && ((count - unusual_count) as f64) < min_coverage / 2.0 * count as f64 {
                fail!(
                    "{unusual_count} of {count} values of the covariate '{}' are outside {} to {}, where training had them; check \
                     its unit, or set min_coverage => 0",
                    self.model.covariates.name(*covariate),
                    range.start(),
                    range.end()
                );
            }
        }
        Ok(())
    }

    /// Names the measurement that is missing most often, compared with training.
    fn report_missing(&self, job: &Job, sample_count: usize) {
        let model = self.model;
        let incomplete = model
            .fitted
            .imputation_means()
            .iter()
            .map(|mean| mean.column)
            .filter(|&covariate| self.having(covariate) < sample_count);
        let shortfall =
            |covariate: u32| model.prevalence[covariate as usize] - self.having(covariate) as f64 / sample_count as f64;
        if let Some(covariate) = incomplete.max_by(|&a, &b| shortfall(a).total_cmp(&shortfall(b))) {
            job.notify(&format!(
                "samples that lack a covariate, such as '{}', and are scored as missing it: {} of {sample_count}, against {:.0}% in training",
                model.covariates.name(covariate),
                sample_count - self.having(covariate),
                100.0 * (1.0 - model.prevalence[covariate as usize])
            ));
        }
    }

    fn check_values(&self, job: &Job, profile: &ValueProfile, sample_count: usize) -> Result<()> {
        let having_a_value = Threshold { bound: 1.0, share: profile.prevalence };
        if sample_count >= FEWEST_TO_REFUSE
            && having_a_value.is_missed(self.samples_with_values, sample_count, job.arguments.number("min_coverage"))
        {
            fail!(
                "{} of these {sample_count} samples have a numeric_value, against {:.0}% in training; check that the values \
                 were not lost, or lower min_coverage",
                self.samples_with_values,
                100.0 * profile.prevalence
            );
        }
        let Usage { codes, uses } = &self.variable_usage;
        Known { codes: &profile.variables, coverage: profile.coverage, noun: "measurement" }.check(job, codes, uses)
    }

    /// The levels of a category count as one covariate, since a batch may well lack one of them.
    fn require_usual_covariates(&self, job: &Job, sample_count: usize) -> Result<()> {
        let known = &self.model.covariates;
        let mut prevalence = BTreeMap::<_, f64>::new();
        known
            .names()
            .zip(&self.model.prevalence)
            .for_each(|(name, share)| *prevalence.entry(column_of(name)).or_default() += share);
        let given: Vec<_> = known
            .names()
            .zip(&self.covariate_in_batch)
            .filter(|(_, number)| number.is_some())
            .map(|(name, _)| column_of(name))
            .collect();
        let shares: Vec<_> = prevalence.values().map(|share| share.min(1.0)).collect();
        require_usual_features(job, &Vocabulary::new(prevalence.keys()), &shares, &Vocabulary::new(given), sample_count)
    }

    /// Refuses a batch that is unlike the training data, and tells the user of smaller differences.
    pub fn check(&self, job: &Job, counts: &MatchCounts, clock: Clock) -> Result<()> {
        let Self { model, covariates, code_usage, .. } = self;
        counts.report(job)?;
        if let Some(profile) = &model.value_profile {
            self.check_values(job, profile, counts.samples)?;
        }
        Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(
            job,
            &code_usage.codes,
            &code_usage.uses,
        )?;
        if let Some(profile) = &model.profile {
            profile.check(job, &self.activity, code_usage, if clock.is_calendar() { " days" } else { "" })?;
        }
        self.require_usual_covariates(job, counts.samples)?;
        if let Some(unknown) = covariates.translate(&model.covariates).iter().position(Option::is_none) {
            let name = covariates.name(unknown as u32);
            job.notify(&format!("ignored covariates that the model does not know, such as '{name}'"));
        }
        self.require_usual_scales(job)?;
        self.report_missing(job, counts.samples);
        Ok(())
    }
}
