//! Prints a result to standard output as a table, CSV or JSON.

use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::csv;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::{JsonArray, WriterBuilder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_options;
use clap::ValueEnum;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, TryStreamExt};

use super::preview::Preview;
use super::terminal::{escape_controls, suspend_progress};
use crate::report::RowCollector;
use crate::spreadsheet::{escaped, escaped_column, holds_text};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// An array of objects, on one line for each result
    Json,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub format: Format,
    /// If this is set, a table is cut to this many rows and to the terminal's width.
    pub max_rows: Option<usize>,
}

/// Prints `batches`, and returns how many rows there were, or `None` if the pipe was closed. A closed pipe is not a
/// failure, since later statements may still have files to write. A `collector` is given every row too.
pub async fn print(
    batches: SendableRecordBatchStream,
    style: Style,
    mut collector: Option<&mut RowCollector>,
) -> Result<Option<usize>> {
    let schema = batches.schema();
    let is_collected = collector.is_some();
    let mut row_count = 0;
    let mut batches = batches.inspect_ok(|batch| {
        row_count += batch.num_rows();
        if let Some(collector) = &mut collector {
            collector.push(batch);
        }
    });
    match write(&mut batches, schema, style).await {
        Err(DataFusionError::IoError(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            // A report must not draw a part of a result as if it were the whole.
            while is_collected && batches.try_next().await?.is_some() {}
            Ok(None)
        }
        written => written.map(|()| Some(row_count)),
    }
}

/// Prints a message to standard output. Control characters are escaped, since it may quote the user's data.
pub fn print_line(text: &str) -> io::Result<()> {
    write_stdout(format!("{}\n", escape_controls(text, &['\n'])).as_bytes())
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true => suspend_progress(|| {
            io::stdout().write_all(escape_controls(&String::from_utf8_lossy(bytes), &['\n', '\t']).as_bytes())
        }),
        false => io::stdout().write_all(bytes),
    }
}

/// Writes nothing until the first batch has arrived, so that an early error leaves no output. CSV and JSON are then
/// written batch by batch.
async fn write(
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    schema: SchemaRef,
    style: Style,
) -> Result<()> {
    let first = batches.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(schema));
    match style.format {
        // The plan that `EXPLAIN` returns is one cell of many lines, so it is never cut.
        Format::Table
            if let Some(max_rows) = style.max_rows.filter(|_| first.column_by_name("plan_type").is_none()) =>
        {
            let mut preview = Preview::new(max_rows);
            preview.push(&first);
            batches.map_ok(|batch| preview.push(&batch)).try_collect::<()>().await?;
            let width = console::Term::stdout().size_checked().map_or(120, |(_, columns)| columns.into());
            write_stdout(format!("{}\n", preview.render(first.schema_ref(), width)?).as_bytes())?;
        }
        Format::Table => {
            let batches = [vec![first], batches.try_collect().await?].concat();
            let table = pretty_format_batches_with_options(&batches, &FormatOptions::new().with_null("NULL"))?;
            write_stdout(escape_controls(&format!("{table}\n"), &['\n', '\t']).as_bytes())?;
        }
        Format::Csv => {
            write_stdout(&to_csv(&first, true)?)?;
            let workers = tokio::runtime::Handle::current().metrics().num_workers();
            let format = |batch| async move {
                let task = SpawnedTask::spawn(async move { to_csv(&batch, false) });
                task.join().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
            };
            let mut texts = pin!(batches.map_ok(format).try_buffered(2 * workers));
            while let Some(text) = texts.try_next().await? {
                write_stdout(&text)?;
            }
        }
        Format::Json => {
            let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
            writer.write(&with_distinct_names(&first)?)?;
            while let Some(batch) = batches.try_next().await? {
                write_stdout(&std::mem::take(writer.get_mut()))?;
                writer.write(&with_distinct_names(&batch)?)?;
            }
            writer.finish()?;
            write_stdout(&[writer.into_inner().as_slice(), b"\n"].concat())?;
        }
    }
    Ok(())
}

/// Formats into a buffer, because Arrow's writers hide the kind of an I/O error, and a closed pipe must be recognised.
fn to_csv(batch: &RecordBatch, header: bool) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    csv::WriterBuilder::new().with_header(header).build(&mut text).write(&prepare_for_csv(batch)?)?;
    Ok(text)
}

/// CSV has no lists or structs, so they are written as the table shows them. Text that a spreadsheet would take for a
/// formula is escaped.
fn prepare_for_csv(batch: &RecordBatch) -> Result<RecordBatch> {
    let flatten = |column: &ArrayRef| -> Result<ArrayRef> {
        if holds_text(column.data_type()) {
            return Ok(escaped_column(column)?);
        }
        if !column.data_type().is_nested() {
            return Ok(Arc::clone(column));
        }
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
        Ok(Arc::new(StringArray::from_iter_values((0..column.len()).map(|row| formatter.value(row).to_string()))))
    };
    let columns = batch.columns().iter().map(flatten).collect::<Result<Vec<_>>>()?;
    Ok(RecordBatch::try_from_iter(batch.schema_ref().fields().iter().map(|field| escaped(field.name())).zip(columns))?)
}

/// Numbers repeated column names, which a join can produce, since a JSON reader keeps only one value for each key.
fn with_distinct_names(batch: &RecordBatch) -> Result<RecordBatch> {
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name()).collect();
    let distinct = names.iter().enumerate().map(|(index, &name)| {
        let repeats = names[..index].iter().filter(|&&earlier| earlier == name).count();
        if repeats == 0 { name.clone() } else { format!("{name}:{repeats}") }
    });
    Ok(RecordBatch::try_from_iter(distinct.zip(batch.columns().iter().cloned()))?)
}
