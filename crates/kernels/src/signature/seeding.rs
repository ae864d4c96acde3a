//! The first bases: samples that lie far apart, drawn as in k-means++.

use rand::distr::weighted::WeightedIndex;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use super::dense::Dense;
use super::matrix::{Entry, Tile};

/// Fills the head's rows of `bases`. Signatures beyond the number of distinct graphs stay empty.
pub fn seed(head: &Tile, rng: &mut impl Rng, bases: &mut Dense) {
    let candidates: Vec<_> = head.rows.iter().collect();
    let mut distances = vec![f64::INFINITY; candidates.len()];
    let mut chosen = candidates[rng.random_range(0..candidates.len())];
    for k in 0..bases.k() {
        let mut centre = vec![0.0; head.edges.len()];
        for entry in chosen {
            centre[usize::from(entry.column)] = f64::from(entry.value);
            bases.row_mut(usize::from(entry.column))[k] = entry.value;
        }
        let norm: f64 = centre.iter().map(|value| value * value).sum();
        distances.par_iter_mut().zip(&candidates).for_each(|(nearest, candidate)| {
            let distance = norm + candidate.iter().map(|entry| excess(entry, &centre)).sum::<f64>();
            // Plain distances, not squares: a few outlying graphs would otherwise take most of the seeds.
            *nearest = nearest.min(if distance > 1e-12 * norm { distance.sqrt() } else { 0.0 });
        });
        let Ok(odds) = WeightedIndex::new(&distances) else { return };
        chosen = candidates[rng.sample(odds)];
    }
}

/// What an entry adds to the squared distance, beyond the centre's own norm.
fn excess(entry: &Entry, centre: &[f64]) -> f64 {
    let value = f64::from(entry.value);
    value * (value - 2.0 * centre[usize::from(entry.column)])
}
