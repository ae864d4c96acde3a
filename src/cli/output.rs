//! Prints a result.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::csv;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::{JsonArray, WriterBuilder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_options;
use clap::ValueEnum;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, TryStreamExt};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// An array of objects, on one line for each result
    Json,
}

/// Returns how many rows there were, unless the reader went away. That is no failure: the statements to come may still
/// have files to write.
pub async fn print(batches: SendableRecordBatchStream, format: Format) -> Result<Option<usize>> {
    let (schema, mut rows) = (batches.schema(), 0);
    match write(batches.inspect_ok(|batch| rows += batch.num_rows()), schema, format).await {
        Err(DataFusionError::IoError(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
        written => written.map(|()| Some(rows)),
    }
}

/// CSV and JSON are written as they come. Nothing is written until the first rows are there.
async fn write(
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    schema: SchemaRef,
    format: Format,
) -> Result<()> {
    let first = batches.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(schema));
    match format {
        Format::Table => {
            let all = [vec![first], batches.try_collect().await?].concat();
            let table = pretty_format_batches_with_options(&all, &FormatOptions::new().with_null("NULL"))?;
            writeln!(io::stdout(), "{table}")?;
        }
        Format::Csv => {
            let (mut next, mut header) = (Some(first), true);
            while let Some(batch) = next {
                // Through a buffer, since Arrow's writers hide the kind of an I/O error, and a closed pipe is no failure.
                let mut text = Vec::new();
                csv::WriterBuilder::new().with_header(header).build(&mut text).write(&flattened(&batch)?)?;
                io::stdout().write_all(&text)?;
                (next, header) = (batches.try_next().await?, false);
            }
        }
        Format::Json => {
            let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
            writer.write(&with_distinct_names(&first)?)?;
            while let Some(batch) = batches.try_next().await? {
                io::stdout().write_all(&std::mem::take(writer.get_mut()))?;
                writer.write(&with_distinct_names(&batch)?)?;
            }
            writer.finish()?;
            io::stdout().write_all(&[writer.into_inner().as_slice(), b"\n"].concat())?;
        }
    }
    Ok(())
}

/// CSV has no lists or structs, so they are written as the table shows them.
fn flattened(batch: &RecordBatch) -> Result<RecordBatch> {
    let flatten = |column: &ArrayRef| -> Result<ArrayRef> {
        if !column.data_type().is_nested() {
            return Ok(Arc::clone(column));
        }
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
        Ok(Arc::new(StringArray::from_iter_values((0..column.len()).map(|row| formatter.value(row).to_string()))))
    };
    let columns = batch.columns().iter().map(flatten).collect::<Result<Vec<_>>>()?;
    Ok(RecordBatch::try_from_iter(batch.schema_ref().fields().iter().map(|field| field.name()).zip(columns))?)
}

/// A JSON reader keeps one value for each key, and a join can give two columns one name.
fn with_distinct_names(batch: &RecordBatch) -> Result<RecordBatch> {
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name()).collect();
    let distinct =
        names.iter().enumerate().map(|(at, &name)| match names[..at].iter().filter(|&&own| own == name).count() {
            0 => name.clone(),
            repeats => format!("{name}:{repeats}"),
        });
    Ok(RecordBatch::try_from_iter(distinct.zip(batch.columns().iter().cloned()))?)
}
