//! A linear model as rows of one part of a stored model.
//!
//! There is [a row for each column](super::stored_columns), with its weight. The intercept has the family 0. The weights of
//! missing values are in a second part, whose name ends in `_missing`.

use super::stored_columns::Layout;
use super::{BlockWeights, LinearModel};
use crate::Result;
use crate::stored::{ModelRows, Row};

const INTERCEPT_FAMILY: f64 = 0.0;

pub fn store(rows: &mut ModelRows, part: &str, model: &LinearModel, layout: &Layout) {
    rows.add(part, "", "", [INTERCEPT_FAMILY, 0.0, model.intercept]);
    for (&block, weights) in &model.blocks {
        for (column, weight) in (0..).zip(&weights.of_values) {
            weight.iter().for_each(|&weight| layout.store(rows, part, block, column, weight));
        }
        for (&column, &weight) in &weights.of_missing {
            layout.store(rows, &format!("{part}_missing"), block, column, weight);
        }
    }
}

/// Gives `None` if the model has no such part.
pub fn load(rows: &ModelRows, part: &str, layout: &Layout) -> Result<Option<LinearModel>> {
    let weight_rows = rows.part(part, 3)?;
    let mut model = LinearModel::default();
    for row in weight_rows {
        if row.numbers[0] == INTERCEPT_FAMILY {
            model.intercept = row.numbers[2];
        } else {
            let (block, column) = find_column(&mut model, row, layout)?;
            block.of_values[column as usize] = Some(row.numbers[2]);
        }
    }
    for row in rows.part(&format!("{part}_missing"), 3)? {
        let (block, column) = find_column(&mut model, row, layout)?;
        block.of_missing.insert(column, row.numbers[2]);
    }
    Ok((!weight_rows.is_empty()).then_some(model))
}

/// The block of `model` that a row belongs to, which is added if need be, and the row's column in it.
fn find_column<'m>(model: &'m mut LinearModel, row: &Row, layout: &Layout) -> Result<(&'m mut BlockWeights, u32)> {
    let (block, column) = layout.find(row)?;
    let no_weights = || BlockWeights { of_values: vec![None; layout.width(block)], ..BlockWeights::default() };
    Ok((model.blocks.entry(block).or_insert_with(no_weights), column))
}
