//! Keeps the graphs' weights within the range of `f32`, in which the solver works.

/// The largest weight that an edge may have. It leaves room in the range of `f32`.
pub const MAX_WEIGHT: f64 = 1e30;

/// The power of two nearest to the graphs' root mean square norm. Dividing by a power of two causes no rounding.
pub fn weight_unit(squared_norm: f64, sample_count: f64) -> f64 {
    (squared_norm / sample_count).sqrt().log2().round().exp2()
}
