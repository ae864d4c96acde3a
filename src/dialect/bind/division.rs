//! Which divisions of whole numbers truncate.
//!
//! PostgreSQL's do, and DuckDB's do not. But in PostgreSQL `EXTRACT`, `round` and the `sum` of a `BIGINT` are not integers, so
//! the two agree that dividing one gives a fraction. So do the functions that only DuckDB has.

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};

use super::scope::Scope;
use crate::dialect::kernels::{ADD, DATE_DIFF, MULTIPLY, SUBTRACT, strict_cast};
use crate::dialect::plans::has_column;
use crate::dialect::types::{Kind, Typed, quotient, settle};

/// Settles a `/`, or a `//`, which always truncates whole numbers.
pub fn divided(division: Expr, scope: &Scope) -> Result<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = division else { return Ok(division) };
    let [dividend, divisor] = [Typed::new(*left, scope.schema())?, Typed::new(*right, scope.schema())?];
    let sides = [&dividend, &divisor];
    if sides.iter().all(|side| side.is_whole()) {
        if op == Operator::IntegerDivide {
            return Ok(dividend.to(&DataType::Int64).expr / divisor.to(&DataType::Int64).expr);
        }
        if sides.iter().any(|side| gives_fraction(&side.expr, &scope.plan)) {
            return Ok(quotient(dividend, divisor));
        }
    }
    settle(dividend.expr / divisor.expr, scope.schema())
}

/// Gives a cast to an integer that a later `/` cannot see through, if that `/` would otherwise keep a fraction.
pub fn fence(value: &Typed, target: &DataType, scope: &Scope) -> Option<Expr> {
    let matters = value.kind() == Kind::Integer && target.is_integer() && gives_fraction(&value.expr, &scope.plan);
    matters.then(|| strict_cast(value.expr.clone(), target))
}

/// The expressions whose values `expr` passes on or does arithmetic with, or else `expr` itself.
pub fn sources(expr: &Expr) -> Vec<&Expr> {
    let parts: Vec<&Expr> = match expr {
        Expr::Alias(alias) => vec![&alias.expr],
        Expr::Cast(cast) => vec![&cast.expr],
        Expr::BinaryExpr(binary) if binary.op.is_numerical_operators() => vec![&binary.left, &binary.right],
        Expr::Case(case) => case
            .when_then_expr
            .iter()
            .map(|(_, result)| result)
            .chain(&case.else_expr)
            .map(|result| &**result)
            .collect(),
        _ if let Some(operands) = [ADD, SUBTRACT, MULTIPLY].iter().find_map(|kernel| kernel.arguments_in(expr)) => {
            operands.iter().collect()
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nullif" | "abs" | "greatest" | "least") => {
            call.args.iter().collect()
        }
        _ => return vec![expr],
    };
    parts.into_iter().flat_map(sources).collect()
}

/// Whether dividing `expr`, which uses the columns of `rows`, keeps the fraction even though it is a whole number.
fn gives_fraction(expr: &Expr, rows: &LogicalPlan) -> bool {
    let of_call = |name: &str, arguments: &[Expr]| match (name, arguments.first()) {
        // A `BIGINT` is summed as a decimal.
        ("sum", Some(value)) if value.get_type(rows.schema()).is_ok_and(|summed| summed.is_decimal()) => true,
        ("sum" | "min" | "max" | "lag" | "lead" | "first_value" | "last_value", Some(value)) => {
            gives_fraction(value, rows)
        }
        _ => false,
    };
    sources(expr).into_iter().any(|source| match source {
        Expr::ScalarFunction(call) => {
            matches!(call.name(), "date_part" | "round") || DATE_DIFF.arguments_in(source).is_some()
        }
        Expr::AggregateFunction(call) => of_call(call.func.name(), &call.params.args),
        Expr::WindowFunction(call) => of_call(call.fun.name(), &call.params.args),
        Expr::ScalarSubquery(query) => column_gives_fraction(&query.subquery.schema().columns()[0], &query.subquery),
        Expr::Column(column) => column_gives_fraction(column, rows),
        _ => false,
    })
}

fn column_gives_fraction(column: &Column, rows: &LogicalPlan) -> bool {
    let Some(index) = rows.schema().maybe_index_of_column(column) else { return false };
    let from_end = rows.schema().fields().len() - 1 - index;
    let inputs = rows.inputs();
    let computed = match rows {
        LogicalPlan::Projection(select) => select.expr.get(index),
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().rev().nth(from_end),
        LogicalPlan::Window(window) => window.window_expr.iter().rev().nth(from_end),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            return inputs
                .iter()
                .any(|input| column_gives_fraction(&input.schema().qualified_field(index).into(), input));
        }
        _ => None,
    };
    match computed {
        Some(expr) => gives_fraction(expr, inputs[0]),
        None => inputs.iter().any(|input| has_column(input.schema(), column) && column_gives_fraction(column, input)),
    }
}
