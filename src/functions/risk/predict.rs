//! `risk_predict` and `risk_explain`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use phenosql_kernels::terms::Term;

use super::input::{self, Cut, Input};
use super::model::RiskModel;
use super::plan::COVARIATES;
use crate::engine::{Arguments, Function, Job, Parameter, Result, fail};
use crate::functions::classifier::{PATIENTS_PARAMETER, prediction_fields, score_column};
use crate::relations::columns::{integers, number_field, numbers, optional_numbers, text_field, texts};
use crate::relations::coverage::{Known, MIN_COVERAGE, require_usual_features};
use crate::relations::events::EVENTS_PARAMETER;
use crate::relations::labels::Population;
use crate::relations::model::MODEL;
use crate::relations::samples::{SampleKey, key_fields};

const PARAMETERS: &[Parameter] = &[EVENTS_PARAMETER, MODEL, PATIENTS_PARAMETER, COVARIATES, MIN_COVERAGE];

pub static PREDICT: Function = Function {
    name: "risk_predict",
    parameters: PARAMETERS,
    by_patient: false,
    plan: |arguments| Ok(prediction_fields(samples_schema(arguments)?, arguments, &[number_field("coverage")])),
    run: predict,
};

pub static EXPLAIN: Function = Function {
    name: "risk_explain",
    plan: |arguments| {
        let own = ["feature", "source", "target"].map(text_field).into_iter().chain([number_field("contribution")]);
        Ok(key_fields(samples_schema(arguments)?).into_iter().chain(own).collect())
    },
    run: explain,
    ..PREDICT
};

fn samples_relation(arguments: &Arguments) -> &'static str {
    if arguments.has("patients") { "patients" } else { "events" }
}

fn samples_schema(arguments: &Arguments) -> Result<&Schema> {
    input::check_keys(arguments, samples_relation(arguments))?;
    Ok(arguments.schema(samples_relation(arguments)))
}

/// The input, in the model's numberings, and each sample's number of events before the unknown ones were dropped.
fn read(job: &Job, model: &RiskModel) -> Result<(Input, Vec<usize>)> {
    let (arguments, samples) = (&job.arguments, samples_relation(&job.arguments));
    let has_index = |relation| arguments.column_type(relation, "index_time").is_some();
    match model.cut {
        Cut::Own(_) if !has_index(samples) => {
            fail!("the model cuts a window before each index_time, so give `patients` with that column")
        }
        Cut::Beforehand if !has_index("events") => {
            fail!("the model was fitted on events that observation_window had cut; cut these in the same way")
        }
        _ if model.covariates.len() > 0 && !arguments.has("covariates") => {
            fail!("the model was fitted with covariates, such as '{}'; give `covariates`", model.covariates.name(0))
        }
        _ => {}
    }
    let listed = job.optional_input("patients").map(|patients| {
        let population = Population::read(patients, &SampleKey::of(arguments.schema("patients"))?)?;
        population.labels().and_then(|_| population.one_row_each(job))
    });
    let input = Input::read(job, samples, listed.transpose()?, model.cut)?;
    let (cohort, count) = (&input.cohort, input.rows.num_rows());
    input.clock.require_kind(&model.time)?;
    Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(
        job,
        &input.codes,
        &cohort.records.code_uses(),
    )?;
    require_usual_features(job, &model.covariates, &model.prevalence, &input.covariates, count)?;
    let covariates = input.covariates.translate(&model.covariates);
    if let Some(unknown) = covariates.iter().position(Option::is_none) {
        job.notify(&format!(
            "ignored covariates that the model does not know, such as '{}'",
            input.covariates.name(unknown as u32)
        ));
    }
    let lengths = cohort.records.events.iter().map(<[_]>::len).collect();
    let cohort = cohort
        .translated((&input.codes.translate(&model.codes), model.codes.len()), (&covariates, model.covariates.len()));
    let lacking: Vec<_> =
        (0..count).filter_map(|sample| cohort.lacking(sample, &model.fitted.usual_covariates).next()).collect();
    if let Some(first) = lacking.first() {
        let (name, samples) = (model.covariates.name(first.column), lacking.len());
        job.notify(&format!(
            "samples that lack a covariate, such as '{name}', and get its training mean: {samples} of {count}"
        ));
    }
    Ok((Input { cohort, ..input }, lengths))
}

