//! The output rows of `chrono_predict`, `chrono_backtest` and `chrono_cross_validate`, and how they are made and sent.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::chrono::{Forecaster, History, Prediction, Rule, Visits};
use phenosql_kernels::in_waves;

use crate::engine::{Arguments, Job, Result, plural};
use crate::relations::columns::{field, flags, number_field, numbers, text_field};
use crate::relations::samples::{Samples, key_fields};
use crate::relations::vocabulary::Vocabulary;

pub fn prediction_fields(arguments: &Arguments) -> Vec<Field> {
    let added = vec![text_field("code"), number_field("probability"), field("predicted", DataType::Boolean)];
    [key_fields(arguments.schema("obs")), added].concat()
}

pub fn backtest_fields(arguments: &Arguments) -> Vec<Field> {
    [prediction_fields(arguments), ["observed", "previous"].map(|name| field(name, DataType::Boolean)).to_vec()]
        .concat()
}

/// The prediction for one code at one visit.
pub struct Forecast {
    code: u32,
    pub prediction: Prediction,
    /// In a backtest, whether the predicted visit had the code.
    observed: bool,
    /// In a backtest, whether the visit before it had the code.
    previous: bool,
}

impl Forecast {
    /// Wraps the prediction for a visit that has not happened yet.
    pub fn of_future_visit(code: u32, prediction: Prediction) -> Self {
        Self { code, prediction, observed: false, previous: false }
    }
}

/// Predicts a sample's last visit from its time and the earlier visits. A sample with one visit gets no forecasts.
pub fn backtest(forecaster: &Forecaster, rule: Rule, history: History, code_count: usize) -> Vec<Forecast> {
    let last @ 1.. = history.times.len().saturating_sub(1) else { return Vec::new() };
    let (earlier, elapsed) = history.before(last);
    let codes: Vec<_> = (0..code_count as u32).collect();
    let has = |visit, code| history.visit(visit).binary_search(&code).is_ok();
    let forecast =
        |(&code, prediction)| Forecast { code, prediction, observed: has(last, code), previous: has(last - 1, code) };
    codes.iter().zip(forecaster.predict(rule, earlier, elapsed, &codes)).map(forecast).collect()
}

/// Counts the samples that have too few visits for a backtest.
pub fn count_single_visits(visits: &Visits) -> usize {
    visits.histories().filter(|history| history.times.len() < 2).count()
}

pub fn report_single_visits(job: &Job, count: usize) {
    if count > 0 {
        job.notify(&format!("no backtest for {} with only one visit", plural(count, "sample")));
    }
}

/// Computes forecasts in parallel, and sends them as output rows.
pub struct ForecastSender<'a> {
    pub job: &'a Job,
    pub samples: &'a Samples,
    pub codes: &'a Vocabulary,
}

impl ForecastSender<'_> {
    pub fn send_all(&self, forecast: impl Fn(usize) -> Vec<Forecast> + Sync) -> Result<()> {
        self.send(&(0..self.samples.len()).collect::<Vec<_>>(), forecast, |_, _| None)
    }

    /// Sends the forecasts of the `chosen` samples. `forecast` is called with a position in `chosen`.
    ///
    /// `extra_column` is given the name and the length of any other column, and returns `None` for a key column.
    pub fn send(
        &self,
        chosen: &[usize],
        forecast: impl Fn(usize) -> Vec<Forecast> + Sync,
        extra_column: impl Fn(&str, usize) -> Option<ArrayRef> + Sync,
    ) -> Result<()> {
        let positions: Vec<_> = (0..chosen.len()).collect();
        let make_batch = |positions: &&[usize]| {
            let rows_of = |&position: &usize| {
                forecast(position).into_iter().map(move |forecast| (chosen[position] as u32, forecast))
            };
            let (samples, rows): (Vec<_>, Vec<_>) = positions.iter().flat_map(rows_of).unzip();
            self.job.batch(rows.len(), |name| match name {
                "code" => self.codes.column(rows.iter().map(|row| row.code)),
                "probability" => Ok(numbers(rows.iter().map(|row| row.prediction.probability))),
                "predicted" => Ok(flags(rows.iter().map(|row| row.prediction.predicted))),
                "observed" => Ok(flags(rows.iter().map(|row| row.observed))),
                "previous" => Ok(flags(rows.iter().map(|row| row.previous))),
                other => extra_column(other, rows.len())
                    .map_or_else(|| self.samples.column(other, samples.iter().copied()), Ok),
            })
        };
        let tasks: Vec<_> = positions.chunks(Job::BATCH_ROWS.div_ceil(self.codes.len().max(1))).collect();
        in_waves(&tasks, self.job, make_batch, |wave| self.job.send(wave))
    }
}
