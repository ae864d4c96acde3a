//! `chrono_cross_validate` backtests each patient with a model that was fitted on other patients.
//!
//! For each `k` and each fold, it does the work of `chrono_fit` on the other folds, including the choice of codes, and
//! then that of `chrono_backtest` on the fold itself.

use std::iter::repeat_n;

use arrow::datatypes::DataType;
use phenosql_kernels::chrono::{self, Forecaster, History, Options};
use phenosql_kernels::{Control, Extent, Scope, folds};
use rayon::prelude::*;

use super::forecast::{ForecastSender, backtest, backtest_fields, count_single_visits, report_single_visits};
use super::parameters::{FIT_OPTIONS, K, OBS, RULE, parse_rule};
use super::training::{FitSettings, TrainingSet};
use crate::engine::{Basis, Function, Job, Parameter, Result, fail};
use crate::functions::assign_folds::FOLDS;
use crate::relations::columns::{field, integers, text_field, texts};

const PARAMETERS: [Parameter; 4 + FIT_OPTIONS.len()] =
    Parameter::join(&[&[OBS, K, FOLDS], &FIT_OPTIONS, &[RULE.or_list()]]);

pub static CROSS_VALIDATE: Function = Function {
    name: "chrono_cross_validate",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| {
        FitSettings::new(arguments)?;
        let added = vec![field("k", DataType::Int64), field("fold", DataType::Int64), text_field("rule")];
        Ok([backtest_fields(arguments), added].concat())
    },
    run,
};

fn run(job: &Job) -> Result<()> {
    let settings = FitSettings::new(&job.arguments)?;
    let rules = job.arguments.all::<&str>("rule");
    let (samples, codes, visits) = settings.read(job)?;
    if samples.patient_count() < 2 {
        fail!("cross-validation takes at least two patients");
    }
    report_single_visits(job, count_single_visits(&visits));
    let fold_count = job.arguments.count("folds").min(samples.patient_count());
    let seed = settings.options.seed;
    let fold_of_sample = folds::assign(&samples.patients, &vec![None; samples.len()], fold_count, seed);
    let tasks: Vec<_> = settings.options.ks.iter().flat_map(|&k| (0..fold_count).map(move |fold| (k, fold))).collect();
    let mut unscored = 0;
    // A model is large, so only as many are held at once as there are threads.
    let threads = rayon::current_num_threads();
    for (wave, done) in tasks.chunks(threads).zip((0..).step_by(threads)) {
        job.report("fold", done, Extent::Exactly(tasks.len()));
        let fits = wave.par_iter().map(|&(k, fold)| {
            let memory = Scope::new(job);
            let [train, test] = folds::split(&fold_of_sample, fold);
            let training = TrainingSet::new(&codes, &visits, &train, settings.max_codes);
            let options = Options { ks: vec![k], ..settings.options.clone() };
            let grouping = chrono::group(&training.visits, &options, &memory)?;
            let fitted = grouping.complete(&training.visits, rules.contains(&"calibrated"), seed, &memory)?;
            Ok((training.codes, fitted, test))
        });
        for (&(k, fold), (model_codes, fitted, test)) in wave.iter().zip(fits.collect::<Result<Vec<_>>>()?) {
            let held_out = visits.select(test.iter().copied(), &codes.translate(&model_codes), model_codes.len());
            let observed: usize = test.iter().map(|&sample| codes_to_predict(visits.history(sample))).sum();
            unscored += observed - held_out.histories().map(codes_to_predict).sum::<usize>();
            let forecaster = Forecaster::new(&fitted);
            let sender = ForecastSender { job, samples: &samples, codes: &model_codes };
            for &rule in &rules {
                let forecast =
                    |position| backtest(&forecaster, parse_rule(rule), held_out.history(position), model_codes.len());
                sender.send(&test, forecast, |column, row_count| match column {
                    "k" => Some(integers(repeat_n(k, row_count))),
                    "fold" => Some(integers(repeat_n(fold, row_count))),
                    "rule" => Some(texts(repeat_n(rule, row_count))),
                    _ => None,
                })?;
            }
        }
    }
    // Every value of `k` has left out the same observations.
    if let count @ 1.. = unscored / settings.options.ks.len() {
        job.notify(&format!(
            "observations in last visits that have no row, since their fold's model lacks the code: {count}"
        ));
    }
    Ok(())
}

/// Counts the codes of the last visit, if there is an earlier one to predict it from.
fn codes_to_predict(history: History) -> usize {
    history.visits().skip(1).last().map_or(0, <[u32]>::len)
}
