//! Stratified folds that keep a patient's samples together.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

/// Each sample's fold, from 0. `patients` numbers each sample's patient, and a patient's samples are adjacent.
pub fn assign(patients: &[u32], labels: &[Option<bool>], folds: usize, seed: u64) -> Vec<usize> {
    let mut start = 0;
    let mut groups: Vec<_> = patients
        .chunk_by(|a, b| a == b)
        .map(|own| {
            let samples = start..start + own.len();
            start = samples.end;
            let count = |label| labels[samples.clone()].iter().filter(|&&own| own == Some(label)).count();
            ((count(true), count(false)), samples)
        })
        .collect();
    groups.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    // Dealing patients in order of their label counts spreads every stratum, and the whole, to within one patient.
    groups.sort_by_key(|(stratum, _)| *stratum);
    let mut assigned = vec![0; patients.len()];
    for (turn, (_, samples)) in groups.into_iter().rev().enumerate() {
        assigned[samples].fill(turn % folds);
    }
    assigned
}

/// The samples outside `fold`, and those in it.
pub fn split(assigned: &[usize], fold: usize) -> [Vec<usize>; 2] {
    (0..assigned.len()).partition::<Vec<_>, _>(|&sample| assigned[sample] != fold).into()
}

pub fn pick<T: Copy>(values: &[T], samples: &[usize]) -> Vec<T> {
    samples.iter().map(|&sample| values[sample]).collect()
}
