//! The feature matrix by column, with each value replaced by the number of its bin.

use std::ops::Range;

use rayon::prelude::*;

use crate::features::FeatureMatrix;
use crate::statistics::cut_points;
use crate::{Control, Error, Result};

/// A cell is its row, followed by this many bits for its bin.
pub const BIN_BITS: u32 = 5;
/// The number of bins, of which the last is for missing values.
pub const BINS: usize = 1 << BIN_BITS;
pub const MISSING_BIN: usize = BINS - 1;
/// A column with fewer cells than this cannot make a reliable split.
const MIN_CELLS: usize = 5;
/// Cut points are learned from about this many of a column's values at most.
const MAX_VALUES_FOR_CUTS: usize = 1000;

pub struct BinnedColumn {
    /// The column's position in the feature matrix.
    pub position: u32,
    /// A value is in bin `b` if it is above `cuts[b - 1]`, and not above `cuts[b]`.
    pub cuts: Vec<f64>,
    /// The bin of the rows that have no cell.
    pub absent_bin: usize,
    /// They are in order of row.
    pub cells: Vec<u32>,
}

#[inline]
pub fn row_and_bin(cell: u32) -> (usize, usize) {
    ((cell >> BIN_BITS) as usize, cell as usize % BINS)
}

impl BinnedColumn {
    /// The cells before some rows, and those after them.
    pub fn cells_outside(&self, rows: &Range<usize>) -> [&[u32]; 2] {
        let cells_before = |row: usize| self.cells.partition_point(|&cell| row_and_bin(cell).0 < row);
        [&self.cells[..cells_before(rows.start)], &self.cells[cells_before(rows.end)..]]
    }
}

/// Bins the columns that could split the samples. Row `r` of the result is the sample `order[r]`.
pub fn bin_columns(matrix: &FeatureMatrix, order: &[usize], control: &dyn Control) -> Result<Vec<BinnedColumn>> {
    const MAX_ROWS: usize = 1 << (u32::BITS - BIN_BITS);
    if order.len() > MAX_ROWS {
        return Err(Error::Invalid(format!("trees take at most {MAX_ROWS} samples")));
    }
    let cell_count = matrix.rows.items().len();
    control.reserve(cell_count * size_of::<u32>())?;
    let mut cell_counts = vec![0_usize; matrix.absent_values.len()];
    matrix.rows.items().iter().for_each(|cell| cell_counts[cell.column as usize] += 1);

    // Each column takes every so many of its values.
    let strides: Vec<_> = cell_counts.iter().map(|count| count.div_ceil(MAX_VALUES_FOR_CUTS)).collect();
    let mut until_next = vec![0; cell_counts.len()];
    let mut sampled_values = vec![Vec::new(); cell_counts.len()];
    for cell in matrix.rows.items() {
        let column = cell.column as usize;
        if until_next[column] == 0 {
            until_next[column] = strides[column];
            sampled_values[column].push(cell.value);
        }
        until_next[column] -= 1;
    }
    let new_column = |(position, values): (usize, Vec<f64>)| {
        let absent_value = matrix.absent_values[position];
        let cuts = if cell_counts[position] < MIN_CELLS { Vec::new() } else { cuts_of(values, absent_value) };
        let cells = Vec::with_capacity(if cuts.is_empty() { 0 } else { cell_counts[position] });
        BinnedColumn { position: position as u32, absent_bin: bin_of(absent_value, &cuts), cuts, cells }
    };
    let mut columns: Vec<_> = sampled_values.into_par_iter().enumerate().map(new_column).collect();

    for (wave_number, samples) in order.chunks(4096).enumerate() {
        control.checkpoint()?;
        let bins_of = |&sample: &usize| -> Vec<u8> {
            matrix.rows[sample]
                .iter()
                .map(|cell| bin_of(cell.value, &columns[cell.column as usize].cuts) as u8)
                .collect()
        };
        let bins: Vec<_> = samples.par_iter().map(bins_of).collect();
        for (row, (&sample, bins)) in (wave_number as u32 * 4096..).zip(samples.iter().zip(bins)) {
            for (cell, bin) in matrix.rows[sample].iter().zip(bins) {
                let column = &mut columns[cell.column as usize];
                if !column.cuts.is_empty() {
                    column.cells.push(row << BIN_BITS | u32::from(bin));
                }
            }
        }
    }
    columns.retain(|column| !column.cuts.is_empty());
    Ok(columns)
}

fn cuts_of(mut values: Vec<f64>, absent_value: f64) -> Vec<f64> {
    values.retain(|value| !value.is_nan());
    values.sort_unstable_by(f64::total_cmp);
    // Two cut points are kept back, so that zero can have a bin of its own.
    let mut cuts = cut_points(&values, MISSING_BIN - 2);
    if absent_value == 0.0 {
        let (negative, positive) = values.split_at(values.partition_point(|&value| value < 0.0));
        cuts.extend([negative.last(), positive.first()].into_iter().flatten().map(|nearest| nearest / 2.0));
        cuts.sort_unstable_by(f64::total_cmp);
    }
    cuts
}

#[inline]
fn bin_of(value: f64, cuts: &[f64]) -> usize {
    if value.is_nan() { MISSING_BIN } else { cuts.partition_point(|&cut| cut < value) }
}
