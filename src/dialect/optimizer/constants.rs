//! DataFusion 55 takes a constant column to be still constant after an outer join or a `ROLLUP` has put nulls in it, and
//! then skips sorts and splits groups. It cannot see through a copy of the column that depends on `random()`.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::math::random;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{Column, binary, case, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;

type Plan = Arc<dyn ExecutionPlan>;

/// This rule must run just before the one that places sorts.
#[derive(Debug)]
pub struct HideConstants;

impl PhysicalOptimizerRule for HideConstants {
    fn name(&self) -> &str {
        "hide_constants"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let hidden = plan.transform_up(|node| {
            let mut gets_nulls = inputs_that_get_nulls(&node).into_iter();
            node.map_children(|input| {
                if gets_nulls.next() == Some(true) { hide(input, config) } else { Ok(Transformed::no(input)) }
            })
        });
        hidden.data()
    }
}

fn inputs_that_get_nulls(plan: &Plan) -> [bool; 2] {
    let join = (plan.downcast_ref::<HashJoinExec>().map(|join| *join.join_type()))
        .or(plan.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
        .or(plan.downcast_ref::<SortMergeJoinExec>().map(|join| join.join_type()));
    match join {
        Some(JoinType::Left) => [false, true],
        Some(JoinType::Right) => [true, false],
        Some(JoinType::Full) => [true, true],
        _ => [plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| !aggregate.group_expr().is_single()), false],
    }
}

fn hide(plan: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    let schema = plan.schema();
    let constants = plan.properties().eq_properties.constants();
    let hidden: Vec<_> =
        constants.iter().flat_map(|constant| collect_columns(&constant.expr)).map(|column| column.index()).collect();
    if hidden.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let draw = ScalarFunctionExpr::try_new(random(), Vec::new(), &schema, Arc::new(config.clone()))?;
    let always = binary(Arc::new(draw), Operator::Lt, lit(2.0), &schema)?;
    let columns = schema.fields().iter().enumerate().map(|(position, field)| {
        let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), position));
        let copy = if hidden.contains(&position) {
            case(None, vec![(Arc::clone(&always), Arc::clone(&column))], Some(column))?
        } else {
            column
        };
        Ok((copy, field.name().clone()))
    });
    Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(columns.collect::<Result<Vec<_>>>()?, plan)?)))
}
