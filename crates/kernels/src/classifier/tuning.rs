//! Chooses `c`, and calibrates the hinge, by cross-validation within the training samples.
//!
//! The search starts from a strong penalty and weakens it until the held-out log-loss rises. One solver fits all the
//! folds' models together, and starts each value of `c` from the solution for the one before.

use std::array::from_fn;

use rayon::prelude::*;

use super::calibration::Calibration;
use super::linear::Linear;
use super::options::{Loss, Options};
use super::outcomes::Outcomes;
use super::problem::{Effort, Problem};
use super::solver::Solver;
use crate::statistics::mean_and_spread;
use crate::{Extent, Result, folds};

/// With fewer patients than this in a class, cross-validation is only noise.
pub const MIN_PATIENTS_TO_TUNE: usize = 5;
const FOLDS: usize = 4;
/// The search ends after this many values of `c` in a row fail to lower the loss, or at once if one is clearly worse.
const PATIENCE: usize = 2;
/// With at most this many columns, only a clearly worse loss ends the search. Going on is cheap, and the loss can fall
/// again once `c` is large enough to use the difference of two correlated features.
const FEW_COLUMNS: usize = 100;

/// The value of `c` that cross-validation chose, and what the folds' models gave with it.
pub struct Tuned {
    pub c: f64,
    /// For the hinge, this turns standardised scores into log-odds.
    pub calibration: Calibration,
    /// Each sample's calibrated score, from the model that held it out.
    pub out_of_fold_scores: Vec<f64>,
    /// The mean of the folds' models, from which the final fit starts.
    pub mean_model: Linear,
}

/// Finds the `c` with the lowest out-of-fold log-loss. If `options` gives a `c`, that is the only candidate.
/// Returns `None` if the fit needs no folds, or a class has too few patients for them.
pub fn cross_validate(problem: &Problem, outcomes: Outcomes, options: &Options) -> Result<Option<Tuned>> {
    let patients = outcomes.patients;
    let Problem { labels, control, .. } = *problem;
    let patients_with = |class: bool| {
        let mut in_class: Vec<_> = patients.iter().zip(labels).filter(|&(_, &label)| label == class).collect();
        in_class.dedup();
        in_class.len()
    };
    let smaller_class = patients_with(true).min(patients_with(false));
    if !options.needs_folds() || smaller_class < MIN_PATIENTS_TO_TUNE {
        return Ok(None);
    }
    let optional_labels: Vec<_> = labels.iter().copied().map(Some).collect();
    let fold_of = folds::assign(patients, &optional_labels, FOLDS, options.seed);
    let mut solver =
        Solver::<f32, FOLDS>::new(problem, |sample| from_fn(|fold| fold != fold_of[sample]), options.seed)?;
    // A loss that exceeds the best by this share is clearly worse. The loss is a noisier function of `c` with few
    // samples, or with the dual solver's unsmoothed hinge.
    let clear_rise = if problem.suits_dual() { 0.02 } else { (10.0 / labels.len() as f64).clamp(0.002, 0.02) };

    let mut best = None;
    let mut best_loss = f64::INFINITY;
    let mut steps_without_gain = 0;
    let mut previous_spread = 0.0;
    let candidates = options.c.map_or_else(|| candidate_grid(problem), |c| vec![c]);
    for (tried, &c) in candidates.iter().enumerate() {
        control.report("penalty", tried, Extent::AtMost(candidates.len()));
        solver.solve(c, Effort::Trial)?;
        let held_out = solver.samples().iter().zip(&fold_of).map(|(sample, &fold)| f64::from(sample.scores[fold]));
        let mut scores: Vec<_> = held_out.collect();
        let (_, spread) = mean_and_spread(&scores);
        let calibration = match options.loss {
            Loss::Hinge => calibrate(&solver, &fold_of, outcomes, &mut scores),
            Loss::Logistic => Calibration::IDENTITY,
        };
        let loss = -outcomes.log_likelihood(&scores);
        // Under a strong penalty, raising `c` only scales the scores up. A level loss then says nothing about larger
        // values, so it does not count against the search.
        let is_only_scaling = (spread < 0.05 || spread > 1.5 * previous_spread) && loss < best_loss * 1.01;
        previous_spread = spread;
        steps_without_gain = if loss < best_loss * 1.0001 || is_only_scaling { 0 } else { steps_without_gain + 1 };
        if loss < best_loss {
            best_loss = loss;
            best = Some(Tuned { c, calibration, out_of_fold_scores: scores, mean_model: solver.mean_model() });
        }
        let is_out_of_patience = steps_without_gain == PATIENCE && problem.design.columns() > FEW_COLUMNS;
        let is_clearly_worse = loss > best_loss * (1.0 + clear_rise) && !is_only_scaling;
        if is_out_of_patience || is_clearly_worse {
            break;
        }
    }
    Ok(best)
}

/// Turns held-out hinge scores into log-odds, in place. Each fold's scores are standardised, and then one calibration
/// is fitted to them all and returned.
fn calibrate(solver: &Solver<f32, FOLDS>, fold_of: &[usize], outcomes: Outcomes, scores: &mut [f64]) -> Calibration {
    let standardisations: Vec<_> = (0..FOLDS).into_par_iter().map(|fold| solver.standardisation(fold)).collect();
    scores.iter_mut().zip(fold_of).for_each(|(score, &fold)| *score = standardisations[fold].apply(*score));
    let calibration = Calibration::fit(scores, outcomes);
    scores.iter_mut().for_each(|score| *score = calibration.apply(*score));
    calibration
}

/// Returns the values of `c` to try, which rise in half-decades to 100. They start at about `1 / samples`, or lower
/// where a sample has many features to add up.
fn candidate_grid(problem: &Problem) -> Vec<f64> {
    let inverse_of_lowest = problem.total_weight * (problem.mean_squared_row_norm() / 10.0).max(1.0);
    let lowest_step = (-2.0 * inverse_of_lowest.min(1e15).log10()).floor() as i32;
    (lowest_step..=4).map(|step| 10f64.powf(f64::from(step) / 2.0)).collect()
}
