//! A whole query: its set operations, `VALUES`, and the `ORDER BY` and `LIMIT` that follow.

use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, Fetch, LimitClause, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier, Statement, Values,
};

use super::binder::Binder;
use super::scope::Scope;
use super::select;
use crate::dialect::kernels::null_of;
use crate::dialect::plans::{aligned, column_named, contains, project, union};
use crate::dialect::references::subquery_of;
use crate::dialect::types::{Typed, unified};

impl Binder<'_> {
    #[recursive::recursive]
    pub(super) fn query(&mut self, query: &Query) -> Result<LogicalPlan> {
        if query.for_clause.is_some() || query.settings.is_some() || query.format_clause.is_some() {
            return plan_err!("FOR, SETTINGS and FORMAT are not supported; remove them");
        }
        let outer_ctes = self.ctes.len();
        if let Some(with) = &query.with {
            self.define(with, query)?;
        }
        let order = query.order_by.as_ref().map(|order| &order.kind);
        let sorted = match &*query.body {
            SetExpr::Select(select) => self.select(select, order)?,
            body => {
                let rows = self.body(body)?;
                self.sorted(rows, order)?
            }
        };
        let limited = self.limited(sorted, query)?;
        let piped = query.pipe_operators.iter().try_fold(limited, |rows, operator| self.pipe(rows, operator));
        self.ctes.truncate(outer_ctes);
        piped
    }

    #[recursive::recursive]
    pub(super) fn body(&mut self, body: &SetExpr) -> Result<LogicalPlan> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values, None),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let left = self.body(left)?;
                let right = self.body(right)?;
                self.combined(left, *op, *set_quantifier, right)
            }
            SetExpr::Insert(Statement::Insert(insert)) => self.inserted_rows(insert),
            SetExpr::Update(Statement::Update(update)) => self.updated_rows(update),
            SetExpr::Delete(Statement::Delete(delete)) => self.deleted_rows(delete),
            other => plan_err!("{other} is not supported; write a SELECT"),
        }
    }

    pub(super) fn sorted(&mut self, rows: LogicalPlan, order: Option<&OrderByKind>) -> Result<LogicalPlan> {
        match order {
            Some(_) => self.select_from(self.scope_of(rows), &select::everything(), order),
            None => Ok(rows),
        }
    }

    pub(super) fn combined(
        &mut self,
        left: LogicalPlan,
        op: SetOperator,
        quantifier: SetQuantifier,
        right: LogicalPlan,
    ) -> Result<LogicalPlan> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let keeps_repeats = matches!(quantifier, All | AllByName);
        let branches = match quantifier {
            ByName | AllByName | DistinctByName => matched_by_name([left, right])?,
            _ => vec![left, right],
        };
        let [left_width, right_width] = [0, 1].map(|side| branches[side].schema().fields().len());
        if left_width != right_width {
            return plan_err!(
                "the sides of {op} have {left_width} and {right_width} columns; give them the same number"
            );
        }
        if op == SetOperator::Union {
            // A union drops qualifiers, which may be all that tells two columns apart.
            let first = LogicalPlanBuilder::new(branches[0].clone()).alias(self.hidden_qualifier())?.build()?;
            let has_repeated_name = first.schema().as_arrow() != branches[0].schema().as_arrow();
            let all = union(if has_repeated_name { vec![first, branches[1].clone()] } else { branches })?;
            return if keeps_repeats { Ok(all) } else { LogicalPlanBuilder::new(all).distinct()?.build() };
        }
        let mut sides = aligned(branches)?.into_iter().map(|side| {
            let qualifier = self.hidden_qualifier();
            LogicalPlanBuilder::new(side).alias(qualifier)?.build()
        });
        let left = sides.next().expect("there are two sides")?;
        let right = sides.next().expect("there are two sides")?;
        match op {
            SetOperator::Intersect => LogicalPlanBuilder::intersect(left, right, keeps_repeats),
            _ => LogicalPlanBuilder::except(left, right, keeps_repeats),
        }
    }

    /// Each column has its own values' common type, unless it is `INSERT` that gives the `types`.
    pub(super) fn values(&mut self, values: &Values, types: Option<&[DataType]>) -> Result<LogicalPlan> {
        let no_columns = Scope::empty();
        let width = types.map_or(values.rows[0].content.len(), <[_]>::len);
        let mut cells_by_column = vec![Vec::new(); width];
        for (number, row) in (1..).zip(&values.rows) {
            if row.content.len() != width {
                return plan_err!("row {number} of VALUES has {} values, and needs {width}", row.content.len());
            }
            for (cells, cell) in cells_by_column.iter_mut().zip(&row.content) {
                cells.push(Typed::new(self.value(cell, &no_columns)?, no_columns.schema())?);
            }
        }
        let mut rows = vec![Vec::new(); values.rows.len()];
        for (index, cells) in cells_by_column.into_iter().enumerate() {
            let converted = match types {
                Some(types) => {
                    cells.into_iter().map(|cell| cell.cast(&types[index], false, no_columns.schema())).collect()
                }
                None => unified(cells, no_columns.schema()),
            };
            rows.iter_mut().zip(converted?).for_each(|(row, cell)| row.push(cell));
        }
        rows_of(rows)
    }

    fn limited(&mut self, rows: LogicalPlan, query: &Query) -> Result<LogicalPlan> {
        let (offset, limit) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty() => {
                return plan_err!("LIMIT BY is not supported; write QUALIFY row_number() OVER (PARTITION BY …) <= n");
            }
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            None => (None, None),
        };
        let one = ast::Expr::value(ast::Value::Number("1".into(), false));
        let limit = match &query.fetch {
            Some(_) if limit.is_some() => return plan_err!("give LIMIT or FETCH, not both"),
            Some(Fetch { with_ties: false, percent: false, quantity }) => quantity.as_ref().or(Some(&one)),
            Some(fetch) => return plan_err!("{fetch} is not supported; write QUALIFY rank() OVER (ORDER BY …) <= n"),
            None => limit,
        };
        self.limit(rows, offset, limit)
    }

    pub(super) fn limit(
        &mut self,
        rows: LogicalPlan,
        offset: Option<&ast::Expr>,
        limit: Option<&ast::Expr>,
    ) -> Result<LogicalPlan> {
        let mut count = |sql: &ast::Expr| match self.value(sql, &Scope::empty())? {
            count if varies(&count) => {
                plan_err!(
                    "LIMIT and OFFSET take a constant, not {sql}; filter on row_number() OVER (ORDER BY …) instead"
                )
            }
            count => Ok(count),
        };
        match (offset.map(&mut count).transpose()?, limit.map(&mut count).transpose()?) {
            (None, None) => Ok(rows),
            (offset, limit) => LogicalPlanBuilder::new(rows).limit_by_expr(offset, limit)?.build(),
        }
    }
}

