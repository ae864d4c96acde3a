//! A linear model as rows of one part of a stored model.
//!
//! A row's numbers are the family of its block, a number, and the weight. For a column of a code, an edge or a covariate, the
//! key and text have the names, and the number is the block's variant. For a named column, the number is that of the column.
//! The intercept has the family 0. The weights of missing values are in a second part, whose name ends in `_missing`.

use std::collections::BTreeMap;

use super::{BlockWeights, LinearModel};
use crate::Result;
use crate::features::featurizer::{BlockId, Columns};
use crate::stored::{ModelRows, Names, Row, damaged};

const INTERCEPT_FAMILY: f64 = 0.0;

/// What the columns of each block of a model stand for.
pub type Layout<'a> = BTreeMap<BlockId, Columns<'a>>;

pub fn store(rows: &mut ModelRows, part: &str, model: &LinearModel, layout: &Layout, names: &Names) {
    rows.add(part, "", "", [INTERCEPT_FAMILY, 0.0, model.intercept]);
    for (id, weights) in &model.blocks {
        let mut add = |part: &str, column: u32, weight: f64| {
            let variant = u32::from(id.variant);
            let (number, key, text) = match &layout[id] {
                Columns::Codes => (variant, names.codes.name(column), ""),
                Columns::Covariates => (variant, names.covariates.name(column), ""),
                Columns::Edges(edges) => {
                    let (source, target) = edges[column as usize];
                    (variant, names.codes.name(source), names.codes.name(target))
                }
                Columns::Named(_) => (column, "", ""),
            };
            rows.add(part, key, text, [f64::from(id.family), f64::from(number), weight]);
        };
        for (column, weight) in (0..).zip(&weights.of_values) {
            weight.iter().for_each(|&weight| add(part, column, weight));
        }
        for (&column, &weight) in &weights.of_missing {
            add(&format!("{part}_missing"), column, weight);
        }
    }
}

/// Gives `None` if the model has no such part.
pub fn load(rows: &ModelRows, part: &str, layout: &Layout, names: &Names) -> Result<Option<LinearModel>> {
    let weight_rows = rows.part(part, 3)?;
    let mut model = LinearModel::default();
    for row in weight_rows {
        if row.numbers[0] == INTERCEPT_FAMILY {
            model.intercept = row.numbers[2];
        } else {
            let (block, column) = find_column(&mut model, row, layout, names)?;
            block.of_values[column as usize] = Some(row.numbers[2]);
        }
    }
    for row in rows.part(&format!("{part}_missing"), 3)? {
        let (block, column) = find_column(&mut model, row, layout, names)?;
        block.of_missing.insert(column, row.numbers[2]);
    }
    Ok((!weight_rows.is_empty()).then_some(model))
}

/// The block of `model` that a row belongs to, which is added if need be, and the row's column in it.
fn find_column<'m>(
    model: &'m mut LinearModel,
    row: &Row,
    layout: &Layout,
    names: &Names,
) -> Result<(&'m mut BlockWeights, u32)> {
    let (family, number) = (row.numbers[0] as u8, row.numbers[1] as u32);
    let is_its_block = |(id, columns): &(&BlockId, &Columns)| {
        id.family == family && (u32::from(id.variant) == number || matches!(columns, Columns::Named(_)))
    };
    let (&id, columns) = layout.iter().find(is_its_block).ok_or_else(|| damaged(&row.part))?;
    let code = |name: &str| names.codes.number(name, &row.part);
    let (column, width) = match columns {
        Columns::Codes => (code(&row.key)?, names.codes.count()),
        Columns::Covariates => (names.covariates.number(&row.key, &row.part)?, names.covariates.count()),
        Columns::Edges(edges) => {
            let position = edges.binary_search(&(code(&row.key)?, code(&row.text)?));
            (position.map_err(|_| damaged(&row.part))? as u32, edges.len())
        }
        Columns::Named(column_names) => (number, column_names.len()),
    };
    if column as usize >= width {
        return Err(damaged(&row.part));
    }
    let no_weights = || BlockWeights { of_values: vec![None; width], ..BlockWeights::default() };
    Ok((model.blocks.entry(id).or_insert_with(no_weights), column))
}
