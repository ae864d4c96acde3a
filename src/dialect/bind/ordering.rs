//! `ORDER BY`, `DISTINCT` and `DISTINCT ON`, which end a `SELECT`.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, DistinctOn, Expr, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr, ident};
use datafusion::sql::planner::NullOrdering;
use datafusion::sql::sqlparser::ast::{self, OrderByKind, OrderByOptions};

use super::binder::Binder;
use super::outputs::{Outputs, result_at};
use super::scope::Scope;
use crate::dialect::plans::{columns, fresh_name, has_column, project, replace, without_repeats};
use crate::dialect::references::{columns_of_subqueries, subquery_of};

impl Binder<'_> {
    pub(super) fn order(
        &mut self,
        order: Option<&OrderByKind>,
        results: &[Expr],
        scope: &Scope,
    ) -> Result<Vec<SortExpr>> {
        let nulls: NullOrdering =
            self.host.context_provider().options().sql_parser.default_null_ordering.as_str().into();
        let sort = |key: Expr, options: &OrderByOptions| {
            let is_ascending = options.asc.unwrap_or(true);
            key.sort(is_ascending, options.nulls_first.unwrap_or(nulls.nulls_first(is_ascending)))
        };
        let keys = match order {
            None => return Ok(Vec::new()),
            Some(OrderByKind::All(options)) => {
                return Ok(results.iter().map(|key| sort(key.clone().unalias(), options)).collect());
            }
            Some(OrderByKind::Expressions(keys)) => keys,
        };
        let mut order = Vec::new();
        for key in keys {
            match &key.expr {
                _ if key.with_fill.is_some() => {
                    return plan_err!("WITH FILL is not supported; join to generate_series");
                }
                ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all") => {
                    order.extend(results.iter().map(|result| sort(result.clone().unalias(), &key.options)))
                }
                sql => order.push(sort(self.key(sql, results, scope)?, &key.options)),
            }
        }
        Ok(order)
    }

    /// A key of `ORDER BY` or `DISTINCT ON`, in which a bare name means a result before it means a column.
    pub(super) fn key(&mut self, sql: &ast::Expr, results: &[Expr], scope: &Scope) -> Result<Expr> {
        if let ast::Expr::Identifier(name) = sql {
            let name = self.name_of(name);
            let mut named = results
                .iter()
                .filter(|result| result.qualified_name().1 == name)
                .map(|result| result.clone().unalias());
            if let Some(first) = named.next() {
                return match named.all(|other| other == first) {
                    true => Ok(first),
                    false => plan_err!("two results are named {name}; order by a position, or rename one"),
                };
            }
        }
        result_at(sql, results)?.map_or_else(|| self.value(sql, scope), Ok)
    }
}

/// Computes the results, drops repeats and sorts. A key that is not a result is carried as a further column.
pub fn finish(rows: LogicalPlan, outputs: Outputs, is_distinct: bool) -> Result<LogicalPlan> {
    let Outputs { results, distinct_on, mut order, .. } = outputs;
    let result_columns = columns(&project(rows.clone(), results.clone())?);
    let result_column = |part: &Expr| {
        let position = results.iter().position(|result| result.clone().unalias() == *part)?;
        Some(result_columns[position].clone())
    };
    let mut carried = Vec::new();
    let mut over_results = |key: Expr| {
        replace(key.unalias(), |part| {
            let uses_input = part.try_as_col().is_some()
                || (subquery_of(part).is_some()
                    && columns_of_subqueries(part).iter().any(|column| has_column(rows.schema(), column)));
            Ok(result_column(part).or_else(|| {
                uses_input.then(|| {
                    let name = fresh_name("__key");
                    carried.push(part.clone().alias(&name));
                    ident(name)
                })
            }))
        })
    };
    for key in &mut order {
        key.expr = over_results(std::mem::take(&mut key.expr))?;
    }
    let mut order = without_repeats(order);
    let distinct_on = distinct_on.into_iter().map(|key| Ok(over_results(key)?.sort(true, false)));
    let distinct_on = without_repeats(distinct_on.collect::<Result<Vec<_>>>()?);
    if is_distinct && !carried.is_empty() {
        return plan_err!(
            "with SELECT DISTINCT, ORDER BY can use only the results; select the key too, or use GROUP BY"
        );
    }
    let has_carried = !carried.is_empty();
    let mut rows = project(rows, results.into_iter().chain(carried))?;
    if is_distinct {
        rows = LogicalPlanBuilder::new(rows).distinct()?.build()?;
    }
    if !distinct_on.is_empty() {
        // Where the order begins with the keys, as it must in PostgreSQL, it needs no further sort.
        let is_key = |sort: &SortExpr| distinct_on.iter().any(|key| key.expr == sort.expr);
        let leading = order.get(..distinct_on.len()).filter(|leading| leading.iter().all(is_key));
        let keys = leading.map_or(distinct_on.clone(), <[_]>::to_vec);
        let whole_order = (!order.is_empty()).then(|| without_repeats(keys.iter().chain(&order).cloned()));
        if leading.is_some() {
            order.clear();
        }
        let keys = keys.into_iter().map(|key| key.expr).collect();
        rows = LogicalPlan::Distinct(Distinct::On(DistinctOn::try_new(
            keys,
            columns(&rows),
            whole_order,
            Arc::new(rows),
        )?));
    }
    if !order.is_empty() {
        rows = LogicalPlan::Sort(Sort { expr: order, input: Arc::new(rows), fetch: None });
    }
    if has_carried { project(rows, result_columns) } else { Ok(rows) }
}
