//! Numbers that the user gave: a risk model's covariates, or a classifier's features.
//!
//! They come as a long table, which spells a missing measurement and a count of zero in the same way, as no row. The fit
//! tells the two apart from each column's training values. The means of the measurements are stored in the part `usual`, and
//! a risk model's limits on them in the part `limit`.

use std::collections::BTreeMap;
use std::f64::consts::LN_2;

use rayon::prelude::*;

use super::Batch;
use super::featurizer::{BlockId, Columns, Fitted, Scaling, StoredModel, Transform};
use crate::classifier::{Feature, log_loss};
use crate::cohort::Cohort;
use crate::outcome::Outcome;
use crate::statistics::outlier_limits;
use crate::stored::{ModelRows, Names, Row};
use crate::{Result, Rows};

const PART: &str = "usual";
const LIMIT_PART: &str = "limit";

/// What most columns of the user's table are, which decides the doubtful ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MostColumns {
    /// Such as age or a lab value.
    Measurements,
    /// Such as counts of codes, or their logarithms.
    Counts,
}

/// Every model has this transform first, so no preset lists it.
pub struct GivenValues {
    /// The training mean of each column in which no row means a missing value, in order of column.
    pub measurement_means: Vec<Feature>,
    /// By column, the least and greatest value that count. One age of 9999 would otherwise take the weight of age to zero.
    pub limits: BTreeMap<u32, [f64; 2]>,
}

impl GivenValues {
    pub const BLOCK: BlockId = BlockId::new(9);

    pub fn fit(cohort: &Cohort, outcome: &Outcome, most_columns: MostColumns, scaling: Scaling) -> Fitted {
        let mut summaries = vec![ColumnSummary::EMPTY; cohort.covariate_count()];
        for (row, &is_case) in cohort.covariates.iter().zip(&outcome.labels) {
            row.iter().for_each(|feature| summaries[feature.column as usize].add(feature.value, is_case));
        }
        let sample_count = cohort.sample_count();
        let totals = Totals { samples: sample_count as f64, cases: outcome.case_count() as f64 };
        let measurements = (0..).zip(summaries).filter(|&(column, summary)| {
            cohort.declared_measurements[column as usize] || summary.is_measurement(totals, most_columns)
        });
        let mut measurement_means: Vec<_> =
            measurements.map(|(column, summary)| Feature { column, value: summary.mean() }).collect();
        let limits = match most_columns {
            MostColumns::Measurements => limit_outliers(&cohort.covariates, &mut measurement_means),
            MostColumns::Counts => BTreeMap::new(),
        };
        let cell_count = Some(cohort.covariates.items().len() + sample_count * measurement_means.len());
        Fitted {
            cell_count,
            ..Fitted::new(Self { measurement_means, limits }, vec![scaling; cohort.covariate_count()])
        }
    }

    /// Whether `rows` have no zero and lack no measurement. The transform would then only copy them, and they can be large.
    pub fn would_be_unchanged(rows: &Rows<Feature>, measurement_means: &[Feature]) -> bool {
        let has =
            |row: &[Feature], mean: &Feature| row.binary_search_by_key(&{ mean.column }, |cell| cell.column).is_ok();
        (0..rows.len())
            .into_par_iter()
            .map(|sample| &rows[sample])
            .all(|row| row.iter().all(|cell| cell.value != 0.0) && measurement_means.iter().all(|mean| has(row, mean)))
    }

    pub fn load(model: &StoredModel) -> Result<Self> {
        let column = |row: &Row| model.names.covariates.number(&row.key, &row.part);
        let mean = |row: &Row| Ok(Feature { column: column(row)?, value: row.numbers[0] });
        let limit = |row: &Row| Ok((column(row)?, [row.numbers[0], row.numbers[1]]));
        Ok(Self {
            measurement_means: model.rows.part(PART, 1)?.iter().map(mean).collect::<Result<_>>()?,
            limits: model.rows.part(LIMIT_PART, 2)?.iter().map(limit).collect::<Result<_>>()?,
        })
    }

    /// The batch's values after `adjust`, with no zeros, and with a NaN for each missing measurement.
    fn rows(&self, batch: &Batch, adjust: impl Fn(Feature) -> Feature) -> Rows<Feature> {
        let given_rows = || batch.samples.clone().map(|sample| &batch.cohort.covariates[sample]);
        let mut rows = Rows::with_capacity(batch.samples.len(), given_rows().map(<[_]>::len).sum());
        for given in given_rows() {
            let is_absent = |column: &u32| given.binary_search_by_key(column, |feature| feature.column).is_err();
            let absent = self.measurement_means.iter().map(|mean| mean.column).filter(is_absent);
            let missing = absent.map(|column| Feature { column, value: f64::NAN });
            rows.push_row(given.iter().copied().map(&adjust).filter(|feature| feature.value != 0.0).chain(missing));
        }
        rows
    }
}

/// Learns the limits of each measurement that varies enough to have outliers, and takes its mean again within them.
fn limit_outliers(rows: &Rows<Feature>, means: &mut [Feature]) -> BTreeMap<u32, [f64; 2]> {
    let mut values: BTreeMap<_, _> = means.iter().map(|mean| (mean.column, Vec::new())).collect();
    for &Feature { column, value } in rows.items() {
        values.entry(column).and_modify(|of_column| of_column.push(value));
    }
    let limits_of = |(mean, mut values): (&mut Feature, Vec<f64>)| {
        let [low, high] = outlier_limits(&mut values)?;
        mean.value = values.iter().map(|value| value.max(low).min(high)).sum::<f64>() / values.len() as f64;
        Some((mean.column, [low, high]))
    };
    means.iter_mut().zip(values.into_values()).filter_map(limits_of).collect()
}

