//! A query that Ballista runs.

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

use crate::client::Cluster;
use crate::codec::sendable;

/// A local plan with the rows of `plan`, which has no call of a table function.
pub fn query(cluster: &Cluster, plan: LogicalPlan) -> Result<LogicalPlan> {
    // Two columns of a result may share a name.
    let (columns, numbered) = (plan.schema().columns(), |at| format!("column_{at}"));
    let sent = columns.iter().enumerate().map(|(at, own)| Expr::Column(own.clone()).alias(numbered(at)));
    let plan = sendable(LogicalPlanBuilder::new(plan).project(sent)?.build()?)?;
    let fields = plan.schema().fields().iter().map(|own| Field::new(own.name(), own.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = Arc::new(Rows { cluster: cluster.clone(), plan, schema: Arc::clone(&schema) });
    let table = provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![rows])?));
    let named =
        columns.into_iter().enumerate().map(|(at, own)| col(numbered(at)).alias_qualified(own.relation, own.name));
    LogicalPlanBuilder::scan("cluster", table, None)?.project(named)?.build()
}

#[derive(Debug)]
struct Rows {
    cluster: Cluster,
    plan: LogicalPlan,
    schema: SchemaRef,
}

impl PartitionStream for Rows {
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
        let (schema, scheduler) = (Arc::clone(&self.schema), scheduler.clone());
        let batches = stream::iter([batches]).try_flatten().map(move |batch| {
            let failed = |error: DataFusionError| {
                DataFusionError::External(format!("the cluster at {scheduler} failed: {}", error.message()).into())
            };
            typed(&batch.map_err(failed)?, &schema)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

/// Ballista's settings make plain text of views.
fn typed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.collect::<Result<_, _>>()?, &options)?)
}
