//! Arithmetic on long vectors, in parallel. Sums are cut by length alone, so threads do not change them.

use ndarray::{ArrayView1, NdFloat};
use rayon::prelude::*;

const CHUNK: usize = 1 << 15;

/// What a solver stores its numbers in.
pub trait Real: NdFloat + Into<f64> {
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
    let parts = a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK));
    parts.map(|(a, b)| ArrayView1::from(a).dot(&ArrayView1::from(b)).into()).collect::<Vec<f64>>().iter().sum()
}

pub fn add_scaled<F: Real>(sums: &mut [F], terms: &[F], factor: f64) {
    let factor = F::of(factor);
    update(sums, terms, |sum, term| sum + factor * term);
}

pub fn update<F: Real>(own: &mut [F], other: &[F], change: impl Fn(F, F) -> F + Sync) {
    own.par_chunks_mut(CHUNK).zip(other.par_chunks(CHUNK)).for_each(|(own, other)| {
        own.iter_mut().zip(other).for_each(|(own, &other)| *own = change(*own, other));
    });
}

pub fn combine<F: Real>(a: &[F], b: &[F], join: impl Fn(F, F) -> F + Sync + Send) -> Vec<F> {
    a.par_iter().zip(b).with_min_len(CHUNK).map(|(&a, &b)| join(a, b)).collect()
}

pub fn sum<F: Real>(a: &[F], b: &[F], term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
    let part = |(a, b): (&[F], &[F])| {
        let mut sums = [0.0; 4];
        for (a, b) in a.chunks(4).zip(b.chunks(4)) {
            sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum += term(a.into(), b.into()));
        }
        sums.iter().sum()
    };
    a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK)).map(part).collect::<Vec<f64>>().iter().sum()
}

pub fn scaled_squares<F: Real>(values: &[F], scale: &[F]) -> f64 {
    sum(values, scale, |value, scale| (value * scale).powi(2))
}
