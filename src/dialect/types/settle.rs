//! Settles an operation: converts its operands, and replaces it with a kernel where DataFusion's would be wrong.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InList, Placeholder};
use datafusion::logical_expr::{Between, BinaryExpr, Case, Expr, Like, Operator, binary_expr, lit};

use super::kind::Kind;
use super::unify::{comparable, compare, unified};
use super::value::Typed;
use super::{arithmetic, calls, frames};
use crate::dialect::kernels::{AS_DOUBLE, LIKE_PATTERN, SIMILAR_PATTERN};

/// Settles the outermost operation of `expr`, whose operands are settled already.
pub fn settle(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let typed = |operand: Box<Expr>| Typed::new(*operand, schema);
    Ok(match expr {
        // A parameter of a prepared statement is settled when it is given a value.
        Expr::BinaryExpr(ref binary) if [&binary.left, &binary.right].into_iter().any(|side| is_parameter(side)) => {
            expr
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
            arithmetic::arithmetic(typed(left)?, op, typed(right)?, schema)?
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(op) => compare(*left, op, *right, schema)?,
        Expr::Between(Between { expr, negated, low, high }) => {
            let within = compare((*expr).clone(), Operator::GtEq, (*low).clone(), schema)?.and(compare(
                (*expr).clone(),
                Operator::LtEq,
                (*high).clone(),
                schema,
            )?);
            match (expr.is_volatile(), negated) {
                (true, _) => Expr::Between(Between { expr, negated, low, high }),
                (false, true) => !within,
                (false, false) => within,
            }
        }
        Expr::InList(InList { expr, list, negated }) => {
            let mut values = comparable(Typed::all([*expr].into_iter().chain(list), schema)?, schema)?;
            values.remove(0).in_list(values, negated)
        }
        Expr::Case(case) => settle_case(case, schema)?,
        Expr::Negative(operand) => negate(typed(operand)?, schema)?,
        Expr::Like(like) if like.escape_char.is_some_and(|escape| escape != '\\') => {
            let escape = lit(like.escape_char.map(String::from).unwrap_or_default());
            let pattern = LIKE_PATTERN.call([typed(like.pattern)?.to(&DataType::Utf8).expr, escape]);
            Expr::Like(Like { pattern: Box::new(pattern), escape_char: None, ..like })
        }
        Expr::SimilarTo(Like { negated, expr, pattern, escape_char, .. }) => {
            let pattern = typed(pattern)?;
            if pattern.quoted_text().is_some_and(|text| text.contains(".*") || text.contains(".+")) {
                return plan_err!("SIMILAR TO takes % and _ for any text; match a regular expression with ~");
            }
            let regex =
                SIMILAR_PATTERN.call([pattern.to(&DataType::Utf8).expr, lit(escape_char.unwrap_or('\\').to_string())]);
            binary_expr(*expr, if negated { Operator::RegexNotMatch } else { Operator::RegexMatch }, regex)
        }
        Expr::ScalarFunction(call) => calls::settle(call, schema)?,
        Expr::WindowFunction(call) => frames::settle(*call, schema)?,
        other => other,
    })
}

fn is_comparison(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn is_parameter(expr: &Expr) -> bool {
    matches!(expr, Expr::Placeholder(Placeholder { .. }))
}

fn settle_case(case: Case, schema: &DFSchema) -> Result<Expr> {
    let (mut tests, results): (Vec<_>, Vec<_>) = case.when_then_expr.into_iter().map(|(a, b)| (*a, *b)).unzip();
    let mut operand = None;
    if let Some(given) = case.expr {
        tests = comparable(Typed::all(tests.into_iter().chain([*given]), schema)?, schema)?;
        operand = tests.pop().map(Box::new);
    }
    let results = Typed::all(results.into_iter().chain(case.else_expr.map(|otherwise| *otherwise)), schema)?;
    let mut results = unified(results, schema)?.into_iter().map(Box::new);
    let branches = tests.into_iter().map(Box::new).zip(results.by_ref()).collect();
    Ok(Expr::Case(Case::new(operand, branches, results.next())))
}

fn negate(operand: Typed, schema: &DFSchema) -> Result<Expr> {
    Ok(match (&operand.expr, AS_DOUBLE.arguments_in(&operand.expr)) {
        (Expr::Literal(value, _), _) if let Ok(negative) = value.arithmetic_negate() => lit(negative),
        (_, Some([exact])) => AS_DOUBLE.call([-exact.clone()]),
        _ if operand.kind() == Kind::Integer => {
            let zero = Typed::constant(ScalarValue::Int64(Some(0))).to(&operand.data_type);
            arithmetic::arithmetic(zero, Operator::Minus, operand, schema)?
        }
        _ if operand.kind() == Kind::Duration => arithmetic::arithmetic(
            Typed::constant(ScalarValue::DurationMicrosecond(Some(0))),
            Operator::Minus,
            operand,
            schema,
        )?,
        _ if operand.kind().is_number() || matches!(operand.kind(), Kind::Interval | Kind::Null) => -operand.expr,
        _ => return plan_err!("{} has no negative", operand.kind()),
    })
}
