//! `event_counts`: the paper's aggregated vector.

use std::ops::Range;

use phenosql_kernels::in_waves;

use crate::engine::{Function, Job, Kind, Parameter, Result};
use crate::relations::columns::numbers;
use crate::relations::events::{self, EVENTS};
use crate::relations::features;

pub static EVENT_COUNTS: Function = Function {
    name: "event_counts",
    parameters: &[Parameter::required("events", Kind::Relation(&EVENTS))],
    by_patient: true,
    plan: |arguments| events::clock(arguments.schema("events")).map(|_| features::fields(arguments.schema("events"))),
    run,
};

fn run(job: &Job) -> Result<()> {
    let mut histories = events::read(job.input("events"))?;
    histories.rows.for_each_row(|events| events.sort_unstable_by_key(|event| event.code));
    let make = |samples: &Range<usize>| {
        let runs =
            |sample: usize| histories.rows[sample].chunk_by(|a, b| a.code == b.code).map(move |run| (sample, run));
        let runs: Vec<_> = samples.clone().flat_map(runs).collect();
        job.batch(runs.len(), |name| match name {
            "feature" => histories.codes.column(runs.iter().map(|(_, run)| run[0].code)),
            "weight" => Ok(numbers(runs.iter().map(|(_, run)| run.len() as f64))),
            key => histories.samples.column(key, runs.iter().map(|&(sample, _)| sample as u32)),
        })
    };
    in_waves(&histories.rows.chunks(2 * Job::BATCH_ROWS), job, make, |wave| job.send(wave))
}
