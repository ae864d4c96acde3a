//! Opens files as tables.

pub mod csv;
mod current;
mod external_parquet;
mod files;
mod leftovers;
pub mod omop;
mod parquet;
mod partitions;
mod rehearsal;
mod table_formats;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};

pub use current::Current;
pub use external_parquet::ExternalParquet;
use files::{DataFile, Format};
pub use parquet::INT96_UNIT;
use parquet::Layout;
pub use rehearsal::Rehearsal;

type Table = Arc<dyn TableProvider>;

/// A Parquet or CSV file, a glob of them, or a folder of them.
pub async fn open(session: &dyn Session, path: &str) -> Result<Table> {
    Selection { path: path.into(), only: Only::Tables, options: csv::Options::default() }.open(session).await
}

/// As [`open`], for delimited text under any name.
pub async fn open_csv(session: &dyn Session, path: &str, options: csv::Options) -> Result<Table> {
    let table = Selection { path: path.into(), only: Only::Text, options: options.clone() }.open(session).await?;
    options.require_typed_columns(&table.schema())?;
    Ok(table)
}

/// The shards of a MEDS data set, given its root, its `data` folder or one split's folder.
pub async fn open_meds(session: &dyn Session, folder: &str) -> Result<Table> {
    let data = format!("{}/data", folder.trim_end_matches('/'));
    let files = files::list(session, folder).await?;
    let has = |name: &str| files.iter().any(|file| file.below.len() > 1 && file.below[0] == name);
    let shards = match has("data") || Rehearsal::columns_at(session, &data).is_some() {
        true => open(session, &data).await?,
        false if has("metadata") => return exec_err!("'{folder}' has no data folder, where MEDS keeps its events"),
        false => open(session, folder).await?,
    };
    let schema = shards.schema();
    if ["subject_id", "patient_id", "person_id"].iter().filter(|name| schema.column_with_name(name).is_some()).count()
        < 2
    {
        return Ok(shards);
    }
    // The standard's id is subject_id, whatever else a site has added.
    let renamed = schema.fields().iter().map(|field| match field.name().as_str() {
        "subject_id" => ident("subject_id").alias("patient_id"),
        "patient_id" if schema.column_with_name("subject_id").is_some() => {
            ident("patient_id").alias("source_patient_id")
        }
        name => ident(name),
    });
    let plan = LogicalPlanBuilder::scan("meds", provider_as_source(shards), None)?.project(renamed)?.build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

/// Some of the files at a path, and how to read them.
#[derive(Clone, Debug)]
struct Selection {
    path: String,
    only: Only,
    options: csv::Options,
}

#[derive(Clone, Copy, Debug)]
enum Only {
    Tables,
    Text,
    OmopTable(&'static str),
}

impl Selection {
    async fn open(self, session: &dyn Session) -> Result<Table> {
        if let Some(schema) =
            Rehearsal::columns_at(session, &self.path).filter(|_| !matches!(self.only, Only::OmopTable(_)))
        {
            return Ok(Arc::new(EmptyTable::new(schema)));
        }
        let (format, files) = self.files(session).await?;
        let table = self.table(session, format, &files, Layout::OneScan).await?;
        Ok(Arc::new(Current { selection: self, files, table }))
    }

    /// At least one.
    async fn files(&self, session: &dyn Session) -> Result<(Format, Vec<DataFile>)> {
        let mut files = files::list(session, &self.path).await?;
        if let Only::OmopTable(table) = self.only {
            files.retain(|file| omop::belongs_to(file, table));
        }
        table_formats::refuse(&self.path, &files).await?;
        let tables: &[_] = &[Format::Parquet, Format::Csv];
        // A folder of tables often has a licence or notes too, so other names are a last resort.
        let preferences: &[&[_]] = match self.only {
            Only::Tables => &[tables],
            Only::Text => &[&[Format::Csv], &[Format::Unknown]],
            Only::OmopTable(_) => &[tables, &[Format::Unknown]],
        };
        for wanted in preferences {
            if let Some(found) = files::of_one_format(&files, wanted).await? {
                files::refuse_copies(&found.1)?;
                return Ok(found);
            }
        }
        match (self.only, &self.path) {
            (Only::Text, path) => exec_err!("no CSV file found at '{path}'"),
            (_, path) if files.is_empty() => exec_err!("no Parquet or CSV file found at '{path}'"),
            (_, path) => exec_err!("no Parquet or CSV file found at '{path}'; read_csv takes text under other names"),
        }
    }

    async fn table(&self, session: &dyn Session, format: Format, files: &[DataFile], layout: Layout) -> Result<Table> {
        match format {
            Format::Parquet => parquet::table(session, files, layout).await,
            Format::Csv | Format::Unknown => csv::table(session, files, &self.options).await,
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn_blocking(work)
        .join_unwind()
        .await
        .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

fn column_names(schema: &Schema) -> String {
    schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(", ")
}
