//! `risk_predict` and `risk_explain`.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use phenosql_kernels::pipeline::{Explainer, Reason};

use super::cohort_reader;
use super::model::RiskModel;
use super::plan::COVARIATES;
use super::scoring::{SampleBatch, for_each_batch, samples_relation};
use crate::engine::{Arguments, Basis, Function, Job, Result};
use crate::functions::predictions::{PATIENTS_PARAMETER, prediction_fields, score_column};
use crate::relations::columns::{integers, number_field, numbers, optional_numbers, text_field, texts};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events::EVENTS_PARAMETER;
use crate::relations::model::MODEL;
use crate::relations::samples::key_fields;

pub static PREDICT: Function = Function {
    name: "risk_predict",
    parameters: &[EVENTS_PARAMETER, MODEL, PATIENTS_PARAMETER, COVARIATES, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: |arguments| Ok(prediction_fields(samples_schema(arguments)?, arguments, &[number_field("coverage")])),
    run: predict,
};

pub static EXPLAIN: Function = Function {
    name: "risk_explain",
    plan: |arguments| {
        let mut fields = key_fields(samples_schema(arguments)?);
        fields.extend(["feature", "source", "target"].map(text_field));
        fields.push(number_field("contribution"));
        Ok(fields)
    },
    run: explain,
    ..PREDICT
};

fn samples_schema(arguments: &Arguments) -> Result<&Schema> {
    cohort_reader::check_keys(arguments, samples_relation(arguments))?;
    Ok(arguments.schema(samples_relation(arguments)))
}

fn predict(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?;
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

/// One row of an explanation.
struct Line {
    sample: u32,
    /// The first line of each sample is the model's baseline, which has no reason.
    reason: Option<Reason>,
    log_odds: f64,
}

fn explain(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?;
    let names = model.names();
    let explainer = Explainer::new(&model.fitted, &names);
    for_each_batch(job, &model, |SampleBatch { samples, cohort, .. }| {
        let mut lines = Vec::new();
        for (sample, reasons) in (0..).zip(explainer.explain(&cohort, 0..cohort.sample_count())?) {
            lines.push(Line { sample, reason: None, log_odds: model.fitted.weights.intercept });
            lines.extend(reasons.into_iter().map(|(reason, log_odds)| Line { sample, reason: Some(reason), log_odds }));
        }
        let code_column = |end: usize| -> ArrayRef {
            let code_name = |line: &Line| Some(model.codes.name(line.reason?.codes()[end]?));
            Arc::new(lines.iter().map(code_name).collect::<StringViewArray>())
        };
        let feature_name = |line: &Line| line.reason.map_or("(baseline)".into(), |reason| explainer.name(reason));
        job.batch(lines.len(), |column| {
            Ok(match column {
                "feature" => texts(lines.iter().map(feature_name)),
                "source" => code_column(0),
                "target" => code_column(1),
                "contribution" => numbers(lines.iter().map(|line| line.log_odds)),
                key => take(&samples[key], &UInt32Array::from_iter_values(lines.iter().map(|line| line.sample)), None)?,
            })
        })
    })
}
