//! Parquet files from many `name=value` folders, as one scan. A scan for each folder would open them all at once.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::files::DataFile;

#[derive(Debug)]
pub struct PartitionedTable {
    format: Arc<dyn FileFormat>,
    store: ObjectStoreUrl,
    schema: TableSchema,
    /// Each file has its statistics, so that a scan can skip those that a filter rules out.
    files: Vec<PartitionedFile>,
}

impl PartitionedTable {
    /// There is at least one of `files`, and they are in one store. They all have the columns of `schema`, and get those of `folder_columns` after them.
    pub async fn new(
        session: &dyn Session,
        format: &Arc<dyn FileFormat>,
        files: &[&DataFile],
        schema: &SchemaRef,
        folder_columns: Vec<FieldRef>,
    ) -> Result<Self> {
        let mut partitioned_files = Vec::new();
        for file in files {
            let value =
                |field: &FieldRef| ScalarValue::Utf8(file.partition_value(field.name())).cast_to(field.data_type());
            let values = folder_columns.iter().map(value).collect::<Result<_>>()?;
            let statistics = format.infer_stats(session, &file.store, Arc::clone(schema), &file.meta).await?;
            let file = PartitionedFile::new_from_meta(file.meta.clone()).with_partition_values(values);
            partitioned_files.push(file.with_statistics(Arc::new(statistics)));
        }
        let schema = TableSchemaBuilder::from(schema).with_table_partition_cols(folder_columns).build();
        Ok(Self { format: Arc::clone(format), store: files[0].url.object_store(), schema, files: partitioned_files })
    }
}

#[async_trait]
impl TableProvider for PartitionedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let file_statistics = self.files.iter().filter_map(|file| file.statistics.as_deref());
        let scan = FileScanConfigBuilder::new(self.store.clone(), self.format.file_source(self.schema.clone()))
            .with_file_groups(FileGroup::new(self.files.clone()).split_files(session.config().target_partitions()))
            .with_statistics(Statistics::try_merge_iter(file_statistics, self.schema.table_schema())?)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        self.format.create_physical_plan(session, scan.build()).await
    }
}
