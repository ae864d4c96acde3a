//! Scans files that have been surveyed, and converts their cells to the types that were chosen.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use tokio::runtime::Handle;

use super::options::Options;
use super::rows::RowReader;
use super::survey::Survey;
use super::values::ColumnReader;
use crate::engine::Tally;
use crate::sources::files::DataFile;

#[derive(Clone)]
pub struct CsvTable {
    pub files: Vec<(DataFile, Arc<Survey>)>,
    pub schema: SchemaRef,
    pub options: Options,
}

impl fmt::Debug for CsvTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.files.iter().map(|(file, _)| &file.name)).finish()
    }
}

#[async_trait]
impl TableProvider for CsvTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let shares = self.files.chunks(self.files.len().div_ceil(session.config().target_partitions()));
        let partitions = shares.map(|files| {
            Arc::new(Self { files: files.to_vec(), schema: Arc::clone(&schema), options: self.options.clone() }) as _
        });
        Ok(Arc::new(StreamingTableExec::try_new(Arc::clone(&schema), partitions.collect(), None, [], false, limit)?))
    }
}

impl PartitionStream for CsvTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(&self.schema), 2);
        let table = self.clone();
        let output = stream.tx();
        let batch_rows = context.session_config().batch_size();
        stream.spawn_blocking(move || {
            for (file, survey) in &table.files {
                let bytes = Handle::current().block_on(file.bytes())?;
                table.read(file, survey, bytes, batch_rows, |batch| {
                    Tally::add_csv_rows(context.session_config(), batch.num_rows());
                    output.blocking_send(Ok(batch)).is_ok()
                })?;
            }
            Ok(())
        });
        stream.build()
    }
}

enum Column<'a> {
    /// The position of the column in the file, and its values so far.
    InFile(usize, Box<ColumnReader<'a>>),
    /// From a `name=value` folder, or null for a column that only other files have.
    Constant(ScalarValue),
}

impl CsvTable {
    /// Reads one file in batches, for as long as `send` returns true.
    fn read(
        &self,
        file: &DataFile,
        survey: &Survey,
        bytes: impl Read + Send + 'static,
        batch_rows: usize,
        send: impl Fn(RecordBatch) -> bool,
    ) -> Result<()> {
        let Some(mut rows) = RowReader::open(&file.name, bytes, &self.options)? else { return Ok(()) };
        let column = |field: &FieldRef| match survey.names.iter().position(|name| name == field.name()) {
            Some(position) => {
                Ok(Column::InFile(position, Box::new(ColumnReader::new(field, position, survey, &self.options))))
            }
            None => {
                ScalarValue::Utf8(file.partition_value(field.name())).cast_to(field.data_type()).map(Column::Constant)
            }
        };
        let mut columns = self.schema.fields().iter().map(column).collect::<Result<Vec<_>>>()?;
        loop {
            let mut count = 0;
            while count < batch_rows && rows.advance()? {
                count += 1;
                for column in &mut columns {
                    let Column::InFile(position, values) = column else { continue };
                    let text = rows.cell(*position);
                    let name = &survey.names[*position];
                    values.push(text).map_err(|cause| rows.fault(&format!("'{text:.80}' in column {name} {cause}")))?;
                }
            }
            let arrays = columns.iter_mut().map(|column| match column {
                Column::InFile(_, values) => Ok(values.finish()),
                Column::Constant(value) => value.to_array_of_size(count),
            });
            let arrays = arrays.collect::<Result<Vec<ArrayRef>>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
            if !send(batch) || count < batch_rows {
                return Ok(());
            }
        }
    }
}
