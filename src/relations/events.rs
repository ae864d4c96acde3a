//! The events relation: `patient_id, time, code`.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use phenosql_kernels::graph::Event;

use super::clock::{Clock, common_time_type, ticks_in};
use super::columns::{CODE, INDEX_TIME, MOMENT, PATIENT_ID, show};
use super::gather::{Gathered, Item, gather};
use super::samples::SampleKey;
use super::vocabulary::Interner;
use crate::engine::{Column, Input, Others, Result, Shape, fail};

pub const TIME_COLUMN: Column = Column::required("time", &MOMENT);
pub const CODE_COLUMN: Column = Column::required("code", &CODE);
pub const EVENTS: Shape =
    Shape { columns: &[PATIENT_ID, INDEX_TIME.optional(), TIME_COLUMN, CODE_COLUMN], others: Others::Ignored };

impl Item for Event {
    const COLUMNS: &[&str] = &["time", "code"];

    fn renumber(self, ranks: &[u32]) -> Self {
        Self { code: ranks[self.code as usize], ..self }
    }
}

pub fn clock(events: &Schema) -> Result<Clock> {
    comparison_type(events)?;
    Ok(Clock::of_checked(events.field_with_name("time")?.data_type()))
}

/// Each sample's events, in no particular order.
pub fn read(input: Input) -> Result<Gathered<Event>> {
    let schema = input.schema();
    let (clock, comparison) = (clock(&schema)?, comparison_type(&schema)?);
    let histories = gather(input, &SampleKey::of(&schema)?, move |batch, codes| {
        comparison.as_ref().map_or(Ok(()), |common| refuse_future(batch, common))?;
        from_columns(&batch["time"], &batch["code"], clock, codes)
    })?;
    clock.refuse_date_digits("time", histories.rows.items().iter().map(|event| event.time))?;
    Ok(histories)
}

/// The arrays have no nulls.
pub fn from_columns(times: &dyn Array, codes: &dyn Array, clock: Clock, interner: &mut Interner) -> Result<Vec<Event>> {
    Ok(clock.read(times)?.iter().zip(interner.codes(codes)?).map(|(&time, code)| Event { time, code }).collect())
}

/// The type in which an event's time is compared with its index time, if it has one.
fn comparison_type(events: &Schema) -> Result<Option<DataType>> {
    let Ok(index_time) = events.field_with_name("index_time") else { return Ok(None) };
    common_time_type(("time", events.field_with_name("time")?.data_type()), ("index_time", index_time.data_type()))
        .map(Some)
}

fn refuse_future(batch: &RecordBatch, common: &DataType) -> Result<()> {
    let (times, index_times) = (ticks_in(common, &batch["time"])?, ticks_in(common, &batch["index_time"])?);
    if let Some(row) = times.iter().zip(&index_times).position(|(time, index_time)| time > index_time) {
        let [patient, time, index_time] = ["patient_id", "time", "index_time"].map(|name| show(&batch[name], row));
        fail!(
            "patient {patient} has an event at {time}, after its index_time {index_time}; \
             cut the events with observation_window"
        );
    }
    Ok(())
}
