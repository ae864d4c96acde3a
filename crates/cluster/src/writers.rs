//! Writes the files of a stored table. The writer is an aggregate function, so that each of Ballista's tasks writes its
//! own rows.
//!
//! The aggregate's result names the files, and only those are read. So the files of a task that died or ran twice do
//! no harm.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{cast, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use twox_hash::XxHash64;

/// A file with no rows in each stored table. Writers take the schema from it, and an empty table is read from it.
pub const SCHEMA_FILE: &str = "columns.parquet";

pub fn function() -> AggregateUDF {
    WriteParquet(Signature::variadic_any(Volatility::Volatile)).into()
}

/// The aggregate's arguments are the folder, the number of parts, and then the columns to write.
#[derive(Debug, PartialEq, Eq, Hash)]
struct WriteParquet(Signature);

impl AggregateUDFImpl for WriteParquet {
    fn name(&self) -> &str {
        "__phenosql_store"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(arguments.name, DataType::Utf8, true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(PartWriters::default()))
    }
}

#[derive(Debug, Default)]
struct PartWriters {
    schema: Option<SchemaRef>,
    /// The writer of each part. The mutex is there only because an accumulator must be `Sync`, and a writer is not.
    open: std::sync::Mutex<BTreeMap<usize, ArrowWriter<File>>>,
    /// The names of the files that have been written, one on each line.
    file_names: String,
}

impl Accumulator for PartWriters {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        if arguments[0].is_empty() {
            return Ok(());
        }
        let folder = Path::new(arguments[0].as_string::<i32>().value(0));
        let parts = i64::try_from(ScalarValue::try_from_array(&arguments[1], 0)?)? as usize;
        let schema = match &self.schema {
            Some(schema) => schema,
            None => {
                let unreadable = |error| {
                    exec_datafusion_err!("an executor cannot read the shared folder {}: {error}", folder.display())
                };
                let reader = ParquetRecordBatchReaderBuilder::try_new(
                    File::open(folder.join(SCHEMA_FILE)).map_err(unreadable)?,
                )?;
                self.schema.insert(Arc::clone(reader.schema()))
            }
        };
        let columns = arguments[2..].iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
        let batch = RecordBatch::try_new(Arc::clone(schema), columns.collect::<Result<_, _>>()?)?;
        for (part, rows) in partition_by_patient(batch, parts)? {
            let writer = match self.open.get_mut().expect("it is never locked").entry(part) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(slot) => {
                    let file =
                        tempfile::Builder::new().prefix(&format!("{part}-")).suffix(".parquet").tempfile_in(folder)?;
                    let (file, path) = file.keep().map_err(|failure| failure.error)?;
                    self.file_names += &format!("{}\n", path.file_name().unwrap_or_default().display());
                    // Every open file holds a row group in memory.
                    let properties = WriterProperties::builder()
                        .set_compression(Compression::SNAPPY)
                        .set_max_row_group_row_count(Some(1 << 17));
                    slot.insert(ArrowWriter::try_new(file, rows.schema(), Some(properties.build()))?)
                }
            };
            writer.write(&rows)?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.file_names.extend(states[0].as_string::<i32>().iter().flatten());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        for writer in std::mem::take(self.open.get_mut().expect("it is never locked")).into_values() {
            // On a network disk, this is where a failed write shows.
            writer.into_inner()?.sync_data()?;
        }
        Ok(self.file_names.as_str().into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.file_names.len()
    }
}

/// Divides `batch` by a hash of `patient_id`, and returns each part that has rows with its number. The hash is of the
/// id's text, so that integers of any width agree.
fn partition_by_patient(batch: RecordBatch, parts: usize) -> Result<Vec<(usize, RecordBatch)>> {
    if parts == 1 {
        return Ok(vec![(0, batch)]);
    }
    let ids = cast(&batch["patient_id"], &DataType::Utf8View)?;
    let mut rows_by_part = vec![Vec::new(); parts];
    for (row, id) in (0..).zip(ids.as_string_view()) {
        let hash = XxHash64::oneshot(0, id.unwrap_or_default().as_bytes());
        rows_by_part[(hash % parts as u64) as usize].push(row);
    }
    let filled = rows_by_part.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    filled.map(|(part, rows)| Ok((part, take_record_batch(&batch, &UInt32Array::from(rows))?))).collect()
}
