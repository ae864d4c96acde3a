//! Prints a result.

use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::concat_batches;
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

use super::fitted::Ends;
use super::terminal::{aside, harmless};
use crate::report::Rows;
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
    /// With it, a table is cut to the terminal's width and to this many rows.
    pub most_rows: Option<usize>,
}

/// Holds a result for a report, up to a size that would be no use in one.
pub struct Keeper {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    count: usize,
    cells: usize,
}

impl Keeper {
    const MOST_CELLS: usize = 20_000_000;

    pub fn new(schema: &SchemaRef) -> Self {
        Self { schema: Arc::clone(schema), batches: Vec::new(), count: 0, cells: 0 }
    }

    pub fn push(&mut self, batch: &RecordBatch) {
        (self.count, self.cells) = (self.count + batch.num_rows(), self.cells + batch.num_rows() * batch.num_columns());
        self.batches.push(batch.clone());
        if self.cells > Self::MOST_CELLS {
            self.batches.truncate(1);
        }
    }

    pub fn rows(&self) -> Result<Rows> {
        let schema = self.batches.first().map_or(&self.schema, RecordBatch::schema_ref);
        Ok(Rows { kept: concat_batches(schema, &self.batches)?, count: self.count })
    }
}

/// Returns how many rows there were, unless the reader went away. That is no failure: the statements to come may still
/// have files to write.
pub async fn print(
    batches: SendableRecordBatchStream,
    style: Style,
    mut keeper: Option<&mut Keeper>,
) -> Result<Option<usize>> {
    let (schema, mut rows, keeps) = (batches.schema(), 0, keeper.is_some());
    let mut batches = batches.inspect_ok(|batch| {
        rows += batch.num_rows();
        keeper.iter_mut().for_each(|own| own.push(batch));
    });
    match write(&mut batches, schema, style).await {
        Err(DataFusionError::IoError(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            // A report must not draw a part of a result as if it were the whole.
            while keeps && batches.try_next().await?.is_some() {}
            Ok(None)
        }
        written => written.map(|()| Some(rows)),
    }
}

/// A line of our own words, which may quote the user's.
pub fn say(text: &str) -> io::Result<()> {
    put(format!("{}\n", harmless(text, &['\n'])).as_bytes())
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

fn put(bytes: &[u8]) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true => aside(|| io::stdout().write_all(harmless(&String::from_utf8_lossy(bytes), &['\n', '\t']).as_bytes())),
        false => io::stdout().write_all(bytes),
    }
}

/// CSV and JSON are written as they come. Nothing is written until the first rows are there.
async fn write(
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    schema: SchemaRef,
    style: Style,
) -> Result<()> {
    let first = batches.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(schema));
    match style.format {
        // A plan is one cell of many lines, and is no use cut.
        Format::Table if let Some(most) = style.most_rows.filter(|_| first.column_by_name("plan_type").is_none()) => {
            let mut ends = Ends::new(most);
            ends.push(&first);
            batches.map_ok(|batch| ends.push(&batch)).try_collect::<()>().await?;
            let width = console::Term::stdout().size_checked().map_or(120, |(_, columns)| columns.into());
            put(format!("{}\n", ends.render(first.schema_ref(), width)?).as_bytes())?;
        }
        Format::Table => {
            let all = [vec![first], batches.try_collect().await?].concat();
            let table = pretty_format_batches_with_options(&all, &FormatOptions::new().with_null("NULL"))?;
            put(harmless(&format!("{table}\n"), &['\n', '\t']).as_bytes())?;
        }
        Format::Csv => {
            put(&as_csv(&first, true)?)?;
            let workers = tokio::runtime::Handle::current().metrics().num_workers();
            let format = |batch| async move {
                let task = SpawnedTask::spawn(async move { as_csv(&batch, false) });
                task.join().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
            };
            let mut texts = pin!(batches.map_ok(format).try_buffered(2 * workers));
            while let Some(text) = texts.try_next().await? {
                put(&text)?;
            }
        }
        Format::Json => {
            let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
            writer.write(&with_distinct_names(&first)?)?;
            while let Some(batch) = batches.try_next().await? {
                put(&std::mem::take(writer.get_mut()))?;
                writer.write(&with_distinct_names(&batch)?)?;
            }
            writer.finish()?;
            put(&[writer.into_inner().as_slice(), b"\n"].concat())?;
        }
    }
    Ok(())
}

/// Through a buffer, since Arrow's writers hide the kind of an I/O error, and a closed pipe is no failure.
fn as_csv(batch: &RecordBatch, header: bool) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    csv::WriterBuilder::new().with_header(header).build(&mut text).write(&flattened(batch)?)?;
    Ok(text)
}

/// CSV has no lists or structs, so they are written as the table shows them. Formulas are escaped.
fn flattened(batch: &RecordBatch) -> Result<RecordBatch> {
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
