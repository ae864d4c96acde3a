//! Surveyed files as a table.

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

use super::Options;
use super::rows::Rows;
use super::survey::Survey;
use super::values::Values;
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
        let (table, output, batch_rows) = (self.clone(), stream.tx(), context.session_config().batch_size());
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
    InFile(usize, Box<Values<'a>>),
    /// From a `name=value` folder, or null for a column that only other files have.
    Constant(ScalarValue),
}

impl CsvTable {
    /// Goes on for as long as `send` returns true.
    fn read(
        &self,
        file: &DataFile,
        survey: &Survey,
        bytes: impl Read + Send + 'static,
        batch_rows: usize,
        send: impl Fn(RecordBatch) -> bool,
    ) -> Result<()> {
        let Some(mut rows) = Rows::open(&file.name, bytes, &self.options)? else { return Ok(()) };
        let column = |field: &FieldRef| match survey.names.iter().position(|own| own == field.name()) {
            Some(at) => Ok(Column::InFile(at, Box::new(Values::new(field, at, survey, &self.options)))),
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
                    let Column::InFile(at, values) = column else { continue };
                    let (text, name) = (rows.cell(*at), &survey.names[*at]);
                    values.push(text).map_err(|cause| rows.fault(&format!("'{text:.80}' in column {name} {cause}")))?;
                }
            }
            let arrays = columns.iter_mut().map(|column| match column {
                Column::InFile(_, values) => Ok(values.finish()),
                Column::Constant(value) => value.to_array_of_size(count),
            });
            let (arrays, options) = (arrays.collect::<Result<Vec<ArrayRef>>>()?, RecordBatchOptions::new());
            let batch =
                RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options.with_row_count(Some(count)))?;
            if !send(batch) || count < batch_rows {
                return Ok(());
            }
        }
    }
}
