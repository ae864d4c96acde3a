//! DataFusion 55 pays no heed to repeats in `EXCEPT ALL` and `INTERSECT ALL`, or to nulls in a `NOT IN (query)` beside an `OR`.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, WindowFrame,
    binary_expr, col, not,
};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub struct MendSets;

impl AnalyzerRule for MendSets {
    fn name(&self) -> &str {
        "mend_sets"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| match &node {
            LogicalPlan::Join(join) if compares_repeats(join) => matching_repeats(join).map(Transformed::yes),
            LogicalPlan::Filter(filter) => {
                let parts = split_conjunction(&filter.predicate).into_iter().map(|own| match own {
                    // Alone, it becomes a join that minds nulls.
                    Expr::InSubquery(_) => Ok(own.clone()),
                    Expr::Not(inner) if matches!(**inner, Expr::InSubquery(_)) => Ok(own.clone()),
                    _ => minding_nulls(own, false),
                });
                let parts = parts.collect::<Result<Vec<_>>>()?;
                match conjunction(parts.clone()).filter(|_| !parts.iter().eq(split_conjunction(&filter.predicate))) {
                    Some(own) => {
                        Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(own, Arc::clone(&filter.input))?)))
                    }
                    None => Ok(Transformed::no(node)),
                }
            }
            _ => Ok(Transformed::no(node)),
        })
        .data()
    }
}

/// Before optimisation, only set operations make such a join, and those without `ALL` put a `DISTINCT` on its left.
fn compares_repeats(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.on.len() == join.left.schema().fields().len()
        && !matches!(*join.left, LogicalPlan::Distinct(_))
}

/// A row's n-th repeat matches only the other side's n-th.
fn matching_repeats(join: &Join) -> Result<LogicalPlan> {
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let numbered = |side: &LogicalPlan, keys: Vec<Expr>, name: &str| {
        let number = row_number().partition_by(keys).window_frame(WindowFrame::new(None)).build()?;
        LogicalPlanBuilder::from(side.clone()).window([number.alias(name)])?.build().map(Arc::new)
    };
    let names = ["__left_repeat", "__right_repeat"];
    let (left, right) = (numbered(&join.left, left_keys, names[0])?, numbered(&join.right, right_keys, names[1])?);
    let on = join.on.iter().cloned().chain([(col(names[0]), col(names[1]))]).collect();
    let Join { join_type, join_constraint, null_equality, .. } = *join;
    let matched =
        Join::try_new(left, right, on, join.filter.clone(), join_type, join_constraint, null_equality, false)?;
    LogicalPlanBuilder::from(LogicalPlan::Join(matched))
        .project(join.schema.columns().into_iter().map(Expr::Column))?
        .build()
}

/// Where an `IN` is negated, one that is unknown must count as true for its row to be dropped.
fn minding_nulls(condition: &Expr, is_negated: bool) -> Result<Expr> {
    Ok(match condition {
        Expr::Not(inner) => not(minding_nulls(inner, !is_negated)?),
        Expr::BinaryExpr(own) if matches!(own.op, Operator::And | Operator::Or) => {
            binary_expr(minding_nulls(&own.left, is_negated)?, own.op, minding_nulls(&own.right, is_negated)?)
        }
        Expr::InSubquery(own) if own.negated != is_negated => {
            let exists = |plan| Expr::Exists(Exists::new(Subquery { subquery: plan, ..own.subquery.clone() }, false));
            let values = &own.subquery.subquery;
            let is_null = Expr::Column(values.schema().columns().swap_remove(0)).is_null();
            let nulls = LogicalPlan::Filter(Filter::try_new(is_null, Arc::clone(values))?);
            let is_unknown = exists(Arc::new(nulls)).or(own.expr.clone().is_null().and(exists(Arc::clone(values))));
            let may_be_in = Expr::InSubquery(InSubquery { negated: false, ..own.clone() }).or(is_unknown);
            if own.negated { not(may_be_in) } else { may_be_in }
        }
        other => other.clone(),
    })
}
