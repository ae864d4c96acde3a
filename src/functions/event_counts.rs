//! `event_counts` makes one feature for each code: the number of times that a sample has it.
//!
//! This bag of codes ignores time. It is the baseline that the paper on temporal graphs calls the aggregated vector.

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
    events::read(job.input("events"), Holding::Parts)?.for_each(job, |part| send_counts(job, part))
}

fn send_counts(job: &Job, mut histories: Gathered<Event>) -> Result<()> {
    histories.rows.for_each_row(|events| events.sort_unstable_by_key(|event| event.code));
    let make_batch = |samples: &Range<usize>| {
        let mut rows = Vec::new();
        for sample in samples.clone() {
            let events_by_code = histories.rows[sample].chunk_by(|a, b| a.code == b.code);
            rows.extend(events_by_code.map(|events| (sample, events[0].code, events.len() as f64)));
        }
        features::batch(job, &histories.samples, &histories.codes, &rows)
    };
    in_waves(&histories.rows.chunks(2 * Job::BATCH_ROWS), job, make_batch, |wave| job.send(wave))
}
