//! A join that sends its keys down to a scan, as a dynamic filter, first waits for all of its partitions to start. A
//! partitioned join above it never starts a partition of its probe side for which it has no rows. DataFusion 55 then waits
//! for ever.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;

use super::guard::PhysicalPlan;

/// This rule must run after the one that adds dynamic filters.
#[derive(Debug)]
pub struct NeverWait;

impl PhysicalOptimizerRule for NeverWait {
    fn name(&self) -> &str {
        "never_wait"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: PhysicalPlan, _: &ConfigOptions) -> Result<PhysicalPlan> {
        plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join) if *join.partition_mode() == PartitionMode::Partitioned => {
                let inputs = vec![join.left().clone(), without_dynamic_filters(join.right().clone())?];
                join.builder().with_new_children(inputs)?.build_exec().map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        })
        .data()
    }
}

/// Goes down only as far as an operator that starts all the partitions of its input at once. A scan whose filter is never
/// filled in reads every row.
fn without_dynamic_filters(probe_side: PhysicalPlan) -> Result<PhysicalPlan> {
    probe_side
        .transform_down(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join) => join.builder().reset_state().build_exec().map(Transformed::yes),
            None if node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>() => {
                Ok(Transformed::new(node, false, TreeNodeRecursion::Jump))
            }
            None => Ok(Transformed::no(node)),
        })
        .data()
}
