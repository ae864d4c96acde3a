//! Trains the logistic regression that predicts, for each code, whether a sample's next visit will show it.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::features::{FeatureSpace, KNOTS, VisitContext};
use super::grouping::Grouping;
use super::groups::{Counts, Groups};
use super::sequences::Recurrence;
use super::visits::{History, Visits};
use crate::classifier::{self, Cell, Linear, probability};
use crate::{Control, Result, Rows};

/// The regression learns from this many of a patient's latest visits, because a next visit is most like those.
const LATEST_VISITS: usize = 8;
/// Each of those visits weighs this much relative to the one after it.
const DECAY_PER_VISIT: f64 = 0.7;
/// Training takes no more patients once it has this many examples.
const MAX_EXAMPLES: usize = 150_000;
/// Codes that a patient has never had and does not get are subsampled, to about this many for each visit.
const ABSENT_CODES_PER_VISIT: f64 = 40.0;

/// The calibrated rule: a logistic regression on the features of each code.
#[derive(Clone, Debug, PartialEq)]
pub struct Regression {
    /// The quantiles of the training gaps at which the curve for the elapsed time can bend.
    pub knots: [f64; KNOTS],
    pub linear: Linear,
    /// The probability above which a code is predicted.
    pub cut: f64,
}

impl Regression {
    /// Returns `None` if no sample has a second visit, or if the examples all have the same label.
    pub(super) fn fit(
        visits: &Visits,
        grouping: &Grouping,
        recurrence: &Recurrence,
        seed: u64,
        control: &dyn Control,
    ) -> Result<Option<Self>> {
        let mut gaps: Vec<_> = visits
            .histories()
            .flat_map(|history| history.times.array_windows())
            .map(|[earlier, later]| later - earlier)
            .collect();
        let Some(last_position) = gaps.len().checked_sub(1) else { return Ok(None) };
        gaps.sort_unstable_by(f64::total_cmp);
        let knots = std::array::from_fn(|knot| gaps[knot * last_position / (KNOTS - 1)]);
        let space = FeatureSpace::new(&grouping.counts, recurrence, knots);
        let Examples { rows, labels, weights } = Examples::draw(visits, grouping, &space, seed, control)?;
        if !labels.contains(&true) || !labels.contains(&false) {
            return Ok(None);
        }
        let (linear, scores) = classifier::fit_ridge(rows, space.columns(), &labels, &weights, control)?;
        let probabilities: Vec<_> = scores.into_iter().map(probability).collect();
        Ok(Some(Self { knots, linear, cut: best_threshold(&probabilities, &labels, &weights) }))
    }

    /// Returns whether the regression has the right number of weights for a model with these parts.
    pub fn fits(&self, counts: &Counts, recurrence: &Recurrence) -> bool {
        self.linear.weights.len() == FeatureSpace::new(counts, recurrence, self.knots).columns()
    }
}

/// The regression's training set. An example is a visit and a code, labelled by whether the visit had the code.
#[derive(Default)]
struct Examples {
    rows: Rows<Cell>,
    labels: Vec<bool>,
    weights: Vec<f64>,
}

impl Examples {
    fn draw(
        visits: &Visits,
        grouping: &Grouping,
        space: &FeatureSpace,
        seed: u64,
        control: &dyn Control,
    ) -> Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let samples: Vec<_> = (0..visits.samples()).filter(|&sample| visits.history(sample).times.len() > 1).collect();
        let mut samples_by_patient: Vec<_> =
            samples.chunk_by(|&a, &b| visits.patients[a] == visits.patients[b]).collect();
        samples_by_patient.shuffle(&mut rng);
        let absent_code_chance = (ABSENT_CODES_PER_VISIT / visits.code_count() as f64).min(1.0);
        let mut examples = Self::default();
        for samples in samples_by_patient {
            control.checkpoint()?;
            let cells_before = examples.rows.items().len();
            // The groups are recomputed without this patient, or their chances would leak the visits to be predicted.
            let mut counts_of_others = grouping.counts.clone();
            for &sample in samples {
                let summary = visits.history(sample).summary().with_timing(grouping.timing);
                counts_of_others.add(&summary, &grouping.memberships.row(sample).to_vec(), -1.0);
            }
            let groups = Groups::new(&counts_of_others, grouping.priors);
            for (age, (history, position)) in (0..).zip(latest_visits(visits, samples)) {
                let (earlier, elapsed) = history.before(position);
                let context = VisitContext::new(space, &groups, earlier, elapsed);
                for code in 0..visits.code_count() {
                    let label = history.visit(position).binary_search(&(code as u32)).is_ok();
                    let inclusion_chance = if label || context.has_had(code) { 1.0 } else { absent_code_chance };
                    if rng.random_bool(inclusion_chance) {
                        context.for_each_feature(code, |cell| examples.rows.push(cell));
                        examples.rows.end_row();
                        examples.labels.push(label);
                        examples.weights.push(DECAY_PER_VISIT.powi(age) / inclusion_chance);
                    }
                }
            }
            control.reserve(size_of_val(&examples.rows.items()[cells_before..]))?;
            if examples.labels.len() >= MAX_EXAMPLES {
                break;
            }
        }
        Ok(examples)
    }
}

/// Returns the latest visits in one patient's `samples`, newest first, each as a history and a position in it. A first
/// visit is left out. The samples may share visits, and each is then taken once, with its longest history.
fn latest_visits<'a>(visits: &'a Visits, samples: &[usize]) -> Vec<(History<'a>, usize)> {
    let latest_in = |history: History<'a>| {
        (1..history.times.len()).rev().take(LATEST_VISITS).map(move |position| (history, position))
    };
    let mut latest: Vec<_> = samples.iter().map(|&sample| visits.history(sample)).flat_map(latest_in).collect();
    latest.sort_by(|(history_a, position_a), (history_b, position_b)| {
        history_b.times[*position_b].total_cmp(&history_a.times[*position_a]).then(position_b.cmp(position_a))
    });
    latest.dedup_by_key(|(history, position)| history.times[*position]);
    latest.truncate(LATEST_VISITS);
    latest
}

/// Returns the threshold that should maximise F1.
///
/// For calibrated probabilities, the best threshold is half of the F1 that it gives. Iterating to that fixed point is
/// steadier than taking the threshold that happens to be best on the training examples.
fn best_threshold(probabilities: &[f64], labels: &[bool], weights: &[f64]) -> f64 {
    (0..10).fold(0.0, |threshold, _| {
        let mut true_positives = 0.0;
        let mut actual_plus_predicted = 0.0;
        for ((&probability, &label), weight) in probabilities.iter().zip(labels).zip(weights) {
            true_positives += weight * f64::from(label && probability > threshold);
            actual_plus_predicted += weight * (f64::from(label) + f64::from(probability > threshold));
        }
        // F1 is twice this ratio.
        true_positives / actual_plus_predicted
    })
}
