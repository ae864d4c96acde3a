//! Expressions, one operation at a time.
//!
//! The operands are bound first. DataFusion then plans the operation alone, on stand-ins for them, and
//! [`settle`] gives it the right types.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{DFSchema, DataFusionError, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, Ident, Value, VisitMut, VisitorMut};

use super::binder::{Binder, argument_number};
use super::scope::Scope;
use crate::dialect::kernels::AS_DOUBLE;
use crate::dialect::plans::replace;
use crate::dialect::types::{Kind, decimal_constant, settle};

/// A double holds any number of this many digits well enough to give them back.
const DOUBLE_DIGITS: usize = 15;

/// How much of an expression an error quotes.
const QUOTED_CHARACTERS: usize = 100;

impl Binder<'_> {
    pub(super) fn value(&mut self, sql: &ast::Expr, scope: &Scope) -> Result<Expr> {
        self.expression(sql, scope).map(Expr::unalias)
    }

    /// Binds an expression, and gives it the name that DataFusion would give it in a select list.
    #[recursive::recursive]
    pub(super) fn expression(&mut self, sql: &ast::Expr, scope: &Scope) -> Result<Expr> {
        match sql {
            ast::Expr::Nested(inner) => self.expression(inner, scope),
            ast::Expr::Identifier(name)
                if let Some(bound) = argument_number(name).and_then(|position| self.macro_arguments.get(position)) =>
            {
                Ok(bound.clone())
            }
            ast::Expr::Identifier(name) if !name.value.starts_with('@') => {
                self.column(std::slice::from_ref(name), scope)
            }
            ast::Expr::CompoundIdentifier(parts) => self.column(parts, scope),
            ast::Expr::Identifier(_) => self.host.sql_to_expr(sql.clone(), scope.schema()),
            ast::Expr::Value(_) => self.constant(sql),
            ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } if is_short_number(expr) => self.constant(sql),
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                self.operation(sql, with_whole_root(root, access_chain), scope)
            }
            ast::Expr::Function(call) => self.call(sql, call, scope),
            _ => match self.special_operation(sql, scope)? {
                Some(named) => Ok(named),
                None => self.operation(sql, sql.clone(), scope),
            },
        }
    }

    fn constant(&mut self, sql: &ast::Expr) -> Result<Expr> {
        let constant = self.host.sql_to_expr(sql.clone(), &DFSchema::empty()).map_err(|error| explained(error, sql))?;
        Ok(match sql {
            ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. })
                if digits.len() > DOUBLE_DIGITS
                    && constant.as_literal().is_some_and(|number| number.data_type().is_floating())
                    && let Some(exact) = decimal_constant(digits) =>
            {
                AS_DOUBLE.call([exact.expr]).alias(constant.schema_name().to_string())
            }
            _ => constant,
        })
    }

    /// Binds `node`, which is `sql` or another way to write it.
    pub(super) fn operation(&mut self, sql: &ast::Expr, node: ast::Expr, scope: &Scope) -> Result<Expr> {
        let operation = self.unsettled(sql, node, scope, |_| {})?;
        operation.settled(sql, scope, |expr| settle(expr, scope.schema()))
    }

    /// `restore` puts back any part of the node that was taken out so as not to be bound as an operand.
    pub(super) fn unsettled(
        &mut self,
        sql: &ast::Expr,
        mut node: ast::Expr,
        scope: &Scope,
        restore: impl FnOnce(&mut ast::Expr),
    ) -> Result<Operation> {
        let mut visitor = Operands { binder: self, scope, is_inside: false, found: Vec::new() };
        if let ControlFlow::Break(error) = node.visit(&mut visitor) {
            return Err(error);
        }
        let operands = visitor.found;
        restore(&mut node);
        let fields = operands.iter().map(|operand| (None, Arc::clone(&operand.field))).collect();
        let stand_ins = DFSchema::new_with_metadata(fields, Default::default())?;
        let planned = self.host.sql_to_expr(node, &stand_ins).map_err(|error| misused(error, sql, &operands))?;
        let name = planned.qualified_name().1.replace('\0', "");
        let expr = replace(planned.unalias_nested().data, |part| {
            let operand = part.try_as_col().and_then(|column| stand_ins.maybe_index_of_column(column));
            Ok(operand.map(|position| operands[position].value.clone()))
        })?;
        Ok(Operation { expr, name, operands })
    }
}

/// An operation as DataFusion has planned it, with the real operands put back in place of their stand-ins.
pub struct Operation {
    pub expr: Expr,
    name: String,
    operands: Vec<Operand>,
}

impl Operation {
    pub fn settled(self, sql: &ast::Expr, scope: &Scope, settle: impl FnOnce(Expr) -> Result<Expr>) -> Result<Expr> {
        let settled = settle(self.expr).map_err(|error| misused(error, sql, &self.operands))?;
        settled.get_type(scope.schema()).map_err(|error| misused(error, sql, &self.operands))?;
        Ok(settled.alias(self.name))
    }
}

