//! A relation kept as Parquet in the shared folder.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, exec_datafusion_err, not_impl_err};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::parquet::arrow::ArrowWriter;
use tempfile::TempDir;
use url::Url;

use crate::writers;

/// Has no rows. It tells writers the columns, and readers too where there is no other file.
pub const COLUMNS: &str = "columns.parquet";

pub fn private_folder(parent: &Path) -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix("phenosql-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

pub struct Stored {
    folder: PathBuf,
    /// As the relation has them, which may be none.
    columns: DFSchema,
    schema: SchemaRef,
    files: Vec<String>,
}

impl Stored {
    pub fn create(parent: &Path, columns: &DFSchema) -> Result<Self> {
        let mut fields = Vec::<Field>::new();
        for (at, own) in columns.fields().iter().enumerate() {
            if *own.data_type() == DataType::Interval(IntervalUnit::MonthDayNano) {
                return not_impl_err!(
                    "{} is an INTERVAL, which a cluster cannot keep in Parquet; make it a number of days",
                    own.name()
                );
            }
            // Two tables of a join may each have one.
            let is_taken = fields.iter().any(|field| field.name() == own.name());
            fields.push(Field::new(
                if is_taken { format!("{}:{at}", own.name()) } else { own.name().clone() },
                own.data_type().clone(),
                true,
            ));
        }
        // Parquet cannot count rows without a column.
        fields.extend(fields.is_empty().then(|| Field::new("row", DataType::Boolean, true)));
        let (folder, schema) = (private_folder(parent)?.keep(), Arc::new(Schema::new(fields)));
        ArrowWriter::try_new(File::create(folder.join(COLUMNS))?, Arc::clone(&schema), None)?.close()?;
        Ok(Self { folder, columns: columns.clone(), schema, files: Vec::new() })
    }

    /// Writes `rows`, by patient if `parts` is over 1. Its one value is for [`Self::add`].
    pub fn writer(&self, rows: LogicalPlan, parts: usize) -> Result<LogicalPlan> {
        let mut arguments = vec![lit(self.folder.display().to_string()), lit(parts as i64)];
        arguments.extend(rows.schema().columns().into_iter().map(Expr::Column));
        arguments.extend(self.columns.fields().is_empty().then(|| lit(true)));
        LogicalPlanBuilder::new(rows)
            .aggregate([] as [Expr; 0], [writers::function().call(arguments).alias("files")])?
            .build()
    }

    pub fn add(&mut self, written: &str) {
        self.files.extend(written.lines().map(String::from));
    }

    pub fn table(&self, part: Option<usize>) -> Result<Arc<dyn TableProvider>> {
        let prefix = part.map_or(String::new(), |part| format!("{part}-"));
        let mut names: Vec<_> =
            self.files.iter().map(String::as_str).filter(|name| name.starts_with(&prefix)).collect();
        names.extend(names.is_empty().then_some(COLUMNS));
        let url = |name| {
            let url =
                Url::from_file_path(self.folder.join(name)).map_err(|()| exec_datafusion_err!("cannot read {name}"))?;
            ListingTableUrl::try_new(url, None)
        };
        let config = ListingTableConfig::new_with_multi_paths(names.into_iter().map(url).collect::<Result<_>>()?)
            .with_listing_options(ListingOptions::new(Arc::new(ParquetFormat::new())))
            .with_schema(Arc::clone(&self.schema));
        Ok(Arc::new(ListingTable::try_new(config)?))
    }

    /// Its rows, or one part's, under the names that the relation had.
    pub fn plan(&self, part: Option<usize>) -> Result<LogicalPlan> {
        let scan = LogicalPlanBuilder::scan("stored", provider_as_source(self.table(part)?), None)?;
        let named = self
            .columns
            .iter()
            .zip(self.schema.fields())
            .map(|((table, own), kept)| ident(kept.name()).alias_qualified(table.cloned(), own.name()));
        scan.project(named)?.build()
    }

    pub fn bytes(&self) -> Result<u64> {
        self.files.iter().map(|name| Ok(self.folder.join(name).metadata()?.len())).sum()
    }

    pub fn remove(self) -> Result<()> {
        Ok(std::fs::remove_dir_all(self.folder)?)
    }
}
