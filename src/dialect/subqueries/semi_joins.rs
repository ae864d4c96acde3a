//! A whole condition of `WHERE` only keeps or drops rows, so `EXISTS` and `IN` there can be a single join.

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Distinct, Expr, FetchType, LogicalPlan, SkipType, ident};

use super::outer::Outer;
use crate::dialect::plans::{columns, filter, fresh_name, has_column, join, project, replace};
use crate::dialect::references::{free_columns, to_plain_columns};

impl Outer {
    pub fn keep_where(&mut self, condition: Expr) -> Result<()> {
        let (test, is_negated) = match &condition {
            Expr::Not(test) => (&**test, true),
            test => (test, false),
        };
        if let Expr::Exists(test) = test {
            return self.keep_if_any(&test.subquery.subquery, test.negated != is_negated);
        }
        let remaining = match self.quantified(test)? {
            Some(test) if test.is_equality() && test.is_negated == is_negated => {
                return self.keep_if_any(&test.matches()?, false);
            }
            Some(test) if test.is_equality() => {
                let test = test.safe_to_repeat()?;
                self.keep_if_any(&test.matches()?, true)?;
                !self.unknown_condition(&test)?
            }
            Some(test) if is_negated => !self.truth_value(test)?,
            Some(test) => self.truth_value(test)?,
            None => self.value(condition)?,
        };
        self.rows = filter(self.rows.clone(), [remaining])?;
        Ok(())
    }

    /// Keeps the rows for which `query` has a row, or else those for which it has none.
    fn keep_if_any(&mut self, query: &LogicalPlan, is_negated: bool) -> Result<()> {
        let (right, conditions) = match self.lift(query)? {
            Some(lifted) if !lifted.conditions.is_empty() => {
                let conditions =
                    lifted.conditions.into_iter().map(|condition| to_plain_columns(condition, self.rows.schema()));
                (lifted.rows, conditions.collect::<Result<_>>()?)
            }
            _ if !self.is_used_by(query) => {
                let exists = self.exists(query)?;
                self.rows = filter(self.rows.clone(), [if is_negated { !exists } else { exists }])?;
                return Ok(());
            }
            _ => self.for_each_row(&project(query.clone(), None)?)?,
        };
        let join_type = if is_negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
        self.rows = join(self.rows.clone(), right, join_type, conditions)?;
        Ok(())
    }

    /// Takes the conditions on outer columns out of `query`, if nothing above them depends on which rows they drop.
    fn lift(&self, query: &LogicalPlan) -> Result<Option<Lifted>> {
        let is_enough = |fetch| matches!(fetch, Ok(FetchType::Literal(Some(1..) | None)));
        match query {
            LogicalPlan::Limit(limit)
                if matches!(limit.get_skip_type()?, SkipType::Literal(0)) && is_enough(limit.get_fetch_type()) =>
            {
                self.lift_beneath(&limit.input)
            }
            _ => self.lift_beneath(query),
        }
    }

    fn lift_beneath(&self, query: &LogicalPlan) -> Result<Option<Lifted>> {
        if !self.is_used_by(query) {
            // New names keep its columns apart from the outer ones.
            let names: Vec<_> = columns(query).iter().map(|_| fresh_name("__inner")).collect();
            let rows = project(
                query.clone(),
                columns(query).into_iter().zip(&names).map(|(column, name)| column.alias(name)),
            )?;
            return Ok(Some(Lifted { rows, results: names.into_iter().map(ident).collect(), conditions: Vec::new() }));
        }
        use LogicalPlan::{Filter, Projection, Sort, SubqueryAlias};
        let passes_rows_on = matches!(
            query,
            Filter(_) | Projection(_) | Sort(_) | SubqueryAlias(_) | LogicalPlan::Distinct(Distinct::All(_))
        );
        if !passes_rows_on || query.expressions().iter().any(Expr::is_volatile) {
            return Ok(None);
        }
        let input = query.inputs()[0];
        let Some(mut lifted) = self.lift_beneath(input)? else { return Ok(None) };
        let inlined = |expr: &Expr| {
            replace(expr.clone().unalias(), |part| {
                Ok(part
                    .try_as_col()
                    .and_then(|column| input.schema().maybe_index_of_column(column))
                    .map(|position| lifted.results[position].clone()))
            })
        };
        match query {
            Filter(condition) => lifted.conditions.extend(split_conjunction_owned(inlined(&condition.predicate)?)),
            Projection(select) => lifted.results = select.expr.iter().map(inlined).collect::<Result<_>>()?,
            _ => {}
        }
        Ok(Some(lifted))
    }

    fn is_used_by(&self, query: &LogicalPlan) -> bool {
        free_columns(query).iter().any(|column| has_column(self.rows.schema(), column))
    }
}

/// A query as `SELECT results FROM rows WHERE conditions`, where `rows` uses no outer column.
struct Lifted {
    rows: LogicalPlan,
    results: Vec<Expr>,
    conditions: Vec<Expr>,
}
