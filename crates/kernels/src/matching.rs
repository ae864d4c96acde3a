//! Controls drawn to match cases.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

pub struct Matched {
    /// In order, each with the weight of the samples that it stands for.
    pub samples: Vec<(usize, f64)>,
    pub short_strata: usize,
    pub missing_controls: usize,
}

/// All cases, and `ratio` controls for each from its stratum. Fractions carry over from one stratum to the next,
/// so that the total is right. The controls that are drawn take over the `weights` of those that are not.
pub fn match_controls(labels: &[Option<bool>], weights: &[f64], strata: &[u32], ratio: f64, seed: u64) -> Matched {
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
        let weight_of = |count| class(false).take(count).map(|sample| weights[sample]).sum::<f64>();
        let stands_for = weight_of(usize::MAX) / weight_of(wanted);
        matched.samples.extend(class(true).map(|sample| (sample, weights[sample])));
        matched.samples.extend(class(false).take(wanted).map(|sample| (sample, weights[sample] * stands_for)));
        matched.short_strata += usize::from(missing > 0);
        matched.missing_controls += missing;
    }
    // A stratum with no case gives no control, so the others' controls share its weight.
    let is_control = |sample: usize| labels[sample] == Some(false);
    let whole: f64 = (0..labels.len()).filter(|&sample| is_control(sample)).map(|sample| weights[sample]).sum();
    let drawn: f64 = matched.samples.iter().filter(|&&(sample, _)| is_control(sample)).map(|(_, weight)| weight).sum();
    matched
        .samples
        .iter_mut()
        .filter(|(sample, _)| is_control(*sample))
        .for_each(|(_, weight)| *weight *= whole / drawn);
    matched.samples.sort_unstable_by_key(|&(sample, _)| sample);
    matched
}
