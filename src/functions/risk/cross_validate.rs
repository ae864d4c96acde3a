//! `cross_validate`: `risk_fit`, then `risk_predict`, for each fold and method.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Int64Type};
use phenosql_kernels::classifier::require_both_classes;
use phenosql_kernels::pipeline::{self, Settings, Tuner};
use phenosql_kernels::{Control, Error, Extent};
use rayon::prelude::*;

use super::fit::FitWarnings;
use super::plan::{LABELS_PARAMETER, METHOD, OPTIONS, Plan, chosen_settings};
use super::training::TrainingSet;
use crate::engine::{Arguments, Basis, Function, Job, Parameter, Result, fail};
use crate::functions::assign_folds::FOLDS;
use crate::functions::predictions::{score_column, score_fields};
use crate::relations::columns::{convert, field, flags, number_field, show, text_field, texts};
use crate::relations::samples::key_fields;
use crate::relations::values::EVENTS_WITH_OPTIONAL_VALUES;

/// Each fold holds a copy of the cohort and its features, so only this many are in hand at once.
const FOLDS_AT_ONCE: usize = 2;

const PARAMETERS: [Parameter; 4 + OPTIONS.len()] =
    Parameter::join(&[&[EVENTS_WITH_OPTIONAL_VALUES, LABELS_PARAMETER, METHOD.or_list(), FOLDS], &OPTIONS]);

pub static CROSS_VALIDATE: Function =
    Function { name: "cross_validate", parameters: &PARAMETERS, basis: Basis::Everyone, plan, run };

fn plan(arguments: &Arguments) -> Result<Vec<Field>> {
    Plan::new(arguments)?;
    let mut fields = key_fields(arguments.schema("labels"));
    fields.extend([text_field("method"), field("fold", DataType::Int64), field("label", DataType::Boolean)]);
    fields.extend(score_fields());
    fields.push(text_field("params"));
    fields.extend(arguments.column_type("labels", "sample_weight").map(|_| number_field("sample_weight")));
    Ok(fields)
}

/// One fold's split of the samples.
struct Split {
    fold: i64,
    training: Vec<usize>,
    held_out: Vec<usize>,
}

/// What one method made of one fold.
struct MethodResult {
    method: &'static str,
    /// The settings that tuning chose, as text.
    params: String,
    /// The score of each sample that was held out.
    scores: Vec<f64>,
    warnings: FitWarnings,
}

fn run(job: &Job) -> Result<()> {
    let plan = Plan::new(&job.arguments)?;
    plan.report_unused_options(job);
    let labelled = TrainingSet::read(job, &plan)?;
    let ranges = labelled.read_ranges(job)?;
    require_both_classes(labelled.outcome.labels.iter().copied())?;
    let fold_of_sample = assign_folds(job, &labelled)?;
    let mut folds: Vec<_> = fold_of_sample.iter().copied().flatten().collect();
    folds.sort_unstable();
    folds.dedup();

    let is_rolled_up = |settings: &Settings| labelled.roll_up_for(settings.preset).is_some();
    let test_fold = |&fold: &i64| {
        let (training, held_out) = (0..fold_of_sample.len()).partition(|&sample| fold_of_sample[sample] != Some(fold));
        let split = Split { fold, training, held_out };
        let with_states =
            plan.has_states.then(|| labelled.clone().with_states(&labelled.learn_states(&split.training, &ranges)));
        let samples = with_states.as_ref().unwrap_or(&labelled);
        let mut results = Vec::new();
        for methods in plan.settings.chunk_by(|a, b| is_rolled_up(a) == is_rolled_up(b)) {
            let rolled_up = samples.rolled_up_for(methods[0].preset);
            match test_methods(job, &plan, methods, rolled_up.as_ref().unwrap_or(samples), &split) {
                Err(Error::Invalid(cause)) => fail!("with fold {fold} held out, {cause}"),
                tested => results.extend(tested?),
            }
        }
        Ok((split, results))
    };

    let mut warnings = FitWarnings::default();
    for (wave_number, wave) in folds.chunks(FOLDS_AT_ONCE).enumerate() {
        job.report("fold", wave_number * FOLDS_AT_ONCE, Extent::Exactly(folds.len()));
        for (split, results) in wave.par_iter().map(test_fold).collect::<Result<Vec<_>>>()? {
            for result in results {
                warnings.add(result.warnings);
                emit(job, &labelled, &split, &result)?;
            }
        }
    }
    warnings.report(job);
    Ok(())
}

