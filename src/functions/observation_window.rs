//! `observation_window`: a streaming join of events to the windows of a cohort's samples.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::Rows;

use crate::engine::{Arguments, Basis, Function, Job, Kind, Others, Parameter, Result, Shape};
use crate::relations::clock::{Clock, ticks_in};
use crate::relations::columns::{INDEX_TIME, PATIENT_ID, carried_fields, complete_rows, field, present};
use crate::relations::events::EVENTS;
use crate::relations::labels::Population;
use crate::relations::samples::{KEY_COLUMNS, SampleKey, Samples};
use crate::relations::window::{self, Bounds, GAP, INCLUSIVE, Window};

const EVENTS_IN_FULL: Shape = Shape { others: Others::Carried, ..EVENTS };
const COHORT: Shape = Shape { columns: &[PATIENT_ID, INDEX_TIME], others: Others::Ignored };

pub static OBSERVATION_WINDOW: Function = Function {
    name: "observation_window",
    parameters: &[
        Parameter::required("events", Kind::Relation(&EVENTS_IN_FULL)),
        Parameter::required("cohort", Kind::Relation(&COHORT)).listing_patients(),
        Parameter::required("length", Kind::Reach),
        GAP,
        INCLUSIVE,
    ],
    basis: Basis::Patient,
    plan,
    run,
};

fn plan(arguments: &Arguments) -> Result<Vec<Field>> {
    Window::new(arguments, Clock::of_checked(&window::time_type(arguments, "cohort")?))?;
    SampleKey::joining_loosely(arguments, "events", "cohort")?;
    let key = |relation, name| {
        arguments.schema(relation).field_with_name(name).map(|own| field(name, own.data_type().clone()))
    };
    let keys = vec![key("events", "patient_id")?, key("cohort", "index_time")?];
    Ok([keys, carried_fields(arguments.schema("events"), &KEY_COLUMNS)].concat())
}

/// A cohort's windows, under the key that events are matched by: the patient, or the sample if events have index times.
struct Cohort {
    owners: Samples,
    /// Each owner's windows, in order of their ends.
    windows: Rows<Slot>,
    index_times: ArrayRef,
}

#[derive(Clone)]
struct Slot {
    sample: u32,
    bounds: Bounds,
    /// Of this window and those after it. Calendar months can give a later window an earlier start.
    earliest_start: i64,
}

impl Cohort {
    fn read(job: &Job, time_type: &DataType, key: &SampleKey) -> Result<Self> {
        let population = Population::read(job.input("cohort"), &SampleKey::of(job.arguments.schema("cohort"))?)?;
        let distinct = population.one_row_each(job)?;
        job.want_only(&distinct["patient_id"])?;
        let index_times = distinct["index_time"].clone();
        let (owners, owner_of_sample) = key.group(&distinct)?;
        let bounds = Window::new(&job.arguments, Clock::of_checked(time_type))?.bounds(job, time_type, &index_times)?;
        let slot = |(sample, bounds): (u32, Bounds)| Slot { sample, earliest_start: *bounds.times.start(), bounds };
        let mut all: Vec<_> = owner_of_sample.into_iter().zip((0..).zip(bounds).map(slot)).collect();
        all.sort_by_key(|(owner, slot)| (*owner, *slot.bounds.times.end()));
        let mut windows: Rows<_> =
            all.chunk_by(|a, b| a.0 == b.0).map(|own| own.iter().map(|(_, slot)| slot.clone())).collect();
        windows.for_each_row(|slots| {
            (1..slots.len()).rev().for_each(|at| {
                slots[at - 1].earliest_start = slots[at - 1].earliest_start.min(slots[at].earliest_start);
            });
        });
        Ok(Self { owners, windows, index_times })
    }
}

fn run(job: &Job) -> Result<()> {
    let time_type = window::time_type(&job.arguments, "cohort")?;
    let key = SampleKey::joining_loosely(&job.arguments, "events", "cohort")?;
    let cohort = Cohort::read(job, &time_type, &key)?;
    let index = cohort.owners.index();
    // A null code stays: it is a visit at which nothing was seen.
    let required = present(job.arguments.schema("events"), &["patient_id", "index_time", "time"]);
    let mut skipped = 0;
    let (clock, mut witness) = (Clock::of_checked(&time_type), None);
    let mut matches = Matches::default();
    job.input("events").for_each(|batch| {
        let (batch, incomplete) = complete_rows(batch, &required)?;
        skipped += incomplete;
        let times = ticks_in(&time_type, &batch["time"])?;
        witness = clock.least_like_date_digits(witness.into_iter().chain(times.iter().copied()));
        let (keys, lengths) = key.runs(&batch)?;
        let mut start = 0;
        for (owner, length) in keys.iter().zip(lengths) {
            let rows = start..start + length;
            start = rows.end;
            let Some(&owner) = index.get(owner.data()) else { continue };
            for row in rows {
                matches.add(row, times[row as usize], &cohort.windows[owner as usize]);
                if matches.rows.len() >= 4 * Job::BATCH_ROWS {
                    matches.send(job, &batch, &cohort)?;
                }
            }
        }
        matches.send(job, &batch, &cohort)
    })?;
    job.report_skipped("events", skipped, &required);
    clock.refuse_date_digits("time", witness)
}

/// Pairs of an event's row and a sample, not yet sent.
#[derive(Default)]
struct Matches {
    rows: Vec<u32>,
    samples: Vec<u32>,
}

impl Matches {
    fn add(&mut self, row: u32, time: i64, windows: &[Slot]) {
        let open = &windows[windows.partition_point(|slot| *slot.bounds.times.end() < time)..];
        for slot in open.iter().take_while(|slot| slot.earliest_start <= time).filter(|slot| slot.bounds.contains(time))
        {
            self.rows.push(row);
            self.samples.push(slot.sample);
        }
    }

    fn send(&mut self, job: &Job, events: &RecordBatch, cohort: &Cohort) -> Result<()> {
        let Self { rows, samples } = std::mem::take(self);
        let (rows, samples) = (UInt32Array::from(rows), UInt32Array::from(samples));
        job.send([job.batch(rows.len(), |name| match name {
            "index_time" => Ok(take(&cohort.index_times, &samples, None)?),
            carried => Ok(take(&events[carried], &rows, None)?),
        })?])
    }
}
