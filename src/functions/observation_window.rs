//! `observation_window` keeps the events that fall in a window before each index time of a cohort.
//!
//! It is an interval join. The cohort's windows are held in memory, and the events stream past them. An event that
//! falls in several windows comes out once for each, with that window's `index_time`.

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
    let key_field = |relation, name| {
        arguments.schema(relation).field_with_name(name).map(|column| field(name, column.data_type().clone()))
    };
    let keys = vec![key_field("events", "patient_id")?, key_field("cohort", "index_time")?];
    Ok([keys, carried_fields(arguments.schema("events"), &KEY_COLUMNS)].concat())
}

/// The windows of a cohort, indexed for the join.
struct Cohort {
    /// The distinct values that events are matched on: patients, or samples if the events have index times too.
    join_keys: Samples,
    /// The windows of each join key, in order of their ends.
    windows: Rows<SampleWindow>,
    /// The index time of each sample.
    index_times: ArrayRef,
}

#[derive(Clone)]
struct SampleWindow {
    sample: u32,
    bounds: Bounds,
    /// The earliest start among this window and the later ones of its join key, which tells a search when to stop. The
    /// window's own start would not do, because with calendar months a later window can start earlier.
    earliest_start: i64,
}

impl Cohort {
    fn read(job: &Job, time_type: &DataType, key: &SampleKey) -> Result<Self> {
        let population = Population::read(job.input("cohort"), &SampleKey::of(job.arguments.schema("cohort"))?)?;
        let distinct = population.one_row_each(job)?;
        job.want_only(&distinct["patient_id"])?;
        let index_times = distinct["index_time"].clone();
        let (join_keys, join_key_of_sample) = key.group(&distinct)?;
        let bounds = Window::new(&job.arguments, Clock::of_checked(time_type))?.bounds(job, time_type, &index_times)?;

        let sample_windows = (0..).zip(bounds).map(|(sample, bounds)| SampleWindow {
            sample,
            earliest_start: *bounds.times.start(),
            bounds,
        });
        let mut keyed_windows: Vec<_> = join_key_of_sample.into_iter().zip(sample_windows).collect();
        keyed_windows.sort_by_key(|(join_key, window)| (*join_key, *window.bounds.times.end()));
        let groups = keyed_windows.chunk_by(|(a, _), (b, _)| a == b);
        let mut windows: Rows<_> = groups.map(|group| group.iter().map(|(_, window)| window.clone())).collect();
        windows.for_each_row(|windows| {
            for later in (1..windows.len()).rev() {
                windows[later - 1].earliest_start =
                    windows[later - 1].earliest_start.min(windows[later].earliest_start);
            }
        });
        Ok(Self { join_keys, windows, index_times })
    }
}

fn run(job: &Job) -> Result<()> {
    let time_type = window::time_type(&job.arguments, "cohort")?;
    let key = SampleKey::joining_loosely(&job.arguments, "events", "cohort")?;
    let cohort = Cohort::read(job, &time_type, &key)?;
    let index = cohort.join_keys.index();
    // An event with a null code is kept, because it marks a visit at which nothing was observed.
    let required = present(job.arguments.schema("events"), &["patient_id", "index_time", "time"]);
    let mut skipped = 0;
    let clock = Clock::of_checked(&time_type);
    let mut witness = None;
    let mut matches = Matches::default();
    job.input("events").for_each(|batch| {
        let (batch, incomplete) = complete_rows(batch, &required)?;
        skipped += incomplete;
        let times = ticks_in(&time_type, &batch["time"])?;
        witness = clock.date_digits_witness(witness.into_iter().chain(times.iter().copied()));
        let (keys, lengths) = key.runs(&batch)?;
        let mut start = 0;
        for (run_key, length) in keys.iter().zip(lengths) {
            let rows = start..start + length;
            start = rows.end;
            let Some(&join_key) = index.get(run_key.data()) else { continue };
            for row in rows {
                matches.add(row, times[row as usize], &cohort.windows[join_key as usize]);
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

/// The output rows that have not been sent yet. Each pairs a row of the current batch of events with a sample.
#[derive(Default)]
struct Matches {
    rows: Vec<u32>,
    samples: Vec<u32>,
}

impl Matches {
    /// Records a match with each of `windows` that contains `time`.
    fn add(&mut self, row: u32, time: i64, windows: &[SampleWindow]) {
        let not_ended = &windows[windows.partition_point(|window| *window.bounds.times.end() < time)..];
        let candidates = not_ended.iter().take_while(|window| window.earliest_start <= time);
        for window in candidates.filter(|window| window.bounds.contains(time)) {
            self.rows.push(row);
            self.samples.push(window.sample);
        }
    }

    fn send(&mut self, job: &Job, events: &RecordBatch, cohort: &Cohort) -> Result<()> {
        let Self { rows, samples } = std::mem::take(self);
        let rows = UInt32Array::from(rows);
        let samples = UInt32Array::from(samples);
        job.send([job.batch(rows.len(), |name| match name {
            "index_time" => Ok(take(&cohort.index_times, &samples, None)?),
            carried => Ok(take(&events[carried], &rows, None)?),
        })?])
    }
}
