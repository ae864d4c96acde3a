//! `CREATE EXTERNAL TABLE … STORED AS PARQUET`. It stays DataFusion's own table, which takes `INSERT`, but is refused where that
//! would read the wrong files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::exec_err;
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::error::Result;
use datafusion::logical_expr::CreateExternalTable;

use super::files::{self, DataFile};
use super::table_formats;

#[derive(Debug)]
pub struct ExternalParquet;

#[async_trait]
impl TableProviderFactory for ExternalParquet {
    async fn create(&self, session: &dyn Session, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        for location in &command.locations {
            let files = files::list_with_leftovers(session, location).await?;
            table_formats::refuse(location, &files).await?;
            let is_misread = |file: &&DataFile| {
                let is_in_subfolder = file.relative_path.len() > file.partition.len() + 1 && !location.contains('*');
                file.name.ends_with(".parquet") && (file.is_leftover() || is_in_subfolder)
            };
            if let Some(DataFile { name, .. }) = files.iter().find(is_misread) {
                return exec_err!(
                    "an external table reads files that are set aside, and not those in subfolders, such as {name}; \
                     use CREATE VIEW {} AS FROM '{location}'",
                    command.name
                );
            }
            files::refuse_copies(files.iter().filter(|file| file.name.ends_with(".parquet")))?;
        }
        DefaultTableFactory::new().create(session, command).await
    }
}
