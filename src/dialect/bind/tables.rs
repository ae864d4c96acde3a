//! One item of a `FROM` clause.

use std::ops::ControlFlow;

use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::RelationPlanning;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, ObjectName, SelectItem, TableAlias, TableFactor, TableFunctionArgs,
};

use super::binder::Binder;
use super::calls::{call_with_arguments, positional_call};
use super::scope::{Entry, Reach, Scope};
use super::select;
use crate::dialect::plans::{columns, fresh_name, project};

impl Binder<'_> {
    pub(super) fn factor(&mut self, factor: &TableFactor) -> Result<Scope> {
        if let TableFactor::NestedJoin { table_with_joins, alias: None } = factor {
            return self.joined(table_with_joins);
        }
        let mut rows = self.factor_plan(factor)?;
        if let Some(alias) = alias_of(factor) {
            let table = TableReference::bare(self.name_of(&alias.name));
            rows = LogicalPlanBuilder::new(self.with_column_names(rows, alias)?).alias(table)?.build()?;
        }
        self.joinable(rows)
    }

    /// Gives `rows` a qualifier that no other table of the statement has, so that they can be joined to any other.
    pub(super) fn joinable(&mut self, rows: LogicalPlan) -> Result<Scope> {
        let mut scope = self.scope_of(rows);
        let qualifiers: Vec<_> = scope.schema().iter().map(|(qualifier, _)| qualifier.cloned()).collect();
        if qualifiers
            .iter()
            .all(|qualifier| qualifier.as_ref().is_some_and(|table| !self.qualifiers.contains_key(table)))
        {
            self.qualifiers.extend(qualifiers.into_iter().flatten().map(|table| (table.clone(), Some(table))));
            return Ok(scope);
        }
        let visible = scope.entries.first().and_then(|first| first.table.clone());
        let visible = visible.filter(|table| scope.entries.iter().all(|entry| entry.table.as_ref() == Some(table)));
        let qualifier = self.hidden_qualifier();
        self.qualifiers.insert(qualifier.clone(), visible);
        scope.plan = LogicalPlanBuilder::new(scope.plan).alias(qualifier)?.build()?;
        scope.entries.iter_mut().zip(columns(&scope.plan)).for_each(|(entry, column)| entry.value = column);
        Ok(scope)
    }

    /// The columns of `rows`, under the names that the user knows.
    pub(super) fn scope_of(&self, rows: LogicalPlan) -> Scope {
        let entries = rows.schema().columns().into_iter().map(|column| Entry {
            table: column.relation.as_ref().and_then(|table| match self.qualifiers.get(table) {
                Some(visible) => visible.clone(),
                None => Some(table.clone()),
            }),
            name: column.name.clone(),
            value: Expr::Column(column),
            reach: Reach::Either,
        });
        let entries = entries.collect();
        Scope::new(rows, entries)
    }

    pub(super) fn hidden_qualifier(&mut self) -> TableReference {
        let qualifier = TableReference::bare(fresh_name("__table"));
        self.qualifiers.insert(qualifier.clone(), None);
        qualifier
    }

    /// Plans one item of a `FROM` clause, without applying its alias.
    pub(super) fn factor_plan(&mut self, factor: &TableFactor) -> Result<LogicalPlan> {
        match factor {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                refuse_sample()
            }
            TableFactor::Table { with_ordinality: true, .. }
            | TableFactor::Function { with_ordinality: true, .. }
            | TableFactor::UNNEST { with_ordinality: true, .. }
            | TableFactor::UNNEST { with_offset: true, .. } => {
                plan_err!("WITH ORDINALITY and WITH OFFSET are not supported; unnest a range beside the list")
            }
            TableFactor::Derived { subquery, .. } => self.query(subquery),
            TableFactor::NestedJoin { table_with_joins, .. } => {
                let joined = self.joined(table_with_joins)?;
                self.select_from(joined, &select::everything(), None)
            }
            TableFactor::UNNEST { array_exprs, .. } => self.one_row_of(
                array_exprs.iter().map(|list| SelectItem::UnnamedExpr(positional_call("unnest", [list.clone()]))),
            ),
            TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), .. }
            | TableFactor::Function { name, args, .. }
                if is_series_of_each_row(name, args) =>
            {
                self.series(name, args)
            }
            TableFactor::Function { name, args, .. } if name.to_string().eq_ignore_ascii_case("unnest") => {
                self.one_row_of([SelectItem::UnnamedExpr(call_with_arguments("unnest", args.clone()))])
            }
            TableFactor::Table { name, args: Some(arguments), .. } => {
                self.table_function(table(name.clone(), Some(arguments.clone())))
            }
            TableFactor::Function { lateral, name, args, .. } => {
                let name = name.clone();
                let args = args.clone();
                self.table_function(TableFactor::Function {
                    lateral: *lateral,
                    name,
                    args,
                    with_ordinality: false,
                    alias: None,
                })
            }
            TableFactor::Table { name, .. } => match self.cte_named(name) {
                Some((name, rows)) => LogicalPlanBuilder::new(rows).alias(TableReference::bare(name))?.build(),
                None => self.host.plan(table(name.clone(), None)),
            },
            other => self.host.plan(other.clone()).or_else(|_| {
                plan_err!(
                    "{other} is not supported in FROM; for PIVOT, write max(x) FILTER (WHERE code = …) with GROUP BY"
                )
            }),
        }
    }

    fn cte_named(&self, name: &ObjectName) -> Option<(String, LogicalPlan)> {
        let [part] = &name.0[..] else { return None };
        let name = self.name_of(part.as_ident()?);
        self.ctes.iter().rev().find(|(defined, _)| *defined == name).cloned()
    }

    fn series(&mut self, name: &ObjectName, arguments: &[FunctionArg]) -> Result<LogicalPlan> {
        let series = call_with_arguments(&name.to_string(), arguments.to_vec());
        let item = SelectItem::ExprWithAlias { expr: positional_call("unnest", [series]), alias: Ident::new("value") };
        self.one_row_of([item])
    }

    /// Plans a call of a table function. The registered planners are asked first, and DataFusion's own last.
    fn table_function(&mut self, mut call: TableFactor) -> Result<LogicalPlan> {
        for planner in self.host.context_provider().get_relation_planners().to_vec() {
            match planner.plan_relation(call, self)? {
                RelationPlanning::Original(declined) => call = *declined,
                RelationPlanning::Planned(planned) => {
                    let Some(alias) = planned.alias else { return Ok(planned.plan) };
                    return LogicalPlanBuilder::new(planned.plan)
                        .alias(TableReference::bare(self.name_of(&alias.name)))?
                        .build();
                }
            }
        }
        self.host.plan(call)
    }

    fn one_row_of(&mut self, items: impl IntoIterator<Item = SelectItem>) -> Result<LogicalPlan> {
        self.select_from(
            Scope::empty(),
            &ast::Select { projection: items.into_iter().collect(), ..select::everything() },
            None,
        )
    }

    /// Renames the first columns as in `AS t(a, b)`.
    pub(super) fn with_column_names(&mut self, rows: LogicalPlan, alias: &TableAlias) -> Result<LogicalPlan> {
        let given = alias.columns.len();
        let width = rows.schema().fields().len();
        if given > width {
            return plan_err!("{} names {given} columns, but has only {width}", alias.name);
        }
        if given == 0 {
            return Ok(rows);
        }
        let mut results = columns(&rows);
        for (result, column) in results.iter_mut().zip(&alias.columns) {
            *result = result.clone().alias(self.name_of(&column.name));
        }
        project(rows, self.told_apart(results))
    }
}

