//! The functions that sort patients into groups.
//!
//! `chrono_fit` finds groups of patients and returns them as a model. `chrono_cluster` finds the same groups, but
//! returns each sample's group instead. `chrono_assign` puts new samples in the groups of a model.

use arrow::datatypes::{DataType, Field};
use phenosql_kernels::chrono::{self, Grouping, Groups, Visits, most_likely};
use rayon::prelude::*;

use super::model::{self, ChronoModel};
use super::parameters::{FIT_OPTIONS, K, OBS};
use super::training::{FitSettings, TrainingSet};
use crate::engine::{Arguments, Basis, Function, Job, Parameter, Result, plural};
use crate::relations::columns::{field, integers, number_field, numbers};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events;
use crate::relations::model::MODEL;
use crate::relations::samples::{Samples, key_fields};

const PARAMETERS: [Parameter; 2 + FIT_OPTIONS.len()] = Parameter::join(&[&[OBS, K], &FIT_OPTIONS]);

pub static FIT: Function = Function {
    name: "chrono_fit",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| FitSettings::new(arguments).map(|_| crate::relations::model::fields()),
    run: |job| {
        let settings = FitSettings::new(&job.arguments)?;
        let (_, training, grouping) = find_groups(job, &settings)?;
        let with_regression = true;
        let fitted = grouping.complete(&training.visits, with_regression, settings.options.seed, job)?;
        if fitted.regression.is_none() {
            job.notify(
                "no visit follows another with anything to tell them apart, so predictions will be the groups' rates",
            );
        }
        model::to_table(&settings, &training, &grouping, &fitted).send(job)
    },
};

pub static CLUSTER: Function = Function {
    name: "chrono_cluster",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| FitSettings::new(arguments).map(|_| assignment_fields(arguments)),
    run: |job| {
        let (samples, training, grouping) = find_groups(job, &FitSettings::new(&job.arguments)?)?;
        send_assignments(job, &samples, &training.visits, &Groups::new(&grouping.counts, grouping.priors))
    },
};

pub static ASSIGN: Function = Function {
    name: "chrono_assign",
    parameters: &[OBS, MODEL, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: |arguments| events::clock(arguments.schema("obs")).map(|_| assignment_fields(arguments)),
    run: |job| {
        let model = ChronoModel::read(job.input("model"))?;
        let groups = model.groups();
        model.for_each_part(job, |samples, visits| send_assignments(job, samples, visits, &groups))
    },
};

/// Reads `obs` and fits the mixture to all of it. Tells the user of anything doubtful about the result.
fn find_groups(job: &Job, settings: &FitSettings) -> Result<(Samples, TrainingSet, Grouping)> {
    let (samples, codes, visits) = settings.read(job)?;
    let training = TrainingSet::new(&codes, &visits, &(0..samples.len()).collect::<Vec<_>>(), settings.max_codes);
    let grouping = chrono::group(&training.visits, &settings.options, job)?;
    let k = grouping.counts.k();
    job.count("iterations", grouping.iterations);
    job.count("sweeps", grouping.sweeps);
    if !grouping.held_out.is_empty() {
        job.notify(&format!("held-out likelihood chose k = {}", grouping.k_tried));
    }
    if k < grouping.k_tried {
        job.notify(&format!("only {k} of the {} groups have members, so the others are dropped", grouping.k_tried));
    }
    if !grouping.converged {
        job.notify(&format!(
            "stopped after {} without converging; k may be too large",
            plural(grouping.iterations, "iteration")
        ));
    }
    if let count @ 1.. = grouping.counts.members.iter().filter(|&&members| members < 5.0).count() {
        job.notify(&format!("groups of fewer than 5 patients, which may show their records: {count} of {k}"));
    }
    Ok((samples, training, grouping))
}

fn assignment_fields(arguments: &Arguments) -> Vec<Field> {
    [key_fields(arguments.schema("obs")), vec![field("cluster_id", DataType::Int64), number_field("probability")]]
        .concat()
}

/// Sends each sample's most likely group, counted from 1, and its probability.
fn send_assignments(job: &Job, samples: &Samples, visits: &Visits, groups: &Groups) -> Result<()> {
    let likeliest = |sample| {
        let membership = groups.membership(&visits.history(sample).summary());
        let group = most_likely(&membership);
        (group, membership[group])
    };
    let assigned: Vec<_> = (0..samples.len()).into_par_iter().map(likeliest).collect();
    job.emit(samples.len(), |name, rows| match name {
        "cluster_id" => Ok(integers(assigned[rows].iter().map(|&(group, _)| group + 1))),
        "probability" => Ok(numbers(assigned[rows].iter().map(|&(_, probability)| probability))),
        key => samples.column(key, rows.map(|sample| sample as u32)),
    })
}
