//! Checks that new samples suit a risk model, before any of them is scored.

use std::collections::BTreeMap;

use phenosql_kernels::cohort::Cohort;

use super::activity::BatchActivity;
use super::cohort_reader::{MatchCounts, Windowing};
use super::model::RiskModel;
use super::value_profile::BatchValues;
use crate::engine::{Job, Result, fail};
use crate::relations::clock::Clock;
use crate::relations::covariates::{Covariates, MISSING_LEVEL, column_of};
use crate::relations::coverage::{Known, Usage, is_in_another_unit, require_usual_features};
use crate::relations::values;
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
                profile.names.name(0)
            );
        }
        values::require_numbers(&job.arguments)?;
    }
    Ok(())
}

/// A wide table shows by its columns which covariates it has, however few its samples are.
pub fn require_columns(job: &Job, model: &RiskModel, covariates: Option<&Covariates>) -> Result<()> {
    let columns = covariates.and_then(|covariates| covariates.wide_columns.as_ref());
    let Some(columns) = columns.filter(|_| job.arguments.number("min_coverage") > 0.0) else { return Ok(()) };
    for covariate in model.covariates.names() {
        let name = column_of(covariate);
        match columns.iter().find(|column| column.name == covariate || column.name == name) {
            None => {
                fail!("the model was fitted with the covariate {name}, and `covariates` has no such column; add it")
            }
            Some(column) if column.is_category && column.name == covariate => {
                fail!("the covariate {name} was a number in training, and is now text or a boolean; cast it")
            }
            Some(column) if !column.is_category && column.name != covariate => {
                fail!(
                    "the covariate {name} was a category in training, as in '{covariate}', and is now a number; cast it"
                )
            }
            Some(_) => {}
        }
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
    values: Option<BatchValues<'a>>,
    activity: BatchActivity,
    /// For each covariate of the batch, the number of samples that have it.
    having_counts: Vec<usize>,
    /// For each of the model's usual ranges, the number of values outside it.
    unusual_counts: Vec<usize>,
}

impl<'a> BatchSummary<'a> {
    /// `covariates` and `variables` name those of the batch.
    pub fn new(model: &'a RiskModel, covariates: Vocabulary, variables: &'a Vocabulary) -> Self {
        Self {
            model,
            covariate_in_batch: model.covariates.translate(&covariates),
            having_counts: vec![0; covariates.len()],
            covariates,
            code_usage: Usage::default(),
            values: model.value_profile.as_ref().map(|profile| BatchValues::new(profile, variables)),
            activity: BatchActivity::default(),
            unusual_counts: vec![0; model.usual_ranges.len()],
        }
    }

    /// `codes` names those of `part`.
    pub fn add(&mut self, part: &Cohort, codes: &Vocabulary) {
        self.values.iter_mut().for_each(|values| values.add(part));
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
            if is_in_another_unit(unusual_count, count, min_coverage) {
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

    /// Names the covariate whose missing values most exceed those of training, if chance would not explain them.
    fn report_missing(&self, job: &Job, sample_count: usize) {
        let model = self.model;
        let of_measurements = model.fitted.imputation_means().iter().map(|mean| {
            let training_share = 1.0 - model.prevalence[mean.column as usize];
            (model.covariates.name(mean.column), sample_count - self.having(mean.column), training_share)
        });
        let levels = (0..).zip(model.covariates.names());
        let of_categories = levels
            .filter(|(_, name)| name.ends_with(MISSING_LEVEL))
            .map(|(level, name)| (column_of(name), self.having(level), model.prevalence[level as usize]));
        let excess = |&(_, count, training_share): &(&str, usize, f64)| {
            let expected = training_share * sample_count as f64;
            count as f64 - expected - 2.0 * expected.sqrt()
        };
        let worst = of_measurements.chain(of_categories).max_by(|a, b| excess(a).total_cmp(&excess(b)));
        if let Some((name, count, training_share)) = worst.filter(|worst| excess(worst) > 0.0) {
            job.notify(&format!(
                "samples that lack a covariate, such as '{name}', and are scored as missing it: {count} of {sample_count}, against \
                 {:.0}% in training",
                100.0 * training_share
            ));
        }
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
        if let Some(values) = &self.values {
            values.check(job, counts.samples)?;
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
