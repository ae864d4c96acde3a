//! Stratified folds for cross-validation, which keep a patient's samples together.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

/// Returns each sample's fold, numbered from 0. `patients` gives each sample's patient, and a patient's samples must
/// be adjacent.
pub fn assign(patients: &[u32], labels: &[Option<bool>], folds: usize, seed: u64) -> Vec<usize> {
    // A patient's stratum is their number of positive samples and their number of negative ones.
    let mut strata_and_samples = Vec::new();
    let mut start = 0;
    for same_patient in patients.chunk_by(|a, b| a == b) {
        let samples = start..start + same_patient.len();
        start = samples.end;
        let count = |class| labels[samples.clone()].iter().filter(|&&label| label == Some(class)).count();
        strata_and_samples.push(((count(true), count(false)), samples));
    }
    strata_and_samples.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    // Dealing the patients out in order of stratum balances each stratum, and the total, to within one patient.
    strata_and_samples.sort_by_key(|(stratum, _)| *stratum);
    let mut fold_of = vec![0; patients.len()];
    for (turn, (_, samples)) in strata_and_samples.into_iter().rev().enumerate() {
        fold_of[samples].fill(turn % folds);
    }
    fold_of
}

/// Returns the training samples, which are outside `fold`, and then the test samples, which are in it.
pub fn split(fold_of: &[usize], fold: usize) -> [Vec<usize>; 2] {
    (0..fold_of.len()).partition::<Vec<_>, _>(|&sample| fold_of[sample] != fold).into()
}

/// Returns the values at the positions `samples`.
pub fn pick<T: Copy>(values: &[T], samples: &[usize]) -> Vec<T> {
    samples.iter().map(|&sample| values[sample]).collect()
}
