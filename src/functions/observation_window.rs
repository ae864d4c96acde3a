//! `observation_window`: a streaming join of events to the windows of a cohort's samples.

use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, IntervalYearMonthArray, RecordBatch, UInt32Array};
use arrow::compute::kernels::numeric::sub;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::Rows;
use phenosql_kernels::time::Window;

use crate::engine::{Arguments, Duration, Function, Job, Kind, Others, Parameter, Result, Shape, Value, fail};
use crate::relations::clock::{Clock, common_time_type};
use crate::relations::columns::{INDEX_TIME, PATIENT_ID, carried_fields, complete_rows, convert, field, present};
use crate::relations::events::EVENTS;
use crate::relations::labels::Population;
use crate::relations::samples::{KEY_COLUMNS, SampleKey, Samples};

const EVENTS_IN_FULL: Shape = Shape { others: Others::Carried, ..EVENTS };
const COHORT: Shape = Shape { columns: &[PATIENT_ID, INDEX_TIME], others: Others::Ignored };

pub static OBSERVATION_WINDOW: Function = Function {
    name: "observation_window",
    parameters: &[
        Parameter::required("events", Kind::Relation(&EVENTS_IN_FULL)),
        Parameter::required("cohort", Kind::Relation(&COHORT)),
        Parameter::required("length", Kind::Reach),
        Parameter::with_default("gap", Kind::Span, Value::Duration(Duration::Number(0.0))),
        Parameter::with_default("inclusive", Kind::Flag, Value::Flag(false)),
    ],
    by_patient: true,
    plan,
    run,
};

/// The arguments, on the time type in which events and index times are compared.
struct Cut {
    time_type: DataType,
    clock: Clock,
    window: Window,
    gap_months: i32,
    length_months: i32,
}

impl Cut {
    fn new(arguments: &Arguments) -> Result<Self> {
        let type_of = |relation, column| arguments.schema(relation).field_with_name(column).map(Field::data_type);
        let time = ("time of `events`", type_of("events", "time")?);
        let time_type = common_time_type(time, ("index_time of `cohort`", type_of("cohort", "index_time")?))?;
        let clock = Clock::of_checked(&time_type);
        let (length_months, length) = clock.months_and_ticks("length", arguments.duration("length"))?;
        let (gap_months, gap) = clock.months_and_ticks("gap", arguments.duration("gap"))?;
        if gap.is_infinite() {
            fail!("`gap` must be finite");
        }
        let window = Window { axis: clock.axis(), length, gap, inclusive: arguments.flag("inclusive") };
        Ok(Self { time_type, clock, window, gap_months, length_months })
    }

    fn windows(&self, index_times: &ArrayRef) -> Result<Vec<RangeInclusive<i64>>> {
        let months_before = |times: ArrayRef, months| match months {
            0 => Ok(times),
            _ => sub(&times, &IntervalYearMonthArray::new_scalar(months)),
        };
        let ends = months_before(convert(index_times, &self.time_type)?, self.gap_months)?;
        let starts = self.clock.read(&months_before(ends.clone(), self.length_months)?)?;
        let ends = self.clock.read(&ends)?;
        self.clock.refuse_date_digits("index_time", ends.iter().copied())?;
        Ok(starts.iter().zip(&ends).map(|(&start, &end)| self.window.times(start, end)).collect())
    }
}

fn plan(arguments: &Arguments) -> Result<Vec<Field>> {
    Cut::new(arguments)?;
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
    /// Each owner's samples and their windows, in order of time.
    windows: Rows<(u32, RangeInclusive<i64>)>,
    index_times: ArrayRef,
}

impl Cohort {
    fn read(job: &Job, cut: &Cut, key: &SampleKey) -> Result<Self> {
        let population = Population::read(job.input("cohort"), &SampleKey::of(job.arguments.schema("cohort"))?)?;
        let distinct = population.one_row_each(job)?;
        let index_times = distinct["index_time"].clone();
        let (owners, owner_of_sample) = key.group(&distinct)?;
        let mut all: Vec<_> = owner_of_sample.into_iter().zip((0..).zip(cut.windows(&index_times)?)).collect();
        all.sort_by_key(|(owner, (_, window))| (*owner, *window.end()));
        let windows = all.chunk_by(|a, b| a.0 == b.0).map(|own| own.iter().map(|(_, window)| window.clone())).collect();
        Ok(Self { owners, windows, index_times })
    }
}

fn run(job: &Job) -> Result<()> {
    let cut = Cut::new(&job.arguments)?;
    let key = SampleKey::joining_loosely(&job.arguments, "events", "cohort")?;
    let cohort = Cohort::read(job, &cut, &key)?;
    let index = cohort.owners.index();
    // A null code stays: it is a visit at which nothing was seen.
    let required = present(job.arguments.schema("events"), &["patient_id", "index_time", "time"]);
    let mut skipped = 0;
    let mut verdict = None;
    let mut matches = Matches::default();
    job.input("events").for_each(|batch| {
        let (batch, incomplete) = complete_rows(batch, &required)?;
        skipped += incomplete;
        let times = cut.clock.read(&convert(&batch["time"], &cut.time_type)?)?;
        if !times.is_empty() && !matches!(verdict, Some(Ok(()))) {
            verdict = Some(cut.clock.refuse_date_digits("time", times.iter().copied()));
        }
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
    verdict.unwrap_or(Ok(()))
}

/// Pairs of an event's row and a sample, not yet sent.
#[derive(Default)]
struct Matches {
    rows: Vec<u32>,
    samples: Vec<u32>,
}

impl Matches {
    fn add(&mut self, row: u32, time: i64, windows: &[(u32, RangeInclusive<i64>)]) {
        let open = &windows[windows.partition_point(|(_, window)| *window.end() < time)..];
        for (sample, _) in open.iter().take_while(|(_, window)| *window.start() <= time) {
            self.rows.push(row);
            self.samples.push(*sample);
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
