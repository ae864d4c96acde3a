//! `risk_fit`.

use phenosql_kernels::classifier::MIN_PATIENTS_TO_TUNE;
use phenosql_kernels::pipeline::{self, RiskFit, Settings, Tuner};
use phenosql_kernels::values::states::States;

use super::model;
use super::plan::{LABELS_PARAMETER, METHOD, OPTIONS, Plan};
use super::training::TrainingSet;
use crate::engine::{Basis, Function, Job, Parameter, Result};
use crate::relations::model::fields;
use crate::relations::values::EVENTS_WITH_OPTIONAL_VALUES;

const PARAMETERS: [Parameter; 3 + OPTIONS.len()] =
    Parameter::join(&[&[EVENTS_WITH_OPTIONAL_VALUES, LABELS_PARAMETER, METHOD], &OPTIONS]);

pub static FIT: Function = Function {
    name: "risk_fit",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| Plan::new(arguments).map(|_| fields()),
    run,
};

fn run(job: &Job) -> Result<()> {
    let plan = Plan::new(&job.arguments)?;
    plan.report_unused_options(job);
    let untuned = plan.settings[0];
    let mut training = TrainingSet::read(job, &plan)?;
    let mut states = States::default();
    if plan.has_states {
        states = training
            .learn_states(&(0..training.cohort.sample_count()).collect::<Vec<_>>(), &training.read_ranges(job)?);
        training = training.with_states(&states);
    }
    let training = training.rolled_up_for(untuned.preset).unwrap_or(training);
    let settings = Tuner::new(&plan.grid, &training.cohort, &training.outcome).tune(untuned, job)?;
    let fit = pipeline::fit(&training.cohort, &training.outcome, &settings, job)?;
    job.count("iterations", fit.trained.report.iterations);
    FitWarnings::of(&fit, &settings).report(job);
    fit.trained.warnings.iter().for_each(|warning| job.notify(warning));
    model::table(job, plan.windowing, &settings, &training, &states, &fit)?.send(job)
}

/// What the user should be told, once, about one fit or about many.
#[derive(Clone, Copy, Default)]
pub struct FitWarnings {
    is_uncalibrated: bool,
    is_unconverged: bool,
}

impl FitWarnings {
    pub fn of(fit: &RiskFit, settings: &Settings) -> Self {
        Self {
            is_uncalibrated: !fit.had_folds() && settings.classifier.needs_folds(),
            is_unconverged: !fit.trained.report.converged,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.is_uncalibrated |= other.is_uncalibrated;
        self.is_unconverged |= other.is_unconverged;
    }

    pub fn report(self, job: &Job) {
        if self.is_uncalibrated {
            job.notify(&format!(
                "a class has fewer than {MIN_PATIENTS_TO_TUNE} training patients, so the probabilities are not to be trusted"
            ));
        }
        if self.is_unconverged {
            job.notify("a fit stopped without converging; raise max_iter, or lower c");
        }
    }
}
