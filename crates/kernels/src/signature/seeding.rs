//! Chooses the first bases, which are the graphs of samples that lie far apart.
//!
//! As in k-means++, each is drawn with a chance that grows with its distance from the nearest one already chosen.

use rand::distr::weighted::WeightedIndex;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use super::dense::DenseMatrix;
use super::matrix::{Entry, Tile};

/// Fills the rows of `bases` for the edges of the `head` tile. Signatures beyond the number of distinct graphs stay
/// empty.
pub fn seed(head: &Tile, rng: &mut impl Rng, bases: &mut DenseMatrix) {
    let candidates: Vec<_> = head.rows.iter().collect();
    let mut distances = vec![f64::INFINITY; candidates.len()];
    let mut chosen = candidates[rng.random_range(0..candidates.len())];
    for signature in 0..bases.k() {
        let mut centre = vec![0.0; head.edges.len()];
        for entry in chosen {
            centre[usize::from(entry.column)] = f64::from(entry.value);
            bases.row_mut(usize::from(entry.column))[signature] = entry.value;
        }
        let squared_norm: f64 = centre.iter().map(|value| value * value).sum();
        distances.par_iter_mut().zip(&candidates).for_each(|(nearest, candidate)| {
            let squared_distance =
                squared_norm + candidate.iter().map(|entry| squared_distance_term(entry, &centre)).sum::<f64>();
            // k-means++ weights by squared distance, but a few outlying graphs would then take most of the seeds.
            *nearest = nearest.min(if squared_distance > 1e-12 * squared_norm { squared_distance.sqrt() } else { 0.0 });
        });
        let Ok(distribution) = WeightedIndex::new(&distances) else { return };
        chosen = candidates[rng.sample(distribution)];
    }
}

/// An entry's part of `‖x‖² − 2x·centre`, which with `‖centre‖²` is the squared distance of a graph `x` from the
/// centre.
fn squared_distance_term(entry: &Entry, centre: &[f64]) -> f64 {
    let value = f64::from(entry.value);
    value * (value - 2.0 * centre[usize::from(entry.column)])
}
