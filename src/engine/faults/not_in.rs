//! DataFusion 55 takes an `IN (query)` that is unknown for false, unless it is a whole condition.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator, Subquery, lit, when};

pub fn mind_nulls(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mended = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => node.map_expressions(|own| minding_nulls(own, true)),
        _ => Ok(Transformed::no(node)),
    });
    mended.data()
}

/// A condition `is_whole` if it must hold on its own. Beside an `OR`, false and unknown drop the same rows.
fn minding_nulls(condition: Expr, is_whole: bool) -> Result<Transformed<Expr>> {
    // DataFusion's own `NOT IN` minds the nulls of all rows, and not only those that a correlation selects.
    let is_apart = |own: &InSubquery| own.subquery.outer_ref_columns.is_empty();
    match &condition {
        Expr::BinaryExpr(own) if matches!(own.op, Operator::And | Operator::Or) => {
            let is_whole = is_whole && own.op == Operator::And;
            condition.map_children(|part| minding_nulls(part, is_whole))
        }
        Expr::InSubquery(own) if !own.negated || (is_whole && is_apart(own)) => Ok(Transformed::no(condition)),
        Expr::Not(inner) if is_whole && matches!(&**inner, Expr::InSubquery(own) if is_apart(own)) => {
            Ok(Transformed::no(condition))
        }
        _ => condition.transform_up(|part| match part {
            Expr::InSubquery(own) => three_valued(own).map(Transformed::yes),
            _ => Ok(Transformed::no(part)),
        }),
    }
}

fn three_valued(test: InSubquery) -> Result<Expr> {
    let exists = |plan| Expr::Exists(Exists::new(Subquery { subquery: plan, ..test.subquery.clone() }, false));
    let (values, negated) = (&test.subquery.subquery, test.negated);
    let is_null = Expr::Column(values.schema().columns().swap_remove(0)).is_null();
    let nulls = LogicalPlan::Filter(Filter::try_new(is_null, Arc::clone(values))?);
    let is_unknown = exists(Arc::new(nulls)).or(test.expr.clone().is_null().and(exists(Arc::clone(values))));
    when(Expr::InSubquery(InSubquery { negated: false, ..test }), lit(!negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(negated))
}
