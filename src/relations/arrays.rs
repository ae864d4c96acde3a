//! Small helpers that read values from Arrow arrays and build arrays from values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float64Type};

use crate::engine::Result;

/// Casts an array, and fails on a value that Arrow's default cast would turn into null.
pub fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Reads an array as doubles. Where the array is null, the value is arbitrary.
pub fn read_numbers(array: &dyn Array) -> Result<ScalarBuffer<f64>> {
    Ok(convert(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone())
}

pub fn read_texts(array: &dyn Array) -> Result<StringViewArray> {
    Ok(convert(array, &DataType::Utf8View)?.as_string_view().clone())
}

/// Formats one value for a message, as the user would write it.
pub fn show(array: &dyn Array, row: usize) -> String {
    arrow::util::display::array_value_to_string(array, row).unwrap_or_default()
}

pub fn numbers(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

pub fn optional_numbers(values: impl IntoIterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<Float64Array>())
}

pub fn integers(values: impl IntoIterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.into_iter().map(|value| value as i64)))
}

pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

pub fn flags(values: impl IntoIterator<Item = bool>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<BooleanArray>())
}
