//! Reads events with their `numeric_value`, and their `unit` if they have one.
//!
//! A value's variable is named `code`, or `code (unit)`. Variables are numbered along with the codes, so the codes of the
//! gathered events include those names.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use foldhash::HashMap;
use phenosql_kernels::Rows;
use phenosql_kernels::classifier::MAX_VALUE;
use phenosql_kernels::graph::Event;
use phenosql_kernels::values::{Measurement, variable_patients};

use super::columns::{INDEX_TIME, NUMBER, PATIENT_ID, convert, read_texts};
use super::events::{self, CODE_COLUMN, NO_CODE, TIME_COLUMN};
use super::gather::{Holding, Parts};
use super::item::Item;
use super::samples::SampleKey;
use super::vocabulary::Interner;
use crate::engine::{Arguments, Column, Input, Kind, Others, Parameter, Result, Role, Shape};

const ANY: Role = Role { accepts: |_| true, expectation: "" };
const VALUE_COLUMN: Column =
    Column { aliases: &["value_as_number", "valuenum"], ..Column::required("numeric_value", &NUMBER) };
const UNIT_COLUMN: Column = Column::required("unit", &ANY).optional();

const WITH_VALUES: Shape = Shape {
    columns: &[PATIENT_ID, INDEX_TIME.optional(), TIME_COLUMN, CODE_COLUMN, VALUE_COLUMN, UNIT_COLUMN],
    others: Others::Ignored,
};
/// The type of the values matters only to a call that reads them, which checks it with [`require_numbers`].
const WITH_ANY_VALUES: Shape = Shape {
    columns: &[
        PATIENT_ID,
        INDEX_TIME.optional(),
        TIME_COLUMN,
        CODE_COLUMN,
        Column { role: &ANY, ..VALUE_COLUMN.optional() },
        UNIT_COLUMN,
    ],
    others: Others::Ignored,
};

pub const EVENTS_WITH_VALUES: Parameter = Parameter::required("events", Kind::Relation(&WITH_VALUES));
pub const EVENTS_WITH_OPTIONAL_VALUES: Parameter = Parameter::required("events", Kind::Relation(&WITH_ANY_VALUES));

pub fn has_values(arguments: &Arguments) -> bool {
    arguments.column_type("events", VALUE_COLUMN.name).is_some()
}

pub fn require_numbers(arguments: &Arguments) -> Result<()> {
    let found = arguments.column_type("events", VALUE_COLUMN.name);
    found.map_or(Ok(()), |found| VALUE_COLUMN.check("column numeric_value of `events`", found))
}

/// Sources differ on `mg/dL` and `mg/dl`, so a unit's case does not count.
pub fn variable_name(code: &str, unit: &str) -> String {
    format!("{code} ({})", unit.to_lowercase())
}

/// An event as it is gathered. Where no value is needed it is a plain [`Event`], which takes half the memory.
pub trait EventItem: Item + Sync {
    fn read(input: Input, key: &SampleKey, holding: Holding, time_type: &DataType) -> Result<Parts<Self>>;
    fn event(&self) -> Event;
    fn measurement(&self) -> Option<Measurement>;
}

impl EventItem for Event {
    fn read(input: Input, key: &SampleKey, holding: Holding, time_type: &DataType) -> Result<Parts<Self>> {
        events::read_as(input, key, holding, time_type)
    }

    fn event(&self) -> Event {
        *self
    }

    fn measurement(&self) -> Option<Measurement> {
        None
    }
}

impl EventItem for Measurement {
    fn read(input: Input, key: &SampleKey, holding: Holding, time_type: &DataType) -> Result<Parts<Self>> {
        events::read_requiring(input, key, holding, time_type.clone(), &["time", "code"], with_values)
    }

    fn event(&self) -> Event {
        Measurement::event(self)
    }

    fn measurement(&self) -> Option<Measurement> {
        self.has_value().then_some(*self)
    }
}

impl Item for Measurement {
    type Bytes = [u8; 24];

