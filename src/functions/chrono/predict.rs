//! `chrono_predict` and `chrono_backtest` give the probability of each code at a visit.
//!
//! The first predicts a visit that comes `elapsed` after a sample's last one. The second hides the last visit, predicts
//! it, and returns what was observed beside the prediction.

use phenosql_kernels::chrono::{Forecaster, History};

use super::forecast::{
    Forecast, ForecastSender, backtest, backtest_fields, count_single_visits, prediction_fields, report_single_visits,
};
use super::model::ChronoModel;
use super::parameters::{OBS, RULE, parse_rule};
use crate::engine::{Arguments, Basis, Function, Job, Kind, Parameter, Result, fail};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events;
use crate::relations::model::MODEL;
use crate::relations::vocabulary::Vocabulary;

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
        let forecaster = Forecaster::new(&model.fitted);
        let rule = parse_rule(job.arguments.choice("rule"));
        let mut single_visits = 0;
        model.for_each_part(job, |samples, visits| {
            single_visits += count_single_visits(visits);
            let forecast = |sample| backtest(&forecaster, rule, visits.history(sample), model.codes.len());
            ForecastSender { job, samples, codes: &model.codes }.send_all(forecast)
        })?;
        report_single_visits(job, single_visits);
        Ok(())
    },
};

fn elapsed(arguments: &Arguments) -> Result<f64> {
    events::clock(arguments.schema("obs"))?.finite_length("elapsed", arguments.duration("elapsed"))
}

fn predict(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let model = ChronoModel::read(job.input("model"))?;
    let codes = chosen_codes(&model.codes, &arguments.texts("codes"))?;
    let forecaster = Forecaster::new(&model.fitted);
    let rule = parse_rule(arguments.choice("rule"));
    let elapsed = elapsed(arguments)?;
    let top = arguments.optional("top");
    let forecast = |history: History| {
        let predictions = codes.iter().zip(forecaster.predict(rule, history, elapsed, &codes));
        let mut forecasts: Vec<_> =
            predictions.map(|(&code, prediction)| Forecast::of_future_visit(code, prediction)).collect();
        if let Some(top) = top {
            forecasts.sort_by(|a, b| b.prediction.probability.total_cmp(&a.prediction.probability));
            forecasts.truncate(top);
        }
        forecasts
    };
    model.for_each_part(job, |samples, visits| {
        ForecastSender { job, samples, codes: &model.codes }.send_all(|sample| forecast(visits.history(sample)))
    })
}

/// Returns the numbers of the codes in `names`, in the model's order. An empty list stands for all the codes.
fn chosen_codes(known: &Vocabulary, names: &[String]) -> Result<Vec<u32>> {
    let index = known.index();
    if let Some(unknown) = names.iter().find(|name| !index.contains_key(name.as_str())) {
        fail!("`codes` has '{unknown}', which the model does not know; chrono_trends lists those that it does");
    }
    Ok(known
        .names()
        .zip(0..)
        .filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name))
        .map(|(_, code)| code)
        .collect())
}
