//! Finds the place in a statement that an error is about, and the name that may have been meant.

use std::collections::HashSet;

use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use super::fault::Fault;
use super::statement::Statement;
use crate::dialect::{ASOF_ADVICE, macro_names};
use crate::engine::{nearest, tables};
use crate::functions::manual;

/// How many characters of a line are shown on each side of the place.
const CONTEXT_CHARS: usize = 50;
const MAX_LISTED_COLUMNS: usize = 30;

#[derive(Clone, Copy)]
enum NameKind {
    Column,
    Function,
    Table,
}

/// A name that the statement uses and the session does not have.
struct UnknownName {
    kind: NameKind,
    name: String,
    /// The names of that kind that do exist.
    known: Vec<String>,
}

impl UnknownName {
    /// Says that the name does not exist, and what to write instead if that can be guessed.
    fn message(&self) -> String {
        let Self { kind, name, known } = self;
        let advice = match (kind, nearest(name, known.iter().map(String::as_str))) {
            (NameKind::Function, Some(meant)) if meant == name.as_str() => {
                " that can stand here; a table function goes in FROM, and any other in an expression".into()
            }
            (_, Some(meant)) => format!("; did you mean {meant}?"),
            (NameKind::Column, None) if (1..=MAX_LISTED_COLUMNS).contains(&known.len()) => {
                format!(", only {}", known.join(", "))
            }
            (NameKind::Table, None) => "; a path goes in single quotes".into(),
            (NameKind::Column | NameKind::Function, None) => String::new(),
        };
        let noun = match kind {
            NameKind::Column => "column",
            NameKind::Function => "function",
            NameKind::Table => "table",
        };
        format!("there is no {noun} {name}{advice}")
    }
}

/// Turns an error from planning or running `statement` into a fault that points at its place, if that can be found.
pub async fn explain(error: DataFusionError, statement: &Statement, context: &SessionContext) -> Fault {
    let column = unknown_column(&error);
    let fault = Fault::from(error);
    let unknown = match column {
        Some(column) => Some(column),
        None => unknown_function_or_table(&fault.message, context).await,
    };
    let Some(unknown) = unknown else {
        let place = place_of_argument_or_function(&fault.message, statement);
        return pointing_at(fault, statement, place);
    };
    pointing_at(fault.status.because(unknown.message()), statement, statement.find(&unknown.name))
}

/// As [`explain`], for an error from the parser, which gives the place at the end of its message.
pub fn explain_syntax(error: DataFusionError, statement: &Statement) -> Fault {
    let fault = Fault::from(error);
    if let Some(place) = statement.find("asof") {
        return pointing_at(fault.status.because(ASOF_ADVICE), statement, Some(place));
    }
    let place = fault.message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    match place {
        Some((message, start)) => pointing_at(fault.status.because(message), statement, statement.token_at(start)),
        None => fault,
    }
}

/// The names of all the functions and macros that a user may call.
pub fn function_names(context: &SessionContext) -> Vec<String> {
    let state = context.state();
    let registered = (state.scalar_functions().keys())
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys())
        .chain(state.table_functions().keys());
    let public = registered.filter(|name| !name.starts_with('_')).cloned();
    manual::names().chain(macro_names()).map(String::from).chain(public).collect()
}

fn unknown_column(error: &DataFusionError) -> Option<UnknownName> {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = &**cause else { return None };
    // If a column of that name exists, it is the table that is wrong, so the names are shown with their tables.
    let shows_tables = valid_fields.iter().any(|column| column.name == field.name);
    let spell = |column: &Column| if shows_tables { column.flat_name() } else { column.name.clone() };
    let mut seen = HashSet::new();
    let known = valid_fields.iter().map(spell).filter(|name| seen.insert(name.clone())).collect();
    Some(UnknownName { kind: NameKind::Column, name: spell(field), known })
}

/// DataFusion has no error type for these, so the name is taken from the message. It is used only to give advice.
async fn unknown_function_or_table(message: &str, context: &SessionContext) -> Option<UnknownName> {
    if let Some(name) = between(message, "Invalid function '", "'").or(between(message, "table function '", "'")) {
        return Some(UnknownName { kind: NameKind::Function, name: name.to_owned(), known: function_names(context) });
    }
    let qualified_name = between(message, "table '", "' not found").or(between(message, ": table ", " not found"))?;
    let name = qualified_name.rsplit('.').next().unwrap_or_default().to_owned();
    let known = tables(context).await.unwrap_or_default().into_iter().map(|(name, _)| name).collect();
    Some(UnknownName { kind: NameKind::Table, name, known })
}

/// Our functions' messages begin with the function's name, and put an argument's name in backticks.
fn place_of_argument_or_function(message: &str, statement: &Statement) -> Option<Span> {
    let unknown_argument = || statement.find(between(message, "no argument `", "`")?);
    let named_argument = || statement.find(&format!("{} =>", between(message, "`", "`")?));
    let function = || statement.find(message.split(':').next()?);
    unknown_argument().or_else(named_argument).or_else(function)
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Adds the line of `place` to the fault's message, with carets beneath the place.
fn pointing_at(fault: Fault, statement: &Statement, place: Option<Span>) -> Fault {
    let Some(Span { start, end }) = place else { return fault };
    let Some(line) = statement.source_line(start.line) else { return fault };
    let column = start.column as usize - 1;
    let chars_before = column.min(CONTEXT_CHARS);
    let excerpt: String = (line.chars().skip(column - chars_before).take(chars_before + CONTEXT_CHARS))
        .map(|character| if character.is_control() { ' ' } else { character })
        .collect();
    let indent = console::measure_text_width(&excerpt.chars().take(chars_before).collect::<String>());
    let length = if end.line == start.line { (end.column - start.column) as usize } else { 1 };
    let carets = " ".repeat(indent) + &"^".repeat(length.clamp(1, CONTEXT_CHARS));
    let line_number = start.line.to_string();
    let gutter = " ".repeat(line_number.len());
    let message = format!("{}\n  {line_number} | {}\n  {gutter} | {carets}", fault.message, excerpt.trim_end());
    Fault { message, ..fault }
}
