//! `chrono_due` says how overdue each of a sample's codes is at the time `as_of`.
//!
//! A code is overdue by the time since it was last seen, less the gap that the model expects between its appearances.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, TimeUnit};
use phenosql_kernels::chrono::Visits;
use phenosql_kernels::graph::Event;
use phenosql_kernels::in_waves;

use super::model::ChronoModel;
use super::parameters::OBS;
use crate::engine::{Arguments, Basis, Function, Job, Kind, Others, Parameter, Result, Shape, fail};
use crate::relations::clock::{Clock, common_time_type, ticks_in};
use crate::relations::columns::{INDEX_TIME, PATIENT_ID, convert, field, number_field, optional_numbers, text_field};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events::{self, NO_CODE};
use crate::relations::gather::{Gathered, Holding};
use crate::relations::labels::Population;
use crate::relations::model::MODEL;
use crate::relations::samples::{SampleKey, key_fields};

const PATIENTS: Shape = Shape { columns: &[PATIENT_ID, INDEX_TIME.optional()], others: Others::Ignored };

pub static DUE: Function = Function {
    name: "chrono_due",
    parameters: &[
        OBS,
        MODEL,
        Parameter::required("as_of", Kind::Time),
        Parameter::optional("patients", Kind::Relation(&PATIENTS)).listing_patients(),
        MIN_COVERAGE,
    ],
    basis: Basis::PatientAndModel,
    plan,
    run,
};

fn plan(arguments: &Arguments) -> Result<Vec<Field>> {
    AsOf::new(arguments)?;
    SampleKey::joining_if_given(arguments, "obs", "patients")?;
    let last_seen = field("last_seen", arguments.schema("obs").field_with_name("time")?.data_type().clone());
    let added = vec![text_field("code"), last_seen, number_field("expected_gap"), number_field("overdue_by")];
    Ok([key_fields(arguments.schema("obs")), added].concat())
}

/// The `as_of` argument, expressed in terms of the observations' times.
struct AsOf {
    /// The clock of the observations.
    clock: Clock,
    /// The last tick of `clock` that is not after `as_of`.
    last_tick: i64,
    /// `as_of` in days, or in the unit of a numeric time.
    units: f64,
}

impl AsOf {
    fn new(arguments: &Arguments) -> Result<Self> {
        let obs = arguments.schema("obs");
        let literal = arguments.literals("as_of").next().expect("`as_of` is required");
        let clock = events::clock(obs)?;
        let time_type = obs.field_with_name("time")?.data_type();
        // Text, and a time without a zone, are taken to be in the time zone of the observations.
        let read_as = match (literal.data_type(), time_type) {
            (DataType::Timestamp(_, Some(_)), _) => literal.data_type(),
            (literal_type, DataType::Timestamp(_, zone)) if !literal_type.is_numeric() => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (literal_type, _) if literal_type.is_string() && clock.is_calendar() => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            (literal_type, _) if literal_type.is_string() => DataType::Float64,
            (literal_type, _) => literal_type,
        };
        let Ok(as_of) = convert(&literal.to_array()?, &read_as) else {
            fail!("`as_of` is '{literal}', which is not a {time_type}; write a date as 'YYYY-MM-DD'")
        };
        let common = common_time_type(("time of `obs`", time_type), ("`as_of`", as_of.data_type()))?;
        let common_clock = Clock::of_checked(&common);
        let tick = ticks_in(&common, &as_of)?[0];
        let last_tick = match (clock, common_clock) {
            (Clock::Float, _) => tick,
            (_, Clock::Float) => (common_clock.units(tick) * clock.ticks_per_unit()).floor() as i64,
            (_, Clock::Calendar { .. } | Clock::Fixed { .. }) => {
                tick.div_euclid((common_clock.ticks_per_unit() / clock.ticks_per_unit()).round() as i64)
            }
        };
        Ok(Self { clock, last_tick, units: common_clock.units(tick) })
    }
}

fn run(job: &Job) -> Result<()> {
    let as_of = AsOf::new(&job.arguments)?;
    let model = ChronoModel::read(job.input("model"))?;
    let key = SampleKey::joining_if_given(&job.arguments, "obs", "patients")?;
    let population = job.optional_input("patients").map(|patients| Population::read(patients, &key)).transpose()?;
    if let Some(population) = &population {
        job.want_only(&population.rows["patient_id"])?;
    }
    let parts = events::read_observations(job.input("obs"), &key, Holding::Parts)?;
    // Only the events of the listed patients count, and only up to `as_of`.
    let filter = |obs: &Gathered<Event>| {
        let listed = population.as_ref().map(|population| obs.samples.translate(&population.samples));
        let kept = obs.rows.iter().enumerate().map(|(sample, events)| {
            let is_listed = listed.as_ref().is_none_or(|listed| listed[sample].is_some());
            events.iter().copied().filter(move |event| is_listed && event.time <= as_of.last_tick)
        });
        Some(kept.collect())
    };
    model.for_each_filtered_part(job, parts, filter, |obs, visits| send_due(job, &model, &as_of, obs, visits))
}

/// One output row: the last time that a sample had a code.
struct DueRow {
    sample: u32,
    code: u32,
    last_seen: i64,
    expected_gap: Option<f64>,
}

fn send_due(job: &Job, model: &ChronoModel, as_of: &AsOf, mut obs: Gathered<Event>, visits: &Visits) -> Result<()> {
    obs.rows.for_each_row(|events| events.sort_unstable_by_key(|event| (event.code, event.time)));
    let groups = model.groups();
    let translation = obs.codes.translate(&model.codes);
    // A sample has no events after its index time, so it is judged at that time if `as_of` is later.
    let mut cutoffs = vec![as_of.units; obs.samples.len()];
    if let Some(index_times) = obs.samples.batch()?.column_by_name("index_time") {
        let clock = Clock::of_checked(index_times.data_type());
        for (cutoff, &index_time) in cutoffs.iter_mut().zip(&clock.read(index_times)?) {
            *cutoff = cutoff.min(clock.units(index_time));
        }
    }
    let make_batch = |samples: &Range<usize>| {
        let mut rows = Vec::new();
        for sample in samples.clone() {
            let membership = groups.membership(&visits.history(sample).summary());
            let last_of_each_code = obs.rows[sample].chunk_by(|a, b| a.code == b.code).filter_map(<[Event]>::last);
            for event in last_of_each_code.filter(|event| event.code != NO_CODE) {
                let Some(code) = translation[event.code as usize] else { continue };
                let expected_gap =
                    model.fitted.recurrence.expected_gap(code as usize, &membership, model.fitted.priors);
                rows.push(DueRow { sample: sample as u32, code, last_seen: event.time, expected_gap });
            }
        }
        job.batch(rows.len(), |name| -> Result<ArrayRef> {
            match name {
                "code" => model.codes.column(rows.iter().map(|row| row.code)),
                "last_seen" => as_of.clock.column(rows.iter().map(|row| row.last_seen)),
                "expected_gap" => Ok(optional_numbers(rows.iter().map(|row| row.expected_gap))),
                "overdue_by" => Ok(optional_numbers(rows.iter().map(|row| {
                    Some(cutoffs[row.sample as usize] - as_of.clock.units(row.last_seen) - row.expected_gap?)
                }))),
                key => obs.samples.column(key, rows.iter().map(|row| row.sample)),
            }
        })
    };
    in_waves(&obs.rows.chunks(2 * Job::BATCH_ROWS), job, make_batch, |wave| job.send(wave))
}
