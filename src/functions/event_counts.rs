//! `event_counts`: the paper's aggregated vector.

use std::ops::Range;

use phenosql_kernels::graph::Event;
use phenosql_kernels::in_waves;

use crate::engine::{Basis, Function, Job, Result};
use crate::relations::events::{self, EVENTS_PARAMETER};
use crate::relations::features;
use crate::relations::gather::{Gathered, Holding};

pub static EVENT_COUNTS: Function = Function {
    name: "event_counts",
    parameters: &[EVENTS_PARAMETER],
    basis: Basis::Patient,
    plan: features::fields_for_events,
    run,
};

fn run(job: &Job) -> Result<()> {
    events::read(job.input("events"), Holding::Parts)?.for_each(job, |part| count(job, part))
}

fn count(job: &Job, mut histories: Gathered<Event>) -> Result<()> {
    histories.rows.for_each_row(|events| events.sort_unstable_by_key(|event| event.code));
    let make = |samples: &Range<usize>| {
        let runs =
            |sample: usize| histories.rows[sample].chunk_by(|a, b| a.code == b.code).map(move |run| (sample, run));
        let rows = samples.clone().flat_map(runs).map(|(sample, run)| (sample, run[0].code, run.len() as f64));
        features::batch(job, &histories.samples, &histories.codes, &rows.collect::<Vec<_>>())
    };
    in_waves(&histories.rows.chunks(2 * Job::BATCH_ROWS), job, make, |wave| job.send(wave))
}
