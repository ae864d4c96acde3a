//! The columns that relations are made of.
//!
//! A [`Role`] says which types a column accepts, and a [`Column`] gives a role a name. The helpers here declare a
//! function's output fields. Those of [`arrays`](super::arrays) are re-exported, so a function needs only this module.

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema};

pub use super::arrays::{convert, flags, integers, numbers, optional_numbers, read_numbers, read_texts, show, texts};
use super::clock::Clock;
use crate::engine::{Column, Result, Role, unpacked};

pub const ID: Role = Role {
    accepts: |data_type| is_whole(data_type) || data_type.is_string() || data_type.is_null(),
    expectation: "an integer or text; use CAST(… AS BIGINT), or encode(…, 'hex') for a binary id",
};
pub const CODE: Role = Role {
    accepts: |data_type| is_whole(data_type) || data_type.is_string() || data_type.is_null(),
    expectation: "text or an integer; use CAST(… AS VARCHAR), but mind that a float has lost the zeros of 042 and 250.00",
};
pub const WHOLE: Role =
    Role { accepts: |data_type| is_whole(data_type) || data_type.is_null(), expectation: "an integer" };
pub const TEXT: Role = Role { accepts: DataType::is_string, expectation: "text" };
/// A point in time, of any type that a [`Clock`] can read.
pub const MOMENT: Role = Role {
    accepts: |data_type| Clock::of(data_type).is_some(),
    expectation: "a date, a timestamp or a number; cast it, as in CAST(… AS DATE) or to_date(…, '%d/%m/%Y')",
};
pub const NUMBER: Role =
    Role { accepts: |data_type| data_type.is_numeric() || data_type.is_null(), expectation: "a number" };
/// A binary label or prediction.
pub const CLASS: Role = Role {
    accepts: |data_type| *data_type == DataType::Boolean || data_type.is_numeric() || data_type.is_null(),
    expectation: "boolean, 0/1 or -1/1; compare it with the positive value, as in (outcome = 'yes')",
};

pub const PATIENT_ID: Column = Column { aliases: &["person_id", "subject_id"], ..Column::required("patient_id", &ID) };
/// The time at which a prediction is made for a patient.
pub const INDEX_TIME: Column = Column {
    aliases: &["index_date", "index_datetime", "prediction_time", "cohort_start_date", "cohort_start_datetime"],
    ..Column::required("index_time", &MOMENT)
};
/// The index time of a relation of labels. It is optional, but any date column is taken for a misnamed one, because
/// without an index time a fit would read each patient's whole record, including the outcome.
pub const INDEX_TIME_OF_LABELS: Column = Column {
    is_lookalike: is_date,
    is_candidate: |found| found.is_string() || is_whole(found),
    ..INDEX_TIME.optional()
};
pub const LABEL: Column = Column::required("label", &CLASS);
pub const SAMPLE_WEIGHT: Column = Column::required("sample_weight", &NUMBER).optional();

/// Whether a column looks like a date. Its name counts as well as its type, since a date may be text or a number.
fn is_date(field: &Field) -> bool {
    let name = field.name().to_lowercase();
    let mut words = name.split(|character: char| !character.is_alphabetic());
    matches!(unpacked(field.data_type()), DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
        || words.any(|word| ["date", "dt", "time", "datetime", "timestamp"].contains(&word))
        || ["index_day", "index_hour", "t0"].contains(&name.as_str())
}

/// Whether a type holds only integers. Decimals of scale 0 count, because databases often export integers so.
pub fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer()
        || matches!(data_type, DataType::Decimal32(_, 0) | DataType::Decimal64(_, 0) | DataType::Decimal128(_, 0))
}

/// Declares a nullable output column.
pub fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

pub fn text_field(name: &str) -> Field {
    field(name, DataType::Utf8View)
}

pub fn number_field(name: &str) -> Field {
    field(name, DataType::Float64)
}

/// Returns the fields of an input that a function copies to its output, except those named in `replaced`.
pub fn carried_fields(input: &Schema, replaced: &[&str]) -> Vec<Field> {
    let is_replaced = |field: &Field| replaced.iter().any(|name| field.name().eq_ignore_ascii_case(name));
    let kept = input.fields().iter().filter(|field| !is_replaced(field));
    kept.map(|field| field.as_ref().clone().with_nullable(true)).collect()
}

/// Returns those of `names` that are columns of `schema`.
pub fn present(schema: &Schema, names: &[&'static str]) -> Vec<&'static str> {
    names.iter().copied().filter(|name| schema.column_with_name(name).is_some()).collect()
}

/// Drops the rows that have a null in a `required` column. Returns the other rows, and the number dropped.
pub fn complete_rows(batch: RecordBatch, required: &[&str]) -> Result<(RecordBatch, usize)> {
    let nulls = required.iter().map(|&name| batch[name].logical_nulls());
    match nulls.fold(None, |combined, column| NullBuffer::union(combined.as_ref(), column.as_ref())) {
        Some(valid) if valid.null_count() > 0 => {
            let complete = filter_record_batch(&batch, &BooleanArray::new(valid.inner().clone(), None))?;
            Ok((complete, valid.null_count()))
        }
        _ => Ok((batch, 0)),
    }
}
