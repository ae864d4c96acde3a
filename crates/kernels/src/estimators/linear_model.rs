//! Log-odds as a linear function of features. A score is the intercept plus one contribution from each feature, so its
//! explanation is exact.

use std::collections::BTreeMap;

use crate::classifier::Feature;
use crate::features::featurizer::BlockId;

#[derive(Clone, Debug, Default)]
pub struct LinearModel {
    pub intercept: f64,
    pub blocks: BTreeMap<BlockId, BlockWeights>,
}

/// The weights of the columns that one transform makes.
#[derive(Clone, Debug, Default)]
pub struct BlockWeights {
    /// There is one for each column. It is `None` for a column that the model has not seen.
    pub of_values: Vec<Option<f64>>,
    /// For some columns, the log-odds that a missing value adds to those of the mean that stands in for it.
    pub of_missing: BTreeMap<u32, f64>,
}

impl LinearModel {
    /// Adds `factor` times the score of `other` to this model's score.
    pub fn add(&mut self, other: &Self, factor: f64) {
        self.intercept += factor * other.intercept;
        for (&id, added) in &other.blocks {
            let block = self.blocks.entry(id).or_default();
            block.of_values.resize(added.of_values.len(), None);
            for (total, weight) in block.of_values.iter_mut().zip(&added.of_values) {
                if let Some(weight) = weight {
                    *total.get_or_insert(0.0) += factor * weight;
                }
            }
            for (&column, weight) in &added.of_missing {
                *block.of_missing.entry(column).or_default() += factor * weight;
            }
        }
    }
}

impl BlockWeights {
    /// Gives `visit` the column and the log-odds of each term of one sample's `row`.
    /// A missing value counts as its column's entry in `imputation_means`.
    #[inline]
    pub fn for_each_contribution(
        &self,
        row: &[Feature],
        imputation_means: &[Feature],
        mut visit: impl FnMut(u32, f64),
    ) {
        for &Feature { column, mut value } in row {
            if value.is_nan() {
                if let Some(&log_odds) = self.of_missing.get(&column) {
                    visit(column, log_odds);
                }
                value = mean_of(column, imputation_means);
            }
            if let Some(weight) = self.of_values[column as usize].filter(|_| value != 0.0) {
                visit(column, value * weight);
            }
        }
    }

    /// The sum of a row's contributions.
    pub fn score(&self, row: &[Feature], imputation_means: &[Feature]) -> f64 {
        let mut total = 0.0;
        self.for_each_contribution(row, imputation_means, |_, log_odds| total += log_odds);
        total
    }
}

/// The value that stands in for a missing one in `column`. The means are in order of column.
pub(super) fn mean_of(column: u32, imputation_means: &[Feature]) -> f64 {
    let position = imputation_means.binary_search_by_key(&column, |mean| mean.column);
    position.map_or(0.0, |position| imputation_means[position].value)
}
