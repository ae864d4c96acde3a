//! A correlated aggregate has a row even where nothing matches. DataFusion 55 loses it, except in a plain scalar subquery.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator, Subquery, binary_expr, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub fn keep_empty_groups(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| node.map_expressions(|own| own.transform_up(as_scalar))).data()
}

fn as_scalar(test: Expr) -> Result<Transformed<Expr>> {
    let compare = |value: &Expr, op, own: &Subquery| binary_expr(value.clone(), op, Expr::ScalarSubquery(own.clone()));
    let (subquery, scalar) = match &test {
        Expr::ScalarSubquery(subquery) => (subquery, None),
        Expr::Exists(Exists { subquery, negated }) => (subquery, Some(lit(!negated))),
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            (subquery, Some(compare(expr, if *negated { Operator::NotEq } else { Operator::Eq }, subquery)))
        }
        Expr::SetComparison(SetComparison { expr, subquery, op, .. }) => (subquery, Some(compare(expr, *op, subquery))),
        _ => return Ok(Transformed::no(test)),
    };
    Ok(match scalar.zip(one_row(&subquery.subquery)?) {
        Some((scalar, _)) => Transformed::yes(scalar),
        None => Transformed::no(test),
    })
}

/// The correlated aggregate whose one row `plan` gives, if it is such a plan.
fn one_row(plan: &LogicalPlan) -> Result<Option<&Aggregate>> {
    match plan {
        LogicalPlan::Aggregate(own) => {
            Ok((own.group_expr.is_empty() && !own.input.all_out_ref_exprs().is_empty()).then_some(own))
        }
        LogicalPlan::Filter(having) => match one_row(&having.input)? {
            Some(aggregate) if !drops_empty_group(&having.predicate, aggregate)? => plan_err!(
                "a correlated subquery cannot have a HAVING that may hold where no row matches; \
                 compare its value outside it, as in (SELECT count(*) FROM ...) < 2"
            ),
            _ => Ok(None),
        },
        LogicalPlan::Limit(own) if own.skip.is_some() || own.fetch.as_deref() == Some(&lit(0i64)) => Ok(None),
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => one_row(plan.inputs()[0]),
        _ => Ok(None),
    }
}

fn drops_empty_group(having: &Expr, aggregate: &Aggregate) -> Result<bool> {
    let of_no_rows = having.clone().transform_up(|own| {
        let Some(at) = own.try_as_col().and_then(|own| aggregate.schema.maybe_index_of_column(own)) else {
            return Ok(Transformed::no(own));
        };
        let Expr::AggregateFunction(call) = aggregate.aggr_expr[at].clone().unalias_nested().data else {
            return Ok(Transformed::no(own));
        };
        Ok(Transformed::yes(lit(call.func.default_value(aggregate.schema.field(at).data_type())?)))
    });
    let context = SimplifyContext::builder().with_schema(Arc::clone(&aggregate.schema)).build();
    let outcome = ExprSimplifier::new(context).simplify(of_no_rows.data()?)?;
    Ok(outcome.as_literal().is_some_and(|own| *own != ScalarValue::Boolean(Some(true))))
}
