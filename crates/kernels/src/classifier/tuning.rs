//! Chooses `c`, and calibrates the hinge, on folds of the training samples.

use std::array::from_fn;

use rayon::prelude::*;

use super::calibration::Calibration;
use super::problem::Problem;
use super::solver::{Effort, Solver};
use super::{Linear, Loss, MIN_PATIENTS_TO_TUNE, Options, Outcomes};
use crate::statistics::mean_and_spread;
use crate::{Extent, Result, folds};

const FOLDS: usize = 4;
/// Steps of `c` with a higher loss before the search ends. A clear loss ends it at once.
const PATIENCE: usize = 2;
/// With no more than these, going on is cheap, and the loss can fall again when `c` frees the difference of two.
const FEW_COLUMNS: usize = 100;

pub struct Validated {
    pub c: f64,
    /// Of standardised scores, for the hinge.
    pub calibration: Calibration,
    /// Held out and calibrated, in the order of the samples.
    pub scores: Vec<f64>,
    /// Where the final solver starts.
    pub start: Linear,
}

/// The `c` with the lowest out-of-fold log-loss. `None` if there is no need, or too few patients.
pub fn cross_validate(whole: &Problem, outcomes: Outcomes, options: &Options) -> Result<Option<Validated>> {
    let patients = outcomes.patients;
    let Problem { labels, control, .. } = *whole;
    let patients_with = |class: bool| {
        let mut own: Vec<_> = patients.iter().zip(labels).filter(|&(_, &label)| label == class).collect();
        own.dedup();
        own.len()
    };
    let fewest = patients_with(true).min(patients_with(false));
    if !options.needs_folds() || fewest < MIN_PATIENTS_TO_TUNE {
        return Ok(None);
    }
    let known: Vec<_> = labels.iter().copied().map(Some).collect();
    let assigned = folds::assign(patients, &known, FOLDS, options.seed);
    let mut solver = Solver::<f32, FOLDS>::new(whole, |sample| from_fn(|fold| fold != assigned[sample]), options.seed)?;
    // The loss moves smoothly with c, unless samples are few or the hinge has its corner.
    let clear_loss = if whole.suits_dual() { 0.02 } else { (10.0 / labels.len() as f64).clamp(0.002, 0.02) };

    let mut best = (f64::INFINITY, None);
    let (mut stale, mut spread) = (0, 0.0);
    let candidates = options.c.map_or_else(|| grid(whole), |c| vec![c]);
    for (tried, &c) in candidates.iter().enumerate() {
        control.report("penalty", tried, Extent::AtMost(candidates.len()));
        solver.solve(c, Effort::Trial)?;
        let held_out = solver.samples().iter().zip(&assigned).map(|(own, &fold)| f64::from(own.scores[fold]));
        let mut scores: Vec<_> = held_out.collect();
        let narrower = std::mem::replace(&mut spread, mean_and_spread(&scores).1);
        let calibration = match options.loss {
            Loss::Hinge => calibrate(&solver, &assigned, outcomes, &mut scores),
            Loss::Logistic => Calibration::NONE,
        };
        let loss = -outcomes.log_likelihood(&scores);
        // While scores merely grow with c, the model has not yet changed, and a level loss says nothing of what follows.
        let warming_up = (spread < 0.05 || spread > 1.5 * narrower) && loss < best.0 * 1.01;
        stale = if loss < best.0 * 1.0001 || warming_up { 0 } else { stale + 1 };
        if loss < best.0 {
            best = (loss, Some(Validated { c, calibration, scores, start: solver.linear() }));
        }
        if (stale == PATIENCE && whole.design.columns() > FEW_COLUMNS)
            || (loss > best.0 * (1.0 + clear_loss) && !warming_up)
        {
            break;
        }
    }
    Ok(best.1)
}

/// Turns the folds' held-out hinge scores into log-odds.
fn calibrate(solver: &Solver<f32, FOLDS>, assigned: &[usize], outcomes: Outcomes, scores: &mut [f64]) -> Calibration {
    let standards: Vec<_> = (0..FOLDS).into_par_iter().map(|fold| solver.standardising(fold)).collect();
    scores.iter_mut().zip(assigned).for_each(|(score, &fold)| *score = standards[fold].of(*score));
    let calibration = Calibration::fit(scores, outcomes);
    scores.iter_mut().for_each(|score| *score = calibration.of(*score));
    calibration
}

/// Half-decades up to 100, from about `1 / samples`, or lower where a sample has many features to add up.
fn grid(problem: &Problem) -> Vec<f64> {
    let first = problem.total_weight * (problem.row_squares() / 10.0).max(1.0);
    let lowest = (-2.0 * first.min(1e15).log10()).floor() as i32;
    (lowest..=4).map(|step| 10f64.powf(f64::from(step) / 2.0)).collect()
}
