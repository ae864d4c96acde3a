//! Submits a query to Ballista, and presents its result as a table that a local plan can scan.

use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_ADAPTIVE_PLANNER_ENABLED, BallistaConfig};
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::{StreamExt, TryStreamExt, stream};

use crate::codec::normalize_qualifiers;

/// Where a job runs.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The scheduler's `host:port`.
    pub scheduler: String,
    /// The job's private folder, within the shared one.
    pub folder: PathBuf,
    /// How many parts the patients are divided into.
    pub parts: usize,
}

/// Returns a local plan that has Ballista run `plan`, and streams its rows. `plan` must not call a table function.
pub fn query(cluster: &Cluster, plan: LogicalPlan) -> Result<LogicalPlan> {
    // Two columns of a result may share a name, so they are sent under numbers and renamed when they come back.
    let columns = plan.schema().columns();
    let numbered = |index| format!("column_{index}");
    let sent = columns.iter().enumerate().map(|(index, column)| Expr::Column(column.clone()).alias(numbered(index)));
    let plan = normalize_qualifiers(LogicalPlanBuilder::new(plan).project(sent)?.build()?)?;

    let fields = plan.schema().fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let stream = Arc::new(RemoteQuery { cluster: cluster.clone(), plan, schema: Arc::clone(&schema) });
    let table = provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![stream])?));
    let renamed = columns
        .into_iter()
        .enumerate()
        .map(|(index, column)| col(numbered(index)).alias_qualified(column.relation, column.name));
    LogicalPlanBuilder::scan("cluster", table, None)?.project(renamed)?.build()
}

/// A stream that submits its plan to the scheduler when it is executed.
#[derive(Debug)]
struct RemoteQuery {
    cluster: Cluster,
    plan: LogicalPlan,
    schema: SchemaRef,
}

impl PartitionStream for RemoteQuery {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Cluster { scheduler, parts, .. } = &self.cluster;
        let config = SessionConfig::new_with_ballista()
            .with_target_partitions(*parts)
            .set_bool(BALLISTA_ADAPTIVE_PLANNER_ENABLED, false);
        let query = DistributedQueryExec::<LogicalPlanNode>::new(
            format!("http://{scheduler}"),
            BallistaConfig::default(),
            self.plan.clone(),
            context.session_id(),
        );
        let batches = query.execute(0, Arc::new(TaskContext::default().with_session_config(config)));
        let schema = Arc::clone(&self.schema);
        let scheduler = scheduler.clone();
        let batches = stream::iter([batches]).try_flatten().map(move |batch| {
            let failed = |error: DataFusionError| {
                DataFusionError::External(format!("the cluster at {scheduler} failed: {}", error.message()).into())
            };
            cast_to_schema(&batch.map_err(failed)?, &schema)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

/// Restores the planned types, since Ballista's settings turn string views into plain strings.
fn cast_to_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.collect::<Result<_, _>>()?, &options)?)
}
