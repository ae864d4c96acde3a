//! `risk_predict` and `risk_explain`.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use phenosql_kernels::graph::Event;
use phenosql_kernels::in_waves;
use phenosql_kernels::risk::{Cohort, Explainer};
use phenosql_kernels::terms::{Described, Term};

use super::activity::BatchActivity;
use super::input::{self, Cut, Cutter, Gaps};
use super::model::RiskModel;
use super::plan::COVARIATES;
use crate::engine::{Arguments, Basis, Function, Job, Parameter, Result, fail};
use crate::functions::classifier::{PATIENTS_PARAMETER, prediction_fields, score_column};
use crate::relations::clock::Clock;
use crate::relations::columns::{integers, number_field, numbers, optional_numbers, text_field, texts};
use crate::relations::coverage::{Known, MIN_COVERAGE, Usage, require_usual_features};
use crate::relations::events::EVENTS_PARAMETER;
use crate::relations::gather::{Gathered, Holding, Parts};
use crate::relations::hierarchy::Parents;
use crate::relations::labels::Population;
use crate::relations::model::MODEL;
use crate::relations::samples::{SampleKey, key_fields};
use crate::relations::vocabulary::Vocabulary;

const PARAMETERS: &[Parameter] = &[EVENTS_PARAMETER, MODEL, PATIENTS_PARAMETER, COVARIATES, MIN_COVERAGE];

