//! Predicts which codes a sample's next visit will show.

use super::features::{FeatureSpace, VisitContext};
use super::groups::Groups;
use super::model::Model;
use super::numeric::{log_odds, most_likely};
use super::regression::Regression;
use super::visits::History;
use crate::classifier::probability;

/// How to predict the next visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Uses the model's [`Regression`], or the groups' chances alone if it has none.
    Calibrated,
    /// The published rule. In the sample's likeliest group, it multiplies a code's base chance by its chances after
    /// each code of the last visit.
    Product,
}

/// The prediction for one code at one visit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    pub probability: f64,
    /// Whether the probability is above the rule's threshold.
    pub predicted: bool,
}

/// A model, with what its predictions need worked out in advance.
pub struct Forecaster<'a> {
    model: &'a Model,
    groups: Groups,
    regression: Option<(&'a Regression, FeatureSpace)>,
}

impl<'a> Forecaster<'a> {
    pub fn new(model: &'a Model) -> Self {
        let regression = model
            .regression
            .as_ref()
            .map(|regression| (regression, FeatureSpace::new(&model.counts, &model.recurrence, regression.knots)));
        Self { model, groups: Groups::new(&model.counts, model.priors), regression }
    }

    /// Predicts each of `codes`, at a visit that comes `elapsed` after the last in `history`.
    pub fn predict(&self, rule: Rule, history: History, elapsed: f64, codes: &[u32]) -> Vec<Prediction> {
        let predict_codes = |threshold: f64, probability_of: &dyn Fn(usize) -> f64| {
            let probabilities = codes.iter().map(|&code| probability_of(code as usize));
            probabilities.map(|probability| Prediction { probability, predicted: probability > threshold }).collect()
        };
        match (rule, &self.regression) {
            (Rule::Calibrated, Some((Regression { linear, cut, .. }, space))) => {
                let context = VisitContext::new(space, &self.groups, history, elapsed);
                predict_codes(*cut, &|code| {
                    let mut score = linear.intercept;
                    context.for_each_feature(code, |cell| {
                        score += f64::from(cell.value) * linear.weights[cell.column as usize];
                    });
                    probability(score)
                })
            }
            (Rule::Calibrated, None) => {
                let membership = self.groups.membership(&history.summary());
                predict_codes(0.5, &|code| {
                    let by_group = self.groups.chances(code).iter().zip(&membership);
                    by_group.map(|(chance, share)| chance * share).sum::<f64>().min(1.0)
                })
            }
            (Rule::Product, _) => {
                let scores = self.product_rule_scores(history);
                predict_codes(0.5, &|code| probability(scores[code]))
            }
        }
    }

    /// Returns each code's log-odds under [`Rule::Product`]: the product for its presence over that for its absence.
    fn product_rule_scores(&self, history: History) -> Vec<f64> {
        let Model { transitions, priors, .. } = self.model;
        let group = most_likely(&self.groups.membership(&history.summary()));
        let code_count = transitions.targets.len();
        let mut scores: Vec<_> = (0..code_count).map(|code| log_odds(self.groups.chances(code)[group])).collect();
        // Most codes never followed a given source, and get the same term from it. That term is added to all codes at
        // the end, and only the codes that did follow are corrected here.
        let mut common_term = 0.0;
        let last_visit = history.visits().next_back().unwrap_or_default();
        for source in last_visit.iter().map(|&source| source as usize) {
            let term = |followed| {
                Some(log_odds(transitions.chance(source, group, followed, *priors)?.clamp(1e-12, 1.0 - 1e-12)))
            };
            let Some(never_followed) = term(0.0) else { continue };
            common_term += never_followed;
            for (target, followed) in transitions.after(source) {
                scores[target as usize] += term(followed[group]).unwrap_or(never_followed) - never_followed;
            }
        }
        scores.iter().map(|score| score + common_term).collect()
    }
}
