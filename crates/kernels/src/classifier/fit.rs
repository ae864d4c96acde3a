//! The entry points, which put the design matrix, the tuning, a solver and the calibration together.

use super::calibration::Calibration;
use super::design::{Cell, Design};
use super::linear::{Feature, Linear};
use super::options::{Loss, Options};
use super::outcomes::{Outcomes, require_both_classes};
use super::problem::{self, Effort, Problem};
use super::solver::Solver;
use super::tuning;
use crate::{Control, Result, Rows, Scope};

/// A fitted classifier, with its scores and diagnostics on the training samples.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassifierFit {
    /// The model, which applies to the features in their original units.
    pub linear: Linear,
    /// The value of `c` that was given or chosen.
    pub c: f64,
    /// Each training sample's log-odds under this model.
    pub scores: Vec<f64>,
    /// Each training sample's log-odds under the fold's model that held it out, if the fit cross-validated.
    pub held_out: Option<Vec<f64>>,
    /// The factor that turned the solver's weights into log-odds.
    pub calibration_slope: f64,
    /// The weighted log-likelihood of the training labels, given `scores`.
    pub log_likelihood: f64,
    pub iterations: usize,
    pub converged: bool,
}

impl ClassifierFit {
    /// Returns the out-of-fold scores, or the in-sample ones if the fit did not cross-validate.
    pub fn out_of_fold_scores(&self) -> &[f64] {
        self.held_out.as_ref().unwrap_or(&self.scores)
    }
}

/// Fits a classifier to one row of `features` for each sample.
///
/// `factors` has an entry for each column. The column is multiplied by it, or standardised if it is `None`.
pub fn fit(
    features: &Rows<Feature>,
    factors: &[Option<f64>],
    outcomes: Outcomes,
    options: &Options,
    control: &dyn Control,
) -> Result<ClassifierFit> {
    let Outcomes { labels, weights, .. } = outcomes;
    require_both_classes(labels.iter().copied())?;
    let control = &Scope::new(control);
    // The dual solver takes one sample at a time, so its rows must not be cut into tiles.
    let is_tiled = !problem::suits_dual(options.loss, options.l1_ratio, factors.len(), labels.len());
    let design = Design::new(features, factors, is_tiled, control)?;
    let problem = Problem::new(&design, labels, weights, options.loss, options.l1_ratio, control);
    let tuned = tuning::cross_validate(&problem, outcomes, options)?;
    let c = tuned.as_ref().map_or(options.c.unwrap_or(1.0), |tuned| tuned.c);

    let mut solver = Solver::on_all_samples(&problem, tuned.as_ref().map(|tuned| &tuned.mean_model), options.seed)?;
    let convergence = solver.solve(c, Effort::Final)?;
    let mut linear = solver.mean_model();
    let mut scores = solver.scores();
    let calibration = match (&tuned, options.loss) {
        (_, Loss::Logistic) => Calibration::IDENTITY,
        (Some(tuned), Loss::Hinge) => tuned.calibration.after(solver.standardisation(0)),
        // There were too few patients for folds, so the training scores have to serve.
        (None, Loss::Hinge) => {
            let standardisation = solver.standardisation(0);
            let standardised: Vec<_> = scores.iter().map(|&score| standardisation.apply(score)).collect();
            Calibration::fit(&standardised, outcomes).after(standardisation)
        }
    };
    calibration.fold_into(&mut linear);
    scores.iter_mut().for_each(|score| *score = calibration.apply(*score));
    Ok(ClassifierFit {
        log_likelihood: outcomes.log_likelihood(&scores),
        linear: design.in_original_units(&linear),
        c,
        scores,
        held_out: tuned.map(|tuned| tuned.out_of_fold_scores),
        calibration_slope: calibration.slope,
        iterations: convergence.iterations,
        converged: convergence.converged,
    })
}

/// Fits a weighted logistic regression with a unit ridge penalty, without scaling the rows. Returns the model and
/// each row's score.
pub fn fit_ridge(
    rows: Rows<Cell>,
    columns: usize,
    labels: &[bool],
    weights: &[f64],
    control: &dyn Control,
) -> Result<(Linear, Vec<f64>)> {
    let design = Design::from_scaled_rows(rows, columns);
    let control = &Scope::new(control);
    let problem = Problem::new(&design, labels, Some(weights), Loss::Logistic, 0.0, control);
    let mut solver = Solver::on_all_samples(&problem, None, 0)?;
    solver.solve(1.0, Effort::Trial)?;
    Ok((solver.mean_model(), solver.scores()))
}

/// Minimises `loss` with a ridge penalty, from `start`. The rows are not scaled, and the result is not calibrated.
pub fn fit_exactly(
    rows: Rows<Cell>,
    labels: &[bool],
    loss: Loss,
    c: f64,
    start: &Linear,
    control: &dyn Control,
) -> Result<Linear> {
    let design = Design::from_scaled_rows(rows, start.weights.len());
    let control = &Scope::new(control);
    let problem = Problem::new(&design, labels, None, loss, 0.0, control);
    let mut solver = Solver::on_all_samples(&problem, Some(start), 0)?;
    solver.solve(c, Effort::Final)?;
    Ok(solver.mean_model())
}
