//! `value_summaries` makes features of the values on each sample's events.

use std::ops::Range;

use phenosql_kernels::features::value_summaries::Summariser;
use phenosql_kernels::in_waves;
use phenosql_kernels::values::Measurement;
use phenosql_kernels::values::summaries::Statistic;

use crate::engine::{Arguments, Basis, Function, Job, Kind, Parameter, Result, fail};
use crate::relations::clock::{Clock, ticks_in};
use crate::relations::gather::Holding;
use crate::relations::samples::SampleKey;
use crate::relations::values::{EVENTS_WITH_VALUES, EventItem, push_measurements};
use crate::relations::vocabulary::Vocabulary;
use crate::relations::{events, features, window};

const MAX_WINDOWS: usize = 20;

pub static VALUE_SUMMARIES: Function = Function {
    name: "value_summaries",
    parameters: &[EVENTS_WITH_VALUES, Parameter::optional("windows", Kind::Scale).or_list()],
    basis: Basis::Patient,
    plan: |arguments| window_lengths(arguments).and_then(|_| features::fields_for_events(arguments)),
    run,
};

fn window_lengths(arguments: &Arguments) -> Result<Vec<f64>> {
    let clock = events::clock(arguments.schema("events"))?;
    let mut lengths = arguments
        .all("windows")
        .into_iter()
        .map(|length| clock.finite_length("windows", length))
        .collect::<Result<Vec<_>>>()?;
    lengths.sort_unstable_by(f64::total_cmp);
    lengths.dedup();
    if lengths.len() > MAX_WINDOWS {
        fail!("`windows` has {} lengths, past the limit of {MAX_WINDOWS}", lengths.len());
    }
    Ok(lengths)
}

fn run(job: &Job) -> Result<()> {
    let schema = job.arguments.schema("events");
    let time_type = window::time_type(&job.arguments, "events")?;
    let clock = Clock::of_checked(&time_type);
    let summariser = Summariser::new(&Statistic::ALL, &window_lengths(&job.arguments)?, &Statistic::ALL);
    let parts = Measurement::read(job.input("events"), &SampleKey::of(schema)?, Holding::Parts, &time_type)?;
    let names =
        Vocabulary::new(parts.codes().names().flat_map(|variable| summariser.names_for(variable)).collect::<Vec<_>>());
    parts.for_each(job, |part| {
        let index_times =
            part.samples.batch()?.column_by_name("index_time").map(|times| ticks_in(&time_type, times)).transpose()?;
        let make_batch = |samples: &Range<usize>| {
            let mut rows = Vec::new();
            let mut measurements = Vec::new();
            for sample in samples.clone() {
                let history = &part.rows[sample];
                let end = index_times.as_ref().map_or(history[history.len() - 1].time, |times| times[sample]);
                let age_of = |time| clock.axis().gap(time, end) / clock.ticks_per_unit();
                measurements.clear();
                push_measurements(history.iter(), &mut measurements);
                summariser.for_each_cell(&measurements, age_of, |cell| rows.push((sample, cell.column, cell.value)));
            }
            features::batch(job, &part.samples, &names, &rows)
        };
        in_waves(&part.rows.chunks(Job::BATCH_ROWS), job, make_batch, |wave| job.send(wave))
    })
}
