//! Turns our logical nodes into physical ones.
//!
//! A session has one query planner, and it may be the host's. So each of our nodes becomes a table scan, which any
//! planner understands, and the host's planner does the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::call::Call;
use super::copy::StagedCopy;
use super::csv_writes::with_formulas_escaped;
use super::damaged_files::record_scans;
use super::exec::{FunctionExec, Operation};
use super::tally::Tally;

type HostPlanner = Arc<dyn QueryPlanner + Send + Sync>;

/// How a session runs `COPY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyMode {
    /// DataFusion writes straight to the target.
    Direct,
    /// The output is written to a scratch folder, and moved into place when it is whole.
    Staged,
}

/// Wraps the planner that the session had, which is called the host.
#[derive(Debug)]
pub struct LoweringPlanner {
    pub host: HostPlanner,
    pub copy_mode: CopyMode,
}

#[async_trait]
impl QueryPlanner for LoweringPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let lowered = plan.clone().transform_up_with_subqueries(|node| self.lower(node, session))?.data;
        let physical = self.host.create_physical_plan(&lowered, session).await?;
        Tally::watch(session, &physical);
        record_scans(&physical);
        Ok(physical)
    }
}

impl LoweringPlanner {
    /// Replaces a call or a `COPY` with a scan of a [`StandIn`], and leaves any other node as it is.
    fn lower(&self, node: LogicalPlan, session: &dyn Session) -> Result<Transformed<LogicalPlan>> {
        let schema = Arc::clone(node.schema());
        let lowered = match node {
            _ if let Some(call) = Call::of(&node) => {
                self.scan(Operation::Function(call.function, call.arguments.clone()), call.inputs.clone(), schema)
            }
            LogicalPlan::Copy(copy) if self.copy_mode == CopyMode::Staged => {
                let copy = with_formulas_escaped(&copy)?;
                match StagedCopy::plan(&copy, session)? {
                    Some((staged_copy, writers)) => self.scan(Operation::Copy(staged_copy), writers, schema),
                    None => LogicalPlan::Copy(copy),
                }
            }
            other => return Ok(Transformed::no(other)),
        };
        Ok(Transformed::yes(lowered))
    }

    fn scan(&self, operation: Operation, inputs: Vec<LogicalPlan>, schema: DFSchemaRef) -> LogicalPlan {
        let table_name = TableReference::bare(operation.name());
        let stand_in = StandIn { host: Arc::clone(&self.host), operation, inputs, schema: Arc::clone(schema.inner()) };
        LogicalPlan::TableScan(TableScan {
            table_name,
            source: provider_as_source(Arc::new(stand_in)),
            projection: None,
            projected_schema: schema,
            filters: Vec::new(),
            fetch: None,
            statistics_requests: BTreeSet::new(),
        })
    }
}

/// A table that stands for one of our nodes. Scanning it plans the node's inputs and gives the physical node.
#[derive(Debug)]
struct StandIn {
    host: HostPlanner,
    operation: Operation,
    inputs: Vec<LogicalPlan>,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for StandIn {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let state = unoptimising(session);
        let session = state.as_ref().map_or(session, |state| state);
        let mut inputs = Vec::new();
        for input in &self.inputs {
            inputs.push(self.host.create_physical_plan(input, session).await?);
        }
        Ok(Arc::new(FunctionExec::new(self.operation.clone(), inputs, self.schema())))
    }
}

/// Returns the session without its physical optimiser rules, or `None` if it has none or is not DataFusion's.
///
/// Use it to plan a part of a query that will be optimised with the whole. Physical rules are not safe to run twice.
pub fn unoptimising(session: &dyn Session) -> Option<SessionState> {
    let state =
        session.as_any().downcast_ref::<SessionState>().filter(|state| !state.physical_optimizers().is_empty())?;
    Some(SessionStateBuilder::new_from_existing(state.clone()).with_physical_optimizer_rules(Vec::new()).build())
}
