//! What both solvers are given, and what they report back.

use super::design::Design;
use super::options::Loss;
use crate::Control;

/// How precisely to solve a problem.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Precise enough to compare values of `c`.
    Trial,
    /// Precise enough for the model that is kept.
    Final,
}

/// How a solver's run ended.
pub struct Convergence {
    pub iterations: usize,
    pub converged: bool,
}

/// The data and the objective of a fit. Only `c` is left out, because tuning varies it.
pub struct Problem<'a> {
    pub design: &'a Design,
    pub labels: &'a [bool],
    /// The samples' weights. `None` gives each sample a weight of 1.
    weights: Option<&'a [f64]>,
    pub total_weight: f64,
    /// The means and variances use the samples' weights.
    pub column_means: Vec<f64>,
    pub column_variances: Vec<f64>,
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
                let (mean, mean_square) = &mut moments[cell.column as usize];
                let value = f64::from(cell.value);
                *mean += share * value;
                *mean_square += share * value * value;
            }
        }
        let (column_means, column_variances) =
            moments.iter().map(|(mean, mean_square)| (mean, (mean_square - mean * mean).max(0.0))).unzip();
        Self { design, labels, weights, total_weight, column_means, column_variances, loss, l1_ratio, control }
    }

    pub fn weight(&self, sample: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[sample])
    }

    pub fn mean_squared_row_norm(&self) -> f64 {
        self.column_means.iter().zip(&self.column_variances).map(|(mean, variance)| mean * mean + variance).sum()
    }

    pub fn suits_dual(&self) -> bool {
        suits_dual(self.loss, self.l1_ratio, self.design.columns(), self.labels.len())
    }
}

/// Returns whether to use the dual solver, which handles only the hinge with no L1 penalty. With more features than
/// samples the dual is the smaller problem, and a large `c` does not slow it.
pub fn suits_dual(loss: Loss, l1_ratio: f64, columns: usize, samples: usize) -> bool {
    loss == Loss::Hinge && l1_ratio == 0.0 && columns > samples
}
