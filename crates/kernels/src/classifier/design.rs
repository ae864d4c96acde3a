//! The design matrix that the solvers read: the features on a common scale, so that the penalty does not depend on
//! their units, and laid out for the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::linear::{Feature, Linear};
use crate::{Control, Result, Rows, in_waves};

/// The weights of this many columns fit in cache, so a narrower tile would gain nothing.
const MIN_TILE_COLUMNS: usize = 1 << 15;

/// One stored entry in a row of the design matrix.
#[derive(Clone, Copy)]
pub struct Cell {
    pub column: u32,
    pub value: f32,
}

/// The design matrix, with a row for each sample and a column for each feature.
pub struct Design {
    /// The matrix, cut into ranges of columns whose weights fit in cache. There is at least one tile, and each has
    /// a row for every sample.
    pub tiles: Vec<Rows<Cell>>,
    /// How each feature was turned into a column.
    mappings: Vec<ColumnMapping>,
}

/// Where a feature goes in the matrix. Its cells hold `(value - shift) × factor`.
#[derive(Clone, Copy)]
struct ColumnMapping {
    column: u32,
    shift: f64,
    factor: f64,
    /// Whether every row has a cell in this column.
    is_dense: bool,
}

impl ColumnMapping {
    #[inline]
    fn cell(&self, value: f64) -> Cell {
        Cell { column: self.column, value: ((value - self.shift) * self.factor) as f32 }
    }
}

/// The statistics of one feature. A sample that lacks the feature counts as a zero.
struct FeatureMoments {
    /// The number of samples that have the feature.
    count: f64,
    mean: f64,
    /// The sum of squared deviations from the mean.
    squared_deviations: f64,
}

fn feature_moments(features: &Rows<Feature>, columns: usize) -> Vec<FeatureMoments> {
    // The sums are of deviations from each feature's first value, so that a large mean cannot swamp a small spread.
    let mut sums = vec![[0.0; 4]; columns];
    for feature in features.items() {
        let [count, first, sum, squares] = &mut sums[feature.column as usize];
        *first = if *count == 0.0 { feature.value } else { *first };
        let deviation = feature.value - *first;
        *count += 1.0;
        *sum += deviation;
        *squares += deviation * deviation;
    }
    let sample_count = features.len() as f64;
    let moments = |[count, first, sum, squares]: [f64; 4]| {
        let zeros = sample_count - count;
        let sum = sum - zeros * first;
        let squares = squares + zeros * first * first;
        let squared_deviations = (squares - sum * sum / sample_count).max(0.0);
        FeatureMoments { count, mean: first + sum / sample_count, squared_deviations }
    };
    sums.into_iter().map(moments).collect()
}

