//! Rows that are computed once for each run of a query, however many times the query reads them.
//!
//! DataFusion copies a CTE into each place that uses it, so one with `random()` would be drawn again each time.

use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, not_impl_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{self, BoxFuture};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};

use super::plans::{columns, named_as, project};
use super::references::free_columns;

/// A table that stands for a plan. The optimiser cannot see into it, so all its uses stay the same.
#[derive(Debug)]
pub struct Shared {
    pub plan: LogicalPlan,
    schema: SchemaRef,
}

/// A plan cannot be computed just once if its rows depend on an outer row, or on the round of a recursion.
pub fn can_share(plan: &LogicalPlan) -> bool {
    free_columns(plan).is_empty() && !reads_work_table(plan)
}

pub fn reads_work_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => {
            source_as_provider(&scan.source).is_ok_and(|table| table.downcast_ref::<CteWorkTable>().is_some())
        }
        LogicalPlan::RecursiveQuery(recursion) => reads_work_table(&recursion.static_term),
        _ => plan.inputs().into_iter().any(reads_work_table),
    }
}

/// Wraps `plan` so that it is computed once, and every copy of the result reads the same rows.
pub fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = plan.schema().columns();
    let numbered =
        columns(&plan).into_iter().enumerate().map(|(index, column)| column.alias(format!("column_{index}")));
    let plan = project(plan, numbered)?;
    let fields = plan.schema().fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let scan =
        LogicalPlanBuilder::scan("shared", provider_as_source(Arc::new(Shared { plan, schema })), None)?.build()?;
    let renamed: Vec<_> = columns(&scan).into_iter().zip(&names).map(|(column, name)| named_as(column, name)).collect();
    project(scan, renamed)
}

impl Shared {
    /// The shared table that `node` scans, if any. Two shared tables are the same if they have the same address.
    pub fn scanned_by(node: &LogicalPlan) -> Option<Arc<Self>> {
        let LogicalPlan::TableScan(scan) = node else { return None };
        let table: Arc<dyn std::any::Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
        table.downcast().ok()
    }

    /// The table to scan in one run of the query, given the physical form of [`Self::plan`].
    pub fn for_one_run(&self, source: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn TableProvider>> {
        let rows = Rows { source, schema: Arc::clone(&self.schema), computation: OnceLock::new() };
        Ok(Arc::new(StreamingTable::try_new(Arc::clone(&self.schema), vec![Arc::new(rows)])?))
    }
}

#[async_trait]
impl TableProvider for Shared {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!("this query needs the query planner that phenosql registered, which has been replaced")
    }
}

/// The one run of a shared plan, which cannot be repeated. Any reader advances it, so one that stops early harms no
/// other.
type Computation =
    future::Shared<BoxFuture<'static, Result<Arc<(Vec<RecordBatch>, MemoryReservation)>, Arc<DataFusionError>>>>;

#[derive(Debug)]
struct Rows {
    source: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    computation: OnceLock<Computation>,
}

async fn compute(
    source: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    context: Arc<TaskContext>,
) -> Result<(Vec<RecordBatch>, MemoryReservation)> {
    let reservation = MemoryConsumer::new("rows that a query reads twice").register(context.memory_pool());
    let mut source = execute_stream(source, context)?;
    let mut batches = Vec::new();
    while let Some(batch) = source.try_next().await? {
        let typed = batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&schema), typed.collect::<Result<_, _>>()?, &options)?;
        // Batches are often slices of one array, which must not be counted once for each.
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        reservation.try_grow(sizes.sum::<Result<usize, _>>()?)?;
        batches.push(batch);
    }
    Ok((batches, reservation))
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let computation = self.computation.get_or_init(|| {
            compute(Arc::clone(&self.source), Arc::clone(&self.schema), context)
                .map_ok(Arc::new)
                .map_err(Arc::new)
                .boxed()
                .shared()
        });
        let batches = computation
            .clone()
            .map_ok(|rows| stream::iter(rows.0.clone().into_iter().map(Ok)))
            .map_err(DataFusionError::Shared);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches.try_flatten_stream()))
    }
}
