//! Makes `COPY` all or nothing.
//!
//! DataFusion publishes a valid but truncated file when the query fails, and appends to a folder. Here it writes into
//! a scratch folder, and the result is moved or uploaded into place once it is whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, cast, lit, when};
use url::Url;

use super::{Failure, Input, Job, Result};
use crate::storage::{self, Location, Run, STAGED_NULL, Scratch};

#[derive(Clone, Debug)]
pub struct Staging {
    /// As the user wrote it.
    pub name: String,
    target: Location,
    run: Run,
    /// Of the scratch folder.
    parent: PathBuf,
    staged: PathBuf,
    as_folder: bool,
}

impl Staging {
    /// With the plans that write to the scratch folder. `None` for a device, which cannot be renamed over.
    pub fn plan(copy: &CopyTo, session: &dyn Session) -> Result<Option<(Self, Vec<LogicalPlan>)>, DataFusionError> {
        let name = copy.output_url.clone();
        let (target, parent, is_folder) = match Location::of(session.runtime_env(), &name)? {
            Location::Local(path) => {
                let path = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?;
                let is_device = path.exists() && !path.is_file() && !path.is_dir();
                let Some(parent) = path.parent().filter(|_| !is_device) else { return Ok(None) };
                (Location::Local(path.components().collect()), parent.to_owned(), path.is_dir())
            }
            remote => (remote, std::env::temp_dir(), false),
        };
        let has_suffix = Path::new(&name).extension().is_some();
        let as_folder = is_folder || name.ends_with('/') || !has_suffix || !copy.partition_by.is_empty();
        let run = Run::random();
        let staged = Scratch::path_for(&parent, run).join(if as_folder { "new" } else { "new/output.part" });
        let staging = Self { name, target, run, parent, staged, as_folder };
        if let (Location::Local(folder), true) = (&staging.target, as_folder) {
            storage::require_replaceable(folder).map_err(|error| staging.cannot_write(error.into()))?;
        }
        let plans = staging.writers(copy)?;
        Ok(Some((staging, plans)))
    }

    /// The second is for a folder with no rows, where DataFusion writes nothing and the columns would be lost.
    fn writers(&self, copy: &CopyTo) -> Result<Vec<LogicalPlan>, DataFusionError> {
        let url = Url::from_file_path(&self.staged).map_err(|()| plan_datafusion_err!("cannot write {}", self.name))?;
        let (mut copy, format) = (copy.clone(), copy.file_type.get_ext());
        let (plain_name, codec) = storage::compression_of(&self.name);
        // DataFusion would write commas and plain text, whatever the name promises.
        if codec.is_compressed() && format != "parquet" {
            copy.options.entry("format.compression".into()).or_insert(codec.to_string());
        }
        if plain_name.ends_with(".tsv") && format == "csv" {
            copy.options.entry("format.delimiter".into()).or_insert("\t".into());
        }
        if !self.as_folder {
            return Ok(vec![LogicalPlan::Copy(CopyTo { output_url: url.into(), ..copy })]);
        }
        let input = Arc::new(with_folder_names(&copy.input, &copy.partition_by)?);
        let no_rows = EmptyRelation { produce_one_row: false, schema: Arc::clone(copy.input.schema()) };
        let mut empty = CopyTo { input: Arc::new(LogicalPlan::EmptyRelation(no_rows)), ..copy.clone() };
        (empty.output_url, empty.partition_by) = (format!("{url}/empty.{format}"), Vec::new());
        empty.options.remove("format.compression");
        Ok([CopyTo { output_url: format!("{url}/"), input, ..copy }, empty].map(LogicalPlan::Copy).into())
    }

    pub fn publish(&self, job: &Job) -> Result<()> {
        let cannot_write = |error: io::Error| self.cannot_write(error.into());
        if let (Location::Remote(remote), true) = (&self.target, self.as_folder) {
            job.wait(async { Ok(remote.require_replaceable().await.map_err(|error| self.cannot_write(error))?) })?;
        }
        let scratch = Scratch::create(&self.parent, self.run).map_err(cannot_write)?;
        let write = |at: usize| match (Input { name: "query", job, plan: &job.inputs[at] }).collect() {
            // DataFusion's text writers keep no more of the cause than this.
            Err(Failure::Upstream(error)) if error.find_root().message().contains("written to ObjectStore") => {
                Err(cannot_write(io::Error::new(io::ErrorKind::StorageFull, "a write failed, as on a full disk"))
                    .into())
            }
            outcome => outcome,
        };
        let count = write(0)?;
        if self.as_folder {
            if fs::read_dir(&self.staged).map_err(cannot_write)?.next().is_none() {
                write(1)?;
            }
            storage::mark_as_written_by(&self.staged, self.run).map_err(cannot_write)?;
        }
        match &self.target {
            Location::Local(target) => {
                storage::move_into_place(&scratch, &self.staged, target).map_err(cannot_write)?
            }
            Location::Remote(remote) => job.wait(async {
                let put = match self.as_folder {
                    true => remote.put_folder(&self.staged, self.run).await,
                    false => remote.put_file(&self.staged).await,
                };
                Ok(put.map_err(|error| self.cannot_write(error))?)
            })?,
        }
        drop(scratch);
        job.send([count])
    }

    fn cannot_write(&self, error: DataFusionError) -> DataFusionError {
        let kind = if let DataFusionError::IoError(own) = &error { own.kind() } else { io::ErrorKind::Other };
        io::Error::new(kind, format!("cannot write {}: {}", self.name, error.message())).into()
    }
}
/// DataFusion would file a null under `0` or an empty name, among real values.
fn with_folder_names(input: &LogicalPlan, partition_by: &[String]) -> Result<LogicalPlan, DataFusionError> {
    let columns = input.schema().columns().into_iter().map(|column| {
        let (name, value) = (column.name.clone(), Expr::Column(column));
        if !partition_by.contains(&name) {
            return Ok(value);
        }
        Ok(when(value.clone().is_null(), lit(STAGED_NULL)).otherwise(cast(value, DataType::Utf8))?.alias(name))
    });
    LogicalPlanBuilder::new(input.clone()).project(columns.collect::<Result<Vec<_>, DataFusionError>>()?)?.build()
}
