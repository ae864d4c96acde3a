//! Matches the arguments of a call in SQL to a function's parameters.

use std::time::SystemTime;

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, TableFactor, TableFunctionArgs,
};

use super::arguments::Arguments;
use super::call::Call;
use super::declaration::{Function, Kind, Parameter};
use super::failure::{Result, fail};
use super::lookup::{self, Opener};
use super::time_dependent::{evaluate, is_time_dependent};
use super::wording::nearest;
use crate::dialect::table;

/// Checks a call's arguments, plans those that are relations, and returns the call's logical node.
pub fn bind(
    function: &'static Function,
    arguments: Vec<FunctionArg>,
    default_opener: Opener,
    context: &mut dyn RelationPlannerContext,
) -> Result<Call> {
    let mut constants = Arguments::default();
    let mut relations = Vec::new();
    for (parameter, argument) in function.parameters.iter().zip(in_parameter_order(function, arguments)?) {
        let is_null = matches!(&argument, Some(ast::Expr::Value(value)) if value.value == ast::Value::Null);
        match (argument, parameter.kind.shape()) {
            (None, _) if parameter.required => {
                fail!("`{}` is missing: give {}, as in {}", parameter.name, parameter.kind, usage(function))
            }
            (None, _) => parameter.bind(None, &mut constants)?,
            (Some(_), Some(_)) if is_null && !parameter.required => {}
            (Some(argument), Some(shape)) => relations.push((parameter, shape, argument)),
            (Some(argument), None) => {
                let (expr, value) = plan_constant(parameter, argument, context)?;
                parameter.bind(Some(&value), &mut constants)?;
                if is_time_dependent(&expr) {
                    constants.time_dependent.push((parameter.name, expr));
                }
            }
        }
    }
    // The relations come last, since the constants may say how a path is to be read.
    let mut inputs = Vec::new();
    for (parameter, shape, argument) in relations {
        let plan = plan_relation(parameter, argument, &constants, default_opener, context)?;
        inputs.push((parameter.name, shape.select(parameter.name, plan)?));
    }
    Call::new(function, constants, inputs, None)
}

/// Sorts positional and named arguments into one slot for each parameter. A slot is `None` if it has no argument.
fn in_parameter_order(function: &Function, arguments: Vec<FunctionArg>) -> Result<Vec<Option<ast::Expr>>> {
    let parameters = function.parameters;
    let mut slots = vec![None; parameters.len()];
    let mut after_named = false;
    for (position, argument) in arguments.into_iter().enumerate() {
        let (slot, argument) = match argument {
            FunctionArg::Named { name, arg, .. }
            | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, .. } => {
                after_named = true;
                (slot_named(function, &name.value.to_lowercase())?, arg)
            }
            FunctionArg::ExprNamed { name, .. } => fail!("{name} is not an argument's name; use {}", usage(function)),
            FunctionArg::Unnamed(arg) if after_named => fail!("{arg} follows a named argument, so it needs a name too"),
            FunctionArg::Unnamed(arg) if parameters.get(position).is_some_and(|parameter| parameter.positional) => {
                (position, arg)
            }
            FunctionArg::Unnamed(arg) => {
                fail!("too many arguments without a name, from {arg} on; use {}", usage(function))
            }
        };
        let name = parameters[slot].name;
        let FunctionArgExpr::Expr(argument) = argument else {
            fail!("`{name}` must be {}, not {argument}", parameters[slot].kind)
        };
        if slots[slot].replace(argument).is_some() {
            fail!("`{name}` is given twice; remove one");
        }
    }
    Ok(slots)
}

fn slot_named(function: &Function, name: &str) -> Result<usize> {
    let names = || function.parameters.iter().map(|parameter| parameter.name);
    if let Some(slot) = names().position(|declared| declared == name) {
        return Ok(slot);
    }
    match nearest(name, names()) {
        Some(nearest) => fail!("there is no argument `{name}`; did you mean `{nearest}`?"),
        None => fail!("there is no argument `{name}`; use {}", usage(function)),
    }
}

/// The function's signature, for an error message.
fn usage(function: &Function) -> String {
    let parameters = function.parameters.iter().map(|parameter| match parameter.default {
        Some(default) => format!("{} => {default}", parameter.name),
        None if parameter.required => parameter.name.to_owned(),
        None => format!("{} => NULL", parameter.name),
    });
    format!("{}({})", function.name, parameters.collect::<Vec<_>>().join(", "))
}

/// Returns a constant argument's expression and its present value.
fn plan_constant(
    parameter: &Parameter,
    argument: ast::Expr,
    context: &mut dyn RelationPlannerContext,
) -> Result<(Expr, ScalarValue)> {
    let text = argument.to_string();
    let planned = context.sql_to_expr(argument, &DFSchema::empty()).ok();
    match planned.and_then(|expr| Some((expr.clone(), evaluate(expr, SystemTime::now().into())?))) {
        Some(constant) => Ok(constant),
        None => fail!("`{}` must be {}, and {text} is not a constant of that kind", parameter.name, parameter.kind),
    }
}

/// Plans a relation argument, which is a table's name, a subquery, a call of a table function or a path.
fn plan_relation(
    parameter: &Parameter,
    argument: ast::Expr,
    constants: &Arguments,
    default_opener: Opener,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let takes_tables = matches!(parameter.kind, Kind::Relation(_));
    let factor = match argument {
        ast::Expr::Nested(inner) => return plan_relation(parameter, *inner, constants, default_opener, context),
        ast::Expr::Identifier(name) if takes_tables => return plan_named_table(vec![name].into(), context),
        ast::Expr::CompoundIdentifier(parts) if takes_tables => return plan_named_table(parts.into(), context),
        ast::Expr::Subquery(subquery) if takes_tables => {
            TableFactor::Derived { lateral: false, subquery, alias: None, sample: None }
        }
        ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) if takes_tables => {
            table(name, Some(TableFunctionArgs { args: list.args, settings: None }))
        }
        other => {
            let (_, value) = plan_constant(parameter, other, context)?;
            let Some(path) = value.try_as_str().flatten() else {
                fail!("`{}` must be {}, not {value}", parameter.name, parameter.kind)
            };
            let open = if let Kind::Path(_, open) = parameter.kind { open } else { default_opener };
            return lookup::scan_files(open, path, constants, context);
        }
    };
    Ok(context.plan(factor)?)
}

/// DataFusion finds tables before it plans, and does not look among a function's arguments. So a name that is not a
/// CTE, or a table used elsewhere in the query, is looked up now.
fn plan_named_table(name: ObjectName, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let reference = context.object_name_to_table_reference(name.clone())?;
    context.plan(table(name, None)).or_else(|_| lookup::scan_table(reference, context))
}
