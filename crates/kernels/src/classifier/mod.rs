//! Linear classifiers on sparse features.
//!
//! The objective is `c × Σ loss + l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ‖w‖² / 2`, with a free intercept.

mod calibration;
mod design;
mod dual;
mod lanes;
mod losses;
mod memory;
mod primal;
mod problem;
mod solver;
mod tuning;
mod vectors;

use rayon::prelude::*;

use crate::{Control, Error, Result, Rows, Scope};
use design::Design;
use problem::Problem;
use solver::{Effort, Outcome, Solver};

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

/// What is known of each training sample besides its features.
#[derive(Clone, Copy)]
pub struct Outcomes<'a> {
    pub labels: &'a [bool],
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: &'a [u32],
    /// Positive, with a mean of about 1. All are 1 if there are none.
    pub weights: Option<&'a [f64]>,
}

impl Outcomes<'_> {
    pub fn weight(&self, sample: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[sample])
    }

    /// Of `scores`, which are log-odds.
    pub fn log_likelihood(&self, scores: &[f64]) -> f64 {
        const PART: usize = 4096;
        let of_part = |(part, scores): (usize, &[f64])| {
            let samples = (part * PART..).zip(scores);
            samples.map(|(sample, &score)| self.weight(sample) * log_loss(score, self.labels[sample])).sum()
        };
        -scores.par_chunks(PART).enumerate().map(of_part).collect::<Vec<f64>>().iter().sum::<f64>()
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

/// Each column is multiplied by its factor, or standardised if it has none.
pub fn fit(
    features: &Rows<Feature>,
    factors: &[Option<f64>],
    outcomes: Outcomes,
    options: &Options,
    control: &dyn Control,
) -> Result<Fit> {
    let Outcomes { labels, weights, .. } = outcomes;
    require_both_classes(labels.iter().copied())?;
    let control = &Scope::new(control);
    // The dual takes a sample at a time, so its rows must be whole.
    let is_tiled = !problem::suits_dual(options.loss, options.l1_ratio, factors.len(), labels.len());
    let design = Design::new(features, factors, is_tiled, control)?;
    let problem = Problem::new(&design, labels, weights, options.loss, options.l1_ratio, control);
    let validated = tuning::cross_validate(&problem, outcomes, options)?;
    let c = validated.as_ref().map_or(options.c.unwrap_or(1.0), |own| own.c);

    let mut solver = Solver::whole(&problem, validated.as_ref().map(|own| &own.start), options.seed)?;
    let outcome = solver.solve(c, Effort::Final)?;
    let (mut linear, mut scores) = (solver.linear(), solver.scores());
    let calibration = match (&validated, options.loss) {
        (_, Loss::Logistic) => Calibration::NONE,
        (Some(own), Loss::Hinge) => own.calibration.after(solver.standardising(0)),
        (None, Loss::Hinge) => {
            let standard = solver.standardising(0);
            Calibration::fit(&scores.iter().map(|&score| standard.of(score)).collect::<Vec<_>>(), outcomes)
                .after(standard)
        }
    };
    calibration.apply(&mut linear);
    scores.iter_mut().for_each(|score| *score = calibration.of(*score));
    Ok(Fit {
        log_likelihood: outcomes.log_likelihood(&scores),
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
    let (design, control) = (Design::scaled(rows, columns), &Scope::new(control));
    let problem = Problem::new(&design, labels, Some(weights), Loss::Logistic, 0.0, control);
    let mut solver = Solver::whole(&problem, None, 0)?;
    solver.solve(1.0, Effort::Trial)?;
    Ok((solver.linear(), solver.scores()))
}

/// The minimiser itself, on rows as they are, with a ridge penalty and no calibration.
pub(crate) fn fit_exactly(
    rows: Rows<Cell>,
    labels: &[bool],
    loss: Loss,
    c: f64,
    near: &Linear,
    control: &dyn Control,
) -> Result<Linear> {
    let (design, control) = (Design::scaled(rows, near.weights.len()), &Scope::new(control));
    let problem = Problem::new(&design, labels, None, loss, 0.0, control);
    let mut solver = Solver::whole(&problem, Some(near), 0)?;
    solver.solve(c, Effort::Final)?;
    Ok(solver.linear())
}
