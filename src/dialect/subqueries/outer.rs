//! The rows that subqueries are run for, to which the result of each is joined in turn.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value, max};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::domain::{Domain, or_of_no_rows, same};
use crate::dialect::kernels::REQUIRE;
use crate::dialect::plans::{columns, contains, extend, fresh_name, has_column, is_one_blank_row, join, replace};
use crate::dialect::references::{free_columns, subquery_of, to_plain_columns};
use crate::dialect::types::Kind;

pub struct Outer {
    /// The outer rows, with the results of the subqueries that have been joined so far.
    pub rows: LogicalPlan,
    /// The outer rows before anything was joined to them.
    base: LogicalPlan,
    pub is_read_twice: bool,
}

impl Outer {
    pub fn new(rows: LogicalPlan) -> Self {
        Self { base: rows.clone(), rows, is_read_twice: false }
    }

    /// `expr`, with columns of [`Self::rows`] in the place of its subqueries.
    pub fn value(&mut self, expr: Expr) -> Result<Expr> {
        let rewritten = expr.transform_up(|part| {
            Ok(Transformed::yes(match &part {
                Expr::ScalarSubquery(query) if needs_join(&part) => self.scalar(&query.subquery)?,
                Expr::Exists(test) if test.negated => !self.exists(&test.subquery.subquery)?,
                Expr::Exists(test) => self.exists(&test.subquery.subquery)?,
                _ => match self.quantified(&part)? {
                    Some(test) => self.truth_value(test)?,
                    None => part,
                },
            }))
        });
        rewritten.data()
    }

    /// Adds `value` to the rows as a column, unless it is one already, and refers to that column.
    pub fn column_of(&mut self, value: Expr) -> Result<Expr> {
        if matches!(value, Expr::Column(_) | Expr::Literal(..)) {
            return Ok(value);
        }
        let name = fresh_name("__value");
        self.rows = extend(self.rows.clone(), vec![value.alias(&name)])?;
        Ok(ident(name))
    }

    pub fn exists(&mut self, query: &LogicalPlan) -> Result<Expr> {
        let enough = match free_columns(query).is_empty() {
            true => LogicalPlanBuilder::new(query.clone()).limit(0, Some(1))?.build()?,
            false => query.clone(),
        };
        Ok(self.totals(&enough, vec![count(lit(1i64))])?.remove(0).gt(lit(0i64)))
    }

    fn scalar(&mut self, query: &LogicalPlan) -> Result<Expr> {
        if let LogicalPlan::Projection(select) = query
            && is_one_blank_row(&select.input)
        {
            return to_plain_columns(select.expr[0].clone().unalias(), self.rows.schema());
        }
        // What is computed from aggregates is computed after the join, where even a row with no match has them.
        if let LogicalPlan::Projection(select) = query
            && let LogicalPlan::Aggregate(aggregate) = &*select.input
            && aggregate.group_expr.is_empty()
        {
            let totals = self.totals(&aggregate.input, aggregate.aggr_expr.clone())?;
            let value = replace(select.expr[0].clone().unalias(), |part| {
                Ok(part
                    .try_as_col()
                    .and_then(|column| aggregate.schema.maybe_index_of_column(column))
                    .map(|position| totals[position].clone()))
            })?;
            return to_plain_columns(value, self.rows.schema());
        }
        let value = columns(query).remove(0);
        let only = match Kind::of(&value.get_type(query.schema())?) {
            Kind::Other | Kind::Null => first_value(value, Vec::new()),
            _ => max(value),
        };
        let mut totals = self.totals(query, vec![only, count(lit(1i64))])?;
        let message =
            "a subquery that stands for one value gave several rows; aggregate them, or add ORDER BY … LIMIT 1";
        Ok(REQUIRE.call([totals.remove(0), totals.remove(0).lt_eq(lit(1i64)), lit(message)]))
    }

    /// The value of each aggregate over the rows that `query` gives for an outer row.
    pub fn totals(&mut self, query: &LogicalPlan, aggregates: Vec<Expr>) -> Result<Vec<Expr>> {
        let names: Vec<_> = aggregates.iter().map(|_| fresh_name("__total")).collect();
        let named: Vec<_> =
            aggregates.iter().zip(&names).map(|(call, name)| call.clone().unalias_nested().data.alias(name)).collect();
        let totals = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(query.clone()), Vec::new(), named)?);
        let domain = self.domain(&totals);
        if domain.columns.is_empty() {
            // DataFusion holds the left side of such a join in memory.
            self.rows = join(totals, self.rows.clone(), JoinType::Inner, None)?;
            return Ok(names.into_iter().map(ident).collect());
        }
        let (groups, keys) = domain.groups(&totals)?;
        self.is_read_twice |= domain.is_read.get();
        let values =
            aggregates.iter().zip(names).map(|(call, name)| or_of_no_rows(ident(name), call, &groups)).collect();
        let matches = same(domain.columns.into_iter().map(Expr::Column), keys);
        self.rows = join(self.rows.clone(), groups, JoinType::Left, matches)?;
        values
    }

    /// The rows of `query` for all outer rows, and the conditions that match each with its own.
    pub fn for_each_row(&mut self, query: &LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>)> {
        let domain = self.domain(query);
        if domain.columns.is_empty() {
            return Ok((query.clone(), Vec::new()));
        }
        let (rows, keys) = domain.push(query)?;
        self.is_read_twice |= domain.is_read.get();
        Ok((rows, same(domain.columns.into_iter().map(Expr::Column), keys)))
    }

    fn domain(&self, query: &LogicalPlan) -> Domain {
        let (ours, farther): (Vec<_>, Vec<_>) =
            free_columns(query).into_iter().partition(|column| has_column(self.rows.schema(), column));
        let source =
            if ours.iter().all(|column| has_column(self.base.schema(), column)) { &self.base } else { &self.rows };
        Domain::new(source.clone(), ours, !farther.is_empty())
    }
}

/// Whether `expr` has a subquery that cannot be left to DataFusion.
pub fn needs_join(expr: &Expr) -> bool {
    contains(expr, |part| match part {
        Expr::ScalarSubquery(query) => !free_columns(&query.subquery).is_empty(),
        _ => subquery_of(part).is_some(),
    })
}
