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
use super::copy::Staging;
use super::csv_writes::with_formulas_escaped;
use super::exec::{FunctionExec, Work};
use super::tally::Tally;

type Host = Arc<dyn QueryPlanner + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    AsTheyAre,
    /// Written aside, and moved into place when whole.
    Staged,
}

#[derive(Debug)]
pub struct Planner {
    pub host: Host,
    pub copies: Copies,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let lowered = plan.clone().transform_up_with_subqueries(|node| self.lower(node, session))?.data;
        let physical = self.host.create_physical_plan(&lowered, session).await?;
        Tally::watch(session, &physical);
        Ok(physical)
    }
}

impl Planner {
    fn lower(&self, node: LogicalPlan, session: &dyn Session) -> Result<Transformed<LogicalPlan>> {
        let schema = Arc::clone(node.schema());
        let lowered = match node {
            _ if let Some(call) = Call::of(&node) => {
                self.scan(Work::Function(call.function, call.arguments.clone()), call.inputs.clone(), schema)
            }
            LogicalPlan::Copy(copy) if self.copies == Copies::Staged => {
                let copy = with_formulas_escaped(&copy)?;
                match Staging::plan(&copy, session)? {
                    Some((staging, writers)) => self.scan(Work::Publish(staging), writers, schema),
                    None => LogicalPlan::Copy(copy),
                }
            }
            other => return Ok(Transformed::no(other)),
        };
        Ok(Transformed::yes(lowered))
    }

    fn scan(&self, work: Work, inputs: Vec<LogicalPlan>, schema: DFSchemaRef) -> LogicalPlan {
        let table_name = TableReference::bare(work.name());
        let stand_in = StandIn { host: Arc::clone(&self.host), work, inputs, schema: Arc::clone(schema.inner()) };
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

#[derive(Debug)]
struct StandIn {
    host: Host,
    work: Work,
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
        Ok(Arc::new(FunctionExec::new(self.work.clone(), inputs, self.schema())))
    }
}

/// For planning part of a query, which is then optimised with the whole: physical rules are not safe to run twice.
pub fn unoptimising(session: &dyn Session) -> Option<SessionState> {
    let state = session.as_any().downcast_ref::<SessionState>().filter(|own| !own.physical_optimizers().is_empty())?;
    Some(SessionStateBuilder::new_from_existing(state.clone()).with_physical_optimizer_rules(Vec::new()).build())
}
