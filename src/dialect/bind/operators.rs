//! The operations that DataFusion's planner lacks or gets wrong.

use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::r#struct;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{Expr, Like, Operator, Subquery, binary_expr, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, CastKind, Query, Value};

use super::binder::Binder;
use super::calls::{positional, positional_call};
use super::conversions::at_time_zone;
use super::division::divided;
use super::expression::{explained, quoted};
use super::scope::Scope;
use crate::dialect::kernels::LIKE_PATTERN;
use crate::dialect::references::subquery;
use crate::dialect::types::{Typed, comparable, compare, settle, unified};

impl Binder<'_> {
    /// Binds the operators that DataFusion plans wrongly or not at all. Gives `None` for any other expression.
    pub(super) fn special_operation(&mut self, sql: &ast::Expr, scope: &Scope) -> Result<Option<Expr>> {
        use ast::Expr as Sql;
        let schema = scope.schema();
        let explain = |error| explained(error, sql);
        Ok(Some(match sql {
            Sql::Cast { kind, expr, data_type, format: None, array: false } => {
                let named = self.expression(expr, scope)?;
                self.cast(sql, named, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast), scope)?
            }
            Sql::TypedString(ast::TypedString { data_type, value, .. }) => {
                let text = self.expression(&Sql::Value(value.clone()), scope)?;
                self.cast(sql, text, data_type, false, scope)?
            }
            Sql::Interval(interval) => self.interval(sql, interval, scope)?,
            Sql::AtTimeZone { timestamp, time_zone } => {
                let named = self.expression(timestamp, scope)?;
                let zone = self.value(time_zone, scope)?;
                let shifted = at_time_zone(Typed::new(named.clone().unalias(), schema)?, zone).map_err(explain)?;
                shifted.alias(named.schema_name().to_string())
            }
            Sql::Subquery(query) => {
                let scalar = Expr::ScalarSubquery(self.subquery(query, Some(1), scope)?);
                scalar.clone().alias(scalar.schema_name().to_string())
            }
            Sql::Exists { subquery, negated } => {
                Expr::Exists(Exists::new(self.subquery(subquery, None, scope)?, *negated))
            }
            Sql::InSubquery { expr, subquery, negated } => {
                let (value, query) = self.sides(expr, subquery, scope)?;
                Expr::InSubquery(InSubquery::new(Box::new(value), query, *negated))
            }
            Sql::AnyOp { left, compare_op, right, .. } | Sql::AllOp { left, compare_op, right }
                if let Some(op) = comparison(compare_op) =>
            {
                let quantifier = if matches!(sql, Sql::AnyOp { .. }) { SetQuantifier::Any } else { SetQuantifier::All };
                match &**right {
                    Sql::Subquery(query) => {
                        let (value, query) = self.sides(left, query, scope)?;
                        Expr::SetComparison(SetComparison::new(Box::new(value), query, op, quantifier))
                    }
                    // DataFusion's `= ANY` passes over a null in the list.
                    Sql::Array(list) if !list.elem.is_empty() => {
                        let name = self
                            .operation(sql, sql.clone(), scope)
                            .map_or(sql.to_string(), |named| named.qualified_name().1);
                        let tests = list
                            .elem
                            .iter()
                            .map(|item| compare(self.value(left, scope)?, op, self.value(item, scope)?, schema));
                        let tests = tests.collect::<Result<Vec<_>>>()?;
                        let combined =
                            if quantifier == SetQuantifier::Any { disjunction(tests) } else { conjunction(tests) };
                        combined.expect("the list has an item").alias(name)
                    }
                    _ => return Ok(None),
                }
            }
            Sql::InList { expr, list, negated } if row_fields(expr).is_some() => {
                let mut rows = self.comparable_rows(sql, [&**expr].into_iter().chain(list), scope)?;
                let row = rows.remove(0);
                let is_listed =
                    disjunction(rows.into_iter().map(|listed| row.clone().eq(listed))).unwrap_or(lit(false));
                if *negated { !is_listed } else { is_listed }.alias(sql.to_string())
            }
            Sql::InList { expr, list, negated } => {
                let list = list.iter().map(|item| self.expression(item, scope)).collect::<Result<_>>()?;
                let named = self.expression(expr, scope)?.in_list(list, *negated);
                let name = named.schema_name().to_string();
                settle(named.unalias_nested().data, schema).map_err(explain)?.alias(name)
            }
            Sql::BinaryOp { left, op, right }
                if let (Some(op), Some(_), Some(_)) = (comparison(op), row_fields(left), row_fields(right)) =>
            {
                let mut rows = self.comparable_rows(sql, [&**left, &**right].into_iter(), scope)?;
                binary_expr(rows.remove(0), op, rows.remove(0)).alias(sql.to_string())
            }
            Sql::BinaryOp { left, op: BinaryOperator::PGStartsWith, right } => {
                self.expression(&positional_call("starts_with", [(**left).clone(), (**right).clone()]), scope)?
            }
            Sql::BinaryOp { op: BinaryOperator::Divide | BinaryOperator::DuckIntegerDivide, .. } => self
                .unsettled(sql, sql.clone(), scope, |_| {})?
                .settled(sql, scope, |division| divided(division, scope))?,
            Sql::UnaryOp { op: ast::UnaryOperator::Minus, expr } => {
                let named = -self.expression(expr, scope)?;
                let name = named.schema_name().to_string();
                settle(named.unalias_nested().data, schema).map_err(explain)?.alias(name)
            }
            // DataFusion's plan cannot express an escape character of several bytes, or an empty one.
            Sql::Like { negated, any: false, expr, pattern, escape_char: Some(escape) }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char: Some(escape) }
                if !matches!(&escape.value, Value::SingleQuotedString(character) if character.len() == 1) =>
            {
                let mut text = |sql: &Sql| Ok(Typed::new(self.value(sql, scope)?, schema)?.to(&DataType::Utf8).expr);
                let pattern: Result<_> =
                    [&**pattern, &Sql::Value(escape.clone())].into_iter().map(&mut text).collect::<Result<Vec<_>>>();
                let like = Like::new(
                    *negated,
                    text(expr)?.into(),
                    LIKE_PATTERN.call(pattern?).into(),
                    None,
                    matches!(sql, Sql::ILike { .. }),
                );
                Expr::Like(like).alias(sql.to_string())
            }
            _ => return Ok(None),
        }))
    }

    fn subquery(&mut self, query: &Query, width: Option<usize>, scope: &Scope) -> Result<Subquery> {
        let rows = self.inside(scope, |binder| binder.query(query))?;
        match (width, rows.schema().fields().len()) {
            (Some(wanted), found) if wanted != found => {
                plan_err!("the subquery ({}) has {found} columns, and needs {wanted}", quoted(query))
            }
            _ => Ok(subquery(rows)),
        }
    }

    /// Binds the two sides of `IN`, `ANY` or `ALL`. A row of values becomes a struct, with a field for each column of
    /// the query.
    fn sides(&mut self, left: &ast::Expr, query: &Query, scope: &Scope) -> Result<(Expr, Subquery)> {
        let fields = row_fields(left).unwrap_or(vec![left]);
        let mut values = fields.into_iter().map(|field| self.value(field, scope)).collect::<Result<Vec<_>>>()?;
        let query = self.subquery(query, Some(values.len()), scope)?;
        Ok((if values.len() == 1 { values.remove(0) } else { r#struct(values) }, query))
    }

    /// Binds rows such as `(a, b)` as structs that all have one type.
    fn comparable_rows<'a>(
        &mut self,
        sql: &ast::Expr,
        rows: impl Iterator<Item = &'a ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let rows: Vec<_> = rows.map(|row| row_fields(row).unwrap_or_default()).collect();
        if rows.iter().any(|row| row.len() != rows[0].len()) {
            return plan_err!("{}: the rows must have the same number of values", quoted(sql));
        }
        let mut converted = vec![Vec::new(); rows.len()];
        for index in 0..rows[0].len() {
            let column = rows.iter().map(|row| self.value(row[index], scope)).collect::<Result<Vec<_>>>()?;
            let column = comparable(Typed::all(column, scope.schema())?, scope.schema())
                .map_err(|error| explained(error, sql))?;
            let column = unified(Typed::all(column, scope.schema())?, scope.schema())?;
            converted.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
        }
        Ok(converted.into_iter().map(r#struct).collect())
    }
}

/// Gives the fields of `(a, b)` or `ROW(a, b)`, and `None` for any other expression.
fn row_fields(sql: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match sql {
        ast::Expr::Tuple(fields) => Some(fields.iter().collect()),
        ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("row") => positional(call),
        _ => None,
    }
}

fn comparison(op: &BinaryOperator) -> Option<Operator> {
    Some(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}
