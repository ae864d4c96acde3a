//! DataFusion 55 pays no heed to repeats in `EXCEPT ALL` and `INTERSECT ALL`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder, WindowFrame, col,
};

const NUMBERS: [&str; 2] = ["__left_repeat", "__right_repeat"];

pub fn match_repeats(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mended = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if compares_repeats(join) => matching_repeats(join).map(Transformed::yes),
        _ => Ok(Transformed::no(node)),
    });
    mended.data()
}

/// A set operation makes such a join, and one without `ALL` puts a `DISTINCT` on its left. A plan that is analysed
/// again, as on a cluster, also has those that this rule made, and those of `EXISTS`.
fn compares_repeats(join: &Join) -> bool {
    let is_derived = |key: &Column| {
        key.name == NUMBERS[1] || key.relation.as_ref().is_some_and(|own| own.table().starts_with("__correlated_sq"))
    };
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.on.len() == join.left.schema().fields().len()
        && !matches!(*join.left, LogicalPlan::Distinct(_))
        && !join.on.iter().flat_map(|(_, right)| right.column_refs()).any(is_derived)
}

/// A row's n-th repeat matches only the other side's n-th.
fn matching_repeats(join: &Join) -> Result<LogicalPlan> {
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let numbered = |side: &LogicalPlan, keys: Vec<Expr>, name: &str| {
        let number = row_number().partition_by(keys).window_frame(WindowFrame::new(None)).build()?;
        LogicalPlanBuilder::from(side.clone()).window([number.alias(name)])?.build().map(Arc::new)
    };
    let (left, right) = (numbered(&join.left, left_keys, NUMBERS[0])?, numbered(&join.right, right_keys, NUMBERS[1])?);
    let on = join.on.iter().cloned().chain([(col(NUMBERS[0]), col(NUMBERS[1]))]).collect();
    let Join { join_type, join_constraint, null_equality, .. } = *join;
    let matched =
        Join::try_new(left, right, on, join.filter.clone(), join_type, join_constraint, null_equality, false)?;
    LogicalPlanBuilder::from(LogicalPlan::Join(matched))
        .project(join.schema.columns().into_iter().map(Expr::Column))?
        .build()
}
