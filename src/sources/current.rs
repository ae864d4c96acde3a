//! A table of the files that a path stands for when a query runs. A job may replace them after it has made a view.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::files::DataFile;
use super::parquet::Layout;
use super::selection::Selection;
use super::table::SharedTable;
use crate::engine::unoptimising;

#[derive(Debug)]
pub struct Current {
    selection: Selection,
    /// The files that were there when the table was opened.
    files: Vec<DataFile>,
    /// The table of those files, which is used again for as long as they do not change.
    table: SharedTable,
}

impl Current {
    pub(super) async fn open(session: &dyn Session, selection: Selection) -> Result<SharedTable> {
        let (format, files) = selection.files(session).await?;
        let table = selection.table(session, format, &files, Layout::OneScan).await?;
        Ok(Arc::new(Self { selection, files, table }))
    }

    /// Opens the files that are there now, as tables that DataFusion can send to another process.
    pub async fn portable(&self, session: &dyn Session) -> Result<SharedTable> {
        self.latest_table(session, Layout::Listings).await
    }

    async fn latest_table(&self, session: &dyn Session, layout: Layout) -> Result<SharedTable> {
        let (format, files) = self.selection.files(session).await?;
        let is_unchanged = files.iter().map(DataFile::version).eq(self.files.iter().map(DataFile::version));
        let table = if is_unchanged && layout == Layout::OneScan {
            Arc::clone(&self.table)
        } else {
            self.selection.table(session, format, &files, layout).await?
        };
        if table.schema().fields() != self.schema().fields() {
            let path = &self.selection.path;
            return exec_err!("the columns of '{path}' have changed since its view was made; create the view again");
        }
        Ok(table)
    }
}

#[async_trait]
impl TableProvider for Current {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        // A filter is applied again above the scan, so a random one must not be applied in it too.
        let support = |filter: &&Expr| match filter.is_volatile() {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = self.latest_table(session, Layout::OneScan).await?;
        let state = unoptimising(session);
        table.scan(state.as_ref().map_or(session, |state| state), projection, filters, limit).await
    }
}
