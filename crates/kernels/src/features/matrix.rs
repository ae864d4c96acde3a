//! The training samples' features from several transforms, side by side.

use std::ops::Range;

use super::Batch;
use super::featurizer::{BlockId, Fitted, Scaling};
use crate::classifier::Feature;
use crate::cohort::Cohort;
use crate::{Control, Result, Rows, in_waves};

pub struct FeatureMatrix {
    /// A sparse row for each sample. A column with no cell is zero, and a cell of NaN is a missing value.
    pub rows: Rows<Feature>,
    /// The columns that each transform made.
    pub blocks: Vec<(BlockId, Range<usize>)>,
    /// There is one for each column.
    pub scalings: Vec<Scaling>,
    /// For each column, what having no cell stands for. It is zero, except in blocks that only trees take.
    pub absent_values: Vec<f64>,
    /// The training mean of each column that can be missing, in order of column.
    pub imputation_means: Vec<Feature>,
}

impl FeatureMatrix {
    /// `rows` are what the one transform makes of the training samples.
    pub fn of_one_block(rows: Rows<Feature>, id: BlockId, fitted: &Fitted) -> Self {
        Self {
            rows,
            blocks: vec![(id, 0..fitted.scalings.len())],
            scalings: fitted.scalings.clone(),
            absent_values: vec![fitted.transform.absent_value(); fitted.scalings.len()],
            imputation_means: fitted.transform.imputation_means().to_vec(),
        }
    }

    /// Builds the rows a batch at a time, so that no block is held twice.
    pub fn build(cohort: &Cohort, fitted_blocks: &[(BlockId, &Fitted)], control: &dyn Control) -> Result<Self> {
        let event_count = cohort.records.events.items().len();
        let cell_count = fitted_blocks.iter().map(|(_, fitted)| fitted.cell_count.unwrap_or(event_count)).sum();
        let mut rows = Rows::with_capacity(cohort.sample_count(), cell_count);
        let mut blocks = Vec::new();
        let mut scalings = Vec::new();
        let mut absent_values = Vec::new();
        let mut imputation_means = Vec::new();
        for &(id, fitted) in fitted_blocks {
            let first_column = scalings.len();
            scalings.extend(&fitted.scalings);
            absent_values.resize(scalings.len(), fitted.transform.absent_value());
            blocks.push((id, first_column..scalings.len()));
            imputation_means.extend(shifted(fitted.transform.imputation_means(), first_column));
        }

        let rows_of_batch = |samples: &Range<usize>| {
            let batch = Batch::new(cohort, samples.clone());
            let mut parts = Vec::new();
            for ((_, fitted), (_, columns)) in
                fitted_blocks.iter().zip(&blocks).filter(|(_, (_, columns))| !columns.is_empty())
            {
                let part = match &fitted.training_rows {
                    Some(rows) => rows.select(&samples.clone().collect::<Vec<_>>()),
                    None => fitted.transform.transform(&batch)?,
                };
                parts.push((columns.start, part));
            }
            Result::<_>::Ok(side_by_side(parts, samples.len()))
        };
        in_waves(&cohort.batches(), control, rows_of_batch, |wave| {
            for part in wave {
                control.reserve(size_of_val(part.items()))?;
                rows.append(&part);
            }
            Ok(())
        })?;
        Ok(Self { rows, blocks, scalings, absent_values, imputation_means })
    }
}

/// Joins blocks of rows, each of which comes with the column at which it starts.
fn side_by_side(mut parts: Vec<(usize, Rows<Feature>)>, sample_count: usize) -> Rows<Feature> {
    if let [(0, _)] = parts[..] {
        return parts.swap_remove(0).1;
    }
    let mut rows = Rows::with_capacity(sample_count, parts.iter().map(|(_, part)| part.items().len()).sum());
    for sample in 0..sample_count {
        for (first_column, part) in &parts {
            shifted(&part[sample], *first_column).for_each(|feature| rows.push(feature));
        }
        rows.end_row();
    }
    rows
}

fn shifted(features: &[Feature], first_column: usize) -> impl Iterator<Item = Feature> {
    features.iter().map(move |&feature| Feature { column: feature.column + first_column as u32, ..feature })
}
