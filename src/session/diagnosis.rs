//! Finds the place in a statement that an error is about, and the name that may have been meant.

use std::collections::HashSet;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use super::Fault;
use super::script::Statement;
use crate::dialect::{ASOF_ADVICE, macro_names};
use crate::engine::{nearest, tables};
use crate::functions::manual;

/// Of a line, on each side of the place.
const CONTEXT: usize = 50;

pub async fn explain(error: DataFusionError, statement: &Statement, context: &SessionContext) -> Fault {
    let column = missing_column(&error);
    let fault = Fault::from(error);
    let between = |start: &str, end: &str| Some(fault.message.split_once(start)?.1.split_once(end)?.0.to_owned());
    let unknown = if let Some((name, columns)) = column {
        Some(("column", name, columns))
    } else if let Some(name) = between("Invalid function '", "'").or(between("table function '", "'")) {
        Some(("function", name, function_names(context)))
    } else if let Some(name) = between("table '", "' not found").or(between(": table ", " not found")) {
        let names = tables(context).await.unwrap_or_default().into_iter().map(|(name, _)| name).collect();
        Some(("table", name.rsplit('.').next().unwrap_or_default().to_owned(), names))
    } else {
        None
    };
    let Some((kind, name, known)) = unknown else {
        let function = fault.message.split(':').next().map(String::from);
        let words = [between("no argument `", "`"), between("`", "`").map(|own| own + " =>"), function];
        let place = words.into_iter().flatten().find_map(|word| statement.find(&word));
        return pointing(fault, statement, place);
    };
    let advice = match nearest(&name, known.iter().map(String::as_str)) {
        Some(meant) if kind == "function" && meant == name => {
            " that can stand here; a table function goes in FROM, and any other in an expression".into()
        }
        Some(meant) => format!("; did you mean {meant}?"),
        None if kind == "column" && (1..=30).contains(&known.len()) => format!(", only {}", known.join(", ")),
        None if kind == "table" => "; a path goes in single quotes".into(),
        None => String::new(),
    };
    pointing(fault.status.because(format!("there is no {kind} {name}{advice}")), statement, statement.find(&name))
}

/// The parser gives the place in its message.
pub fn of_syntax(error: DataFusionError, statement: &Statement) -> Fault {
    let fault = Fault::from(error);
    if let Some(place) = statement.find("asof") {
        return pointing(fault.status.because(ASOF_ADVICE), statement, Some(place));
    }
    let place = fault.message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    match place {
        Some((message, at)) => pointing(fault.status.because(message), statement, statement.token_at(at)),
        None => fault,
    }
}

pub fn function_names(context: &SessionContext) -> Vec<String> {
    let state = context.state();
    let others = state.scalar_functions().keys().chain(state.aggregate_functions().keys());
    let others = others.chain(state.window_functions().keys()).chain(state.table_functions().keys()).cloned();
    manual::names().chain(macro_names()).map(String::from).chain(others.filter(|name| !name.starts_with('_'))).collect()
}

fn missing_column(error: &DataFusionError) -> Option<(String, Vec<String>)> {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = &**cause else { return None };
    // If the name is there, it is its table that is wrong.
    let qualifies = valid_fields.iter().any(|own| own.name == field.name);
    let spell = |own: &datafusion::common::Column| if qualifies { own.flat_name() } else { own.name.clone() };
    let mut seen = HashSet::new();
    Some((spell(field), valid_fields.iter().map(spell).filter(|own| seen.insert(own.clone())).collect()))
}

fn pointing(fault: Fault, statement: &Statement, place: Option<Span>) -> Fault {
    let Some((Span { start, end }, text)) = place.and_then(|own| Some((own, statement.source_line(own.start.line)?)))
    else {
        return fault;
    };
    let at = start.column as usize - 1;
    let length = if end.line == start.line { (end.column - start.column) as usize } else { 1 }.clamp(1, CONTEXT);
    let shown = text.chars().skip(at.saturating_sub(CONTEXT)).take(at.min(CONTEXT) + CONTEXT);
    let shown: Vec<_> = shown.map(|own| if own.is_control() { ' ' } else { own }).collect();
    let indent = console::measure_text_width(&shown.iter().take(at.min(CONTEXT)).collect::<String>());
    let (number, shown) = (start.line.to_string(), shown.into_iter().collect::<String>());
    let (gutter, marks) = (" ".repeat(number.len()), " ".repeat(indent) + &"^".repeat(length));
    Fault { message: format!("{}\n  {number} | {}\n  {gutter} | {marks}", fault.message, shown.trim_end()), ..fault }
}