/// Whether `expr` has a subquery, or refers to an outer query.
fn varies(expr: &Expr) -> bool {
    contains(expr, |part| subquery_of(part).is_some() || matches!(part, Expr::OuterReferenceColumn(..)))
}

fn rows_of(rows: Vec<Vec<Expr>>) -> Result<LogicalPlan> {
    if !rows.iter().flatten().any(varies) {
        return LogicalPlanBuilder::values(rows)?.build();
    }
    let select = |row: Vec<Expr>| {
        let named = row.into_iter().zip(1..).map(|(cell, number)| cell.alias(format!("column{number}")));
        project(Scope::empty().plan, named)
    };
    let mut selects = rows.into_iter().map(select).collect::<Result<Vec<_>>>()?;
    if selects.len() == 1 { Ok(selects.remove(0)) } else { union(selects) }
}

/// Gives both branches of a `UNION BY NAME` all the columns that either has.
fn matched_by_name(branches: [LogicalPlan; 2]) -> Result<Vec<LogicalPlan>> {
    let mut names = Vec::new();
    for field in branches.iter().flat_map(|branch| branch.schema().fields()) {
        if !names.contains(field.name()) {
            names.push(field.name().clone());
        }
    }
    let widen = |branch: LogicalPlan| {
        let column = |name: &String| match branch.schema().has_column_with_unqualified_name(name) {
            true => column_named(&branch, name),
            false => Ok(null_of(&DataType::Null).alias(name)),
        };
        let exprs = names.iter().map(column).collect::<Result<Vec<_>>>()?;
        project(branch, exprs)
    };
    branches.into_iter().map(widen).collect()
}
