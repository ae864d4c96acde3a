//! Keeps the `ORDER BY` of a query that `COPY` writes.
//!
//! DataFusion preserves only the order at the root of a plan. A staged `COPY` writes beneath a node of ours, and would
//! lose a sort by keys that are not among the columns that it writes.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::ExecutionPlan;

/// Marks the order of each writer's input as required, as DataFusion does for the order of a query's result.
#[derive(Debug)]
pub struct KeepOrder;

impl PhysicalOptimizerRule for KeepOrder {
    fn name(&self) -> &str {
        "keep_order_of_writes"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let require_order = |rows| OutputRequirements::new_add_mode().optimize(rows, config).map(Transformed::yes);
        plan.transform_up(|node| {
            if node.is::<DataSinkExec>() { node.map_children(require_order) } else { Ok(Transformed::no(node)) }
        })
        .data()
    }
}
