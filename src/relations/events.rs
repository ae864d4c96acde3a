//! Reads the events relation, `patient_id, time, code`, into each sample's history.
//!
//! Events may also have an `index_time`, as those from `observation_window` do. No event may then be later than it.

use std::sync::mpsc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Schema};
use phenosql_kernels::Rows;
use phenosql_kernels::graph::Event;

use super::clock::{self, Clock, index_ticks, ticks_in};
use super::columns::{CODE, INDEX_TIME, MOMENT, PATIENT_ID, show};
use super::gather::{Holding, Parts, gather};
use super::item::{Item, pack, unpack};
use super::samples::SampleKey;
use super::vocabulary::Interner;
use crate::engine::{Column, Input, Kind, Others, Parameter, Result, Shape, fail};

pub const TIME_COLUMN: Column = Column::required("time", &MOMENT);
pub const CODE_COLUMN: Column = Column::required("code", &CODE);
pub const EVENTS: Shape =
    Shape { columns: &[PATIENT_ID, INDEX_TIME.optional(), TIME_COLUMN, CODE_COLUMN], others: Others::Ignored };

pub const EVENTS_PARAMETER: Parameter = Parameter::required("events", Kind::Relation(&EVENTS));

/// Stands for a null code, which marks a visit at which nothing was observed.
pub const NO_CODE: u32 = u32::MAX;

impl Item for Event {
    type Bytes = [u8; 12];

    fn renumber(self, ranks: &[u32]) -> Self {
        Self { code: ranks.get(self.code as usize).copied().unwrap_or(NO_CODE), ..self }
    }

    fn sort(rows: &mut Rows<Self>) {
        rows.for_each_row(|history| {
            // Extracts are mostly in order of time already, and then only each visit's few codes need sorting.
            if !history.is_sorted_by_key(|event| event.time) {
                history.sort_unstable_by_key(|event| event.time);
            }
            history
                .chunk_by_mut(|a, b| a.time == b.time)
                .for_each(|visit| visit.sort_unstable_by_key(|event| event.code));
        });
    }

    fn to_bytes(self) -> Self::Bytes {
        pack(self.time as u64, &[self.code])
    }

    fn from_bytes(bytes: Self::Bytes) -> Self {
        let (time, [code]) = unpack(&bytes);
        Self { time: time as i64, code }
    }
}

/// Returns the clock of the events' times, after checking that they can be compared with any index time.
pub fn clock(events: &Schema) -> Result<Clock> {
    comparison_type(events)?;
    Ok(Clock::of_checked(events.field_with_name("time")?.data_type()))
}

/// Reads each sample's events, in order of time and then code.
pub fn read(input: Input, holding: Holding) -> Result<Parts<Event>> {
    let schema = input.schema();
    read_as(input, &SampleKey::of(&schema)?, holding, schema.field_with_name("time")?.data_type())
}

/// Like [`read`], but groups by `key`, and gives times as ticks of `time_type`.
pub fn read_as(input: Input, key: &SampleKey, holding: Holding, time_type: &DataType) -> Result<Parts<Event>> {
    read_requiring(input, key, holding, time_type.clone(), &["time", "code"], |_, events, _| Ok(events))
}

/// Like [`read`], but groups by `key`, and keeps a row with a null code as [`NO_CODE`].
pub fn read_observations(input: Input, key: &SampleKey, holding: Holding) -> Result<Parts<Event>> {
    let time_type = input.schema().field_with_name("time")?.data_type().clone();
    read_requiring(input, key, holding, time_type, &["time"], |_, events, _| Ok(events))
}

/// Reads the events that have no null in a `required` column. `complete` makes items of a batch's events.
pub fn read_requiring<T: Item>(
    input: Input,
    key: &SampleKey,
    holding: Holding,
    time_type: DataType,
    required: &[&'static str],
    complete: fn(&RecordBatch, Vec<Event>, &mut Interner) -> Result<Vec<T>>,
) -> Result<Parts<T>> {
    let clock = Clock::of_checked(&time_type);
    let comparison = comparison_type(&input.schema())?;
    // Each batch sends one of its times, and those decide whether the whole column is YYYYMMDD numbers.
    let (witness_sender, witnesses) = mpsc::channel();
    let histories = gather(input, key, holding, required, move |batch, codes| {
        if let Some(common) = &comparison {
            refuse_future(batch, common)?;
        }
        let times = ticks_in(&time_type, &batch["time"])?;
        clock.date_digits_witness(times.iter().copied()).map(|time| witness_sender.send(time));
        complete(batch, from_columns(&times, &batch["code"], codes)?, codes)
    })?;
    clock.refuse_date_digits("time", witnesses.try_iter())?;
    Ok(histories)
}

/// Pairs each time with its code, as numbered by `interner`. A null code becomes [`NO_CODE`].
pub fn from_columns(times: &[i64], codes: &dyn Array, interner: &mut Interner) -> Result<Vec<Event>> {
    let numbers = match codes.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        None => interner.codes(codes)?,
        Some(nulls) => {
            let mut numbers = vec![NO_CODE; codes.len()];
            let non_null = interner.codes(&filter(codes, &BooleanArray::new(nulls.inner().clone(), None))?)?;
            nulls.valid_indices().zip(non_null).for_each(|(row, code)| numbers[row] = code);
            numbers
        }
    };
    Ok(times.iter().zip(numbers).map(|(&time, code)| Event { time, code }).collect())
}

/// Returns the type in which an event's time is compared with its index time, if it has one.
fn comparison_type(events: &Schema) -> Result<Option<DataType>> {
    let Ok(index_time) = events.field_with_name("index_time") else { return Ok(None) };
    let time = events.field_with_name("time")?;
    clock::comparison_type(("time", time.data_type()), ("index_time", index_time.data_type())).map(Some)
}

/// Fails if an event is later than its index time, since it would leak the future into a prediction.
fn refuse_future(batch: &RecordBatch, common: &DataType) -> Result<()> {
    let times = ticks_in(common, &batch["time"])?;
    let [_, index_times] = index_ticks(common, &batch["index_time"])?;
    if let Some(row) = times.iter().zip(&index_times).position(|(time, index_time)| time > index_time) {
        let [patient, time, index_time] = ["patient_id", "time", "index_time"].map(|name| show(&batch[name], row));
        fail!(
            "patient {patient} has an event at {time}, after its index_time {index_time}; \
             cut the events with observation_window"
        );
    }
    Ok(())
}
