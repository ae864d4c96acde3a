//! `risk_predict`.

use arrow::datatypes::Schema;

use super::cohort_reader;
use super::model::RiskModel;
use super::scoring::{SampleBatch, for_each_batch, samples_relation};
use crate::engine::{Arguments, Basis, Function, Job, Parameter, Result};
use crate::functions::predictions::{PATIENTS_PARAMETER, prediction_fields, score_column};
use crate::relations::columns::{integers, number_field, optional_numbers};
use crate::relations::covariates::COVARIATES;
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::model::MODEL;
use crate::relations::values::EVENTS_WITH_OPTIONAL_VALUES;

pub const PARAMETERS: [Parameter; 5] =
    [EVENTS_WITH_OPTIONAL_VALUES, MODEL, PATIENTS_PARAMETER, COVARIATES, MIN_COVERAGE];

pub static PREDICT: Function = Function {
    name: "risk_predict",
    parameters: &PARAMETERS,
    basis: Basis::PatientAndModel,
    plan: |arguments| Ok(prediction_fields(samples_schema(arguments)?, arguments, &[number_field("coverage")])),
    run,
};

/// Checks the joins of a call that scores samples, and gives the columns of the relation that lists them.
pub fn samples_schema(arguments: &Arguments) -> Result<&Schema> {
    cohort_reader::check_keys(arguments, samples_relation(arguments))?;
    Ok(arguments.schema(samples_relation(arguments)))
}

fn run(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?.0;
    for_each_batch(job, &model, |SampleBatch { samples, cohort, coverage }| {
        let predictions = model.fitted.predict(&cohort, 0..cohort.sample_count())?;
        let scores: Vec<_> = predictions.iter().map(|prediction| prediction.score).collect();
        job.batch(scores.len(), |column| {
            Ok(match column {
                "n_features" => integers(predictions.iter().map(|prediction| prediction.feature_count)),
                "coverage" => optional_numbers(coverage.iter().copied()),
                _ => score_column(column, &scores).unwrap_or_else(|| samples[column].clone()),
            })
        })
    })
}
