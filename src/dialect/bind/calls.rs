//! Calls of scalar, aggregate and window functions.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{Column, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{
    self, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, WindowType,
};

use super::aggregates;
use super::binder::Binder;
use super::expression::quoted;
use super::scope::Scope;
use super::windows::with_quoted_intervals;
use crate::dialect::plans::{contains, fresh_name, has_column, replace};
use crate::dialect::references::{outer_columns, subquery_of, to_plain_columns};
use crate::dialect::types::settle;

impl Binder<'_> {
    pub(super) fn call(&mut self, sql: &ast::Expr, call: &Function, scope: &Scope) -> Result<Expr> {
        let name =
            call.name.0.last().and_then(|part| part.as_ident()).map(|name| self.name_of(name)).unwrap_or_default();
        let provider = self.host.context_provider();
        let is_scalar = provider.get_function_meta(&name).is_some() || provider.get_higher_order_meta(&name).is_some();
        let is_aggregate = provider.get_aggregate_meta(&name).is_some();
        let is_aggregate_or_window = is_aggregate || provider.get_window_meta(&name).is_some();
        if !is_scalar && !is_aggregate_or_window {
            if let (FunctionArguments::None, Some(word)) = (&call.args, call.name.0[0].as_ident()) {
                // A column can have the name of a function with no brackets, such as `user`.
                return self.column(std::slice::from_ref(word), scope);
            }
            if let Some(expanded) = self.expand(&name, sql, call, scope)? {
                return Ok(expanded);
            }
        }
        if is_scalar && has_row_clauses(call) {
            return plan_err!(
                "{}: {name} is not an aggregate, so it takes no OVER, FILTER, DISTINCT or ORDER BY",
                quoted(sql)
            );
        }
        if is_aggregate_or_window && !is_aggregate && !is_scalar && call.over.is_none() {
            return plan_err!("{name} is a window function; write {} OVER (ORDER BY …)", quoted(sql));
        }
        if call.parameters != FunctionArguments::None || matches!(call.args, FunctionArguments::Subquery(_)) {
            return plan_err!(
                "{} is not supported; for a list of a query's rows write (SELECT array_agg(x) FROM …)",
                quoted(sql)
            );
        }
        if !is_aggregate_or_window || is_scalar {
            return self.operation(sql, sql.clone(), scope);
        }

        let mut window = call.over.as_ref().map(|over| self.window(over, scope, 0)).transpose()?;
        let frame = window.as_mut().and_then(|window| window.window_frame.take()).map(with_quoted_intervals);
        let node = ast::Expr::Function(Function { over: window.map(WindowType::WindowSpec), ..call.clone() });
        let mut argument_scope = scope.clone();
        // Inside an aggregate or a window function, an input column wins over a SELECT alias of the same name.
        argument_scope.aliases.iter_mut().for_each(|alias| alias.hides_column = false);
        let operation = self.unsettled(sql, node, &argument_scope, |node| {
            if let ast::Expr::Function(Function { over: Some(WindowType::WindowSpec(window)), .. }) = node {
                window.window_frame = frame;
            }
        })?;
        let named = operation.settled(sql, scope, |call| {
            // The rewritten call can hold several windows.
            replace(aggregates::settle(call, scope.schema())?, |part| {
                matches!(part, Expr::WindowFunction(_)).then(|| settle(part.clone(), scope.schema())).transpose()
            })
        })?;
        replace(named, |part| self.move_to_outer_query(part, scope))
    }

    /// An aggregate that uses only an outer query's columns belongs to that query. This hands it over, and refers to
    /// its result.
    fn move_to_outer_query(&self, part: &Expr, scope: &Scope) -> Result<Option<Expr>> {
        if !matches!(part, Expr::AggregateFunction(_))
            || part.any_column_refs()
            || contains(part, |inner| subquery_of(inner).is_some())
        {
            return Ok(None);
        }
        let columns = outer_columns(part);
        let is_owner = |outer: &&Scope| columns.iter().any(|column| has_column(outer.schema(), column));
        let Some(owner) = self.outer_scopes.iter().rev().find(is_owner) else { return Ok(None) };
        let name = fresh_name("__aggregate");
        owner.adopted_aggregates.borrow_mut().push(to_plain_columns(part.clone(), owner.schema())?.alias(&name));
        let field = Arc::new(Field::new(&name, part.get_type(scope.schema())?, true));
        Ok(Some(Expr::OuterReferenceColumn(field, Column::new_unqualified(name))))
    }
}

/// Whether the call has a clause that only an aggregate or a window function can have.
pub fn has_row_clauses(call: &Function) -> bool {
    let has_list_clauses = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    has_list_clauses || call.over.is_some() || call.filter.is_some() || !call.within_group.is_empty()
}

/// The arguments of a call, if all are plain expressions.
pub fn positional(call: &Function) -> Option<Vec<&ast::Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
        _ => None,
    });
    plain.collect()
}

pub fn positional_call(name: &str, arguments: impl IntoIterator<Item = ast::Expr>) -> ast::Expr {
    call_with_arguments(
        name,
        arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect(),
    )
}

pub fn call_with_arguments(name: &str, args: Vec<FunctionArg>) -> ast::Expr {
    ast::Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
