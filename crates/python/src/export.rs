//! Hands a result to Python through the Arrow C stream interface.

use std::sync::Arc;

use phenosql::Answer;
use phenosql::datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchOptions};
use phenosql::datafusion::arrow::error::ArrowError;
use pyo3_arrow::PyRecordBatchReader;

/// Returns a new stream of the rows. It shares their buffers, which live as long as anything refers to them.
pub fn stream(answer: &Answer) -> PyRecordBatchReader {
    let batches = answer.batches.clone().into_iter().map(|batch| without_unused_text(&batch));
    PyRecordBatchReader::new(Box::new(RecordBatchIterator::new(batches, Arc::clone(&answer.schema))))
}

/// Copies the text that each column of string views refers to. Its buffers may also hold a whole vocabulary, or the
/// text of rows that were filtered out, and Python would write all of that with each batch that it pickles or saves.
fn without_unused_text(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let compact =
        |column: &ArrayRef| column.as_string_view_opt().map_or(Arc::clone(column), |views| Arc::new(views.gc()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), batch.columns().iter().map(compact).collect(), &options)
}
