//! Makes `COPY` all or nothing.
//!
//! DataFusion publishes a valid but truncated file when the query fails, and appends to a folder. Here it writes into
//! a scratch folder, and the result is moved or uploaded into place once it is whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, cast, lit, when};

use super::failure::{Failure, Result, io_cause};
use super::input::Input;
use super::job::Job;
use super::staging_store::{FirstWriteError, staging_url};
use crate::storage::{self, Location, RunId, STAGED_NULL, Scratch};

/// The positions among the job's inputs of the plans from [`StagedCopy::writers`].
const ROWS_WRITER: usize = 0;
const EMPTY_FILE_WRITER: usize = 1;

#[derive(Clone, Debug)]
pub struct StagedCopy {
    /// The target as the user wrote it.
    pub target_name: String,
    target: Location,
    run: RunId,
    /// The folder in which the scratch folder is made.
    scratch_parent: PathBuf,
    /// The file or folder that DataFusion writes, within the scratch folder.
    staged: PathBuf,
    writes_folder: bool,
}

impl StagedCopy {
    /// Returns the staged form of `copy`, with the plans that write to its scratch folder. Returns `None` if the target
    /// is a device, which cannot be replaced by a rename.
    pub fn plan(copy: &CopyTo, session: &dyn Session) -> Result<Option<(Self, Vec<LogicalPlan>)>, DataFusionError> {
        let target_name = copy.output_url.clone();
        let (target, scratch_parent, is_existing_folder) = match Location::of(session.runtime_env(), &target_name)? {
            Location::Local(path) => {
                let path = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?;
                let is_device = path.exists() && !path.is_file() && !path.is_dir();
                let Some(parent) = path.parent().filter(|_| !is_device) else { return Ok(None) };
                (Location::Local(path.components().collect()), parent.to_owned(), path.is_dir())
            }
            remote @ Location::Remote(_) => (remote, std::env::temp_dir(), false),
        };
        let names_folder = target_name.ends_with('/') || Path::new(&target_name).extension().is_none();
        let writes_folder = is_existing_folder || names_folder || !copy.partition_by.is_empty();
        let run = RunId::random();
        let staged =
            Scratch::path_for(&scratch_parent, run).join(if writes_folder { "new" } else { "new/output.part" });
        let staged_copy = Self { target_name, target, run, scratch_parent, staged, writes_folder };
        if writes_folder && let Location::Local(folder) = &staged_copy.target {
            storage::require_replaceable(folder).map_err(|error| staged_copy.cannot_write(error.into()))?;
        }
        let writers = staged_copy.writers(copy)?;
        Ok(Some((staged_copy, writers)))
    }

    /// The first plan writes the rows. A folder has a second, which writes a file with no rows: DataFusion writes no
    /// file for an empty result, and the columns would be lost.
    fn writers(&self, copy: &CopyTo) -> Result<Vec<LogicalPlan>, DataFusionError> {
        let url = staging_url(&self.staged).ok_or_else(|| plan_datafusion_err!("cannot write {}", self.target_name))?;
        let mut copy = copy.clone();
        let format = copy.file_type.get_ext();
        let (uncompressed_name, codec) = storage::compression_of(&self.target_name);
        // DataFusion would write commas and plain text, whatever the name promises.
        if codec.is_compressed() && format != "parquet" {
            copy.options.entry("format.compression".into()).or_insert(codec.to_string());
        }
        if uncompressed_name.ends_with(".tsv") && format == "csv" {
            copy.options.entry("format.delimiter".into()).or_insert("\t".into());
        }
        if !self.writes_folder {
            return Ok(vec![LogicalPlan::Copy(CopyTo { output_url: url, ..copy })]);
        }
        let no_rows = EmptyRelation { produce_one_row: false, schema: Arc::clone(copy.input.schema()) };
        let mut empty_file_writer = CopyTo {
            input: Arc::new(LogicalPlan::EmptyRelation(no_rows)),
            output_url: format!("{url}/empty.{format}"),
            partition_by: Vec::new(),
            ..copy.clone()
        };
        empty_file_writer.options.remove("format.compression");
        let input = Arc::new(with_folder_names(&copy.input, &copy.partition_by)?);
        let rows_writer = CopyTo { output_url: format!("{url}/"), input, ..copy };
        Ok(vec![LogicalPlan::Copy(rows_writer), LogicalPlan::Copy(empty_file_writer)])
    }

    /// Writes the output to the scratch folder, puts it in place, and sends the count of rows as the job's result.
    pub fn publish(&self, job: &Job) -> Result<()> {
        let cannot_write = |error: io::Error| self.cannot_write(error.into());
        if self.writes_folder
            && let Location::Remote(remote) = &self.target
        {
            job.wait(async { Ok(remote.require_replaceable().await.map_err(|error| self.cannot_write(error))?) })?;
        }
        let scratch = Scratch::create(&self.scratch_parent, self.run).map_err(cannot_write)?;
        let row_count = self.run_writer(job, ROWS_WRITER)?;
        if self.writes_folder {
            if fs::read_dir(&self.staged).map_err(cannot_write)?.next().is_none() {
                self.run_writer(job, EMPTY_FILE_WRITER)?;
            }
            storage::mark_as_written_by(&self.staged, self.run).map_err(cannot_write)?;
        }
        match &self.target {
            Location::Local(target) => {
                storage::move_into_place(&scratch, &self.staged, target).map_err(cannot_write)?
            }
            Location::Remote(remote) => job.wait(async {
                let uploaded = match self.writes_folder {
                    true => remote.put_folder(&self.staged, self.run).await,
                    false => remote.put_file(&self.staged).await,
                };
                Ok(uploaded.map_err(|error| self.cannot_write(error))?)
            })?,
        }
        drop(scratch);
        job.send([row_count])
    }

    /// Runs one of the writers and returns its count of rows. If a write fails, the error is the file system's, in
    /// place of what DataFusion makes of it.
    fn run_writer(&self, job: &Job, writer: usize) -> Result<RecordBatch> {
        let write_error = FirstWriteError::default();
        let context = write_error.watch(&job.context)?;
        match (Input { name: "query", job, plan: &job.inputs[writer], context: &context }).collect() {
            Err(Failure::Upstream(_)) if let Some(cause) = write_error.get() => {
                Err(self.cannot_write(cause.into()).into())
            }
            outcome => outcome,
        }
    }

    /// Adds the target's name to `error`, and keeps the kind of any I/O error that caused it.
    fn cannot_write(&self, error: DataFusionError) -> DataFusionError {
        let kind = io_cause(&error).map_or(io::ErrorKind::Other, io::Error::kind);
        io::Error::new(kind, format!("cannot write {}: {}", self.target_name, error.message())).into()
    }
}

/// Replaces each partition column with the text that names its folders. DataFusion would file a null under `0` or an
/// empty name, among real values.
fn with_folder_names(input: &LogicalPlan, partition_by: &[String]) -> Result<LogicalPlan, DataFusionError> {
    let mut columns = Vec::new();
    for column in input.schema().columns() {
        let name = column.name.clone();
        let mut value = Expr::Column(column);
        if partition_by.contains(&name) {
            value = when(value.clone().is_null(), lit(STAGED_NULL)).otherwise(cast(value, DataType::Utf8))?.alias(name);
        }
        columns.push(value);
    }
    LogicalPlanBuilder::new(input.clone()).project(columns)?.build()
}
