//! Reads a table from Python through the Arrow C stream interface.
//!
//! The rows are copied once, into memory that Rust owns. Sharing Python's buffers would go wrong in three ways:
//!
//! - A NumPy array may be behind them, so editing a frame would change the table, even during a query.
//! - Releasing them can take the GIL. On a worker thread that can deadlock, or abort the process as Python exits.
//! - DataFusion charges each slice of a buffer for the whole buffer, so sorting a large table would run out of memory.

use phenosql::datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array,
};
use phenosql::datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use phenosql::datafusion::arrow::datatypes::DataType;
use phenosql::datafusion::common::scalar::copy_array_data;
use phenosql::datafusion::datasource::MemTable;
use phenosql::datafusion::error::{DataFusionError, Result};
use pyo3::prelude::*;
use pyo3_arrow::PyRecordBatchReader;

use crate::errors::to_exception;

/// The most rows in a batch of a registered table.
const BATCH_ROWS: usize = 8192;

/// Reads `stream` to its end. The GIL is released meanwhile, since the producer's own threads may need it.
pub fn read_table(py: Python, stream: PyRecordBatchReader) -> PyResult<MemTable> {
    let reader = stream.into_reader()?;
    let schema = reader.schema();
    let batches = py.detach(move || -> PyResult<_> {
        let mut batches = Vec::new();
        for batch in reader {
            let batch = batch.map_err(|error| to_exception(DataFusionError::from(error)))?;
            batches.extend(copy_in_slices(&batch).map_err(to_exception)?);
            Python::attach(|py| py.check_signals())?;
        }
        Ok(batches)
    })?;
    MemTable::try_new(schema, vec![batches]).map_err(to_exception)
}

/// Copies `batch` into batches of at most [`BATCH_ROWS`] rows.
fn copy_in_slices(batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
    // `compact` trims the text of a plain column of views, so only the other columns can repeat their values.
    let mut untrimmed = batch.columns().iter().filter(|column| *column.data_type() != DataType::Utf8View);
    if batch.num_rows() > 0 && untrimmed.any(|column| shares_values(&column.to_data())) {
        return Ok(slices(&copy_batch(batch)?).collect());
    }
    slices(batch).map(|slice| copy_batch(&slice)).collect()
}

/// Whether every slice of the array refers to all of its values, so that copying each slice would repeat them.
fn shares_values(data: &ArrayData) -> bool {
    matches!(data.data_type(), DataType::Dictionary(..) | DataType::Utf8View | DataType::BinaryView)
        || data.child_data().iter().any(shares_values)
}

fn slices(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(BATCH_ROWS).map(move |start| batch.slice(start, BATCH_ROWS.min(rows - start)))
}

fn copy_batch(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| Ok(make_array(deep_copy(compact(column))?)));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_>>()?, &options)?)
}

/// Drops the values that a slice does not use. The result may still share buffers with `column`.
fn compact(column: &ArrayRef) -> ArrayData {
    match column.data_type() {
        DataType::Utf8View => column.as_string_view().gc().into_data(),
        DataType::Dictionary(..) => column.to_data(),
        fixed_width if fixed_width.is_primitive() => column.to_data(),
        _ => copy_array_data(&column.to_data()),
    }
}

/// Copies every buffer. It also validates the array, which the C interface does not do.
fn deep_copy(data: ArrayData) -> Result<ArrayData> {
    let copy = |buffer: &Buffer| Buffer::from_slice_ref(buffer.as_slice());
    let buffers = data.buffers().iter().map(copy).collect();
    let nulls = data.nulls().map(|nulls| BooleanBuffer::new(copy(&nulls.inner().sliced()), 0, nulls.len()));
    let children = data.child_data().iter().cloned().map(deep_copy).collect::<Result<_>>()?;
    Ok(data.into_builder().buffers(buffers).nulls(nulls.map(NullBuffer::new)).child_data(children).build()?)
}
