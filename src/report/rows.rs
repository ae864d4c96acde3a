//! Keeps the rows of a result until its report is rendered.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;

/// A result, or as much of it as could be kept.
#[derive(Clone)]
pub struct ResultRows {
    pub kept: RecordBatch,
    /// The number of rows in the whole result.
    pub total: usize,
}

/// Collects a result for a report. Of a result that is too large to be of use in one, only the first batch is kept.
pub struct RowCollector {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    row_count: usize,
    cell_count: usize,
}

impl RowCollector {
    const MAX_CELLS: usize = 20_000_000;

    pub fn new(schema: &SchemaRef) -> Self {
        Self { schema: Arc::clone(schema), batches: Vec::new(), row_count: 0, cell_count: 0 }
    }

    pub fn push(&mut self, batch: &RecordBatch) {
        self.row_count += batch.num_rows();
        self.cell_count += batch.num_rows() * batch.num_columns();
        self.batches.push(batch.clone());
        if self.cell_count > Self::MAX_CELLS {
            self.batches.truncate(1);
        }
    }

    pub fn rows(&self) -> Result<ResultRows> {
        let schema = self.batches.first().map_or(&self.schema, RecordBatch::schema_ref);
        Ok(ResultRows { kept: concat_batches(schema, &self.batches)?, total: self.row_count })
    }
}