pub static PREDICT: Function = Function {
    name: "risk_predict",
    parameters: PARAMETERS,
    basis: Basis::PatientAndModel,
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

/// Some samples, explained.
struct Scored {
    /// One for each sample.
    rows: RecordBatch,
    contributions: Described,
    /// The share of each one's events that the model knows.
    coverage: Vec<Option<f64>>,
}

fn require_inputs(job: &Job, model: &RiskModel) -> Result<()> {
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
    Ok(())
}

/// The samples of each part of the events, in turn.
#[derive(Clone)]
struct Remaining(Option<RecordBatch>);

impl Remaining {
    fn read(job: &Job) -> Result<Self> {
        let Some(patients) = job.optional_input("patients") else { return Ok(Self(None)) };
        let population = Population::read(patients, &SampleKey::of(job.arguments.schema("patients"))?)?;
        let rows = population.labels().and_then(|_| population.one_row_each(job))?;
        job.want_only(&rows["patient_id"])?;
        Ok(Self(Some(rows)))
    }

    fn take(&mut self, part: &Gathered<Event>, key: &SampleKey) -> Result<RecordBatch> {
        let Some(rest) = &mut self.0 else { return part.samples.batch() };
        let count = if part.is_last { rest.num_rows() } else { key.count_up_to(rest, &part.samples)? };
        let taken = rest.slice(0, count);
        *rest = rest.slice(count, rest.num_rows() - count);
        Ok(taken)
    }
}

/// The input's codes, or their parents if the model counts those.
struct Coding {
    names: Vocabulary,
    parents: Option<Vec<u32>>,
}

impl Coding {
    fn new(model: &RiskModel, codes: &Vocabulary) -> Self {
        match model.hierarchy.as_ref().map(|hierarchy| hierarchy.parents(codes)) {
            Some(Parents { names, of_code }) => Self { names, parents: Some(of_code) },
            None => Self { names: codes.clone(), parents: None },
        }
    }

    fn apply(&self, cohort: Cohort) -> Cohort {
        match &self.parents {
            Some(parents) => cohort.rolled_up(parents, self.names.len()),
            None => cohort,
        }
    }
}

/// A first pass, so that no score goes out before the whole input is known to suit the model.
fn check(
    job: &Job,
    model: &RiskModel,
    cutter: &Cutter,
    coding: &Coding,
    parts: &Parts<Event>,
    mut samples: Remaining,
) -> Result<()> {
    let (names, mut gaps, mut usage) = (cutter.covariate_names(), Gaps::default(), Usage::default());
    let in_input = model.covariates.translate(&names);
    let (mut lacking, mut example) = (0, None);
    let mut activity = BatchActivity::default();
    parts.look(job, |part| {
        let cohort = coding.apply(cutter.cohort(part, &samples.take(part, &cutter.key)?, &mut gaps)?);
        usage.add(&coding.names, cohort.records.code_uses());
        model.activity.iter().for_each(|training| activity.add(training, &cohort));
        for given in cohort.covariates.iter() {
            let has = |column: u32| {
                in_input[column as usize].is_some_and(|at| given.binary_search_by_key(&at, |own| own.column).is_ok())
            };
            let missing = model.fitted.imputation_means.iter().map(|own| own.column).find(|&column| !has(column));
            (lacking, example) = (lacking + usize::from(missing.is_some()), example.or(missing));
        }
        Ok(())
    })?;
    gaps.report(job)?;
    Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(job, &usage.codes, &usage.uses)?;
    let unit = if Clock::of_checked(&cutter.time_type).is_calendar() { " days" } else { "" };
    model.activity.iter().try_for_each(|training| activity.check(job, training, unit))?;
    require_usual_features(job, &model.covariates, &model.prevalence, &names, gaps.samples)?;
    if let Some(unknown) = names.translate(&model.covariates).iter().position(Option::is_none) {
        let name = names.name(unknown as u32);
        job.notify(&format!("ignored covariates that the model does not know, such as '{name}'"));
    }
    if let Some(name) = example.map(|column| model.covariates.name(column)) {
        let counts = format!("{lacking} of {}", gaps.samples);
        job.notify(&format!("samples that lack a covariate, such as '{name}', and are scored as missing it: {counts}"));
    }
    Ok(())
}

fn score(job: &Job, model: &RiskModel, output: impl Fn(Scored) -> Result<RecordBatch> + Sync) -> Result<()> {
    require_inputs(job, model)?;
    let (mut samples, cutter) = (Remaining::read(job)?, Cutter::new(job, samples_relation(&job.arguments), model.cut)?);
    Clock::of_checked(&cutter.time_type).require_kind(&model.time)?;
    let parts = cutter.read_events(Holding::Parts)?;
    let coding = Coding::new(model, parts.codes());
    check(job, model, &cutter, &coding, &parts, samples.clone())?;
    let (codes, covariates) =
        (coding.names.translate(&model.codes), cutter.covariate_names().translate(&model.covariates));
    let explainer = Explainer::new(&model.fitted, model.codes.len());
    parts.for_each(job, |part| {
        let rows = samples.take(&part, &cutter.key)?;
        let cohort = coding.apply(cutter.cohort(&part, &rows, &mut Gaps::default())?);
        let make = |samples: &Vec<usize>| {
            let given = cohort.select(samples);
            let known = given.translated((&codes, model.codes.len()), (&covariates, model.covariates.len()));
            let share =
                |(all, known): (&[Event], &[Event])| (!all.is_empty()).then(|| known.len() as f64 / all.len() as f64);
            output(Scored {
                rows: rows.slice(samples[0], samples.len()),
                contributions: explainer.explain(&known, job)?,
                coverage: given.records.events.iter().zip(known.records.events.iter()).map(share).collect(),
            })
        };
        in_waves(&cohort.chunks(), job, make, |wave| job.send(wave))
    })
}

fn predict(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?;
    score(job, &model, |Scored { rows, contributions, coverage }| {
        let scores: Vec<_> = contributions.iter().map(|own| model.fitted.score(own)).collect();
        job.batch(scores.len(), |name| {
            Ok(match name {
                "n_features" => integers(contributions.iter().map(<[_]>::len)),
                "coverage" => optional_numbers(coverage.iter().copied()),
                other => score_column(other, &scores).unwrap_or_else(|| rows[other].clone()),
            })
        })
    })
}

fn explain(job: &Job) -> Result<()> {
    let model = RiskModel::read(job)?;
    score(job, &model, |Scored { rows, contributions, .. }| {
        let mut lines = Vec::new();
        for (sample, own) in (0..).zip(contributions.iter()) {
            let mut parts: Vec<_> = own.iter().map(|&(term, part)| (subject(term), part)).collect();
            parts.sort_by_key(|&(term, _)| term);
            let merged = parts.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|own| own.1).sum()));
            lines.push((sample, None, model.fitted.scorer.intercept));
            lines.extend(merged.filter(|&(_, part)| part != 0.0).map(|(term, part)| (sample, Some(term), part)));
        }
        let code = |code: Option<u32>| code.map(|code| model.codes.name(code));
        job.batch(lines.len(), |name| {
            let lines = lines.iter();
            Ok(match name {
                "feature" => texts(lines.map(|&(_, term, _)| spell(term, &model))),
                "source" => Arc::new(lines.map(|&(_, term, _)| code(ends(term).0)).collect::<StringViewArray>()),
                "target" => Arc::new(lines.map(|&(_, term, _)| code(ends(term).1)).collect::<StringViewArray>()),
                "contribution" => numbers(lines.map(|line| line.2)),
                key => take(&rows[key], &UInt32Array::from_iter_values(lines.map(|line| line.0)), None)?,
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
        Some(Term::Missing(covariate)) => format!("{} (missing)", model.covariates.name(covariate)),
    }
}
