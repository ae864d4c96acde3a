//! One `SELECT`, clause by clause.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Partitioning};
use datafusion::sql::sqlparser::ast::{self, OrderByKind, Query, Select, SetExpr};

use super::binder::Binder;
use super::ordering::finish;
use super::outputs::{Outputs, has_aggregate, has_window};
use super::scope::{ResultAlias, Scope};
use super::windows::windows;
use crate::dialect::plans::filter;
use crate::dialect::syntax::template;
use crate::dialect::types::{Kind, Typed};

/// `SELECT *`, with no `FROM` yet.
pub fn everything() -> Select {
    static SELECT: LazyLock<Select> = LazyLock::new(|| match template("(SELECT *)") {
        Ok(ast::Expr::Subquery(ref query)) if let SetExpr::Select(select) = &*query.body => (**select).clone(),
        _ => unreachable!("that is a SELECT"),
    });
    SELECT.clone()
}

pub fn query_of(body: SetExpr) -> Box<Query> {
    Box::new(Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    })
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, order: Option<&OrderByKind>) -> Result<LogicalPlan> {
        let unsupported = [
            (select.top.is_some(), "TOP is not supported; write LIMIT"),
            (select.prewhere.is_some(), "PREWHERE is not supported; write WHERE"),
            (select.into.is_some(), "INTO stands only in the outermost SELECT"),
            (select.exclude.is_some(), "EXCLUDE goes straight after *"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW is not supported; write unnest(…)"),
            (!select.connect_by.is_empty(), "CONNECT BY is not supported; write WITH RECURSIVE"),
            (
                !select.cluster_by.is_empty() || !select.sort_by.is_empty(),
                "CLUSTER BY and SORT BY are not supported; write ORDER BY",
            ),
        ];
        if let Some((_, advice)) = unsupported.iter().find(|(is_used, _)| *is_used) {
            return plan_err!("{advice}");
        }
        let scope = self.from(&select.from)?;
        match select.flavor {
            ast::SelectFlavor::FromFirstNoSelect => {
                self.select_from(scope, &Select { projection: everything().projection, ..select.clone() }, order)
            }
            _ => self.select_from(scope, select, order),
        }
    }

    /// Binds every clause of `select` except its `FROM`, which has already been bound as `scope`.
    pub(super) fn select_from(
        &mut self,
        mut scope: Scope,
        select: &Select,
        order: Option<&OrderByKind>,
    ) -> Result<LogicalPlan> {
        scope.windows.clone_from(&select.named_window);
        let results = self.items(&select.projection, &mut scope)?;
        let selection = select.selection.as_ref().map(|sql| self.condition(sql, &scope, "WHERE")).transpose()?;
        let groups = self.groups(&select.group_by, &results, &scope)?;
        let is_grouped = groups.is_some() || select.having.is_some() || results.iter().any(has_aggregate);

        // After grouping, a column that is not a key is gone, and so its name can only mean a result.
        let is_gone = |name: &str| {
            is_grouped
                && !groups
                    .iter()
                    .flatten()
                    .flatten()
                    .any(|key| scope.entries.iter().any(|entry| entry.name == name && entry.value == *key))
        };
        let aliases = results.iter().filter(|result| matches!(result, Expr::Alias(_))).map(|result| {
            let name = result.qualified_name().1;
            ResultAlias { hides_column: is_gone(&name), name, value: result.clone().unalias() }
        });
        scope.aliases = aliases.collect();
        let having = select.having.as_ref().map(|sql| self.value(sql, &scope)).transpose()?;
        let order = self.order(order, &results, &scope)?;
        let distinct_on = match &select.distinct {
            Some(ast::Distinct::On(keys)) => {
                keys.iter().map(|key| self.key(key, &results, &scope)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        scope.aliases.iter_mut().for_each(|alias| alias.hides_column = true);
        let qualify = select.qualify.as_ref().map(|sql| self.value(sql, &scope)).transpose()?;
        let mut outputs = Outputs { results, having, qualify, distinct_on, order };

        let mut rows = filter(scope.plan.clone(), selection)?;
        if is_grouped
            || outputs.exprs().any(|expr| has_aggregate(expr))
            || !scope.adopted_aggregates.borrow().is_empty()
        {
            rows = self.group(rows, groups.unwrap_or(vec![Vec::new()]), &mut outputs, &scope)?;
        }
        if outputs.having.as_ref().is_some_and(has_window) {
            return plan_err!("HAVING cannot use a window function; write QUALIFY");
        }
        rows = filter(rows, outputs.having.take())?;
        rows = windows(rows, &mut outputs)?;
        rows = filter(rows, outputs.qualify.take())?;
        rows = self.unnest(rows, outputs.exprs().collect())?;
        rows = finish(rows, outputs, select.distinct == Some(ast::Distinct::Distinct))?;
        if select.distribute_by.is_empty() {
            return Ok(rows);
        }
        let scope = self.scope_of(rows);
        let keys = select.distribute_by.iter().map(|key| self.value(key, &scope)).collect::<Result<_>>()?;
        LogicalPlanBuilder::new(scope.plan).repartition(Partitioning::DistributeBy(keys))?.build()
    }

    /// Binds a condition on single rows, which may have no aggregate. `clause` names its place in an error.
    pub(super) fn condition(&mut self, sql: &ast::Expr, scope: &Scope, clause: &str) -> Result<Expr> {
        let adopted = scope.adopted_aggregates.borrow().len();
        let condition = Typed::new(self.value(sql, scope)?, scope.schema())?;
        if has_aggregate(&condition.expr) || scope.adopted_aggregates.borrow().len() > adopted {
            return plan_err!("{clause} cannot use an aggregate; write HAVING, or a subquery");
        }
        if has_window(&condition.expr) {
            return plan_err!("{clause} cannot use a window function; write QUALIFY");
        }
        match condition.kind() {
            Kind::Boolean => Ok(condition.expr),
            Kind::Null => Ok(condition.to(&DataType::Boolean).expr),
            other => plan_err!("{clause} needs a boolean, and {sql} is {other}; compare it with something"),
        }
    }
}
