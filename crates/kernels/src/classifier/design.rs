//! Features on a common scale, so that the penalty does not depend on their units.

use std::ops::Range;

use rayon::prelude::*;

use super::{Feature, Linear};
use crate::{Control, Result, Rows, in_waves};

const TILE_COLUMNS: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Cell {
    pub column: u32,
    pub value: f32,
}

pub struct Design {
    /// The rows, cut by column into parts whose weights stay in cache. There is at least one.
    pub tiles: Vec<Rows<Cell>>,
    /// Of each feature.
    places: Vec<Place>,
}

/// A feature's cells are `(value - shift) × factor`.
#[derive(Clone, Copy)]
struct Place {
    column: u32,
    shift: f64,
    factor: f64,
    /// Whether every row has a cell for it.
    is_full: bool,
}

impl Design {
    /// A feature with no given factor is divided by `sd / √(share of samples that have it)`. That is its standard deviation if all
    /// have it, and its typical size if few do, so a rare code is not inflated.
    pub fn new(features: &Rows<Feature>, given: &[Option<f64>], is_tiled: bool, control: &dyn Control) -> Result<Self> {
        let columns = given.len();
        let samples = features.len() as f64;
        // About each feature's first value, which keeps a large mean from swamping a small spread.
        let mut sums = vec![[0.0; 4]; columns];
        for feature in features.items() {
            let [count, first, sum, squares] = &mut sums[feature.column as usize];
            *first = if *count == 0.0 { feature.value } else { *first };
            let own = feature.value - *first;
            (*count, *sum, *squares) = (*count + 1.0, *sum + own, *squares + own * own);
        }
        let summary = |[count, first, sum, squares]: [f64; 4]| {
            let (sum, squares) = (sum - (samples - count) * first, squares + (samples - count) * first * first);
            (count, first + sum / samples, (squares - sum * sum / samples).max(0.0))
        };
        let (counts, means, squares): (Vec<_>, Vec<_>, Vec<_>) = sums.into_iter().map(summary).collect();
        let factor = |j: usize| match (squares[j] / counts[j]).sqrt() {
            // A constant's spread is rounding, and must not be blown up into a feature.
            spread if counts[j] == 0.0 || spread <= 1e-9 * means[j].abs() => 0.0,
            spread => given[j].unwrap_or(1.0 / spread),
        };
        // Centring leaves the answer as it is and speeds the solvers, but fills a column, so only full ones get it.
        let place = |j: usize| {
            let is_full = counts[j] > samples / 2.0;
            Place { column: 0, shift: if is_full { means[j] } else { 0.0 }, factor: factor(j), is_full }
        };
        let mut places: Vec<_> = (0..columns).map(place).collect();
        // The commonest come first, so their weights share the cache.
        let mut order: Vec<_> = (0..columns).collect();
        order.par_sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
        (0..).zip(&order).for_each(|(column, &j)| places[j].column = column);

        let cell =
            |place: &Place, value| Cell { column: place.column, value: ((value - place.shift) * place.factor) as f32 };
        let absent: Vec<_> =
            order.iter().map(|&j| &places[j]).take_while(|own| own.is_full).map(|own| cell(own, 0.0)).collect();
        let length = |j: usize| if places[j].is_full { samples } else { counts[j] } as usize;
        let cells: usize = (0..columns).map(length).sum();
        // A tile costs a visit to every sample, so a sample must have a few cells in each.
        let most_tiles = if is_tiled { (cells / (4 * features.len())).max(1) } else { 1 };
        let width = columns.div_ceil(most_tiles).max(TILE_COLUMNS).next_power_of_two();
        let count = columns.div_ceil(width).max(1);
        control.reserve(cells * size_of::<Cell>() + count * features.len() * size_of::<usize>())?;
        let tile = |at: usize| order.iter().skip(at * width).take(width).map(|&j| length(j)).sum();
        let mut tiles: Vec<_> = (0..count).map(|at| Rows::with_capacity(features.len(), tile(at))).collect();

        let make = |samples: &Range<usize>| {
            let (mut parts, mut row) = (vec![Rows::default(); count], Vec::new());
            for sample in samples.clone() {
                row.clone_from(&absent);
                for feature in &features[sample] {
                    match &places[feature.column as usize] {
                        place if place.is_full => row[place.column as usize] = cell(place, feature.value),
                        place => row.push(cell(place, feature.value)),
                    }
                }
                if let [only] = &mut parts[..] {
                    only.push_row(row.iter().copied());
                    continue;
                }
                row.iter().for_each(|&cell| parts[cell.column as usize >> width.ilog2()].push(cell));
                parts.iter_mut().for_each(Rows::end_row);
            }
            Result::<_>::Ok(parts)
        };
        in_waves(&features.chunks(1 << 15), control, make, |wave| {
            let append = |(at, tile): (usize, &mut Rows<_>)| wave.iter().for_each(|parts| tile.append(&parts[at]));
            tiles.par_iter_mut().enumerate().for_each(append);
            Ok(())
        })?;
        Ok(Self { tiles, places })
    }

    /// Rows that are on the right scale already.
    pub fn scaled(rows: Rows<Cell>, columns: usize) -> Self {
        let place = |column| Place { column, shift: 0.0, factor: 1.0, is_full: false };
        Self { tiles: vec![rows], places: (0..columns as u32).map(place).collect() }
    }

    pub fn columns(&self) -> usize {
        self.places.len()
    }

    pub fn cells(&self) -> usize {
        self.tiles.iter().map(|tile| tile.items().len()).sum()
    }

    pub fn in_own_units(&self, linear: &Linear) -> Linear {
        let weights: Vec<_> =
            self.places.iter().map(|own| linear.weights[own.column as usize] * own.factor + 0.0).collect();
        let shift: f64 = weights.iter().zip(&self.places).map(|(weight, place)| weight * place.shift).sum();
        Linear { weights, intercept: linear.intercept - shift }
    }
}
