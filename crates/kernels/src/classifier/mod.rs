//! Linear classifiers on sparse features.
//!
//! The objective is `c × Σ loss + l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ‖w‖² / 2`, with a free intercept.

mod calibration;
mod design;
mod hinge;
mod logistic;
mod tuning;

use crate::{Control, Error, Result, Rows};
use design::{Design, Problem};

pub(crate) use calibration::Calibration;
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

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub loss: Loss,
    /// Tuned if `None`.
    pub c: Option<f64>,
    pub l1_ratio: f64,
    /// Asks for held-out scores, even where the fit has no need of them.
    pub hold_out: bool,
    pub seed: u64,
}

impl Options {
    /// Whether held-out scores are needed, to choose `c` or to calibrate the hinge.
    pub fn needs_folds(&self) -> bool {
        self.hold_out || self.c.is_none() || self.loss == Loss::Hinge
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
    /// Of the training samples: by this model, and by the folds' models if folds chose `c` or calibrated the hinge.
    /// Those are of all samples only if `hold_out` asked for them.
    pub scores: Vec<f64>,
    pub held_out: Option<Vec<f64>>,
    /// The factor that turned the solver's weights into log-odds.
    pub calibration_slope: f64,
    /// Of the training samples.
    pub log_likelihood: f64,
    pub iterations: usize,
    pub converged: bool,
}

impl Fit {
    /// Held out, if there were folds.
    pub fn honest_scores(&self) -> &[f64] {
        self.held_out.as_ref().unwrap_or(&self.scores)
    }
}

pub fn require_both_classes(mut labels: impl Iterator<Item = bool>) -> Result<()> {
    match labels.next() {
        Some(only) if labels.all(|label| label == only) => Err(Error::Invalid(format!(
            "every label is {only}, and a classifier needs both classes; check the outcome's code, and that it is not just one patient's"
        ))),
        Some(_) => Ok(()),
        None => Err(Error::Invalid("no sample has a label, so there is nothing to fit".into())),
    }
}

pub fn probability(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

pub(crate) fn log_loss(score: f64, label: bool) -> f64 {
    let margin = if label { score } else { -score };
    (-margin.abs()).exp().ln_1p() + (-margin).max(0.0)
}

/// `patients` numbers each sample's patient, and a patient's samples are adjacent. Each column is multiplied by
/// its factor, or standardised if it has none.
pub fn fit(
    features: &Rows<Feature>,
    factors: &[Option<f64>],
    labels: &[bool],
    patients: &[u32],
    options: &Options,
    control: &dyn Control,
) -> Result<Fit> {
    require_both_classes(labels.iter().copied())?;
    let design = Design::new(features, factors, control)?;
    let problem = Problem::new(&design, labels, (0..labels.len()).collect(), options, control);
    let validated = tuning::cross_validate(&problem, patients)?;
    let c = validated.as_ref().map_or(options.c.unwrap_or(1.0), |own| own.c);

    let mut solver = Solver::new(&problem);
    if let Some(own) = &validated {
        solver.start_from(&own.state);
    }
    let outcome = solver.solve(c, Effort::Final)?;
    let mut linear = solver.comparable();
    let calibration = match (&validated, options.loss) {
        (Some(own), _) => own.calibration,
        (None, Loss::Hinge) => Calibration::fit(&design.scores(&linear, &problem.samples), labels),
        (None, Loss::Logistic) => Calibration::NONE,
    };
    calibration.apply(&mut linear);
    let scores = design.scores(&linear, &problem.samples);
    Ok(Fit {
        log_likelihood: -scores.iter().zip(labels).map(|(&score, &label)| log_loss(score, label)).sum::<f64>(),
        linear: design.in_own_units(&linear),
        c,
        scores,
        held_out: validated.map(|own| own.scores),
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
    let options = Options { loss: Loss::Logistic, c: Some(1.0), l1_ratio: 0.0, hold_out: false, seed: 0 };
    let problem = Problem {
        weights: Some(weights),
        ..Problem::new(&design, labels, (0..labels.len()).collect(), &options, control)
    };
    let mut solver = Solver::new(&problem);
    solver.solve(1.0, Effort::Trial)?;
    Ok((solver.linear(), design.scores(&solver.linear(), &problem.samples)))
}

/// The minimiser itself, on rows as they are, with a ridge penalty and no calibration.
pub(crate) fn fit_exactly(
    rows: Rows<Cell>,
    columns: usize,
    labels: &[bool],
    loss: Loss,
    c: f64,
    control: &dyn Control,
) -> Result<Linear> {
    let (design, options) =
        (Design::scaled(rows, columns), Options { loss, c: Some(c), l1_ratio: 0.0, hold_out: false, seed: 0 });
    let problem = Problem::new(&design, labels, (0..labels.len()).collect(), &options, control);
    let mut solver = Solver::new(&problem);
    solver.solve(c, Effort::Final)?;
    Ok(solver.linear())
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
    Logistic(Box<logistic::Solver<'a>>),
}

impl<'a> Solver<'a> {
    fn new(problem: &'a Problem) -> Self {
        match problem.options.loss {
            Loss::Hinge => Self::Hinge(Box::new(hinge::Solver::new(problem))),
            Loss::Logistic => Self::Logistic(Box::new(logistic::Solver::new(problem))),
        }
    }

    fn solve(&mut self, c: f64, effort: Effort) -> Result<Outcome> {
        match self {
            Self::Hinge(solver) => solver.solve(c, effort),
            Self::Logistic(solver) => solver.solve(c, effort),
        }
    }

    /// The mean of several solvers' states is a good start for another on the same design.
    fn state(&self) -> Vec<f64> {
        match self {
            Self::Hinge(solver) => solver.state(),
            Self::Logistic(solver) => solver.state(),
        }
    }

    fn start_from(&mut self, state: &[f64]) {
        match self {
            Self::Hinge(solver) => solver.start_from(state),
            Self::Logistic(solver) => solver.start_from(state.to_vec()),
        }
    }

    /// For calibration, and for pooling with other folds' scores.
    fn comparable(&self) -> Linear {
        if let Self::Hinge(solver) = self { solver.centred() } else { self.linear() }
    }

    fn linear(&self) -> Linear {
        match self {
            Self::Hinge(solver) => solver.linear(),
            Self::Logistic(solver) => solver.linear(),
        }
    }
}
