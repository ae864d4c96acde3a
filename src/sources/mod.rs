//! Opens a quoted path as a table.

mod csv;
mod files;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig};
use datafusion::error::Result;

use files::{Files, Format};

/// A Parquet or CSV file, a glob of them, or a folder of them.
pub async fn open(session: &dyn Session, path: &str) -> Result<Arc<dyn TableProvider>> {
    let files = Files::find(session, path).await?;
    match files.format {
        Format::Csv(compression) => csv::open(session, &files, compression).await,
        Format::Parquet => {
            let format = ParquetFormat::new().with_options(session.default_table_options().parquet);
            let schema = format.infer_schema(session, &files.store, &files.objects).await?;
            table(&files, Arc::new(format), schema)
        }
    }
}

/// The shards of a MEDS data set, given its root, its `data` folder or one split's folder.
pub async fn open_meds(session: &dyn Session, folder: &str) -> Result<Arc<dyn TableProvider>> {
    let data = Path::new(folder).join("data");
    if !data.is_dir() && Path::new(folder).join("metadata").is_dir() {
        return plan_err!("'{folder}' has no data folder, where MEDS keeps its events");
    }
    open(session, data.to_str().filter(|_| data.is_dir()).unwrap_or(folder)).await
}

fn table(files: &Files, format: Arc<dyn FileFormat>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let partitions = files.partition_columns.iter().filter(|name| schema.column_with_name(name).is_none());
    let options = ListingOptions::new(format)
        .with_file_extension(&files.suffix)
        .with_table_partition_cols(partitions.map(|name| (name.clone(), DataType::Utf8)).collect());
    let config = ListingTableConfig::new_with_multi_paths(files.urls.clone());
    Ok(Arc::new(ListingTable::try_new(config.with_listing_options(options).with_schema(schema))?))
}
