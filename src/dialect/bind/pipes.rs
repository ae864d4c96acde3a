//! DataFusion's pipe operators, such as `FROM t |> WHERE x > 1`. Each is a clause of a `SELECT` on the rows so far.

use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    ExprWithAliasAndOrderBy, GroupByExpr, OrderByKind, PipeOperator, Select, SelectItem, SetOperator,
};

use super::binder::Binder;
use super::select::everything;

impl Binder<'_> {
    pub(super) fn pipe(&mut self, rows: LogicalPlan, operator: &PipeOperator) -> Result<LogicalPlan> {
        let all = everything();
        let select = match operator {
            PipeOperator::Where { expr } => Select { selection: Some(expr.clone()), ..all },
            PipeOperator::Select { exprs } => Select { projection: exprs.clone(), ..all },
            PipeOperator::Extend { exprs } => Select { projection: [&all.projection[..], exprs].concat(), ..all },
            PipeOperator::Aggregate { full_table_exprs, group_by_expr } => Select {
                projection: group_by_expr.iter().chain(full_table_exprs).map(item).collect(),
                group_by: GroupByExpr::Expressions(
                    group_by_expr.iter().map(|key| key.expr.expr.clone()).collect(),
                    Vec::new(),
                ),
                ..all
            },
            PipeOperator::OrderBy { exprs } => {
                return self.sorted(rows, Some(&OrderByKind::Expressions(exprs.clone())));
            }
            PipeOperator::Limit { expr, offset } => return self.limit(rows, offset.as_ref(), Some(expr)),
            PipeOperator::As { alias } => {
                return LogicalPlanBuilder::new(rows).alias(TableReference::bare(self.name_of(alias)))?.build();
            }
            PipeOperator::Join(join) => {
                let left = self.joinable(rows)?;
                let joined = self.join_to(left, join)?;
                return self.select_from(joined, &all, None);
            }
            PipeOperator::Union { set_quantifier, queries }
            | PipeOperator::Intersect { set_quantifier, queries }
            | PipeOperator::Except { set_quantifier, queries } => {
                let op = match operator {
                    PipeOperator::Union { .. } => SetOperator::Union,
                    PipeOperator::Intersect { .. } => SetOperator::Intersect,
                    _ => SetOperator::Except,
                };
                return queries.iter().try_fold(rows, |left, query| {
                    let right = self.query(query)?;
                    self.combined(left, op, *set_quantifier, right)
                });
            }
            other => return plan_err!("|> {other} is not supported; write a SELECT"),
        };
        self.select_from(self.scope_of(rows), &select, None)
    }
}

fn item(given: &ExprWithAliasAndOrderBy) -> SelectItem {
    match given.expr.alias.clone() {
        Some(alias) => SelectItem::ExprWithAlias { expr: given.expr.expr.clone(), alias },
        None => SelectItem::UnnamedExpr(given.expr.expr.clone()),
    }
}
