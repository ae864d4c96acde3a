//! Chooses `c`, and calibrates the hinge, on folds of the training samples.

use ndarray::Array1;
use rayon::prelude::*;

use super::calibration::Calibration;
use super::design::Problem;
use super::{Effort, Loss, MIN_PATIENTS_TO_TUNE, Solver, log_loss};
use crate::statistics::mean_and_spread;
use crate::{Extent, Result, folds};

const FOLDS: usize = 4;
/// With this many patients in each class, half of the folds settle `c` and a calibration as well as all would.
const PLENTY: usize = 4000;
/// Steps of `c` without a gain before the search ends. A clear loss ends it at once.
const PATIENCE: usize = 2;

pub struct Validated {
    pub c: f64,
    pub calibration: Calibration,
    /// Held out and calibrated, in the order of the samples.
    pub scores: Vec<f64>,
    /// Where the final solver starts.
    pub state: Vec<f64>,
}

/// The `c` with the lowest out-of-fold log-loss. `None` if there is no need, or too few patients.
pub fn cross_validate(whole: &Problem, patients: &[u32]) -> Result<Option<Validated>> {
    let Problem { design, labels, options, control, .. } = *whole;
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
    let problem = |[train, test]: [Vec<usize>; 2]| (Problem::new(design, labels, train, options, control), test);
    let used = if fewest >= PLENTY && !options.hold_out { FOLDS / 2 } else { FOLDS };
    let (problems, held_out): (Vec<_>, Vec<_>) = (0..used).map(|fold| problem(folds::split(&assigned, fold))).unzip();
    let truth: Vec<_> = held_out.iter().flatten().map(|&sample| labels[sample]).collect();
    let mut solvers: Vec<_> = problems.iter().map(Solver::new).collect();

    let mut best = (f64::INFINITY, None);
    let (mut stale, mut spread) = (0, 0.0);
    let candidates = options.c.map_or_else(|| grid(whole), |c| vec![c]);
    for (tried, &c) in candidates.iter().enumerate() {
        control.report("penalty", tried, Extent::AtMost(candidates.len()));
        let scores = (&mut solvers, &problems, &held_out).into_par_iter().map(|(solver, problem, test)| {
            // The same c × samples keeps a fold's weights the size of the final model's.
            solver.solve(c * labels.len() as f64 / problem.samples.len() as f64, Effort::Trial)?;
            Ok(design.scores(&solver.comparable(), test))
        });
        let scores = scores.collect::<Result<Vec<_>>>()?.concat();
        let calibration = match options.loss {
            Loss::Hinge => Calibration::fit(&scores, &truth),
            Loss::Logistic => Calibration::NONE,
        };
        let loss: f64 = scores.iter().zip(&truth).map(|(&score, &label)| log_loss(calibration.of(score), label)).sum();
        // While scores merely grow with c, the model has not yet changed, and a level loss says nothing of what follows.
        let narrower = std::mem::replace(&mut spread, mean_and_spread(&scores).1);
        let warming_up = (spread < 0.05 || spread > 1.5 * narrower) && loss < best.0 * 1.01;
        stale = if loss < best.0 * 0.9999 || warming_up { 0 } else { stale + 1 };
        if loss < best.0 {
            let mut in_order = vec![0.0; labels.len()];
            held_out.iter().flatten().zip(scores).for_each(|(&sample, score)| in_order[sample] = calibration.of(score));
            let sum = solvers.iter().map(|own| Array1::from(own.state())).reduce(|a, b| a + b).unwrap_or_default();
            let state = (sum / used as f64).to_vec();
            best = (loss, Some(Validated { c, calibration, scores: in_order, state }));
        }
        if stale == PATIENCE || loss > best.0 * 1.02 {
            break;
        }
    }
    Ok(best.1)
}

/// Half-decades up to 100, from about `1 / samples`, or lower where a sample has many features to add up.
fn grid(problem: &Problem) -> Vec<f64> {
    let squares: f64 = problem.design.rows.items().iter().map(|cell| f64::from(cell.value).powi(2)).sum();
    let lowest = (-2.0 * (squares / 10.0).clamp(problem.samples.len() as f64, 1e15).log10()).floor() as i32;
    (lowest..=4).map(|step| 10f64.powf(f64::from(step) / 2.0)).collect()
}
