//! `event_pairs`.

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
        within(arguments)?;
        let time = arguments.schema("events").field_with_name("time")?.data_type();
        Ok([
            key_fields(arguments.schema("events")),
            ["first_time", "second_time"].map(|name| field(name, time.clone())).to_vec(),
        ]
        .concat())
    },
    run,
};

fn within(arguments: &Arguments) -> Result<f64> {
    events::clock(arguments.schema("events"))?
        .ticks("within", arguments.optional("within").unwrap_or(Duration::Unbounded))
}

fn run(job: &Job) -> Result<()> {
    let parts = events::read(job.input("events"), Holding::Parts)?;
    let (codes, index) = (parts.codes(), parts.codes().index());
    let roles = ["first", "second", "without"].map(|role| {
        let mut chosen = vec![false; codes.len()];
        for name in job.arguments.texts(role) {
            match index.get(name.as_str()) {
                Some(&code) => chosen[code as usize] = true,
                None if index.is_empty() => {}
                None => job.notify(&format!("no event has the code '{name}' of `{role}`")),
            }
        }
        chosen
    });
    parts.for_each(job, |part| send_pairs(job, &part, &roles))
}

/// `roles` says of each code whether it is in `first`, in `second` and in `without`.
fn send_pairs(job: &Job, Gathered { samples, rows, .. }: &Gathered<Event>, roles: &[Vec<bool>; 3]) -> Result<()> {
    let (clock, within) = (events::clock(job.arguments.schema("events"))?, within(&job.arguments)?);
    let mut pairs = rows.iter().zip(0..).flat_map(|(events, sample)| {
        let times = roles.each_ref().map(|chosen| {
            let mut times: Vec<_> =
                events.iter().filter(|event| chosen[event.code as usize]).map(|event| event.time).collect();
            times.dedup();
            times
        });
        event_pairs(times, clock.axis(), within).map(move |(first, second)| (sample, first, second))
    });
    loop {
        let rows: Vec<_> = pairs.by_ref().take(Job::BATCH_ROWS).collect();
        if rows.is_empty() {
            return Ok(());
        }
        job.send([job.batch(rows.len(), |name| match name {
            "first_time" => clock.column(rows.iter().map(|row| row.1)),
            "second_time" => clock.column(rows.iter().map(|row| row.2)),
            key => samples.column(key, rows.iter().map(|row| row.0)),
        })?])?;
    }
}
