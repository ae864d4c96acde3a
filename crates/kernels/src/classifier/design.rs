//! Features on a common scale, so that the penalty does not depend on their units.

use super::{Feature, Linear, Options};
use crate::{Control, Result, Rows};

#[derive(Clone, Copy)]
pub struct Cell {
    pub column: u32,
    pub value: f32,
}

pub struct Design {
    pub rows: Rows<Cell>,
    /// A cell is `(value - shift) × factor`.
    shifts: Vec<f64>,
    factors: Vec<f64>,
}

impl Design {
    /// A feature with no given factor is divided by `sd / √(share of samples that have it)`. That is its standard deviation if all
    /// have it, and its typical size if few do, so a rare code is not inflated.
    pub fn new(features: &Rows<Feature>, given: &[Option<f64>], control: &dyn Control) -> Result<Self> {
        let columns = given.len();
        let samples = features.len() as f64;
        let (mut counts, mut means) = (vec![0.0; columns], vec![0.0; columns]);
        for feature in features.items() {
            counts[feature.column as usize] += 1.0;
            means[feature.column as usize] += feature.value;
        }
        means.iter_mut().for_each(|mean| *mean /= samples);
        let mut squares: Vec<f64> = (0..columns).map(|j| (samples - counts[j]) * means[j] * means[j]).collect();
        for feature in features.items() {
            squares[feature.column as usize] += (feature.value - means[feature.column as usize]).powi(2);
        }
        let factor = |j: usize| match (squares[j] / counts[j]).sqrt() {
            // A constant's spread is rounding, and must not be blown up into a feature.
            spread if counts[j] == 0.0 || spread <= 1e-9 * means[j].abs() => 0.0,
            spread => given[j].unwrap_or(1.0 / spread),
        };
        let factors: Vec<_> = (0..columns).map(factor).collect();
        // Centring leaves the answer as it is and speeds the solvers, but fills a column, so only full ones get it.
        let is_full = |j: usize| counts[j] > samples / 2.0;
        let full: Vec<_> = (0..columns).filter(|&j| is_full(j)).collect();
        let shifts: Vec<_> = (0..columns).map(|j| if is_full(j) { means[j] } else { 0.0 }).collect();

        let cells = (0..columns).map(|j| if is_full(j) { samples } else { counts[j] }).sum::<f64>() as usize;
        control.reserve(cells * size_of::<Cell>())?;
        let mut rows = Rows::with_capacity(features.len(), cells);
        let cell = |j: usize, value: f64| Cell { column: j as u32, value: ((value - shifts[j]) * factors[j]) as f32 };
        let mut values = vec![0.0; columns];
        for row in features.iter() {
            for feature in row {
                match feature.column as usize {
                    j if is_full(j) => values[j] = feature.value,
                    j => rows.push(cell(j, feature.value)),
                }
            }
            rows.push_row(full.iter().map(|&j| cell(j, std::mem::take(&mut values[j]))));
        }
        Ok(Self { rows, shifts, factors })
    }

    /// Rows that are on the right scale already.
    pub fn scaled(rows: Rows<Cell>, columns: usize) -> Self {
        Self { rows, shifts: vec![0.0; columns], factors: vec![1.0; columns] }
    }

    pub fn columns(&self) -> usize {
        self.factors.len()
    }

    pub fn scores(&self, linear: &Linear, samples: &[usize]) -> Vec<f64> {
        samples.iter().map(|&sample| linear.intercept + dot(&self.rows[sample], &linear.weights)).collect()
    }

    pub fn in_own_units(&self, linear: &Linear) -> Linear {
        let weights: Vec<_> = linear.weights.iter().zip(&self.factors).map(|(w, factor)| w * factor + 0.0).collect();
        let shift: f64 = weights.iter().zip(&self.shifts).map(|(weight, shift)| weight * shift).sum();
        Linear { weights, intercept: linear.intercept - shift }
    }
}

#[inline]
pub fn dot(row: &[Cell], weights: &[f64]) -> f64 {
    // Four sums run side by side, where one would wait on each addition.
    let term = |cell: &Cell| f64::from(cell.value) * weights[cell.column as usize];
    let (fours, rest) = row.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for cells in fours {
        sums.iter_mut().zip(cells).for_each(|(sum, cell)| *sum += term(cell));
    }
    sums.iter().sum::<f64>() + rest.iter().map(term).sum::<f64>()
}

#[inline]
pub fn add_scaled(sums: &mut [f64], row: &[Cell], factor: f64) {
    row.iter().for_each(|cell| sums[cell.column as usize] += factor * f64::from(cell.value));
}

/// The samples that one solver trains on.
pub struct Problem<'a> {
    pub design: &'a Design,
    /// Of every sample in the design.
    pub labels: &'a [bool],
    pub samples: Vec<usize>,
    /// Of every sample in the design, for the logistic loss. All are 1 if there are none.
    pub weights: Option<&'a [f64]>,
    pub positive_share: f64,
    pub options: &'a Options,
    pub control: &'a dyn Control,
}

impl<'a> Problem<'a> {
    pub fn new(
        design: &'a Design,
        labels: &'a [bool],
        samples: Vec<usize>,
        options: &'a Options,
        control: &'a dyn Control,
    ) -> Self {
        let positive_share = samples.iter().filter(|&&sample| labels[sample]).count() as f64 / samples.len() as f64;
        Self { design, labels, samples, weights: None, positive_share, options, control }
    }

    pub fn weights(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().map(|&sample| self.weights.map_or(1.0, |weights| weights[sample]))
    }

    pub fn rows(&self) -> impl Iterator<Item = (&'a [Cell], bool)> {
        self.samples.iter().map(|&sample| (&self.design.rows[sample], self.labels[sample]))
    }
}
