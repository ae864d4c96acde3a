//! Sparse features, and the linear model that scores them.

/// The largest magnitude that a feature may have. The solvers hold features as `f32`, and this is safely in its range.
pub const MAX_VALUE: f64 = 1e30;

/// One entry in a sample's sparse row of features. It is packed to take 12 bytes rather than 16.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub struct Feature {
    pub value: f64,
    pub column: u32,
}

/// Log-odds, as a linear function of the features.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linear {
    pub weights: Vec<f64>,
    pub intercept: f64,
}

impl Linear {
    pub fn score(&self, features: impl Iterator<Item = Feature>) -> f64 {
        features.fold(self.intercept, |score, feature| score + self.weights[feature.column as usize] * feature.value)
    }
}
