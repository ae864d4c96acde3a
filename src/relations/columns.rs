//! The columns that relations are made of, and small readers and writers for them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};

use super::clock::Clock;
use crate::engine::{Column, Result, Role, unpacked};

pub const ID: Role = Role {
    accepts: |found| is_whole(found) || found.is_string() || found.is_null(),
    expectation: "an integer or text; use CAST(… AS BIGINT), or encode(…, 'hex') for a binary id",
};
pub const CODE: Role = Role {
    accepts: |found| is_whole(found) || found.is_string() || found.is_null(),
    expectation: "text or an integer; use CAST(… AS VARCHAR), but mind that a float has lost the zeros of 042 and 250.00",
};
pub const WHOLE: Role = Role { accepts: |found| is_whole(found) || found.is_null(), expectation: "an integer" };
pub const TEXT: Role = Role { accepts: DataType::is_string, expectation: "text" };
pub const MOMENT: Role = Role {
    accepts: |found| Clock::of(found).is_some(),
    expectation: "a date, a timestamp or a number; cast it, as in CAST(… AS DATE) or to_date(…, '%d/%m/%Y')",
};
pub const NUMBER: Role = Role { accepts: |found| found.is_numeric() || found.is_null(), expectation: "a number" };
pub const CLASS: Role = Role {
    accepts: |found| *found == DataType::Boolean || found.is_numeric() || found.is_null(),
    expectation: "boolean, 0/1 or -1/1; compare it with the positive value, as in (outcome = 'yes')",
};

pub const PATIENT_ID: Column = Column { aliases: &["person_id", "subject_id"], ..Column::required("patient_id", &ID) };
pub const INDEX_TIME: Column = Column {
    aliases: &["index_date", "index_datetime", "prediction_time", "cohort_start_date", "cohort_start_datetime"],
    ..Column::required("index_time", &MOMENT)
};
/// For labels. Without their index time a fit would read each patient's whole record, the outcome included.
pub const INDEX_TIME_OF_LABELS: Column = Column { is_lookalike: is_date, ..INDEX_TIME.optional() };
pub const LABEL: Column = Column::required("label", &CLASS);
pub const SAMPLE_WEIGHT: Column = Column::required("sample_weight", &NUMBER).optional();

/// By its type, or by its name, since a date may be text or a number.
fn is_date(field: &Field) -> bool {
    let name = field.name().to_lowercase();
    let mut words = name.split(|character: char| !character.is_alphabetic());
    matches!(unpacked(field.data_type()), DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
        || words.any(|word| ["date", "dt", "time", "datetime", "timestamp"].contains(&word))
        || ["index_day", "index_hour", "t0"].contains(&name.as_str())
}

/// Databases export integers as decimals too.
pub fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer()
        || matches!(data_type, DataType::Decimal32(_, 0) | DataType::Decimal64(_, 0) | DataType::Decimal128(_, 0))
}

pub fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

pub fn text_field(name: &str) -> Field {
    field(name, DataType::Utf8View)
}

pub fn number_field(name: &str) -> Field {
    field(name, DataType::Float64)
}

/// An input's columns, for an output that carries them, less those that it has new values for.
pub fn carried_fields(input: &Schema, replaced: &[&str]) -> Vec<Field> {
    let kept = input.fields().iter().filter(|own| !replaced.iter().any(|name| own.name().eq_ignore_ascii_case(name)));
    kept.map(|own| own.as_ref().clone().with_nullable(true)).collect()
}

/// A cast that fails where Arrow's default would give null.
pub fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The values at nulls are arbitrary.
pub fn read_numbers(array: &dyn Array) -> Result<ScalarBuffer<f64>> {
    Ok(convert(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone())
}

pub fn read_texts(array: &dyn Array) -> Result<StringViewArray> {
    Ok(convert(array, &DataType::Utf8View)?.as_string_view().clone())
}

pub fn numbers(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

/// Those of `names` that the relation has.
pub fn present(schema: &Schema, names: &[&'static str]) -> Vec<&'static str> {
    names.iter().copied().filter(|name| schema.column_with_name(name).is_some()).collect()
}

/// The rows with no null in `required`, and how many others there were.
pub fn complete_rows(batch: RecordBatch, required: &[&str]) -> Result<(RecordBatch, usize)> {
    let nulls = required.iter().map(|&name| batch[name].logical_nulls());
    match nulls.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref())) {
        Some(valid) if valid.null_count() > 0 => {
            let complete = filter_record_batch(&batch, &BooleanArray::new(valid.inner().clone(), None))?;
            Ok((complete, valid.null_count()))
        }
        _ => Ok((batch, 0)),
    }
}

/// A value as the user would write it, for a message.
pub fn show(array: &dyn Array, row: usize) -> String {
    arrow::util::display::array_value_to_string(array, row).unwrap_or_default()
}

pub fn integers(values: impl IntoIterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.into_iter().map(|value| value as i64)))
}

pub fn flags(values: impl IntoIterator<Item = bool>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<BooleanArray>())
}

pub fn optional_numbers(values: impl IntoIterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<Float64Array>())
}
