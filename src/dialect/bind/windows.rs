//! Windows: named ones, their frames, and the nodes that compute them.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Window, ident};
use datafusion::sql::sqlparser::ast::{self, Ident, NamedWindowExpr, Value, WindowFrameBound, WindowSpec, WindowType};

use super::binder::Binder;
use super::outputs::Outputs;
use super::scope::Scope;
use crate::dialect::plans::fresh_name;

impl Binder<'_> {
    /// The window that `over` stands for, with what it takes from a named one.
    pub(super) fn window(&self, over: &WindowType, scope: &Scope, depth: usize) -> Result<WindowSpec> {
        let named =
            |name: &Ident| match scope.windows.iter().find(|window| self.name_of(&window.0) == self.name_of(name)) {
                Some(_) if depth > scope.windows.len() => plan_err!("the window {name} is defined by itself"),
                Some(window) => match window.1.clone() {
                    NamedWindowExpr::NamedWindow(other) => {
                        self.window(&WindowType::NamedWindow(other), scope, depth + 1)
                    }
                    NamedWindowExpr::WindowSpec(spec) => self.window(&WindowType::WindowSpec(spec), scope, depth + 1),
                },
                None => plan_err!("there is no window {name}; define it with WINDOW {name} AS (…)"),
            };
        match over {
            WindowType::NamedWindow(name) => named(name),
            WindowType::WindowSpec(spec @ WindowSpec { window_name: Some(name), .. }) => {
                let base = named(name)?;
                if !spec.partition_by.is_empty() || !(spec.order_by.is_empty() || base.order_by.is_empty()) {
                    return plan_err!("a window that extends {name} cannot change its PARTITION BY or ORDER BY");
                }
                let order_by = [base.order_by, spec.order_by.clone()].concat();
                Ok(WindowSpec { order_by, window_frame: spec.window_frame.clone().or(base.window_frame), ..base })
            }
            WindowType::WindowSpec(spec) => Ok(spec.clone()),
        }
    }
}

/// DataFusion takes `INTERVAL '30' DAY` in a frame, but not `INTERVAL 30 DAY`.
pub fn with_quoted_intervals(mut frame: ast::WindowFrame) -> ast::WindowFrame {
    for bound in [&mut frame.start_bound].into_iter().chain(&mut frame.end_bound) {
        if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) = bound
            && let ast::Expr::Interval(interval) = &mut **offset
            && let ast::Expr::Value(count) = &mut *interval.value
            && let Value::Number(digits, _) = &count.value
        {
            count.value = Value::SingleQuotedString(digits.clone());
        }
    }
    frame
}

/// Computes the window functions, with one node for those that sort alike.
pub fn windows(mut rows: LogicalPlan, outputs: &mut Outputs) -> Result<LogicalPlan> {
    let mut calls = Vec::<(Box<WindowFunction>, String)>::new();
    outputs.replace(|part| {
        let Expr::WindowFunction(call) = part else { return Ok(None) };
        let position = calls.iter().position(|(known, _)| known == call).unwrap_or_else(|| {
            calls.push((call.clone(), fresh_name("__window")));
            calls.len() - 1
        });
        Ok(Some(ident(&calls[position].1)))
    })?;
    // A longer sort can serve a shorter one that follows it.
    calls.sort_by_key(|(call, _)| Reverse(call.params.partition_by.len() + call.params.order_by.len()));
    while let Some(first) = calls.first().map(|(call, _)| call.params.clone()) {
        let alike = calls.extract_if(.., |(call, _)| {
            call.params.partition_by == first.partition_by && call.params.order_by == first.order_by
        });
        let named = alike.map(|(call, name)| Expr::WindowFunction(call).alias(name));
        rows = LogicalPlan::Window(Window::try_new(named.collect(), Arc::new(rows))?);
    }
    Ok(rows)
}
