//! The text of the REPL's `.help` and of `phenosql reference`, both made from the [manual].

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::dry_run::dry_run;
use super::preview::type_name;
use crate::engine::{Call, nearest};
use crate::functions::manual::{self, ARGUMENT_TABLE_HEADER, Entry, Returns};
use crate::session::diagnosis::function_names;
use crate::session::{Fault, Session, Status, script};
use crate::sources::DryRunOutputs;

/// The longest line, in characters.
const WIDTH: usize = 100;

/// Lists the REPL's commands, each given as its name, argument and purpose, and then our functions by topic.
pub fn overview(commands: &[(&str, &str, &str)]) -> String {
    let mut text = String::new();
    for (name, argument, purpose) in commands {
        text += &format!("{:24} {purpose}\n", format!("{name} {argument}"));
    }
    for topic in manual::topics() {
        let names: Vec<_> = topic.entries.iter().map(|entry| entry.name).collect();
        text += &format!("\n{}\n{}", topic.title, wrap_to_terminal(&names.join(", "), "  ", "  "));
    }
    text
}

/// Gives the help on one function, which may be ours or DataFusion's.
pub async fn on(name: &str, context: &SessionContext) -> Result<String, Fault> {
    let Some(entry) = manual::find(name) else { return on_datafusion_function(name, context) };
    let mut text = wrap_to_terminal(&entry.usage(), "", "    ") + "\n";
    for paragraph in entry.description.split("\n\n") {
        text += "\n";
        // A list's items are told apart by a hanging indent.
        let indent = if paragraph.starts_with("- ") { "    " } else { "" };
        for item in paragraph.trim_start_matches("- ").split("\n- ") {
            text += &(wrap_to_terminal(&strip_markdown(item), "", indent) + "\n");
        }
    }
    text += &format!("\nArguments\n{}", argument_list(entry));
    if let Some(returned) = return_description(entry).await? {
        text += &format!("\nReturns\n{}\n", wrap_to_terminal(&returned, "  ", "  "));
    }
    let example = format!("{}\n\n{}", entry.runnable_example(), entry.example_output());
    let lines: Vec<_> = example.lines().map(|line| format!("  {line}").trim_end().to_owned()).collect();
    Ok(format!("{text}\nExample\n{}", lines.join("\n")))
}

/// Gives each argument's accepted values and default on one line, and its meaning below them.
fn argument_list(entry: &Entry) -> String {
    let name_width = entry.arguments.iter().map(|argument| argument.name.len()).max().unwrap_or(0);
    let indent = " ".repeat(name_width + 4);
    let mut text = String::new();
    for argument in &entry.arguments {
        let accepted = match &argument.default {
            Some(default) => format!("{}; default {default}", argument.expectation),
            None if argument.required => argument.expectation.clone(),
            None => format!("{}; optional", argument.expectation),
        };
        let meaning = strip_markdown(entry.meaning(argument.name).unwrap_or_default());
        text += &(wrap_to_terminal(&accepted, &format!("  {:name_width$}  ", argument.name), &indent) + "\n");
        text += &(wrap_to_terminal(&meaning, &indent, &indent) + "\n");
    }
    text
}

fn on_datafusion_function(name: &str, context: &SessionContext) -> Result<String, Fault> {
    let state = context.state();
    let scalar = state.scalar_functions().get(name).and_then(|function| function.documentation());
    let aggregate = state.aggregate_functions().get(name).and_then(|function| function.documentation());
    let window = state.window_functions().get(name).and_then(|function| function.documentation());
    if let Some(documentation) = scalar.or(aggregate).or(window) {
        let description = wrap_to_terminal(&strip_markdown(&documentation.description), "", "");
        return Ok(format!("{}\n\n{description}", documentation.syntax_example));
    }
    Err(Status::BadScript.because(match nearest(name, function_names(context).iter().map(String::as_str)) {
        Some(suggestion) if suggestion != name => format!("there is no function {name}; did you mean {suggestion}?"),
        _ => format!("there is no help on {name}; .help lists our functions"),
    }))
}

/// The index and every page of the reference, as Markdown. Usage lines and returned columns come from the declarations.
pub async fn reference() -> Result<String, Fault> {
    let mut text = manual::INDEX.to_owned();
    for topic in manual::topics() {
        text += &format!("\n{}", topic.introduction);
        for entry in &topic.entries {
            let usage = wrap(WIDTH, &entry.usage(), "", "    ");
            text += &format!("\n## `{}`\n\n```text\n{usage}\n```\n\n{}\n", entry.name, entry.description);
            text += &format!("\n{ARGUMENT_TABLE_HEADER}{}\n", entry.argument_rows);
            if let Some(returned) = return_description(entry).await? {
                text += &format!("\nReturns `{returned}`.\n");
            }
            text += &format!("\n{}\n", entry.example_section);
        }
    }
    Ok(text.trim_end().to_owned())
}

/// The type or the columns that a function returns, unless they depend on a file.
async fn return_description(entry: &Entry) -> Result<Option<String>, Fault> {
    match &entry.returns {
        Returns::Value(data_type) => Ok(Some(type_name(data_type))),
        Returns::Table => columns_in_example(entry).await,
        Returns::ColumnsOfFile => Ok(None),
    }
}

/// A table function's columns depend on its arguments, so they are found by planning its example without running it.
async fn columns_in_example(entry: &Entry) -> Result<Option<String>, Fault> {
    let config = SessionConfig::new().with_extension(Arc::new(DryRunOutputs::default()));
    let session = Session::with_config(config, Arc::default());
    let mut columns = None;
    for statement in script::parse(&entry.runnable_example(), 1, &[]).map_err(|(_, fault)| fault)?.statements {
        session.plan(&statement).await?.apply(|node| {
            if let Some(call) = Call::of(node).filter(|call| call.function.name == entry.name) {
                let fields = call.schema.fields().iter();
                let described = fields.map(|field| format!("{} {}", field.name(), type_name(field.data_type())));
                columns = Some(described.collect::<Vec<_>>().join(", "));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        dry_run(&session, &statement).await?;
    }
    Ok(columns)
}

/// Removes backticks and bold marks, and replaces each link with its text.
fn strip_markdown(markdown: &str) -> String {
    let mut parts = markdown.split("](");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some(link_start) = text.rfind('[') {
            text.remove(link_start);
        }
        text += part.split_once(')').map_or(part, |(_target, rest)| rest);
    }
    text.replace('`', "").replace("**", "")
}

fn wrap_to_terminal(text: &str, first_indent: &str, indent: &str) -> String {
    let width = console::Term::stdout().size_checked().map_or(WIDTH, |(_, columns)| WIDTH.min(columns.into()));
    wrap(width, text, first_indent, indent)
}

/// Breaks text into lines at its spaces, but keeps each `name => value` on one line.
fn wrap(width: usize, text: &str, first_indent: &str, indent: &str) -> String {
    let mut lines = Vec::new();
    let mut line = first_indent.to_owned();
    // NUL stands in for a space that must not break.
    for (position, word) in text.replace(" => ", "\0=>\0").split_whitespace().enumerate() {
        if position > 0 {
            if line.chars().count() + word.chars().count() < width {
                line.push(' ');
            } else {
                lines.push(std::mem::replace(&mut line, indent.to_owned()));
            }
        }
        line += word;
    }
    lines.push(line);
    lines.join("\n").replace('\0', " ")
}
