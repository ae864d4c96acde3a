//! `IN`, `ANY` and `ALL` of a subquery, which are true, false or unknown.

use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, lit, when};

use super::outer::Outer;
use super::repeatable::repeatable;
use crate::dialect::plans::{columns, filter, fresh_name, project};
use crate::dialect::references::{to_outer_references, to_plain_columns};
use crate::dialect::types::{Typed, comparable};

/// `values op ANY (query)`, or its negation. `x > ALL (…)` is `NOT x <= ANY (…)`.
pub struct AnyComparison {
    /// The left side, in the form that the subquery would refer to it. A row has several values.
    values: Vec<Expr>,
    op: Operator,
    /// The subquery, which has a column for each value, of a type that compares with it.
    query: LogicalPlan,
    pub is_negated: bool,
}

impl AnyComparison {
    /// The rows of the subquery for which the comparison is true.
    pub fn matches(&self) -> Result<LogicalPlan> {
        filter(self.query.clone(), [self.comparison()])
    }

    pub fn is_equality(&self) -> bool {
        self.op == Operator::Eq
    }

    /// The same test, on a query that can be read twice.
    pub fn safe_to_repeat(self) -> Result<Self> {
        Ok(Self { query: repeatable(self.query)?, ..self })
    }

    /// Rows are equal if all their values are, and are ordered by the first values that differ.
    fn comparison(&self) -> Expr {
        let pairs: Vec<_> = self.values.iter().cloned().zip(columns(&self.query)).collect();
        let each = |op| pairs.iter().map(move |(value, column)| binary_expr(value.clone(), op, column.clone()));
        let strict = if matches!(self.op, Operator::Lt | Operator::LtEq) { Operator::Lt } else { Operator::Gt };
        let combined = match self.op {
            Operator::Eq => conjunction(each(self.op)),
            Operator::NotEq => disjunction(each(self.op)),
            _ => each(self.op).next_back().map(|last| {
                let earlier = each(strict).zip(each(Operator::Eq)).rev().skip(1);
                earlier.fold(last, |rest, (is_decided, is_tied)| is_decided.or(is_tied.and(rest)))
            }),
        };
        combined.expect("there is a value")
    }
}

impl Outer {
    /// Reads an `IN`, `ANY` or `ALL` with a subquery. Gives `None` for any other expression.
    pub fn quantified(&mut self, test: &Expr) -> Result<Option<AnyComparison>> {
        let (left, op, query, is_negated) = match test {
            Expr::InSubquery(test) => (&test.expr, Operator::Eq, &test.subquery, test.negated),
            Expr::SetComparison(test) => match (test.quantifier, test.op.negate()) {
                (SetQuantifier::Any, _) => (&test.expr, test.op, &test.subquery, false),
                (SetQuantifier::All, Some(opposite)) => (&test.expr, opposite, &test.subquery, true),
                (SetQuantifier::All, None) => return plan_err!("ALL takes a comparison, not {}", test.op),
            },
            _ => return Ok(None),
        };
        let query = (*query.subquery).clone();
        let given = match self.value((**left).clone())? {
            Expr::ScalarFunction(row) if query.schema().fields().len() > 1 => row.args,
            single => vec![single],
        };
        let mut values = Vec::new();
        let mut results = Vec::new();
        for (value, column) in given.into_iter().zip(columns(&query)) {
            let pair = vec![Typed::new(value, self.rows.schema())?, Typed::new(column, query.schema())?];
            let mut pair = comparable(pair, self.rows.schema())?;
            let value = self.column_of(pair.remove(0))?;
            values.push(to_outer_references(value, self.rows.schema())?);
            results.push(pair.remove(0).alias(fresh_name("__item")));
        }
        Ok(Some(AnyComparison { values, op, query: project(query, results)?, is_negated }))
    }

    /// Computes the test as true, false or null.
    pub fn truth_value(&mut self, test: AnyComparison) -> Result<Expr> {
        let test = test.safe_to_repeat()?;
        let (is_true, is_unknown) = match test.op {
            op if op != Operator::Eq && test.values.len() == 1 => self.by_extremes(&test)?,
            _ => (self.exists(&test.matches()?)?, self.unknown_condition(&test)?),
        };
        when(is_true, lit(!test.is_negated))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(test.is_negated))
    }

    /// Whether a null leaves some comparison undecided.
    pub fn unknown_condition(&mut self, test: &AnyComparison) -> Result<Expr> {
        if test.values.len() == 1 {
            return Ok(self.unknown_and_aggregates(test, Vec::new())?.0);
        }
        // Only rows with a null are compared with every row of the other side.
        let mut is_undecided_by_null_in = |side: Vec<Expr>| {
            let has_null = disjunction(side.into_iter().map(Expr::is_null));
            self.exists(&filter(test.query.clone(), has_null.into_iter().chain([test.comparison().is_null()]))?)
        };
        Ok(is_undecided_by_null_in(test.values.clone())?.or(is_undecided_by_null_in(columns(&test.query))?))
    }

    /// `x > ANY (…)` needs only the least of the rows, and so on. Gives whether it is true, and whether it is unknown.
    fn by_extremes(&mut self, test: &AnyComparison) -> Result<(Expr, Expr)> {
        let item = columns(&test.query).remove(0);
        let (is_unknown, extremes) = self.unknown_and_aggregates(test, vec![min(item.clone()), max(item)])?;
        let value = to_plain_columns(test.values[0].clone(), self.rows.schema())?;
        let is_true = disjunction(extremes.into_iter().map(|extreme| binary_expr(value.clone(), test.op, extreme)));
        Ok((is_true.expect("there are two extremes"), is_unknown))
    }

    /// For a test of one value: whether a null is compared, and the values of further `aggregates` of the query.
    fn unknown_and_aggregates(&mut self, test: &AnyComparison, aggregates: Vec<Expr>) -> Result<(Expr, Vec<Expr>)> {
        let counts = vec![count(lit(1i64)), count(columns(&test.query).remove(0))];
        let mut totals = self.totals(&test.query, [counts, aggregates].concat())?;
        let rows = totals.remove(0);
        let non_null_count = totals.remove(0);
        let value = to_plain_columns(test.values[0].clone(), self.rows.schema())?;
        Ok((non_null_count.lt(rows.clone()).or(value.is_null().and(rows.gt(lit(0i64)))), totals))
    }
}