/// Whether an item of a `FROM` clause can use the columns of the items to its left.
pub fn is_lateral(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Derived { lateral, .. } => *lateral,
        TableFactor::UNNEST { .. } => true,
        TableFactor::Function { name, .. } if name.to_string().eq_ignore_ascii_case("unnest") => true,
        TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), .. }
        | TableFactor::Function { name, args, .. } => is_series_of_each_row(name, args),
        TableFactor::NestedJoin { table_with_joins, .. } => has_lateral(table_with_joins),
        _ => false,
    }
}

pub fn has_lateral(tables: &ast::TableWithJoins) -> bool {
    is_lateral(&tables.relation) || tables.joins.iter().any(|join| is_lateral(&join.relation))
}

/// Whether this is a call like `generate_series(admitted, discharged, …)`. DataFusion's table function takes only
/// constants.
fn is_series_of_each_row(name: &ObjectName, arguments: &[FunctionArg]) -> bool {
    let varies = |argument: &FunctionArg| {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else { return false };
        ast::visit_expressions(argument, |part| match part {
            ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) | ast::Expr::Subquery(_) => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        })
        .is_break()
    };
    matches!(name.to_string().to_lowercase().as_str(), "generate_series" | "range") && arguments.iter().any(varies)
}

fn alias_of(factor: &TableFactor) -> Option<&TableAlias> {
    match factor {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => alias.as_ref(),
        _ => None,
    }
}

/// Refuses `TABLESAMPLE`, which DataFusion would ignore, giving every row.
pub fn refuse_sample<T>() -> Result<T> {
    plan_err!("TABLESAMPLE is not supported; for a tenth of the rows write WHERE random() < 0.1")
}

/// A table, or with `args` a call of a table function.
pub fn table(name: ObjectName, args: Option<TableFunctionArgs>) -> TableFactor {
    TableFactor::Table {
        name,
        args,
        alias: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}
