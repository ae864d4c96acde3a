//! Small operations on probabilities and matrices, which the rest of the chronological model shares.

use ndarray::Array2;

/// Iterates over the rows of a row-major matrix, as slices.
pub fn rows(matrix: &Array2<f64>) -> std::slice::ChunksExact<'_, f64> {
    matrix.as_slice().expect("the layout is standard").chunks_exact(matrix.ncols())
}

/// Returns the position of the largest value, or of the first if several tie.
pub fn most_likely(probabilities: &[f64]) -> usize {
    (0..probabilities.len()).rev().max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b])).unwrap_or(0)
}

/// Adds `factor × terms` to `sums`.
#[inline]
pub fn add_scaled(sums: &mut [f64], terms: &[f64], factor: f64) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

pub fn log_odds(chance: f64) -> f64 {
    (chance / (1.0 - chance)).ln()
}

/// Turns logs of weights into probabilities, and returns the log of their total.
#[inline]
pub fn normalise_logs(values: &mut [f64]) -> f64 {
    let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    // Rounding negligible weights to zero saves an `exp`, and keeps denormal numbers out of later sums.
    values.iter_mut().for_each(|value| *value = if *value - largest < -40.0 { 0.0 } else { (*value - largest).exp() });
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
    largest + total.ln()
}