    fn renumber(self, ranks: &[u32]) -> Self {
        let rank = |number: u32, none: u32| ranks.get(number as usize).copied().unwrap_or(none);
        Self { code: rank(self.code, NO_CODE), variable: rank(self.variable, Self::NO_VARIABLE), ..self }
    }

    fn sort(rows: &mut Rows<Self>) {
        rows.for_each_row(|history| {
            if !history.is_sorted_by_key(|event| event.time) {
                history.sort_unstable_by_key(|event| event.time);
            }
            for visit in history.chunk_by_mut(|a, b| a.time == b.time) {
                visit.sort_unstable_by_key(|event| (event.code, event.variable, event.value.to_bits()));
            }
        });
    }

    fn to_bytes(self) -> Self::Bytes {
        let mut bytes = [0; 24];
        let words = [self.time as u64, self.value.to_bits(), u64::from(self.code) << 32 | u64::from(self.variable)];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    fn from_bytes(bytes: Self::Bytes) -> Self {
        let [time, value, numbers] = std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        Self { time: time as i64, value: f64::from_bits(value), code: (numbers >> 32) as u32, variable: numbers as u32 }
    }
}

/// Adds each row's value to its event. A null, a NaN, an infinity and a number too large to compute with all count as no value.
pub fn with_values(batch: &RecordBatch, events: Vec<Event>, names: &mut Interner) -> Result<Vec<Measurement>> {
    let values = convert(&batch[VALUE_COLUMN.name], &DataType::Float64)?;
    let measurement = |(Event { time, code }, value): (Event, Option<f64>)| match value {
        Some(value) if value.abs() <= MAX_VALUE && code != NO_CODE => Measurement { time, value, code, variable: code },
        _ => Measurement { time, value: f64::NAN, code, variable: Measurement::NO_VARIABLE },
    };
    let mut measurements: Vec<_> =
        events.into_iter().zip(values.as_primitive::<Float64Type>()).map(measurement).collect();

    if let Some(units) = batch.column_by_name(UNIT_COLUMN.name).filter(|units| units.logical_null_count() < units.len())
    {
        let codes = read_texts(&batch["code"])?;
        let units = read_texts(units)?;
        let mut variables = HashMap::default();
        for (row, (measurement, unit)) in measurements.iter_mut().zip(&units).enumerate() {
            if let Some(unit) = unit.map(str::trim).filter(|unit| !unit.is_empty() && measurement.has_value()) {
                let number = || names.number(variable_name(codes.value(row), unit).as_bytes());
                measurement.variable = *variables.entry((measurement.code, unit)).or_insert_with(number);
            }
        }
    }
    Ok(measurements)
}

/// Appends those of one sample's `items` that have a value, in order of variable and then time.
pub fn push_measurements<'a, T: EventItem>(items: impl Iterator<Item = &'a T>, measurements: &mut Vec<Measurement>) {
    let start = measurements.len();
    measurements.extend(items.filter_map(T::measurement));
    measurements[start..].sort_by_key(|measurement| measurement.variable);
}

/// The measurements of each sample, in the order that the kernels take them.
pub fn measurements_of(histories: &Rows<Measurement>) -> Rows<Measurement> {
    Rows::in_parallel(histories.len(), histories.items().len(), |sample, measurements| {
        push_measurements(histories[sample].iter(), measurements);
    })
}

/// For each of `variable_count` variables, how many values it has.
pub fn value_counts(measurements: &[Measurement], variable_count: usize) -> Vec<u64> {
    let mut counts = vec![0; variable_count];
    measurements
        .iter()
        .filter(|measurement| measurement.has_value())
        .for_each(|measurement| counts[measurement.variable as usize] += 1);
    counts
}

/// Estimates what share of a new patient's values will be of variables that these samples have. A variable that only one
/// patient has would have been unknown without them, so it does not count.
pub fn value_coverage(measurements: &Rows<Measurement>, patients: &[u32], variable_count: usize) -> f64 {
    let patient_counts = variable_patients(measurements, patients, variable_count);
    let shared = measurements.items().iter().filter(|measurement| patient_counts[measurement.variable as usize] > 1);
    shared.count() as f64 / measurements.items().len() as f64
}
