//! Linear classifiers on sparse features.
//!
//! The objective is `c × Σ loss + l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ‖w‖² / 2`, with a free intercept.

mod calibration;
mod design;
mod hinge;
mod logistic;
mod tuning;

use crate::{Control, Error, Result, Rows};
use calibration::Calibration;
use design::{Design, Problem};

pub(crate) use design::Cell;

/// The solvers hold features in `f32`, whose range this leaves room in.
pub const MAX_VALUE: f64 = 1e30;
/// Under this many patients in a class, cross-validation is only noise.
pub const MIN_PATIENTS_TO_TUNE: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub struct Feature {
    pub value: f64,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// With the classes weighted equally: unweighted, its best answer to a rare outcome is often `w = 0`.
    Hinge,
    Logistic,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub loss: Loss,
    /// Tuned if `None`.
    pub c: Option<f64>,
    pub l1_ratio: f64,
    pub standardize: bool,
    pub seed: u64,
}

impl Options {
    /// Whether held-out scores are needed, to choose `c` or to calibrate the hinge.
    pub fn needs_folds(&self) -> bool {
        self.c.is_none() || self.loss == Loss::Hinge
    }
}

/// Log-odds, as a linear function of the features.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linear {
    pub weights: Vec<f64>,
    pub intercept: f64,
}

impl Linear {
    pub fn score(&self, features: impl Iterator<Item = Feature>) -> f64 {
        features.fold(self.intercept, |score, feature| score + self.weights[feature.column as usize] * feature.value)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// In the features' own units.
    pub linear: Linear,
    pub c: f64,
    /// Whether held-out folds chose `c` or calibrated the hinge.
    pub cross_validated: bool,
    /// The factor that turned the solver's weights into log-odds.
    pub calibration_slope: f64,
    /// Of the training samples.
    pub log_likelihood: f64,
    pub iterations: usize,
    pub converged: bool,
}

pub fn probability(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

fn log_loss(score: f64, label: bool) -> f64 {
    let margin = if label { score } else { -score };
    (-margin.abs()).exp().ln_1p() + (-margin).max(0.0)
}

/// `patients` numbers each sample's patient, and a patient's samples are adjacent.
pub fn fit(
    features: &Rows<Feature>,
    columns: usize,
    labels: &[bool],
    patients: &[u32],
    options: &Options,
    control: &dyn Control,
) -> Result<Fit> {
    if let Some(&only) = labels.first().filter(|&&first| labels.iter().all(|&label| label == first)) {
        return Err(Error::Invalid(format!(
            "every label is {only}, and a classifier needs both classes; check the outcome's code"
        )));
    }
    let design = Design::new(features, columns, options.standardize, control)?;
    let problem = Problem::new(&design, labels, (0..labels.len()).collect(), options, control);
    let validated = tuning::cross_validate(&problem, patients)?;
    let c = validated.map_or(options.c.unwrap_or(1.0), |(c, _)| c);

    let mut solver = Solver::new(&problem);
    let outcome = solver.solve(c, Effort::Final)?;
    let mut linear = solver.linear();
    let calibration = match (validated, options.loss) {
        (Some((_, calibration)), _) => calibration,
        (None, Loss::Hinge) => Calibration::fit(&design.scores(&linear, &problem.samples), labels),
        (None, Loss::Logistic) => Calibration::NONE,
    };
    calibration.apply(&mut linear);
    let losses = design.scores(&linear, &problem.samples).into_iter().zip(labels);
    Ok(Fit {
        log_likelihood: -losses.map(|(score, &label)| log_loss(score, label)).sum::<f64>(),
        linear: design.in_own_units(&linear),
        c,
        cross_validated: validated.is_some(),
        calibration_slope: calibration.slope,
        iterations: outcome.iterations,
        converged: outcome.converged,
    })
}

/// Weighted logistic regression with a unit ridge penalty, on rows as they are. Also gives the rows' scores.
pub(crate) fn fit_ridge(
    rows: Rows<Cell>,
    columns: usize,
    labels: &[bool],
    weights: &[f64],
    control: &dyn Control,
) -> Result<(Linear, Vec<f64>)> {
    let design = Design::scaled(rows, columns);
    let options = Options { loss: Loss::Logistic, c: Some(1.0), l1_ratio: 0.0, standardize: false, seed: 0 };
    let problem = Problem {
        weights: Some(weights),
        ..Problem::new(&design, labels, (0..labels.len()).collect(), &options, control)
    };
    let mut solver = Solver::new(&problem);
    solver.solve(1.0, Effort::Trial)?;
    Ok((solver.linear(), design.scores(&solver.linear(), &problem.samples)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    /// Enough to compare values of `c`.
    Trial,
    Final,
}

struct Outcome {
    iterations: usize,
    converged: bool,
}

/// Each `solve` starts from the last one's answer.
enum Solver<'a> {
    Hinge(Box<hinge::Solver<'a>>),
    Logistic(logistic::Solver<'a>),
}

impl<'a> Solver<'a> {
    fn new(problem: &'a Problem) -> Self {
        match problem.options.loss {
            Loss::Hinge => Self::Hinge(Box::new(hinge::Solver::new(problem))),
            Loss::Logistic => Self::Logistic(logistic::Solver::new(problem)),
        }
    }

    fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        match self {
            Self::Hinge(solver) => solver.solve(c, effort),
            Self::Logistic(solver) => solver.solve(c, effort),
        }
    }

    fn linear(&self) -> Linear {
        match self {
            Self::Hinge(solver) => solver.linear(),
            Self::Logistic(solver) => solver.linear(),
        }
    }
}
