//! A correlated aggregate has a row even where nothing matches. DataFusion 55 loses it, except in a plain scalar subquery.

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Subquery, binary_expr, lit};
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
    Ok(match scalar.zip(row_of_nothing(&subquery.subquery)?) {
        Some((scalar, _)) => Transformed::yes(scalar),
        None => Transformed::no(test),
    })
}

/// What `plan` gives where no row matches, if it always gives the one row of a correlated aggregate.
fn row_of_nothing(plan: &LogicalPlan) -> Result<Option<Vec<Expr>>> {
    match plan {
        LogicalPlan::Aggregate(own) if own.group_expr.is_empty() && !own.input.all_out_ref_exprs().is_empty() => {
            let of_no_rows = |(call, field): (&Expr, &FieldRef)| match call.clone().unalias_nested().data {
                Expr::AggregateFunction(call) => call.func.default_value(field.data_type()).map(lit),
                other => Ok(other),
            };
            own.aggr_expr.iter().zip(own.schema.fields()).map(of_no_rows).collect::<Result<_>>().map(Some)
        }
        LogicalPlan::Projection(own) => row_of_nothing(&own.input)?
            .map(|row| own.expr.iter().map(|expr| value_in(&row, &own.input, expr)).collect())
            .transpose(),
        LogicalPlan::Filter(having) => {
            let Some(row) = row_of_nothing(&having.input)? else { return Ok(None) };
            let simplifier = ExprSimplifier::new(SimplifyContext::default());
            match simplifier.simplify(value_in(&row, &having.input, &having.predicate)?)?.as_literal() {
                Some(outcome) if *outcome != ScalarValue::Boolean(Some(true)) => Ok(None),
                _ => plan_err!(
                    "a correlated subquery cannot have a HAVING that may hold where no row matches; \
                     compare its value outside it, as in (SELECT count(*) FROM ...) < 2"
                ),
            }
        }
        LogicalPlan::Limit(own) if own.skip.is_some() || own.fetch.as_deref() == Some(&lit(0i64)) => Ok(None),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Distinct(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
            row_of_nothing(plan.inputs()[0])
        }
        _ => Ok(None),
    }
}

/// `expr` on a `row` of `input`.
fn value_in(row: &[Expr], input: &LogicalPlan, expr: &Expr) -> Result<Expr> {
    let filled = expr.clone().unalias_nested().data.transform_up(|own| {
        let value = own.try_as_col().and_then(|column| row.get(input.schema().maybe_index_of_column(column)?));
        Ok(value.cloned().map_or(Transformed::no(own), Transformed::yes))
    });
    filled.data()
}