struct Operand {
    sql: ast::Expr,
    value: Expr,
    /// The field of the column that stands in for the operand, under the operand's name.
    field: Arc<Field>,
}

/// Binds the direct operands of a node, and leaves a stand-in for each. Plain constants stay, since some functions
/// need to see them.
struct Operands<'a, 'b> {
    binder: &'a mut Binder<'b>,
    scope: &'a Scope,
    is_inside: bool,
    found: Vec<Operand>,
}

impl Operands<'_, '_> {
    fn replace(&mut self, sql: &mut ast::Expr) -> Result<()> {
        let named = self.binder.expression(sql, self.scope)?;
        let mut name = named.schema_name().to_string();
        let value = named.unalias();
        // Two operands can have one name, as `x` and `CAST(x AS DATE)` do.
        while self.found.iter().any(|operand| *operand.field.name() == name && operand.value != value) {
            name.push('\0');
        }
        let sql = std::mem::replace(sql, ast::Expr::Identifier(Ident::with_quote('"', &name)));
        if !self.found.iter().any(|operand| *operand.field.name() == name) {
            let field = Arc::new(Field::new(name, value.get_type(self.scope.schema())?, true));
            self.found.push(Operand { sql, value, field });
        }
        Ok(())
    }
}

impl VisitorMut for Operands<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, sql: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        let stays = match sql {
            ast::Expr::Value(constant) => !matches!(constant.value, Value::Number(..)) || is_short_number(sql),
            // The name in `STRUCT(x AS name)` stays, and its value is visited next.
            _ => matches!(sql, ast::Expr::Named { .. }),
        };
        match std::mem::replace(&mut self.is_inside, true) && !stays {
            true => self.replace(sql).map_or_else(ControlFlow::Break, ControlFlow::Continue),
            false => ControlFlow::Continue(()),
        }
    }
}

fn is_short_number(sql: &ast::Expr) -> bool {
    matches!(sql, ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. })
        if digits.len() <= DOUBLE_DIGITS || digits.parse::<u64>().is_ok())
}

/// The parser takes the `t` of `t.x[1]` for its root. This makes the root `t.x`, and later fields' names constants.
fn with_whole_root(root: &ast::Expr, chain: &[AccessExpr]) -> ast::Expr {
    let mut root = root.clone();
    let mut access_chain = Vec::new();
    if let ast::Expr::Identifier(first) = root {
        root = ast::Expr::CompoundIdentifier(vec![first]);
    }
    for access in chain {
        match (access, &mut root) {
            (AccessExpr::Dot(ast::Expr::Identifier(part)), ast::Expr::CompoundIdentifier(parts))
                if access_chain.is_empty() =>
            {
                parts.push(part.clone())
            }
            (AccessExpr::Dot(ast::Expr::Identifier(field)), _) => {
                access_chain.push(AccessExpr::Dot(ast::Expr::value(Value::SingleQuotedString(field.value.clone()))))
            }
            _ => access_chain.push(access.clone()),
        }
    }
    ast::Expr::CompoundFieldAccess { root: Box::new(root), access_chain }
}

/// The start of `sql`, for an error.
pub fn quoted(sql: &impl ToString) -> String {
    console::truncate_str(&sql.to_string(), QUOTED_CHARACTERS, "…").into_owned()
}

/// Says which expression an error is about.
pub fn explained(error: DataFusionError, sql: &ast::Expr) -> DataFusionError {
    match error.find_root() {
        // DataFusion's message is a dump of the syntax tree.
        DataFusionError::NotImplemented(message) if message.contains('{') => {
            plan_datafusion_err!("{} is not supported", quoted(sql))
        }
        DataFusionError::Plan(message) if message.starts_with("Invalid function") => error,
        cause => plan_datafusion_err!("{}: {}", quoted(sql), cause.message()),
    }
}

/// As [`explained`]. Where DataFusion would list its signatures, this says what each operand is instead.
fn misused(error: DataFusionError, sql: &ast::Expr, operands: &[Operand]) -> DataFusionError {
    let message = error.find_root().message().into_owned();
    let markers = ["Candidate functions", "Cannot coerce", "Cannot infer common", "Cannot get result type"];
    if !markers.iter().any(|marker| message.contains(marker)) {
        return explained(error, sql);
    }
    let kinds =
        operands.iter().map(|operand| format!("{} is {}", quoted(&operand.sql), Kind::of(operand.field.data_type())));
    let kinds = kinds.collect::<Vec<_>>().join(", and ");
    let advice = match operands.iter().find(|operand| Kind::of(operand.field.data_type()) == Kind::Text) {
        Some(text) => format!(
            "if it holds numbers write CAST({} AS DOUBLE), which names any cell that is not one",
            quoted(&text.sql)
        ),
        None => "check the number of arguments, and CAST any that is of another type".into(),
    };
    let kinds = if operands.is_empty() { kinds } else { format!(": {kinds}") };
    plan_datafusion_err!("{} cannot take these values{kinds}; {advice}", quoted(sql))
}
