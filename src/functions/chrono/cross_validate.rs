//! `chrono_cross_validate`.

use std::iter::repeat_n;

use arrow::datatypes::DataType;
use phenosql_kernels::chrono::{self, Forecaster, History, Options};
use phenosql_kernels::{Control, Extent, Scope, folds};
use rayon::prelude::*;

use super::OBS;
use super::fit::{K, OPTIONS, Settings, Training};
use super::predict::{Output, RULE, backtest, backtest_fields, report_single_visits, rule, single_visits};
use crate::engine::{Basis, Function, Job, Parameter, Result, fail};
use crate::functions::assign_folds::FOLDS;
use crate::relations::columns::{field, integers, text_field, texts};

const PARAMETERS: [Parameter; 4 + OPTIONS.len()] = Parameter::join(&[&[OBS, K, FOLDS], &OPTIONS, &[RULE.or_list()]]);

pub static CROSS_VALIDATE: Function = Function {
    name: "chrono_cross_validate",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| {
        Settings::new(arguments)?;
        let own = vec![field("k", DataType::Int64), field("fold", DataType::Int64), text_field("rule")];
        Ok([backtest_fields(arguments), own].concat())
    },
    run,
};

/// Each fold is `chrono_fit` on the other folds, codes and all, then `chrono_backtest`.
fn run(job: &Job) -> Result<()> {
    let (settings, rules) = (Settings::new(&job.arguments)?, job.arguments.all::<&str>("rule"));
    let (samples, codes, visits) = settings.read(job)?;
    if samples.patient_count() < 2 {
        fail!("cross-validation takes at least two patients");
    }
    report_single_visits(job, single_visits(&visits));
    let (count, seed) = (job.arguments.count("folds").min(samples.patient_count()), settings.options.seed);
    let assigned = folds::assign(&samples.patients, &vec![None; samples.len()], count, seed);
    let tasks: Vec<_> = settings.options.ks.iter().flat_map(|&k| (0..count).map(move |fold| (k, fold))).collect();
    let mut unscored = 0;
    // A model is large, so only as many are held as there are threads.
    let threads = rayon::current_num_threads();
    for (wave, done) in tasks.chunks(threads).zip((0..).step_by(threads)) {
        job.report("fold", done, Extent::Exactly(tasks.len()));
        let fits = wave.par_iter().map(|&(k, fold)| {
            let (memory, [train, test]) = (Scope::new(job), folds::split(&assigned, fold));
            let training = Training::new(&codes, &visits, &train, settings.max_codes);
            let grouping =
                chrono::group(&training.visits, &Options { ks: vec![k], ..settings.options.clone() }, &memory)?;
            let fitted = grouping.complete(&training.visits, rules.contains(&"calibrated"), seed, &memory)?;
            Ok((training.codes, fitted, test))
        });
        for (&(k, fold), (known, fitted, test)) in wave.iter().zip(fits.collect::<Result<Vec<_>>>()?) {
            let held_out = visits.select(test.iter().copied(), &codes.translate(&known), known.len());
            let last_codes = |history: History| history.visits().skip(1).last().map_or(0, <[u32]>::len);
            let seen: usize = test.iter().map(|&sample| last_codes(visits.history(sample))).sum();
            unscored += seen - held_out.histories().map(last_codes).sum::<usize>();
            let forecaster = Forecaster::new(&fitted);
            for &name in &rules {
                let forecast = |at| backtest(&forecaster, rule(name), held_out.history(at), known.len());
                Output { job, samples: &samples, codes: &known }.send(
                    &test,
                    forecast,
                    |column, rows| match column {
                        "k" => Some(integers(repeat_n(k, rows))),
                        "fold" => Some(integers(repeat_n(fold, rows))),
                        "rule" => Some(texts(repeat_n(name, rows))),
                        _ => None,
                    },
                )?;
            }
        }
    }
    if let count @ 1.. = unscored / settings.options.ks.len() {
        job.notify(&format!(
            "observations in last visits that have no row, since their fold's model lacks the code: {count}"
        ));
    }
    Ok(())
}
