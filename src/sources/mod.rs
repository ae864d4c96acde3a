//! Opens a quoted path as a table.

mod csv;
mod files;
mod shards;

use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::error::Result;

use files::Format;

/// A Parquet or CSV file, a glob of them, or a folder of them.
pub async fn open(session: &dyn Session, path: &str) -> Result<Arc<dyn TableProvider>> {
    let files = files::find(path)?;
    let format: Arc<dyn FileFormat> = match files[0].format {
        Format::Csv(compression) => Arc::new(csv::format(compression)),
        Format::Parquet => Arc::new(ParquetFormat::new().with_options(session.default_table_options().parquet)),
    };
    let mut schemas = Vec::new();
    for file in &files {
        schemas.push(shards::schema_of(session, format.as_ref(), file).await?);
    }
    if files[0].format != Format::Parquet {
        schemas = csv::with_types(session, &files, &schemas, &format).await?;
    }
    shards::table(&files, &schemas, &format)
}

/// The shards of a MEDS data set, given its root, its `data` folder or one split's folder.
pub async fn open_meds(session: &dyn Session, folder: &str) -> Result<Arc<dyn TableProvider>> {
    let data = Path::new(folder).join("data");
    if !data.is_dir() && Path::new(folder).join("metadata").is_dir() {
        return plan_err!("'{folder}' has no data folder, where MEDS keeps its events");
    }
    open(session, data.to_str().filter(|_| data.is_dir()).unwrap_or(folder)).await
}
