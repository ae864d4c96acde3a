//! `risk_fit`, `risk_predict`, `risk_explain` and `cross_validate`.

mod activity;
mod cross_validate;
mod input;
mod model;
mod plan;
mod predict;

use phenosql_kernels::classifier::MIN_PATIENTS_TO_TUNE;
use phenosql_kernels::risk::{self, Representation, Tuner};

use super::signature::fit::report_doubts;
use crate::engine::{Basis, Function, Job, Parameter, Result};
use crate::relations::events::EVENTS_PARAMETER;
use input::Labelled;
use plan::{LABELS_PARAMETER, METHOD, OPTIONS, Plan};

pub use cross_validate::CROSS_VALIDATE;
pub use predict::{EXPLAIN, PREDICT};

const PARAMETERS: [Parameter; 3 + OPTIONS.len()] =
    Parameter::join(&[&[EVENTS_PARAMETER, LABELS_PARAMETER, METHOD], &OPTIONS]);

pub static FIT: Function = Function {
    name: "risk_fit",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| Plan::new(arguments).map(|_| crate::relations::model::fields()),
    run,
};

fn run(job: &Job) -> Result<()> {
    let plan = Plan::new(&job.arguments)?;
    plan.report_unused_options(job);
    let training = Labelled::read(job, plan.cut)?;
    let training = training.rolled_up_for(plan.settings[0].method).unwrap_or(training);
    let (cohort, labels) = (&training.input.cohort, &training.labels);
    let settings = Tuner::new(&plan.grid, cohort, labels).tune(plan.settings[0], job)?;
    let fit = risk::fit(cohort, labels, &settings, job)?;
    job.count("iterations", fit.iterations);
    Doubts::of(&fit, &settings).report(job);
    if let Representation::Signatures(signatures) | Representation::Guided { signatures, .. } =
        &fit.model.representation
    {
        report_doubts(job, signatures);
    }
    model::table(plan.cut, &settings, &training, &fit).send(job)
}

#[derive(Clone, Copy, Default)]
struct Doubts {
    uncalibrated: bool,
    unconverged: bool,
}

impl Doubts {
    fn of(fit: &risk::Fit, settings: &risk::Settings) -> Self {
        Self { uncalibrated: !fit.calibrated && settings.classifier.needs_folds(), unconverged: !fit.converged }
    }

    fn or(self, other: Self) -> Self {
        Self { uncalibrated: self.uncalibrated | other.uncalibrated, unconverged: self.unconverged | other.unconverged }
    }

    fn report(self, job: &Job) {
        if self.uncalibrated {
            job.notify(&format!("a class has fewer than {MIN_PATIENTS_TO_TUNE} training patients, so the probabilities are not to be trusted"));
        }
        if self.unconverged {
            job.notify("a fit stopped without converging; raise max_iter, or lower c");
        }
    }
}
