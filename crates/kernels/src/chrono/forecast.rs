//! Predicts the codes of a next visit.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::features::{KNOTS, Layout, Situation};
use super::groups::log_odds;
use super::{Counts, Grouping, Groups, History, Model, Recurrence, Visits, most_likely};
use crate::classifier::{self, Cell, Linear, probability};
use crate::{Control, Result, Rows};

/// The regression learns from a sample's latest visits, since a next visit is most like those.
const LATEST_VISITS: usize = 8;
const FADING: f64 = 0.7;
/// It stops taking samples at about this many pairs of a visit and a code.
const MAX_EXAMPLES: usize = 150_000;
/// Of the codes that a patient has never had and does not get, it takes about this many for each visit.
const ABSENT_CODES: f64 = 40.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Calibrated,
    /// The base chance times the chances after each code of the last visit, in the likeliest group.
    Product,
}

/// The calibrated rule: a logistic regression on the [features](super::features) of each code.
#[derive(Clone, Debug, PartialEq)]
pub struct Regression {
    pub knots: [f64; KNOTS],
    pub linear: Linear,
    /// The probability above which a code is predicted.
    pub cut: f64,
}

impl Regression {
    pub(super) fn fit(
        visits: &Visits,
        grouping: &Grouping,
        recurrence: &Recurrence,
        seed: u64,
        control: &dyn Control,
    ) -> Result<Option<Self>> {
        let mut gaps: Vec<_> =
            visits.histories().flat_map(|own| own.times.windows(2)).map(|pair| pair[1] - pair[0]).collect();
        let Some(last) = gaps.len().checked_sub(1) else { return Ok(None) };
        gaps.sort_unstable_by(f64::total_cmp);
        let knots = std::array::from_fn(|at| gaps[at * last / (KNOTS - 1)]);
        let layout = Layout::new(&grouping.counts, recurrence, knots);
        let Examples { rows, labels, weights } = Examples::draw(visits, grouping, &layout, seed, control)?;
        if !labels.contains(&true) || !labels.contains(&false) {
            return Ok(None);
        }
        let (linear, scores) = classifier::fit_ridge(rows, layout.columns(), &labels, &weights, control)?;
        let probabilities: Vec<_> = scores.into_iter().map(probability).collect();
        Ok(Some(Self { knots, linear, cut: best_cut(&probabilities, &labels, &weights) }))
    }

    pub fn fits(&self, counts: &Counts, recurrence: &Recurrence) -> bool {
        self.linear.weights.len() == Layout::new(counts, recurrence, self.knots).columns()
    }
}

#[derive(Default)]
struct Examples {
    rows: Rows<Cell>,
    labels: Vec<bool>,
    weights: Vec<f64>,
}

impl Examples {
    fn draw(visits: &Visits, grouping: &Grouping, layout: &Layout, seed: u64, control: &dyn Control) -> Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let samples: Vec<_> = (0..visits.samples()).filter(|&sample| visits.history(sample).times.len() > 1).collect();
        let mut patients: Vec<_> = samples.chunk_by(|&a, &b| visits.patients[a] == visits.patients[b]).collect();
        patients.shuffle(&mut rng);
        let share_taken = (ABSENT_CODES / visits.code_count() as f64).min(1.0);
        let mut examples = Self::default();
        for samples in patients {
            control.checkpoint()?;
            let cells = examples.rows.items().len();
            // A patient's own visits are in their group's chances, which would then seem to foresee them.
            let mut others = grouping.counts.clone();
            for &sample in samples {
                let summary = visits.history(sample).summary().with_timing(grouping.timing);
                others.add(&summary, &grouping.memberships.row(sample).to_vec(), -1.0);
            }
            let groups = Groups::new(&others, grouping.priors);
            for (age, (history, at)) in (0..).zip(latest_visits(visits, samples)) {
                let (earlier, elapsed) = history.before(at);
                let situation = Situation::new(layout, &groups, earlier, elapsed);
                for code in 0..visits.code_count() {
                    let label = history.visit(at).binary_search(&(code as u32)).is_ok();
                    let chance = if label || situation.has_had(code) { 1.0 } else { share_taken };
                    if rng.random_bool(chance) {
                        situation.features(code, |cell| examples.rows.push(cell));
                        examples.rows.end_row();
                        examples.labels.push(label);
                        examples.weights.push(FADING.powi(age) / chance);
                    }
                }
            }
            control.reserve(size_of_val(&examples.rows.items()[cells..]))?;
            if examples.labels.len() >= MAX_EXAMPLES {
                break;
            }
        }
        Ok(examples)
    }
}

