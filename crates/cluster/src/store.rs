//! An intermediate result, stored as Parquet files in the shared folder so that any machine can read it.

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

use crate::writers::{self, SCHEMA_FILE};

/// Creates a temporary folder that only this user can open.
pub fn private_folder(parent: &Path) -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix("phenosql-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// A folder of Parquet files. The name of each begins with the number of the part that it belongs to.
pub struct StoredTable {
    folder: PathBuf,
    /// The columns of the relation, with their qualifiers. There may be none.
    columns: DFSchema,
    /// The columns of the files. There is at least one, and their names are distinct.
    schema: SchemaRef,
    files: Vec<String>,
}

impl StoredTable {
    /// Creates an empty table in a new folder under `parent`.
    pub fn create(parent: &Path, columns: &DFSchema) -> Result<Self> {
        let mut fields = Vec::<Field>::new();
        for (index, column) in columns.fields().iter().enumerate() {
            if *column.data_type() == DataType::Interval(IntervalUnit::MonthDayNano) {
                return not_impl_err!(
                    "{} is an INTERVAL, which a cluster cannot keep in Parquet; make it a number of days",
                    column.name()
                );
            }
            // The two sides of a join may have columns of the same name.
            let is_taken = fields.iter().any(|field| field.name() == column.name());
            let name = if is_taken { format!("{}:{index}", column.name()) } else { column.name().clone() };
            fields.push(Field::new(name, column.data_type().clone(), true));
        }
        if fields.is_empty() {
            // Parquet cannot count rows without a column.
            fields.push(Field::new("row", DataType::Boolean, true));
        }
        let folder = private_folder(parent)?.keep();
        let schema = Arc::new(Schema::new(fields));
        ArrowWriter::try_new(File::create(folder.join(SCHEMA_FILE))?, Arc::clone(&schema), None)?.close()?;
        Ok(Self { folder, columns: columns.clone(), schema, files: Vec::new() })
    }

    /// Returns a plan that writes `rows` here, divided by patient into `parts`. Pass its one value to [`Self::add_files`].
    pub fn write_plan(&self, rows: LogicalPlan, parts: usize) -> Result<LogicalPlan> {
        let mut arguments = vec![lit(self.folder.display().to_string()), lit(parts as i64)];
        arguments.extend(rows.schema().columns().into_iter().map(Expr::Column));
        arguments.extend(self.columns.fields().is_empty().then(|| lit(true)));
        LogicalPlanBuilder::new(rows)
            .aggregate([] as [Expr; 0], [writers::function().call(arguments).alias("files")])?
            .build()
    }

    /// Makes files part of the table. `names` has one on each line.
    pub fn add_files(&mut self, names: &str) {
        self.files.extend(names.lines().map(String::from));
    }

    /// Returns the whole table, or one part of it, with the column names of the files.
    pub fn table(&self, part: Option<usize>) -> Result<Arc<dyn TableProvider>> {
        let prefix = part.map_or(String::new(), |part| format!("{part}-"));
        let mut names: Vec<_> =
            self.files.iter().map(String::as_str).filter(|name| name.starts_with(&prefix)).collect();
        names.extend(names.is_empty().then_some(SCHEMA_FILE));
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

    /// Plans a scan of the whole table, or of one part of it, with the column names of the relation.
    pub fn scan(&self, part: Option<usize>) -> Result<LogicalPlan> {
        let scan = LogicalPlanBuilder::scan("stored", provider_as_source(self.table(part)?), None)?;
        let named = self.columns.iter().zip(self.schema.fields()).map(|((qualifier, column), stored)| {
            ident(stored.name()).alias_qualified(qualifier.cloned(), column.name())
        });
        scan.project(named)?.build()
    }

    pub fn bytes(&self) -> Result<u64> {
        self.files.iter().map(|name| Ok(self.folder.join(name).metadata()?.len())).sum()
    }

    pub fn remove(self) -> Result<()> {
        Ok(std::fs::remove_dir_all(self.folder)?)
    }
}
