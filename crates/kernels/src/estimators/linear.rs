//! A logistic regression or a linear SVM on a feature matrix.
//!
//! The solvers take no missing value, so each is replaced by its column's mean. Where enough samples lack a column, an
//! indicator of that is fitted too, so that they are scored as such samples were in training.

use super::linear_model::{BlockWeights, LinearModel, mean_of};
use super::{Estimate, Forest};
use crate::classifier::{self, Feature, Options};
use crate::features::FeatureMatrix;
use crate::features::featurizer::Scaling;
use crate::outcome::Outcome;
use crate::{Control, Result, Rows};

/// Fewer samples than this say nothing reliable about those who lack a measurement.
const FEW_LACKING: f64 = 10.0;
/// This many get an indicator whatever their outcomes. Fewer need an outcome rate three standard errors from the rest's.
const MANY_LACKING: f64 = 100.0;
/// Among standardised columns, an indicator is multiplied by this. It about standardises one that 6% of samples have.
const INDICATOR_FACTOR: f64 = 4.0;

/// What the training samples have in one column.
#[derive(Clone, Copy, Default)]
struct ColumnUse {
    has_cells: bool,
    missing_count: u32,
    missing_case_count: u32,
}

pub fn fit(matrix: FeatureMatrix, outcome: &Outcome, options: &Options, control: &dyn Control) -> Result<Estimate> {
    let FeatureMatrix { mut rows, blocks, scalings, imputation_means, .. } = matrix;
    let width = scalings.len();
    let uses = column_uses(&rows, width, outcome);
    let (sample_count, case_count) = (outcome.sample_count() as f64, outcome.case_count() as f64);
    let indicated: Vec<_> =
        (0..width as u32).filter(|&column| uses[column as usize].needs_indicator(sample_count, case_count)).collect();
    if !indicated.is_empty() {
        let indicator_cells =
            indicated.iter().map(|&column| uses[column as usize].missing_count as usize).sum::<usize>();
        let old_bytes = size_of_val(rows.items());
        control.reserve(old_bytes + indicator_cells * size_of::<Feature>())?;
        rows = with_indicators(&rows, &indicated, width, indicator_cells);
        control.release(old_bytes);
    }
    if uses.iter().any(|column| column.missing_count > 0) {
        rows.for_each_row(|row| {
            for cell in row.iter_mut().filter(|cell| { cell.value }.is_nan()) {
                cell.value = mean_of(cell.column, &imputation_means);
            }
        });
    }

    let factor = |scaling| match scaling {
        Scaling::Standardize => None,
        Scaling::Multiply(factor) => Some(factor),
    };
    let indicator_factors =
        indicated.iter().map(|&column| factor(scalings[column as usize]).or(Some(INDICATOR_FACTOR)));
    let factors: Vec<_> = scalings.iter().copied().map(factor).chain(indicator_factors).collect();
    let report = classifier::fit(&rows, &factors, outcome.targets(), options, control)?;

    let (value_weights, indicator_weights) = report.linear.weights.split_at(width);
    let mut model = LinearModel { intercept: report.linear.intercept, ..LinearModel::default() };
    for (id, columns) in blocks {
        let of_values = columns.clone().map(|column| uses[column].has_cells.then_some(value_weights[column])).collect();
        let in_block =
            indicated.iter().zip(indicator_weights).filter(|&(&column, _)| columns.contains(&(column as usize)));
        let of_missing = in_block.map(|(column, &weight)| (column - columns.start as u32, weight)).collect();
        model.blocks.insert(id, BlockWeights { of_values, of_missing });
    }
    Ok(Estimate { model, forest: Forest::default(), report })
}

fn column_uses(rows: &Rows<Feature>, width: usize, outcome: &Outcome) -> Vec<ColumnUse> {
    let mut uses = vec![ColumnUse::default(); width];
    for (row, &is_case) in rows.iter().zip(&outcome.labels) {
        for &Feature { column, value } in row {
            let column = &mut uses[column as usize];
            column.has_cells = true;
            if value.is_nan() {
                column.missing_count += 1;
                column.missing_case_count += u32::from(is_case);
            }
        }
    }
    uses
}

impl ColumnUse {
    fn needs_indicator(&self, sample_count: f64, case_count: f64) -> bool {
        let lacking = f64::from(self.missing_count);
        let having = sample_count - lacking;
        let lacking_cases = f64::from(self.missing_case_count);
        let rate_difference = lacking_cases / lacking - (case_count - lacking_cases) / having;
        let rate = case_count / sample_count;
        let variance = rate * (1.0 - rate) * (1.0 / lacking + 1.0 / having);
        lacking >= MANY_LACKING || (lacking >= FEW_LACKING && rate_difference.powi(2) >= 9.0 * variance)
    }
}

/// Adds a column after the first `width` for each of the `indicated` ones. It is 1 where that column is missing.
fn with_indicators(rows: &Rows<Feature>, indicated: &[u32], width: usize, indicator_cells: usize) -> Rows<Feature> {
    let mut extended = Rows::with_capacity(rows.len(), rows.items().len() + indicator_cells);
    for row in rows.iter() {
        let missing = row.iter().filter(|cell| { cell.value }.is_nan());
        let positions = missing.filter_map(|cell| indicated.binary_search(&{ cell.column }).ok());
        let indicators = positions.map(|position| Feature { column: (width + position) as u32, value: 1.0 });
        extended.push_row(row.iter().copied().chain(indicators));
    }
    extended
}
