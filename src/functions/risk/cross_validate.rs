//! `cross_validate`: `risk_fit`, then `risk_predict`, for each fold and method.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Int64Type};
use phenosql_kernels::folds::{self, pick};
use phenosql_kernels::risk::{self, Settings, Tuner};
use phenosql_kernels::{Control, Error, Extent};
use rayon::prelude::*;

use super::Doubts;
use super::input::Labelled;
use super::plan::{self, LABELS_PARAMETER, METHOD, OPTIONS, Plan};
use crate::engine::{Arguments, Basis, Function, Job, Parameter, Result, fail};
use crate::functions::assign_folds::FOLDS;
use crate::functions::classifier::{score_column, score_fields};
use crate::relations::columns::{convert, field, flags, number_field, show, text_field, texts};
use crate::relations::events::EVENTS_PARAMETER;
use crate::relations::samples::key_fields;

const PARAMETERS: [Parameter; 4 + OPTIONS.len()] =
    Parameter::join(&[&[EVENTS_PARAMETER, LABELS_PARAMETER, METHOD.or_list(), FOLDS], &OPTIONS]);

pub static CROSS_VALIDATE: Function =
    Function { name: "cross_validate", parameters: &PARAMETERS, basis: Basis::Everyone, plan, run };

fn plan(arguments: &Arguments) -> Result<Vec<Field>> {
    Plan::new(arguments)?;
    let own = vec![text_field("method"), field("fold", DataType::Int64), field("label", DataType::Boolean)];
    let weight = arguments.column_type("labels", "sample_weight").map(|_| number_field("sample_weight"));
    let last = [text_field("params")].into_iter().chain(weight).collect();
    Ok([key_fields(arguments.schema("labels")), own, score_fields(), last].concat())
}

/// Each sample's fold. One with none always trains.
fn assign(job: &Job, Labelled { input, labels, .. }: &Labelled) -> Result<Vec<Option<i64>>> {
    let patients = &input.cohort.records.patients;
    let Some(given) = input.rows.column_by_name("fold") else {
        let (count, everyone) = (job.arguments.count("folds"), input.cohort.records.patient_count());
        if count > everyone {
            fail!("`folds` is {count}, but there are only {everyone} labelled patients; lower it");
        }
        let known: Vec<_> = labels.iter().copied().map(Some).collect();
        let assigned = folds::assign(patients, &known, count, job.arguments.seed());
        return Ok(assigned.into_iter().map(|fold| Some(fold as i64)).collect());
    };
    let given: Vec<_> = convert(given, &DataType::Int64)?.as_primitive::<Int64Type>().iter().collect();
    if let Some(at) = (1..given.len()).find(|&at| patients[at] == patients[at - 1] && given[at] != given[at - 1]) {
        let patient = show(&input.rows["patient_id"], at);
        fail!("patient {patient} is in two folds, and would be tested on what was trained on; use assign_folds");
    }
    if given.iter().all(Option::is_none) {
        fail!("every `fold` is null, so no sample is held out");
    }
    Ok(given)
}

struct Tested {
    method: &'static str,
    params: String,
    scores: Vec<f64>,
    doubts: Doubts,
}

/// `settings` are those of the methods that see the samples as `all` has them.
fn test_fold(
    job: &Job,
    plan: &Plan,
    settings: &[Settings],
    all: &Labelled,
    [train, test]: [&[usize]; 2],
) -> Result<Vec<Tested>, Error> {
    let (training, held_out, labels) =
        (all.input.cohort.select(train), all.input.cohort.select(test), pick(&all.labels, train));
    let mut tuner = Tuner::new(&plan.grid, &training, &labels);
    let test = |&settings| {
        let settings = tuner.tune(settings, job)?;
        let fit = risk::fit(&training, &labels, &settings, job)?;
        let params =
            plan::describe(&settings, &fit).into_iter().map(|(name, value)| format!("{name}={}", value as f32));
        let params = params.collect::<Vec<_>>().join(", ");
        Ok(Tested {
            method: settings.method.name(),
            params,
            scores: fit.scores(&held_out, job)?,
            doubts: Doubts::of(&fit, &settings),
        })
    };
    settings.iter().map(test).collect()
}

fn run(job: &Job) -> Result<()> {
    let plan = Plan::new(&job.arguments)?;
    plan.report_unused_options(job);
    let all = Labelled::read(job, plan.cut)?;
    let rolled_up = plan.settings.iter().find_map(|settings| all.rolled_up_for(settings.method));
    let rolled_up_for = |settings: &Settings| rolled_up.as_ref().filter(|_| !settings.method.has_signatures());
    phenosql_kernels::classifier::require_both_classes(all.labels.iter().copied())?;
    let assigned = assign(job, &all)?;
    let mut folds: Vec<_> = assigned.iter().copied().flatten().collect();
    folds.sort_unstable();
    folds.dedup();
    let mut doubts = Doubts::default();
    // Each fold holds a copy of the cohort and its features, so only two are in hand at once.
    for (wave, done) in folds.chunks(2).zip((0..).step_by(2)) {
        job.report("fold", done, Extent::Exactly(folds.len()));
        let results = wave.par_iter().map(|&fold| {
            let (train, test): (Vec<_>, Vec<_>) =
                (0..assigned.len()).partition(|&sample| assigned[sample] != Some(fold));
            let alike = plan.settings.chunk_by(|a, b| rolled_up_for(a).is_some() == rolled_up_for(b).is_some());
            let tested = alike
                .map(|alike| test_fold(job, &plan, alike, rolled_up_for(&alike[0]).unwrap_or(&all), [&train, &test]));
            match tested.collect::<Result<Vec<_>, Error>>() {
                Err(Error::Invalid(cause)) => fail!("with fold {fold} held out, {cause}"),
                tested => Ok((fold, test, tested?)),
            }
        });
        for (fold, test, methods) in results.collect::<Result<Vec<_>>>()? {
            for Tested { method, params, scores, doubts: own } in methods.into_iter().flatten() {
                doubts = doubts.or(own);
                job.emit(test.len(), |name, rows| {
                    let samples = test[rows.clone()].iter().copied();
                    Ok(match name {
                        "method" => texts(samples.map(|_| method)),
                        "fold" => Arc::new(Int64Array::from_value(fold, rows.len())),
                        "label" => flags(samples.map(|sample| all.labels[sample])),
                        "params" => texts(samples.map(|_| &params)),
                        other if let Some(column) = score_column(other, &scores[rows]) => column,
                        key => take(
                            &all.input.rows[key],
                            &UInt32Array::from_iter_values(samples.map(|sample| sample as u32)),
                            None,
                        )?,
                    })
                })?;
            }
        }
    }
    doubts.report(job);
    Ok(())
}
