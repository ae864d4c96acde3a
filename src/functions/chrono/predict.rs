//! `chrono_predict` and `chrono_backtest`.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::chrono::{Forecaster, History, Prediction, Rule, Visits};
use phenosql_kernels::in_waves;

use super::OBS;
use super::model::ChronoModel;
use crate::engine::{Arguments, Basis, Function, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::columns::{field, flags, number_field, numbers, text_field};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events;
use crate::relations::model::MODEL;
use crate::relations::samples::{Samples, key_fields};
use crate::relations::vocabulary::Vocabulary;

pub const RULE: Parameter =
    Parameter::with_default("rule", Kind::Choice(&["calibrated", "product"]), Value::Choice("calibrated"));

pub static PREDICT: Function = Function {
    name: "chrono_predict",
    parameters: &[
        OBS,
        MODEL,
        Parameter::required("elapsed", Kind::Scale),
        RULE,
        Parameter::optional("codes", Kind::Text).or_list(),
        Parameter::optional("top", Kind::Integer(1, i64::MAX)),
        MIN_COVERAGE,
    ],
    basis: Basis::PatientAndModel,
    plan: |arguments| elapsed(arguments).map(|_| prediction_fields(arguments)),
    run: predict,
};

pub static BACKTEST: Function = Function {
    name: "chrono_backtest",
    parameters: &[OBS, MODEL, RULE, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: |arguments| events::clock(arguments.schema("obs")).map(|_| backtest_fields(arguments)),
    run: |job| {
        let model = ChronoModel::read(job.input("model"))?;
        let (forecaster, rule) = (Forecaster::new(&model.fitted), rule(job.arguments.choice("rule")));
        let mut singles = 0;
        model.for_each_part(job, |samples, visits| {
            singles += single_visits(visits);
            let forecast = |sample| backtest(&forecaster, rule, visits.history(sample), model.codes.len());
            Output { job, samples, codes: &model.codes }.send_all(forecast)
        })?;
        report_single_visits(job, singles);
        Ok(())
    },
};

pub fn rule(name: &str) -> Rule {
    if name == "product" { Rule::Product } else { Rule::Calibrated }
}

fn elapsed(arguments: &Arguments) -> Result<f64> {
    events::clock(arguments.schema("obs"))?.finite_length("elapsed", arguments.duration("elapsed"))
}

fn prediction_fields(arguments: &Arguments) -> Vec<Field> {
    let own = vec![text_field("code"), number_field("probability"), field("predicted", DataType::Boolean)];
    [key_fields(arguments.schema("obs")), own].concat()
}

pub fn backtest_fields(arguments: &Arguments) -> Vec<Field> {
    [prediction_fields(arguments), ["observed", "previous"].map(|name| field(name, DataType::Boolean)).to_vec()]
        .concat()
}

pub struct Forecast {
    code: u32,
    prediction: Prediction,
    observed: bool,
    previous: bool,
}

fn predict(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let model = ChronoModel::read(job.input("model"))?;
    let codes = chosen_codes(&model.codes, &arguments.texts("codes"))?;
    let (forecaster, rule, elapsed) =
        (Forecaster::new(&model.fitted), rule(arguments.choice("rule")), elapsed(arguments)?);
    let top = arguments.optional("top");
    let forecast = |history: History| {
        let predictions = codes.iter().zip(forecaster.predict(rule, history, elapsed, &codes));
        let mut all: Vec<_> = predictions
            .map(|(&code, prediction)| Forecast { code, prediction, observed: false, previous: false })
            .collect();
        if let Some(top) = top {
            all.sort_by(|a, b| b.prediction.probability.total_cmp(&a.prediction.probability));
            all.truncate(top);
        }
        all
    };
    model.for_each_part(job, |samples, visits| {
        Output { job, samples, codes: &model.codes }.send_all(|sample| forecast(visits.history(sample)))
    })
}

fn chosen_codes(known: &Vocabulary, names: &[String]) -> Result<Vec<u32>> {
    let index = known.index();
    if let Some(unknown) = names.iter().find(|name| !index.contains_key(name.as_str())) {
        fail!("`codes` has '{unknown}', which the model does not know; chrono_trends lists those that it does");
    }
    Ok(known
        .names()
        .zip(0..)
        .filter(|(name, _)| names.is_empty() || names.iter().any(|own| own == name))
        .map(|(_, code)| code)
        .collect())
}

/// The last visit, predicted from the earlier ones and its time alone.
pub fn backtest(forecaster: &Forecaster, rule: Rule, history: History, codes: usize) -> Vec<Forecast> {
    let last @ 1.. = history.times.len().saturating_sub(1) else { return Vec::new() };
    let ((earlier, elapsed), codes) = (history.before(last), (0..codes as u32).collect::<Vec<_>>());
    let has = |visit, code| history.visit(visit).binary_search(&code).is_ok();
    let forecast =
        |(&code, prediction)| Forecast { code, prediction, observed: has(last, code), previous: has(last - 1, code) };
    codes.iter().zip(forecaster.predict(rule, earlier, elapsed, &codes)).map(forecast).collect()
}

pub fn single_visits(visits: &Visits) -> usize {
    visits.histories().filter(|history| history.times.len() < 2).count()
}

pub fn report_single_visits(job: &Job, count: usize) {
    if count > 0 {
        job.notify(&format!("no backtest for {} with only one visit", plural(count, "sample")));
    }
}

pub struct Output<'a> {
    pub job: &'a Job,
    pub samples: &'a Samples,
    pub codes: &'a Vocabulary,
}

impl Output<'_> {
    fn send_all(&self, forecast: impl Fn(usize) -> Vec<Forecast> + Sync) -> Result<()> {
        self.send(&(0..self.samples.len()).collect::<Vec<_>>(), forecast, |_, _| None)
    }

    /// Sends the forecasts of `chosen` samples, which are asked for by their position in it. `extra` makes any
    /// further column, given its name and length.
    pub fn send(
        &self,
        chosen: &[usize],
        forecast: impl Fn(usize) -> Vec<Forecast> + Sync,
        extra: impl Fn(&str, usize) -> Option<ArrayRef> + Sync,
    ) -> Result<()> {
        let positions: Vec<_> = (0..chosen.len()).collect();
        let make = |positions: &&[usize]| {
            let own = |&at: &usize| forecast(at).into_iter().map(move |forecast| (chosen[at] as u32, forecast));
            let (samples, rows): (Vec<_>, Vec<_>) = positions.iter().flat_map(own).unzip();
            self.job.batch(rows.len(), |name| match name {
                "code" => self.codes.column(rows.iter().map(|row| row.code)),
                "probability" => Ok(numbers(rows.iter().map(|row| row.prediction.probability))),
                "predicted" => Ok(flags(rows.iter().map(|row| row.prediction.predicted))),
                "observed" => Ok(flags(rows.iter().map(|row| row.observed))),
                "previous" => Ok(flags(rows.iter().map(|row| row.previous))),
                other => {
                    extra(other, rows.len()).map_or_else(|| self.samples.column(other, samples.iter().copied()), Ok)
                }
            })
        };
        let tasks: Vec<_> = positions.chunks(Job::BATCH_ROWS.div_ceil(self.codes.len().max(1))).collect();
        in_waves(&tasks, self.job, make, |wave| self.job.send(wave))
    }
}