impl Transform for GivenValues {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        Ok(self.rows(batch, |Feature { column, value }| Feature {
            column,
            value: self.limits.get(&column).map_or(value, |&[low, high]| value.max(low).min(high)),
        }))
    }

    fn columns(&self, _: &Names) -> Columns<'_> {
        Columns::Covariates
    }

    fn store(&self, rows: &mut ModelRows, names: &Names) {
        for mean in &self.measurement_means {
            rows.add(PART, names.covariates.name(mean.column), "", [mean.value]);
        }
        for (&column, &limits) in &self.limits {
            rows.add(LIMIT_PART, names.covariates.name(column), "", limits);
        }
    }

    fn readable(&self, batch: &Batch) -> Result<Option<Rows<Feature>>> {
        Ok(Some(self.rows(batch, |as_given| as_given)))
    }

    fn imputation_means(&self) -> &[Feature] {
        &self.measurement_means
    }
}

#[derive(Clone, Copy)]
struct Totals {
    samples: f64,
    cases: f64,
}

/// The values that the training samples have in one column.
#[derive(Clone, Copy)]
struct ColumnSummary {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
    case_count: f64,
    sum_among_cases: f64,
    least: f64,
    greatest: f64,
    ones: f64,
    twos: f64,
    has_fractions: bool,
    has_zeros: bool,
}

impl ColumnSummary {
    const EMPTY: Self = Self {
        count: 0.0,
        sum: 0.0,
        sum_of_squares: 0.0,
        case_count: 0.0,
        sum_among_cases: 0.0,
        least: f64::INFINITY,
        greatest: f64::NEG_INFINITY,
        ones: 0.0,
        twos: 0.0,
        has_fractions: false,
        has_zeros: false,
    };

    fn add(&mut self, value: f64, is_case: bool) {
        self.count += 1.0;
        self.sum += value;
        self.sum_of_squares += value * value;
        self.case_count += f64::from(is_case);
        self.sum_among_cases += f64::from(is_case) * value;
        self.least = self.least.min(value);
        self.greatest = self.greatest.max(value);
        self.ones += f64::from(value == 1.0);
        self.twos += f64::from(value == 2.0);
        self.has_zeros |= value == 0.0;
        self.has_fractions |= value as i64 as f64 != value;
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn variance(&self) -> f64 {
        self.sum_of_squares / self.count - self.mean().powi(2)
    }

    fn is_measurement(&self, totals: Totals, most_columns: MostColumns) -> bool {
        // Where nearly all samples lack a column, the fit learns their score from the zero that they get.
        let is_rare = self.count <= 0.05 * totals.samples;
        let is_indicator = self.ones == self.count;
        if is_rare || is_indicator || self.sum_of_squares == 0.0 {
            return false;
        }
        // A table that writes some zeros does not leave others out. Negative values are measurements too, unless they
        // are as sparse as a hashed or projected feature is.
        let may_be_sparse = most_columns == MostColumns::Counts && self.count <= totals.samples / 2.0;
        if self.has_zeros || (self.least < 0.0 && !may_be_sparse) {
            return true;
        }
        if self.is_small_count(totals) {
            return self.is_grade(totals);
        }
        match most_columns {
            MostColumns::Measurements => true,
            MostColumns::Counts => !self.is_made_from_counts(totals),
        }
    }

    /// Whether the values are small whole numbers from 1, and about as many samples lack them as would have a count of 0.
    /// Chao's estimate gives that number from the ones and the twos.
    fn is_small_count(&self, totals: Totals) -> bool {
        let expected_zeros = self.ones * self.ones / (2.0 * (self.twos + 1.0));
        let is_small = !self.has_fractions && self.least == 1.0 && self.mean() <= 15.0;
        is_small && totals.samples - self.count + 1.0 >= expected_zeros.min(totals.samples) / 8.0
    }

    /// A grade from 1 with some gaps, such as a cancer's stage, looks like a count. But those who lack it have ordinary
    /// outcomes, and not the outcomes that the trend would give to a zero. This is a likelihood ratio test of the two.
    fn is_grade(&self, totals: Totals) -> bool {
        const LEAST_LOG_RATIO: f64 = 2.0;
        let lacking = totals.samples - self.count;
        if self.greatest > 10.0 || lacking > totals.samples / 4.0 {
            return false;
        }
        let rate = self.case_count / self.count;
        let log_odds_at_mean = (rate / (1.0 - rate)).ln();
        let covariance_with_label = self.sum_among_cases / self.count - rate * self.mean();
        let slope = covariance_with_label / (self.variance() * rate * (1.0 - rate));
        let lacking_cases = totals.cases - self.case_count;
        let loss = |log_odds: f64| {
            lacking_cases * log_loss(log_odds, true) + (lacking - lacking_cases) * log_loss(log_odds, false)
        };
        loss(log_odds_at_mean - slope * self.mean()) - loss(log_odds_at_mean) > LEAST_LOG_RATIO
    }

    /// Whether the values look like counts, their square roots or their logarithms, or like amounts that reach down to zero.
    fn is_made_from_counts(&self, totals: Totals) -> bool {
        // Hardly anything but the logarithm of one plus a count starts at ln 2, however few samples lack it.
        if (self.least - LN_2).abs() < 1e-6 {
            return true;
        }
        let is_from_one = (self.least - 1.0).abs() < 1e-6;
        let is_often_absent = self.count < 0.95 * totals.samples;
        let is_widely_spread = self.mean().powi(2) < 4.0 * self.variance();
        let is_like_shares = self.mean() <= 1.0 && self.least < 0.5 * self.mean();
        (is_often_absent && (is_from_one || is_widely_spread || is_like_shares)) || (is_from_one && is_widely_spread)
    }
}
