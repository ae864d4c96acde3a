//! Stacking: a logistic regression on the out-of-fold scores of several models, with no negative weight.
//!
//! A weighted sum of linear models is itself linear, so the result is one [`LinearModel`] and one [`Forest`].

use super::{Estimate, Forest, LinearModel};
use crate::classifier::{self, Feature, Loss, Options};
use crate::outcome::Outcome;
use crate::statistics::mean_and_spread;
use crate::{Control, Result, Rows};

/// The ridge penalty on the weights, which are in log-odds for a standard deviation of a member's score. Members agree
/// closely, and without it the blend would follow the noise in their small differences.
const RIDGE: f64 = 10.0;
/// The last member stays even if it has no signal. Its scores then keep their order, though all are near the base rate.
const LEAST_WEIGHT: f64 = 1e-3;

pub struct Blend {
    pub estimate: Estimate,
    /// The blend of the members' out-of-fold scores. Where there were too few patients for folds, it is that of their own.
    pub out_of_fold_scores: Vec<f64>,
}

pub fn fit(members: &[Estimate], outcome: &Outcome, control: &dyn Control) -> Result<Blend> {
    let mut kept: Vec<_> =
        members.iter().filter(|member| mean_and_spread(member.report.out_of_fold_scores()).1 > 1e-9).collect();
    let mut report = regress(&kept, outcome, control)?;
    while let Some(worst) = most_negative(&report.linear.weights).filter(|_| kept.len() > 1) {
        kept.remove(worst);
        report = regress(&kept, outcome, control)?;
    }

    let mut model = LinearModel { intercept: report.linear.intercept, ..LinearModel::default() };
    let mut forest = Forest::default();
    let mut training_scores = vec![model.intercept; outcome.sample_count()];
    for (member, &fitted_weight) in kept.iter().zip(&report.linear.weights) {
        let weight = fitted_weight.max(LEAST_WEIGHT);
        // Raising a weight must not move the mean score.
        let offset = (fitted_weight - weight) * mean_and_spread(member.report.out_of_fold_scores()).0;
        model.add(&member.model, weight);
        forest.add(&member.forest, weight);
        model.intercept += offset;
        training_scores
            .iter_mut()
            .zip(&member.report.scores)
            .for_each(|(total, score)| *total += weight * score + offset);
    }
    let out_of_fold_scores = std::mem::replace(&mut report.scores, training_scores);
    report.held_out = members[0].report.held_out.is_some().then(|| out_of_fold_scores.clone());
    report.converged &= kept.iter().all(|member| member.report.converged);
    Ok(Blend { estimate: Estimate { model, forest, report }, out_of_fold_scores })
}

fn regress(members: &[&Estimate], outcome: &Outcome, control: &dyn Control) -> Result<classifier::ClassifierFit> {
    let row = |sample: usize| {
        (0..)
            .zip(members)
            .map(move |(column, member)| Feature { column, value: member.report.out_of_fold_scores()[sample] })
    };
    let rows: Rows<_> = (0..outcome.sample_count()).map(row).collect();
    let options = Options { loss: Loss::Logistic, c: Some(1.0 / RIDGE), l1_ratio: 0.0, hold_out: false, seed: 0 };
    classifier::fit(&rows, &vec![None; members.len()], outcome.targets(), &options, control)
}

fn most_negative(weights: &[f64]) -> Option<usize> {
    (0..weights.len()).filter(|&member| weights[member] < 0.0).min_by(|&a, &b| weights[a].total_cmp(&weights[b]))
}
