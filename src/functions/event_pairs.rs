//! `event_pairs` finds where a code of `first` is followed by a code of `second` in a sample's history.
//!
//! `within` limits the gap between the two, and `without` lists codes that must not come between them.

use phenosql_kernels::graph::Event;
use phenosql_kernels::pairs::event_pairs;

use crate::engine::{Arguments, Basis, Duration, Function, Job, Kind, Parameter, Result};
use crate::relations::columns::field;
use crate::relations::events::{self, EVENTS_PARAMETER};
use crate::relations::gather::{Gathered, Holding};
use crate::relations::samples::key_fields;

pub static EVENT_PAIRS: Function = Function {
    name: "event_pairs",
    parameters: &[
        EVENTS_PARAMETER,
        Parameter::required("first", Kind::Text).or_list(),
        Parameter::required("second", Kind::Text).or_list(),
        Parameter::optional("within", Kind::Reach),
        Parameter::optional("without", Kind::Text).or_list(),
    ],
    basis: Basis::Patient,
    plan: |arguments| {
        within_ticks(arguments)?;
        let events = arguments.schema("events");
        let time_type = events.field_with_name("time")?.data_type();
        let time_fields = ["first_time", "second_time"].map(|name| field(name, time_type.clone()));
        Ok([key_fields(events), time_fields.to_vec()].concat())
    },
    run,
};

fn within_ticks(arguments: &Arguments) -> Result<f64> {
    events::clock(arguments.schema("events"))?
        .ticks("within", arguments.optional("within").unwrap_or(Duration::Unbounded))
}

fn run(job: &Job) -> Result<()> {
    let parts = events::read(job.input("events"), Holding::Parts)?;
    let codes = parts.codes();
    let index = codes.index();
    let roles = ["first", "second", "without"].map(|role| {
        let mut has_role = vec![false; codes.len()];
        for name in job.arguments.texts(role) {
            match index.get(name.as_str()) {
                Some(&code) => has_role[code as usize] = true,
                None if index.is_empty() => {}
                None => job.notify(&format!("no event has the code '{name}' of `{role}`")),
            }
        }
        has_role
    });
    parts.for_each(job, |part| send_pairs(job, &part, &roles))
}

/// Sends the pairs of one part. `roles` has a flag for each code, for `first`, `second` and `without` in that order.
fn send_pairs(job: &Job, Gathered { samples, rows, .. }: &Gathered<Event>, roles: &[Vec<bool>; 3]) -> Result<()> {
    let clock = events::clock(job.arguments.schema("events"))?;
    let within = within_ticks(&job.arguments)?;
    let mut pairs = rows.iter().zip(0..).flat_map(|(events, sample)| {
        let times_by_role = roles.each_ref().map(|has_role| {
            let mut times: Vec<_> =
                events.iter().filter(|event| has_role[event.code as usize]).map(|event| event.time).collect();
            times.dedup();
            times
        });
        event_pairs(times_by_role, clock.axis(), within).map(move |(first, second)| (sample, first, second))
    });
    loop {
        let batch: Vec<_> = pairs.by_ref().take(Job::BATCH_ROWS).collect();
        if batch.is_empty() {
            return Ok(());
        }
        job.send([job.batch(batch.len(), |name| match name {
            "first_time" => clock.column(batch.iter().map(|&(_, first, _)| first)),
            "second_time" => clock.column(batch.iter().map(|&(_, _, second)| second)),
            key => samples.column(key, batch.iter().map(|&(sample, _, _)| sample)),
        })?])?;
    }
}
