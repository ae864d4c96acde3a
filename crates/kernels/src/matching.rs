//! Draws controls to match the cases within each stratum, for a case-control study.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

/// The samples that matching kept, and how far it fell short.
pub struct Matched {
    /// The cases and the drawn controls, in order. Each has the total weight of the samples that it stands for.
    pub samples: Vec<(usize, f64)>,
    /// The number of strata that had too few controls.
    pub short_strata: usize,
    /// The number of controls that those strata lacked.
    pub missing_controls: usize,
}

/// Keeps every case, and draws `ratio` controls for each from its stratum.
///
/// Fractions of a control carry over from one stratum to the next, so that the total is right. The controls that are
/// drawn take over the `weights` of those that are not.
pub fn match_controls(labels: &[Option<bool>], weights: &[f64], strata: &[u32], ratio: f64, seed: u64) -> Matched {
    // The sort is stable, so each stratum stays in random order, and its first controls are a random draw.
    let mut order: Vec<_> = (0..labels.len()).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    order.sort_by_key(|&sample| strata[sample]);
    let mut matched = Matched { samples: Vec::new(), short_strata: 0, missing_controls: 0 };
    let mut cases_so_far = 0;
    for stratum in order.chunk_by(|&a, &b| strata[a] == strata[b]) {
        let with_label = |label| stratum.iter().copied().filter(move |&sample| labels[sample] == Some(label));
        let (cases, controls) = (with_label(true), with_label(false));
        let cases_before = cases_so_far;
        cases_so_far += cases.clone().count();
        let wanted = ((cases_so_far as f64 * ratio).round() - (cases_before as f64 * ratio).round()) as usize;
        let missing = wanted.saturating_sub(controls.clone().count());
        let weight_of_first = |count| controls.clone().take(count).map(|sample| weights[sample]).sum::<f64>();
        let inflation = weight_of_first(usize::MAX) / weight_of_first(wanted);
        matched.samples.extend(cases.map(|sample| (sample, weights[sample])));
        matched.samples.extend(controls.take(wanted).map(|sample| (sample, weights[sample] * inflation)));
        matched.short_strata += usize::from(missing > 0);
        matched.missing_controls += missing;
    }
    // A stratum with no case gives no control, so the controls of the other strata share its weight.
    let is_control = |sample: usize| labels[sample] == Some(false);
    let total_weight: f64 = (0..labels.len()).filter(|&sample| is_control(sample)).map(|sample| weights[sample]).sum();
    let drawn_weight: f64 =
        matched.samples.iter().filter(|&&(sample, _)| is_control(sample)).map(|(_, weight)| weight).sum();
    for (sample, weight) in &mut matched.samples {
        if is_control(*sample) {
            *weight *= total_weight / drawn_weight;
        }
    }
    matched.samples.sort_unstable_by_key(|&(sample, _)| sample);
    matched
}