/// Each sample's fold, from the `fold` column or else at random. A sample with no fold is always trained on.
fn assign_folds(job: &Job, TrainingSet { samples, cohort, outcome, .. }: &TrainingSet) -> Result<Vec<Option<i64>>> {
    let Some(fold_column) = samples.column_by_name("fold") else {
        let fold_count = job.arguments.count("folds");
        let patient_count = cohort.records.patient_count();
        if fold_count > patient_count {
            fail!("`folds` is {fold_count}, but there are only {patient_count} labelled patients; lower it");
        }
        return Ok(outcome
            .assign_folds(fold_count, job.arguments.seed())
            .into_iter()
            .map(|fold| Some(fold as i64))
            .collect());
    };
    let folds: Vec<_> = convert(fold_column, &DataType::Int64)?.as_primitive::<Int64Type>().iter().collect();
    let patients = &outcome.patients;
    let splits_a_patient =
        |&sample: &usize| patients[sample] == patients[sample - 1] && folds[sample] != folds[sample - 1];
    if let Some(sample) = (1..folds.len()).find(splits_a_patient) {
        let patient = show(&samples["patient_id"], sample);
        fail!("patient {patient} is in two folds, and would be tested on what was trained on; use assign_folds");
    }
    if folds.iter().all(Option::is_none) {
        fail!("every `fold` is null, so no sample is held out");
    }
    Ok(folds)
}

/// Tunes and fits each of `methods` on a split's training samples, and scores the rest.
fn test_methods(
    job: &Job,
    plan: &Plan,
    methods: &[Settings],
    samples: &TrainingSet,
    split: &Split,
) -> Result<Vec<MethodResult>, Error> {
    let cohort = samples.cohort.select(&split.training);
    let outcome = samples.outcome.select(&split.training);
    let held_out = samples.cohort.select(&split.held_out);
    let mut tuner = Tuner::new(&plan.grid, &cohort, &outcome);
    let test = |&untuned| {
        let settings = tuner.tune(untuned, job)?;
        let fit = pipeline::fit(&cohort, &outcome, &settings, job)?;
        let params =
            chosen_settings(&settings, &fit).into_iter().map(|(option, value)| format!("{option}={}", value as f32));
        Ok(MethodResult {
            method: settings.preset.name,
            params: params.collect::<Vec<_>>().join(", "),
            scores: fit.scores(&held_out, job)?,
            warnings: FitWarnings::of(&fit, &settings),
        })
    };
    methods.iter().map(test).collect()
}

fn emit(job: &Job, labelled: &TrainingSet, split: &Split, result: &MethodResult) -> Result<()> {
    job.emit(split.held_out.len(), |column, rows| {
        let samples = split.held_out[rows.clone()].iter().copied();
        Ok(match column {
            "method" => texts(samples.map(|_| result.method)),
            "fold" => Arc::new(Int64Array::from_value(split.fold, rows.len())),
            "label" => flags(samples.map(|sample| labelled.outcome.labels[sample])),
            "params" => texts(samples.map(|_| &result.params)),
            _ if let Some(values) = score_column(column, &result.scores[rows]) => values,
            carried => {
                let positions = UInt32Array::from_iter_values(samples.map(|sample| sample as u32));
                take(&labelled.samples[carried], &positions, None)?
            }
        })
    })
}
