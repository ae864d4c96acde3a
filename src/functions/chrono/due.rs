//! `chrono_due`.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, TimeUnit};
use phenosql_kernels::chrono::Visits;
use phenosql_kernels::graph::Event;
use phenosql_kernels::in_waves;

use super::OBS;
use super::model::ChronoModel;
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
    let own = vec![text_field("code"), last_seen, number_field("expected_gap"), number_field("overdue_by")];
    Ok([key_fields(arguments.schema("obs")), own].concat())
}

struct AsOf {
    /// Of the events.
    clock: Clock,
    /// The last of their ticks that is not after it.
    last_tick: i64,
    units: f64,
}

impl AsOf {
    fn new(arguments: &Arguments) -> Result<Self> {
        let (obs, given) = (arguments.schema("obs"), arguments.literals("as_of").next().expect("`as_of` is required"));
        let (clock, time_type) = (events::clock(obs)?, obs.field_with_name("time")?.data_type());
        // Text, and a time without a zone, are read on the events' own wall clock.
        let read_as = match (given.data_type(), time_type) {
            (DataType::Timestamp(_, Some(_)), _) => given.data_type(),
            (found, DataType::Timestamp(_, zone)) if !found.is_numeric() => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (found, _) if found.is_string() && clock.is_calendar() => DataType::Timestamp(TimeUnit::Microsecond, None),
            (found, _) if found.is_string() => DataType::Float64,
            (found, _) => found,
        };
        let Ok(as_of) = convert(&given.to_array()?, &read_as) else {
            fail!("`as_of` is '{given}', which is not a {time_type}; write a date as 'YYYY-MM-DD'")
        };
        let common = common_time_type(("time of `obs`", time_type), ("`as_of`", as_of.data_type()))?;
        let (common_clock, tick) = (Clock::of_checked(&common), ticks_in(&common, &as_of)?[0]);
        let last_tick = match (clock, common_clock) {
            (Clock::Float, _) => tick,
            (_, Clock::Float) => (common_clock.units(tick) * clock.ticks_a_unit()).floor() as i64,
            _ => tick.div_euclid((common_clock.ticks_a_unit() / clock.ticks_a_unit()).round() as i64),
        };
        Ok(Self { clock, last_tick, units: common_clock.units(tick) })
    }
}

fn run(job: &Job) -> Result<()> {
    let (as_of, model) = (AsOf::new(&job.arguments)?, ChronoModel::read(job.input("model"))?);
    let key = SampleKey::joining_if_given(&job.arguments, "obs", "patients")?;
    let population = job.optional_input("patients").map(|patients| Population::read(patients, &key)).transpose()?;
    population.as_ref().map_or(Ok(()), |own| job.want_only(&own.rows["patient_id"]))?;
    let parts = events::read_observations(job.input("obs"), &key, Holding::Parts)?;
    let choose = |obs: &Gathered<Event>| {
        let asked = population.as_ref().map(|population| obs.samples.translate(&population.samples));
        let kept = obs.rows.iter().enumerate().map(|(sample, events)| {
            let is_asked = asked.as_ref().is_none_or(|asked| asked[sample].is_some());
            events.iter().copied().filter(move |event| is_asked && event.time <= as_of.last_tick)
        });
        Some(kept.collect())
    };
    model.for_each_of(job, parts, choose, |obs, visits| send_due(job, &model, &as_of, obs, visits))
}

fn send_due(job: &Job, model: &ChronoModel, as_of: &AsOf, mut obs: Gathered<Event>, visits: &Visits) -> Result<()> {
    obs.rows.for_each_row(|events| events.sort_unstable_by_key(|event| (event.code, event.time)));
    let (groups, translation) = (model.groups(), obs.codes.translate(&model.codes));
    // A sample knows nothing after its index time, so it cannot be overdue by more than it was then.
    let mut moments = vec![as_of.units; obs.samples.len()];
    if let Some(index_times) = obs.samples.batch()?.column_by_name("index_time") {
        let clock = Clock::of_checked(index_times.data_type());
        moments
            .iter_mut()
            .zip(&clock.read(index_times)?)
            .for_each(|(moment, &time)| *moment = moment.min(clock.units(time)));
    }
    let make = |samples: &Range<usize>| {
        let mut rows = Vec::new();
        for sample in samples.clone() {
            let membership = groups.membership(&visits.history(sample).summary());
            let latest = obs.rows[sample].chunk_by(|a, b| a.code == b.code).filter_map(<[Event]>::last);
            for event in latest.filter(|event| event.code != NO_CODE) {
                let Some(code) = translation[event.code as usize] else { continue };
                let gap = model.fitted.recurrence.expected_gap(code as usize, &membership, model.fitted.priors);
                rows.push((sample as u32, code, event.time, gap));
            }
        }
        job.batch(rows.len(), |name| -> Result<ArrayRef> {
            match name {
                "code" => model.codes.column(rows.iter().map(|row| row.1)),
                "last_seen" => as_of.clock.column(rows.iter().map(|row| row.2)),
                "expected_gap" => Ok(optional_numbers(rows.iter().map(|row| row.3))),
                "overdue_by" => Ok(optional_numbers(
                    rows.iter().map(|row| Some(moments[row.0 as usize] - as_of.clock.units(row.2) - row.3?)),
                )),
                key => obs.samples.column(key, rows.iter().map(|row| row.0)),
            }
        })
    };
    in_waves(&obs.rows.chunks(2 * Job::BATCH_ROWS), job, make, |wave| job.send(wave))
}