impl Design {
    /// Multiplies each feature by its entry in `factors`. Unless `is_tiled`, the matrix has a single tile.
    ///
    /// A feature with no factor is divided by `sd / √(share of samples that have it)`. That is its standard deviation
    /// if all samples have it, and its typical size if few do, so a rare code is not inflated.
    pub fn new(
        features: &Rows<Feature>,
        factors: &[Option<f64>],
        is_tiled: bool,
        control: &dyn Control,
    ) -> Result<Self> {
        let columns = factors.len();
        let sample_count = features.len() as f64;
        let moments = feature_moments(features, columns);
        let mapping_of = |feature: usize| {
            let FeatureMoments { count, mean, squared_deviations } = moments[feature];
            let spread = (squared_deviations / count).sqrt();
            // A constant's spread is only rounding error, which must not be scaled up into a feature.
            let is_constant = count == 0.0 || spread <= 1e-9 * mean.abs();
            let factor = if is_constant { 0.0 } else { factors[feature].unwrap_or(1.0 / spread) };
            // Centring speeds the solvers without changing the solution. It also fills the column, so it is kept for
            // features that most samples have.
            let is_dense = count > sample_count / 2.0;
            ColumnMapping { column: 0, shift: if is_dense { mean } else { 0.0 }, factor, is_dense }
        };
        let mut mappings: Vec<_> = (0..columns).map(mapping_of).collect();
        // The commonest features get the first columns, so that their weights share the cache.
        let mut commonest_first: Vec<_> = (0..columns).collect();
        commonest_first.par_sort_by(|&a, &b| moments[b].count.total_cmp(&moments[a].count));
        for (column, &feature) in (0..).zip(&commonest_first) {
            mappings[feature].column = column;
        }
        let in_column_order = commonest_first.iter().map(|&feature| &mappings[feature]);
        let row_of_zeros: Vec<_> =
            in_column_order.take_while(|mapping| mapping.is_dense).map(|mapping| mapping.cell(0.0)).collect();

        let cells_of =
            |feature: usize| if mappings[feature].is_dense { features.len() } else { moments[feature].count as usize };
        let cell_count: usize = (0..columns).map(cells_of).sum();
        // Each tile costs a pass over the samples, so a sample should have a few cells in each.
        let max_tiles = if is_tiled { (cell_count / (4 * features.len())).max(1) } else { 1 };
        let tile_width = columns.div_ceil(max_tiles).max(MIN_TILE_COLUMNS).next_power_of_two();
        let tile_count = columns.div_ceil(tile_width).max(1);
        control.reserve(cell_count * size_of::<Cell>() + tile_count * features.len() * size_of::<usize>())?;
        let empty_tile = |tile: usize| {
            let tile_features = commonest_first.iter().skip(tile * tile_width).take(tile_width);
            Rows::with_capacity(features.len(), tile_features.map(|&feature| cells_of(feature)).sum())
        };
        let mut tiles: Vec<_> = (0..tile_count).map(empty_tile).collect();

        // Each task converts a range of samples, and gives its part of every tile.
        let convert = |samples: &Range<usize>| {
            let mut parts = vec![Rows::default(); tile_count];
            let mut row = Vec::new();
            for sample in samples.clone() {
                row.clone_from(&row_of_zeros);
                for feature in &features[sample] {
                    match &mappings[feature.column as usize] {
                        mapping if mapping.is_dense => row[mapping.column as usize] = mapping.cell(feature.value),
                        mapping => row.push(mapping.cell(feature.value)),
                    }
                }
                if let [only_part] = &mut parts[..] {
                    only_part.push_row(row.iter().copied());
                    continue;
                }
                row.iter().for_each(|&cell| parts[cell.column as usize >> tile_width.ilog2()].push(cell));
                parts.iter_mut().for_each(Rows::end_row);
            }
            Result::<_>::Ok(parts)
        };
        in_waves(&features.chunks(1 << 15), control, convert, |wave| {
            let append =
                |(index, tile): (usize, &mut Rows<_>)| wave.iter().for_each(|parts| tile.append(&parts[index]));
            tiles.par_iter_mut().enumerate().for_each(append);
            Ok(())
        })?;
        Ok(Self { tiles, mappings })
    }

    /// Wraps rows that are already on the right scale.
    pub fn from_scaled_rows(rows: Rows<Cell>, columns: usize) -> Self {
        let identity = |column| ColumnMapping { column, shift: 0.0, factor: 1.0, is_dense: false };
        Self { tiles: vec![rows], mappings: (0..columns as u32).map(identity).collect() }
    }

    pub fn columns(&self) -> usize {
        self.mappings.len()
    }

    pub fn cells(&self) -> usize {
        self.tiles.iter().map(|tile| tile.items().len()).sum()
    }

    /// Converts a model of the matrix's columns into the same model of the original features.
    pub fn in_original_units(&self, linear: &Linear) -> Linear {
        // Adding zero turns -0 into 0.
        let weight_of = |mapping: &ColumnMapping| linear.weights[mapping.column as usize] * mapping.factor + 0.0;
        let weights: Vec<_> = self.mappings.iter().map(weight_of).collect();
        let shift: f64 = weights.iter().zip(&self.mappings).map(|(weight, mapping)| weight * mapping.shift).sum();
        Linear { weights, intercept: linear.intercept - shift }
    }
}
