//! All that a solver is given.

use super::Loss;
use super::design::Design;
use crate::Control;

pub struct Problem<'a> {
    pub design: &'a Design,
    pub labels: &'a [bool],
    /// All are 1 if there are none.
    weights: Option<&'a [f64]>,
    pub total_weight: f64,
    /// Of each column.
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    pub loss: Loss,
    pub l1_ratio: f64,
    pub control: &'a dyn Control,
}

impl<'a> Problem<'a> {
    pub fn new(
        design: &'a Design,
        labels: &'a [bool],
        weights: Option<&'a [f64]>,
        loss: Loss,
        l1_ratio: f64,
        control: &'a dyn Control,
    ) -> Self {
        let total_weight = weights.map_or(labels.len() as f64, |weights| weights.iter().sum());
        let mut moments = vec![(0.0, 0.0); design.columns()];
        for (sample, row) in design.tiles.iter().flat_map(|tile| tile.iter().enumerate()) {
            let share = weights.map_or(1.0, |weights| weights[sample]) / total_weight;
            for cell in row {
                let ((mean, square), value) = (&mut moments[cell.column as usize], f64::from(cell.value));
                (*mean, *square) = (*mean + share * value, *square + share * value * value);
            }
        }
        let (means, variances) = moments.iter().map(|(mean, square)| (mean, (square - mean * mean).max(0.0))).unzip();
        Self { design, labels, weights, total_weight, means, variances, loss, l1_ratio, control }
    }

    pub fn weight(&self, sample: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[sample])
    }

    /// The mean of a row's squared length.
    pub fn row_squares(&self) -> f64 {
        self.means.iter().zip(&self.variances).map(|(mean, variance)| mean * mean + variance).sum()
    }

    pub fn suits_dual(&self) -> bool {
        suits_dual(self.loss, self.l1_ratio, self.design.columns(), self.labels.len())
    }
}

/// With more features than samples the dual is the smaller problem, and a large `c` does not slow it.
pub fn suits_dual(loss: Loss, l1_ratio: f64, columns: usize, samples: usize) -> bool {
    loss == Loss::Hinge && l1_ratio == 0.0 && columns > samples
}