fn predict(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?;
    let (Input { rows, cohort, .. }, lengths) = read(job, &model)?;
    cohort.chunks().try_for_each(|samples| {
        let explained = model.fitted.explain(&cohort.select(&samples), job)?;
        let scores: Vec<_> = explained.iter().map(|own| model.fitted.score(own)).collect();
        let coverage = |&sample: &usize| {
            (lengths[sample] > 0).then(|| cohort.records.events[sample].len() as f64 / lengths[sample] as f64)
        };
        job.emit(samples.len(), |name, range| {
            Ok(match name {
                "n_features" => integers(explained[range].iter().map(Vec::len)),
                "coverage" => optional_numbers(samples[range].iter().map(coverage)),
                other => score_column(other, &scores[range.clone()])
                    .unwrap_or_else(|| rows[other].slice(samples[range.start], range.len())),
            })
        })
    })
}

fn explain(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?;
    let (Input { rows, cohort, .. }, _) = read(job, &model)?;
    cohort.chunks().try_for_each(|samples| {
        let mut lines = Vec::new();
        for (&sample, contributions) in samples.iter().zip(model.fitted.explain(&cohort.select(&samples), job)?) {
            let mut merged = BTreeMap::from([(None, model.fitted.scorer.intercept)]);
            contributions.into_iter().for_each(|(term, part)| *merged.entry(Some(subject(term))).or_default() += part);
            lines.extend(
                merged
                    .into_iter()
                    .filter(|(term, part)| term.is_none() || *part != 0.0)
                    .map(|(term, part)| (sample, term, part)),
            );
        }
        let code = |code: Option<u32>| code.map(|code| model.codes.name(code));
        job.emit(lines.len(), |name, range| {
            let lines = lines[range].iter();
            Ok(match name {
                "feature" => texts(lines.map(|&(_, term, _)| spell(term, &model))),
                "source" => Arc::new(lines.map(|&(_, term, _)| code(ends(term).0)).collect::<StringViewArray>()),
                "target" => Arc::new(lines.map(|&(_, term, _)| code(ends(term).1)).collect::<StringViewArray>()),
                "contribution" => numbers(lines.map(|line| line.2)),
                key => take(&rows[key], &UInt32Array::from_iter_values(lines.map(|line| line.0 as u32)), None)?,
            })
        })
    })
}

/// The guided method sees a code or an edge in several ways, and a reader wants one line for it.
fn subject(term: Term) -> Term {
    match term {
        Term::Share(code) | Term::Recent(_, code) => Term::Count(code),
        Term::Edge(_, source, target) => Term::Edge(0, source, target),
        Term::Record(_) => Term::Record(0),
        other => other,
    }
}

fn ends(term: Option<Term>) -> (Option<u32>, Option<u32>) {
    match term {
        Some(Term::Count(code)) => (Some(code), None),
        Some(Term::Edge(_, source, target)) => (Some(source), Some(target)),
        _ => (None, None),
    }
}

fn spell(term: Option<Term>, model: &RiskModel) -> String {
    match term {
        None => "(baseline)".into(),
        Some(Term::Record(_)) => "(record size)".into(),
        Some(Term::Count(code) | Term::Share(code) | Term::Recent(_, code)) => model.codes.name(code).into(),
        Some(Term::Edge(_, source, target)) => format!("{} > {}", model.codes.name(source), model.codes.name(target)),
        Some(Term::Pattern(own) | Term::Motif(own) | Term::Signature(own)) => model.feature_names.name(own).into(),
        Some(Term::Covariate(own)) => model.covariates.name(own).into(),
    }
}
