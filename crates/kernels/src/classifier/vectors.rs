//! Parallel arithmetic on long vectors. Sums are split into chunks of a fixed length, so the number of threads does not
//! change their rounding.

use ndarray::{ArrayView1, NdFloat};
use rayon::prelude::*;

const CHUNK: usize = 1 << 15;

/// The float type that a solver works in: `f32` for tuning, and `f64` for a final fit.
pub trait Real: NdFloat + Into<f64> {
    /// Converts from double precision, and rounds if it must.
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

pub fn dot<F: Real>(a: &[F], b: &[F]) -> f64 {
    let chunks = a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK));
    chunks.map(|(a, b)| ArrayView1::from(a).dot(&ArrayView1::from(b)).into()).collect::<Vec<f64>>().iter().sum()
}

/// Adds `factor × terms` to `sums`.
pub fn add_scaled<F: Real>(sums: &mut [F], terms: &[F], factor: f64) {
    let factor = F::of(factor);
    update(sums, terms, |sum, term| sum + factor * term);
}

/// Sets each `targets[i]` to `change(targets[i], operands[i])`.
pub fn update<F: Real>(targets: &mut [F], operands: &[F], change: impl Fn(F, F) -> F + Sync) {
    targets.par_chunks_mut(CHUNK).zip(operands.par_chunks(CHUNK)).for_each(|(targets, operands)| {
        targets.iter_mut().zip(operands).for_each(|(target, &operand)| *target = change(*target, operand));
    });
}

/// Returns the vector of `join(a[i], b[i])`.
pub fn combine<F: Real>(a: &[F], b: &[F], join: impl Fn(F, F) -> F + Sync + Send) -> Vec<F> {
    a.par_iter().zip(b).with_min_len(CHUNK).map(|(&a, &b)| join(a, b)).collect()
}

/// Returns the sum of `term(a[i], b[i])`, in double precision.
pub fn sum<F: Real>(a: &[F], b: &[F], term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
    let chunk_sum = |(a, b): (&[F], &[F])| {
        let mut sums = [0.0; 4];
        for (a, b) in a.chunks(4).zip(b.chunks(4)) {
            sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum += term(a.into(), b.into()));
        }
        sums.iter().sum()
    };
    a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK)).map(chunk_sum).collect::<Vec<f64>>().iter().sum()
}

/// Returns the sum of `(values[i] × scale[i])²`.
pub fn scaled_squares<F: Real>(values: &[F], scale: &[F]) -> f64 {
    sum(values, scale, |value, scale| (value * scale).powi(2))
}
