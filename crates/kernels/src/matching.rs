//! Controls drawn to match cases.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

pub struct Matched {
    /// In order.
    pub samples: Vec<usize>,
    pub short_strata: usize,
    pub missing_controls: usize,
}

/// All cases, and `ratio` controls for each from its stratum. Fractions carry over from one stratum to the next,
/// so that the total is right.
pub fn match_controls(labels: &[Option<bool>], strata: &[u32], ratio: f64, seed: u64) -> Matched {
    let mut order: Vec<_> = (0..labels.len()).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    order.sort_by_key(|&sample| strata[sample]);
    let (mut matched, mut cases) = (Matched { samples: Vec::new(), short_strata: 0, missing_controls: 0 }, 0);
    for stratum in order.chunk_by(|&a, &b| strata[a] == strata[b]) {
        let class = |label| stratum.iter().copied().filter(move |&sample| labels[sample] == Some(label));
        let before = cases;
        cases += class(true).count();
        let wanted = ((cases as f64 * ratio).round() - (before as f64 * ratio).round()) as usize;
        let missing = wanted.saturating_sub(class(false).count());
        matched.samples.extend(class(true).chain(class(false).take(wanted)));
        matched.short_strata += usize::from(missing > 0);
        matched.missing_controls += missing;
    }
    matched.samples.sort_unstable();
    matched
}