/// A patient's latest visits that have one before them, newest first. Their samples may share visits, and each is
/// taken once, with its longest history.
fn latest_visits<'a>(visits: &'a Visits, samples: &[usize]) -> Vec<(History<'a>, usize)> {
    let own = |history: History<'a>| (1..history.times.len()).rev().take(LATEST_VISITS).map(move |at| (history, at));
    let mut latest: Vec<_> = samples.iter().map(|&sample| visits.history(sample)).flat_map(own).collect();
    latest.sort_by(|a, b| b.0.times[b.1].total_cmp(&a.0.times[a.1]).then(b.1.cmp(&a.1)));
    latest.dedup_by_key(|(history, at)| history.times[*at]);
    latest.truncate(LATEST_VISITS);
    latest
}

/// For calibrated probabilities, F1 is highest when they are cut at half of that F1. This fixed point is steadier
/// than the best cut of the training examples themselves.
fn best_cut(probabilities: &[f64], labels: &[bool], weights: &[f64]) -> f64 {
    (0..10).fold(0.0, |cut, _| {
        let (mut hits, mut total) = (0.0, 0.0);
        for ((&probability, &label), weight) in probabilities.iter().zip(labels).zip(weights) {
            hits += weight * f64::from(label && probability > cut);
            total += weight * (f64::from(label) + f64::from(probability > cut));
        }
        hits / total
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    pub probability: f64,
    pub predicted: bool,
}

pub struct Forecaster<'a> {
    model: &'a Model,
    groups: Groups,
    regression: Option<(&'a Regression, Layout)>,
}

impl<'a> Forecaster<'a> {
    pub fn new(model: &'a Model) -> Self {
        let regression =
            model.regression.as_ref().map(|own| (own, Layout::new(&model.counts, &model.recurrence, own.knots)));
        Self { model, groups: Groups::new(&model.counts, model.priors), regression }
    }

    /// For each of `codes`, at a visit `elapsed` after the history's last.
    pub fn predict(&self, rule: Rule, history: History, elapsed: f64, codes: &[u32]) -> Vec<Prediction> {
        let each = |cut: f64, chance: &dyn Fn(usize) -> f64| {
            let chances = codes.iter().map(|&code| chance(code as usize));
            chances.map(|probability| Prediction { probability, predicted: probability > cut }).collect()
        };
        match (rule, &self.regression) {
            (Rule::Calibrated, Some((Regression { linear, cut, .. }, layout))) => {
                let situation = Situation::new(layout, &self.groups, history, elapsed);
                each(*cut, &|code| {
                    let mut score = linear.intercept;
                    situation
                        .features(code, |cell| score += f64::from(cell.value) * linear.weights[cell.column as usize]);
                    probability(score)
                })
            }
            (Rule::Calibrated, None) => {
                let membership = self.groups.membership(&history.summary());
                each(0.5, &|code| {
                    self.groups.chances(code).iter().zip(&membership).map(|(a, b)| a * b).sum::<f64>().min(1.0)
                })
            }
            (Rule::Product, _) => {
                let scores = self.product(history);
                each(0.5, &|code| probability(scores[code]))
            }
        }
    }

    /// Each code's log-odds: the product for its presence over the product for its absence.
    fn product(&self, history: History) -> Vec<f64> {
        let Model { transitions, priors, .. } = self.model;
        let group = most_likely(&self.groups.membership(&history.summary()));
        let base = (0..transitions.targets.len()).map(|code| log_odds(self.groups.chances(code)[group]));
        let mut scores: Vec<_> = base.collect();
        let mut shared = 0.0;
        for source in history.visits().next_back().into_iter().flatten().map(|&source| source as usize) {
            let factor = |followed| {
                Some(log_odds(transitions.chance(source, group, followed, *priors)?.clamp(1e-12, 1.0 - 1e-12)))
            };
            let Some(never) = factor(0.0) else { continue };
            shared += never;
            for (target, followed) in transitions.after(source) {
                scores[target as usize] += factor(followed[group]).unwrap_or(never) - never;
            }
        }
        scores.iter().map(|score| score + shared).collect()
    }
}
