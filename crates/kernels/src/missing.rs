//! Tells a missing measurement from an absent count. A long table spells both as no row.

use crate::classifier::Feature;

/// What an indicator of missingness is multiplied by in a fit. It about standardises one that 6% of samples have.
pub const INDICATOR_FACTOR: f64 = 4.0;

/// Fewer samples than this say nothing reliable about those who lack a measurement.
const FEW_LACKING: f64 = 10.0;
/// This many get an indicator whatever their outcomes. Fewer need an outcome rate three standard errors from the rest's.
const MANY_LACKING: f64 = 100.0;

/// What most columns of a table are, which decides the doubtful ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columns {
    /// Such as age or a lab value.
    Covariates,
    /// Such as counts of codes, or their logarithms.
    Features,
}

/// How a fit fills in the measurements that a sample lacks.
#[derive(Default)]
pub struct Imputation {
    /// The training mean of each column in which no row means a missing value, in order of column.
    pub means: Vec<Feature>,
    /// Those of them that also get an indicator, so that lacking the measurement has a weight of its own.
    pub indicated: Vec<u32>,
}

/// The rows of one column.
#[derive(Clone, Copy, Default)]
struct Summary {
    rows: f64,
    cases: f64,
    sum: f64,
    squares: f64,
    ones: f64,
    twos: f64,
    has_fractions: bool,
    /// Zero or less, which a table that leaves out its zeros would not have.
    has_low_values: bool,
}

impl Imputation {
    /// `rows` has each training sample's features, zeros included.
    pub fn learn<'a>(rows: impl Iterator<Item = &'a [Feature]>, labels: &[bool], width: usize, kind: Columns) -> Self {
        let mut summaries = vec![Summary::default(); width];
        for (row, &label) in rows.zip(labels) {
            row.iter().for_each(|feature| summaries[feature.column as usize].add(feature.value, label));
        }
        let samples = labels.len() as f64;
        let cases = labels.iter().filter(|&&label| label).count() as f64;
        let mut imputation = Self::default();
        for (column, summary) in (0..).zip(summaries).filter(|(_, summary)| summary.is_measurement(samples, kind)) {
            imputation.means.push(Feature { column, value: summary.sum / summary.rows });
            imputation.indicated.extend(summary.needs_indicator(samples, cases).then_some(column));
        }
        imputation
    }
}

/// Those of `means` that `row` lacks. Both are in order of column.
pub fn lacking<'a>(row: &'a [Feature], means: &'a [Feature]) -> impl Iterator<Item = Feature> + Clone + 'a {
    means.iter().copied().filter(|mean| row.binary_search_by_key(&{ mean.column }, |feature| feature.column).is_err())
}

impl Summary {
    fn add(&mut self, value: f64, is_case: bool) {
        self.rows += 1.0;
        self.cases += f64::from(is_case);
        self.sum += value;
        self.squares += value * value;
        self.ones += f64::from(value == 1.0);
        self.twos += f64::from(value == 2.0);
        self.has_fractions |= value.fract() != 0.0;
        self.has_low_values |= value <= 0.0;
    }

    fn is_measurement(&self, samples: f64, kind: Columns) -> bool {
        // Where nearly all samples lack a column, the fit learns their score from the zero that they get.
        let least_share = if kind == Columns::Covariates { 0.05 } else { 0.5 };
        if self.rows <= least_share * samples || self.squares == 0.0 {
            return false;
        }
        let mean = self.sum / self.rows;
        let variance = self.squares / self.rows - mean * mean;
        let is_zero_usual = kind == Columns::Features && mean * mean < 4.0 * variance;
        self.has_low_values || !(is_zero_usual || self.is_count(samples))
    }

    /// Whether the values are small counts from 1, and about as many samples lack them as would have a count of 0. That
    /// number is Chao's estimate, which tells a count from a category coded 1, 2, 3 with a few gaps.
    fn is_count(&self, samples: f64) -> bool {
        let expected_zeros = self.ones * self.ones / (2.0 * (self.twos + 1.0));
        let is_small = !self.has_fractions && self.ones > 0.0 && self.sum <= 15.0 * self.rows;
        self.ones == self.rows || (is_small && samples - self.rows + 1.0 >= expected_zeros.min(samples) / 8.0)
    }

    fn needs_indicator(&self, samples: f64, cases: f64) -> bool {
        let lacking = samples - self.rows;
        let rate = cases / samples;
        let excess = (cases - self.cases) / lacking - self.cases / self.rows;
        let variance = rate * (1.0 - rate) * (1.0 / lacking + 1.0 / self.rows);
        lacking >= MANY_LACKING || (lacking >= FEW_LACKING && excess * excess >= 9.0 * variance)
    }
}
