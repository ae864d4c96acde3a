//! Summaries of values in a form that suits a linear model.
//!
//! Each summary is replaced by its rank among the training samples, on a scale like a normal one, so that outliers and skew do no
//! harm. A second column has its distance from the middle, since both high and low values are often abnormal. Both are
//! centred, so that a missing summary, which has no cell, counts as an ordinary one.
//!
//! The part `rank_windows` has the length of the recent window. The part `value_rank` has a row for each summary, with the
//! cut points between its bins and then each bin's score.

use rayon::prelude::*;

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use super::value_summaries::{Summariser, recent_lengths};
use crate::classifier::Feature;
use crate::statistics::cut_points;
use crate::stored::{ModelRows, Names, damaged};
use crate::values::summaries::Statistic;
use crate::{Result, Rows};

const WINDOWS_PART: &str = "rank_windows";
const PART: &str = "value_rank";
const BINS: usize = 40;
/// The ranks are learned from about this many samples at most.
const MAX_SAMPLES: usize = 10_000;
/// The mean absolute value of a standard normal variable.
const MEAN_DISTANCE: f64 = 0.8;

#[derive(Debug)]
pub struct ValueRanks;

struct RankedSummaries {
    summariser: Summariser,
    /// There is one for each of the summariser's columns.
    scales: Vec<RankScale>,
}

struct RankScale {
    cuts: Vec<f64>,
    /// There is one for each bin.
    scores: Vec<f64>,
}

fn summariser(recent_lengths: &[f64]) -> Summariser {
    use Statistic::{Change, Last, Max, Mean, Min};
    Summariser::new(&[Last, Mean, Min, Max, Change], recent_lengths, &[Mean])
}

impl Featurizer for ValueRanks {
    fn block(&self) -> BlockId {
        BlockId::new(11)
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    fn fit(&self, &Training { cohort, .. }: &Training) -> Result<Option<Fitted>> {
        if cohort.variable_count == 0 {
            return Ok(None);
        }
        let summariser = summariser(&recent_lengths(cohort, &[1.0 / 6.0]));
        let mut by_column = vec![Vec::new(); cohort.variable_count * summariser.columns_per_variable()];
        for sample in (0..cohort.sample_count()).step_by(cohort.sample_count().div_ceil(MAX_SAMPLES)) {
            let rows = summariser.transform(&Batch::new(cohort, sample..sample + 1))?;
            rows.items().iter().for_each(|cell| by_column[cell.column as usize].push(cell.value));
        }
        let scales: Vec<_> = by_column.into_par_iter().map(RankScale::learn).collect();
        let scalings = vec![Scaling::Multiply(1.0); 2 * scales.len()];
        let cell_count = Some(2 * summariser.most_cells(cohort));
        Ok(Some(Fitted { cell_count, ..Fitted::new(RankedSummaries { summariser, scales }, scalings) }))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        let Some(lengths) = model.rows.ragged_part(WINDOWS_PART).first() else { return Ok(None) };
        let summariser = summariser(&lengths.numbers);
        let rows = model.rows.ragged_part(PART);
        let expected_count = model.names.variables.count() * summariser.columns_per_variable();
        if rows.len() != expected_count || rows.iter().any(|row| row.numbers.len() % 2 == 0) {
            return Err(damaged(PART));
        }
        let halves = rows.iter().map(|row| row.numbers.split_at(row.numbers.len() / 2));
        let scales = halves.map(|(cuts, scores)| RankScale { cuts: cuts.to_vec(), scores: scores.to_vec() }).collect();
        Ok(Some(Box::new(RankedSummaries { summariser, scales })))
    }

    fn uses_values(&self) -> bool {
        true
    }
}

impl RankScale {
    fn learn(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let cuts = cut_points(&values, BINS);
        let inner_bounds = cuts.iter().map(|&cut| values.partition_point(|&value| value <= cut));
        let bounds: Vec<_> = [0].into_iter().chain(inner_bounds).chain([values.len()]).collect();
        let score = |[start, end]: &[usize; 2]| {
            let middle_rank = (start + end + 1) as f64 / (2 * values.len() + 2) as f64;
            // The logit divided by 1.7 is close to the normal quantile.
            (middle_rank / (1.0 - middle_rank)).ln() / 1.7
        };
        Self { scores: bounds.array_windows().map(score).collect(), cuts }
    }
}

impl Transform for RankedSummaries {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let ranked = |&Feature { column, value }: &Feature| {
            let RankScale { cuts, scores } = &self.scales[column as usize];
            let score = scores[cuts.partition_point(|&cut| cut < value)];
            [
                Feature { column: 2 * column, value: score },
                Feature { column: 2 * column + 1, value: score.abs() - MEAN_DISTANCE },
            ]
        };
        Ok(self.summariser.transform(batch)?.iter().map(|row| row.iter().flat_map(ranked)).collect())
    }

    fn columns(&self, names: &Names) -> Columns<'_> {
        Columns::Summaries(self.summariser.names(names).into_iter().flat_map(|name| [name.clone(), name]).collect())
    }

    fn store(&self, rows: &mut ModelRows, _: &Names) {
        rows.add(WINDOWS_PART, "", "", self.summariser.recent_lengths());
        for (column, RankScale { cuts, scores }) in self.scales.iter().enumerate() {
            rows.add(PART, &format!("{column:08}"), "", cuts.iter().chain(scores).copied());
        }
    }

    fn readable(&self, batch: &Batch) -> Result<Option<Rows<Feature>>> {
        let mut rows = self.summariser.transform(batch)?;
        rows.for_each_row(|row| row.iter_mut().for_each(|cell| cell.column *= 2));
        Ok(Some(rows))
    }
}
