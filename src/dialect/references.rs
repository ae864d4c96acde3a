//! A subquery's references to the queries around it.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};

use super::plans::{has_column, replace};

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// The columns that `plan` uses and does not have, each once.
#[recursive::recursive]
pub fn free_columns(plan: &LogicalPlan) -> Vec<Column> {
    let inputs = plan.inputs();
    let is_bound = |column: &Column| inputs.iter().any(|input| has_column(input.schema(), column));
    let mut found = Vec::new();
    for (side, input) in inputs.iter().enumerate() {
        let is_lateral = side == 1 && matches!(plan, LogicalPlan::Join(_)) && is_lateral(input);
        found.extend(
            free_columns(input).into_iter().filter(|column| !(is_lateral && has_column(inputs[0].schema(), column))),
        );
    }
    for expr in plan.expressions() {
        found.extend(outer_columns(&expr));
        found.extend(columns_of_subqueries(&expr).into_iter().filter(|column| !is_bound(column)));
    }
    found.sort();
    found.dedup();
    found
}

/// The outer columns that `expr` refers to directly, and not from inside one of its subqueries.
pub fn outer_columns(expr: &Expr) -> Vec<Column> {
    gather(
        expr,
        |part| if let Expr::OuterReferenceColumn(_, column) = part { vec![column.clone()] } else { Vec::new() },
    )
}

/// The free columns of the subqueries in `expr`.
pub fn columns_of_subqueries(expr: &Expr) -> Vec<Column> {
    gather(expr, |part| subquery_of(part).map_or(Vec::new(), |query| free_columns(&query.subquery)))
}

fn gather(expr: &Expr, columns_in: impl Fn(&Expr) -> Vec<Column>) -> Vec<Column> {
    let mut found = Vec::new();
    let _cannot_fail = expr.apply(|part| {
        found.extend(columns_in(part));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

/// Whether DataFusion has marked `plan` as the right side of a `LATERAL` join.
pub fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(aliased) => matches!(*aliased.input, LogicalPlan::Subquery(_)),
        _ => matches!(plan, LogicalPlan::Subquery(_)),
    }
}

pub fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Default::default() }
}

/// Rewrites `expr` for use inside a subquery, by making the columns of `schema` outer references.
pub fn to_outer_references(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    replace(expr, |part| match part {
        Expr::Column(column) if has_column(schema, column) => {
            Ok(Some(Expr::OuterReferenceColumn(Arc::clone(schema.field_from_column(column)?), column.clone())))
        }
        _ => Ok(None),
    })
}

/// The reverse of [`to_outer_references`].
pub fn to_plain_columns(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    replace(expr, |part| match part {
        Expr::OuterReferenceColumn(_, column) if has_column(schema, column) => Ok(Some(Expr::Column(column.clone()))),
        _ => Ok(None),
    })
}
