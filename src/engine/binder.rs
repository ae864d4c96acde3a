//! Matches the arguments of a call in SQL to a function's parameters.

use std::time::SystemTime;

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, TableFactor, TableFunctionArgs,
};

use super::call::Call;
use super::lookup;
use super::moving_constants::{evaluate, is_moving};
use super::{Arguments, Function, Kind, Parameter, Result, fail, nearest};
use crate::dialect::table;

pub fn bind(
    function: &'static Function,
    given: Vec<FunctionArg>,
    context: &mut dyn RelationPlannerContext,
) -> Result<Call> {
    let (mut constants, mut relations) = (Arguments::default(), Vec::new());
    for (parameter, argument) in function.parameters.iter().zip(arrange(function, given)?) {
        let is_null = matches!(&argument, Some(ast::Expr::Value(value)) if value.value == ast::Value::Null);
        match (argument, parameter.kind.shape()) {
            (None, _) if parameter.required => {
                fail!("`{}` is missing: give {}, as in {}", parameter.name, parameter.kind, usage(function))
            }
            (None, _) => parameter.bind(None, &mut constants)?,
            (Some(_), Some(_)) if is_null && !parameter.required => {}
            (Some(argument), Some(shape)) => relations.push((parameter, shape, argument)),
            (Some(argument), None) => {
                let (expr, value) = constant(parameter, argument, context)?;
                parameter.bind(Some(&value), &mut constants)?;
                constants.moving.extend(is_moving(&expr).then_some((parameter.name, expr)));
            }
        }
    }
    let inputs = relations.into_iter().map(|(parameter, shape, argument)| {
        Ok((parameter.name, shape.select(parameter.name, relation(parameter, argument, &constants, context)?)?))
    });
    let inputs = inputs.collect::<Result<_>>()?;
    Call::new(function, constants, inputs, None)
}

/// The argument for each parameter, if one is given.
fn arrange(function: &Function, given: Vec<FunctionArg>) -> Result<Vec<Option<ast::Expr>>> {
    let parameters = function.parameters;
    let mut slots = vec![None; parameters.len()];
    let mut after_named = false;
    for (position, argument) in given.into_iter().enumerate() {
        let (slot, argument) = match argument {
            FunctionArg::Named { name, arg, .. }
            | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, .. } => {
                after_named = true;
                (slot_named(function, &name.value.to_lowercase())?, arg)
            }
            FunctionArg::ExprNamed { name, .. } => fail!("{name} is not an argument's name; use {}", usage(function)),
            FunctionArg::Unnamed(arg) if after_named => fail!("{arg} follows a named argument, so it needs a name too"),
            FunctionArg::Unnamed(arg) if parameters.get(position).is_some_and(|own| own.positional) => (position, arg),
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
    if let Some(slot) = names().position(|own| own == name) {
        return Ok(slot);
    }
    match nearest(name, names()) {
        Some(nearest) => fail!("there is no argument `{name}`; did you mean `{nearest}`?"),
        None => fail!("there is no argument `{name}`; use {}", usage(function)),
    }
}

fn usage(function: &Function) -> String {
    let parameters = function.parameters.iter().map(|parameter| match parameter.default {
        Some(default) => format!("{} => {default}", parameter.name),
        None if parameter.required => parameter.name.to_owned(),
        None => format!("{} => NULL", parameter.name),
    });
    format!("{}({})", function.name, parameters.collect::<Vec<_>>().join(", "))
}

/// As it is written, and its value now.
fn constant(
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

fn relation(
    parameter: &Parameter,
    argument: ast::Expr,
    constants: &Arguments,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let takes_tables = matches!(parameter.kind, Kind::Relation(_));
    let factor = match argument {
        ast::Expr::Nested(inner) => return relation(parameter, *inner, constants, context),
        ast::Expr::Identifier(name) if takes_tables => return named(vec![name].into(), context),
        ast::Expr::CompoundIdentifier(parts) if takes_tables => return named(parts.into(), context),
        ast::Expr::Subquery(subquery) if takes_tables => {
            TableFactor::Derived { lateral: false, subquery, alias: None, sample: None }
        }
        ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) if takes_tables => {
            table(name, Some(TableFunctionArgs { args: list.args, settings: None }))
        }
        other => {
            let (_, value) = constant(parameter, other, context)?;
            let Some(path) = value.try_as_str().flatten() else {
                fail!("`{}` must be {}, not {value}", parameter.name, parameter.kind)
            };
            let open = if let Kind::Path(_, open) = parameter.kind { open } else { lookup::ANY_FILES };
            return lookup::files(open, path, constants, context);
        }
    };
    Ok(context.plan(factor)?)
}

/// DataFusion finds tables before it plans, and does not look among a function's arguments. So a name that is not a
/// CTE, or a table used elsewhere in the query, is looked up now.
fn named(name: ObjectName, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let reference = context.object_name_to_table_reference(name.clone())?;
    context.plan(table(name, None)).or_else(|_| lookup::table(reference, context))
}
