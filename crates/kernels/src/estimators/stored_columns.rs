//! How a stored row says which column of which block it is about.
//!
//! The row's first two numbers are the family of the block, and a number. For a column of a code, an edge or a covariate, the key
//! and text have the names, and the number is the block's variant. For a named column, the number is that of the column.

use std::collections::BTreeMap;

use crate::Result;
use crate::features::featurizer::{BlockId, Columns};
use crate::stored::{ModelRows, Names, Row, damaged};

/// What the columns of each block of a model stand for.
pub struct Layout<'a> {
    pub blocks: BTreeMap<BlockId, Columns<'a>>,
    pub names: &'a Names<'a>,
}

impl Layout<'_> {
    pub fn width(&self, block: BlockId) -> usize {
        match &self.blocks[&block] {
            Columns::Codes => self.names.codes.count(),
            Columns::Covariates => self.names.covariates.count(),
            Columns::Edges(edges) => edges.len(),
            Columns::Named(names) | Columns::Summaries(names) => names.len(),
        }
    }

    /// Adds a row about one column to `part`. Its third number is `value`.
    pub fn store(&self, rows: &mut ModelRows, part: &str, block: BlockId, column: u32, value: f64) {
        let Names { codes, covariates, .. } = self.names;
        let variant = u32::from(block.variant);
        let (number, key, text) = match &self.blocks[&block] {
            Columns::Codes => (variant, codes.name(column), ""),
            Columns::Covariates => (variant, covariates.name(column), ""),
            Columns::Edges(edges) => {
                let (source, target) = edges[column as usize];
                (variant, codes.name(source), codes.name(target))
            }
            Columns::Named(_) | Columns::Summaries(_) => (column, "", ""),
        };
        rows.add(part, key, text, [f64::from(block.family), f64::from(number), value]);
    }

    /// The block and the column that a row from [`Self::store`] is about.
    pub fn find(&self, row: &Row) -> Result<(BlockId, u32)> {
        let family = row.numbers[0] as u8;
        let number = row.numbers[1] as u32;
        let is_its_block = |(id, columns): &(&BlockId, &Columns)| {
            id.family == family
                && (u32::from(id.variant) == number || matches!(columns, Columns::Named(_) | Columns::Summaries(_)))
        };
        let (&block, columns) = self.blocks.iter().find(is_its_block).ok_or_else(|| damaged(&row.part))?;
        let code = |name: &str| self.names.codes.number(name, &row.part);
        let column = match columns {
            Columns::Codes => code(&row.key)?,
            Columns::Covariates => self.names.covariates.number(&row.key, &row.part)?,
            Columns::Edges(edges) => {
                edges.binary_search(&(code(&row.key)?, code(&row.text)?)).map_err(|_| damaged(&row.part))? as u32
            }
            Columns::Named(_) | Columns::Summaries(_) => number,
        };
        if column as usize >= self.width(block) {
            return Err(damaged(&row.part));
        }
        Ok((block, column))
    }
}
