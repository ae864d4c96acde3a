//! Summaries of each variable's values, over the whole window and over its most recent parts.
//!
//! The lengths of those parts come from the ages of the training events, and are stored in the part `value_windows`.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::cohort::Cohort;
use crate::statistics::{positive_quantiles, to_significant_digits};
use crate::stored::{ModelRows, Names};
use crate::values::Measurement;
use crate::values::summaries::{Statistic, Summary};
use crate::{Result, Rows};

const PART: &str = "value_windows";
const OF_RECENT_PARTS: [Statistic; 4] = [Statistic::Mean, Statistic::Min, Statistic::Max, Statistic::Count];

#[derive(Debug)]
pub struct ValueSummaries;

/// Makes the same columns for each variable: some statistics of each of some windows.
pub struct Summariser {
    /// The length of each window, which is infinite for the whole one, and its statistics.
    windows: Vec<(f64, &'static [Statistic])>,
}

impl Featurizer for ValueSummaries {
    fn block(&self) -> BlockId {
        BlockId::new(10)
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    fn fit(&self, &Training { cohort, .. }: &Training) -> Result<Option<Fitted>> {
        if cohort.variable_count == 0 {
            return Ok(None);
        }
        let summariser = Summariser::new(&Statistic::ALL, &recent_lengths(cohort, &[1.0 / 6.0, 0.5]), &OF_RECENT_PARTS);
        let scalings = vec![Scaling::Standardize; cohort.variable_count * summariser.columns_per_variable()];
        let cell_count = Some(summariser.most_cells(cohort));
        Ok(Some(Fitted { cell_count, ..Fitted::new(summariser, scalings) }))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        let lengths = model.rows.ragged_part(PART).first().map(|row| &row.numbers);
        Ok(lengths.map(|lengths| Box::new(Summariser::new(&Statistic::ALL, lengths, &OF_RECENT_PARTS)) as _))
    }

    fn uses_values(&self) -> bool {
        true
    }
}

/// The ages that the latest `shares` of the training events are within. They are rounded, since they stand in names.
pub fn recent_lengths(cohort: &Cohort, shares: &[f64]) -> Vec<f64> {
    const EVENTS_TO_LOOK_AT: usize = 100_000;
    let stride = cohort.records.events.items().len().div_ceil(EVENTS_TO_LOOK_AT).max(1);
    let quantiles = positive_quantiles(cohort.event_ages().step_by(stride), shares);
    let mut lengths: Vec<_> = quantiles.into_iter().map(|length| to_significant_digits(length, 2)).collect();
    lengths.dedup();
    lengths
}

impl Summariser {
    pub fn new(of_whole: &'static [Statistic], recent_lengths: &[f64], of_recent: &'static [Statistic]) -> Self {
        let recent = recent_lengths.iter().map(|&length| (length, of_recent));
        Self { windows: [(f64::INFINITY, of_whole)].into_iter().chain(recent).collect() }
    }

    pub fn recent_lengths(&self) -> impl Iterator<Item = f64> {
        self.windows[1..].iter().map(|&(length, _)| length)
    }

    pub fn columns_per_variable(&self) -> usize {
        self.windows.iter().map(|(_, statistics)| statistics.len()).sum()
    }

    pub fn most_cells(&self, cohort: &Cohort) -> usize {
        cohort.measurements.iter().flat_map(Measurement::series).count() * self.columns_per_variable()
    }

    /// The names of one variable's columns.
    pub fn names_for(&self, variable: &str) -> impl Iterator<Item = String> {
        let names = move |&(length, statistics): &(f64, &'static [Statistic])| {
            statistics.iter().map(move |statistic| statistic.feature_name(variable, length))
        };
        self.windows.iter().flat_map(names)
    }

    pub fn names(&self, Names { variables, .. }: &Names) -> Vec<String> {
        (0..variables.count() as u32).flat_map(|variable| self.names_for(variables.name(variable))).collect()
    }

    /// Gives `visit` the cells of one sample. `age_of` gives the time from a tick to the end of its window.
    pub fn for_each_cell(
        &self,
        measurements: &[Measurement],
        age_of: impl Fn(i64) -> f64,
        mut visit: impl FnMut(Feature),
    ) {
        let width = self.columns_per_variable() as u32;
        for series in Measurement::series(measurements) {
            let mut first_column = series[0].variable * width;
            for &(length, statistics) in &self.windows {
                if let Some(summary) = Summary::of(series, length, &age_of) {
                    let cells = (first_column..)
                        .zip(statistics)
                        .filter_map(|(column, &statistic)| Some(Feature { column, value: summary.get(statistic)? }));
                    cells.for_each(&mut visit);
                }
                first_column += statistics.len() as u32;
            }
        }
    }
}

impl Transform for Summariser {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let cohort = batch.cohort;
        let mut rows = Rows::default();
        for sample in batch.samples.clone() {
            let end = cohort.window_end(sample);
            self.for_each_cell(
                &cohort.measurements[sample],
                |time| cohort.records.units_between(time, end),
                |cell| rows.push(cell),
            );
            rows.end_row();
        }
        Ok(rows)
    }

    fn columns(&self, names: &Names) -> Columns<'_> {
        Columns::Summaries(self.names(names))
    }

    fn store(&self, rows: &mut ModelRows, _: &Names) {
        rows.add(PART, "", "", self.recent_lengths());
    }

    fn absent_value(&self) -> f64 {
        f64::NAN
    }

    fn readable(&self, batch: &Batch) -> Result<Option<Rows<Feature>>> {
        self.transform(batch).map(Some)
    }
}
