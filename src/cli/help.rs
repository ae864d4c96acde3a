//! `.help`, and the reference page.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::fitted::type_name;
use super::rehearse::rehearse;
use super::{Fault, Status};
use crate::engine::{Call, nearest};
use crate::functions::manual::{self, Entry};
use crate::session::diagnosis::function_names;
use crate::session::{Session, script};
use crate::sources::Rehearsal;

const WIDTH: usize = 100;

pub fn overview(commands: &[(&str, &str, &str)]) -> String {
    let mut text = String::new();
    for (name, argument, purpose) in commands {
        text += &format!("{:24} {purpose}\n", format!("{name} {argument}"));
    }
    for family in manual::entries().chunk_by(|a, b| a.family == b.family) {
        let names: Vec<_> = family.iter().map(|own| own.name).collect();
        text += &format!("\n{}\n{}", family[0].family, wrapped(&names.join(", "), "  ", "  "));
    }
    text
}

/// For one of ours, or of DataFusion's.
pub async fn on(name: &str, context: &SessionContext) -> Result<String, Fault> {
    let Some(entry) = manual::find(name) else { return on_another(name, context) };
    let mut text = wrapped(&entry.usage(), "", "    ") + "\n";
    for paragraph in entry.about.split("\n\n") {
        text += "\n";
        for item in paragraph.split("\n- ").map(|own| own.trim_start_matches("- ")) {
            text += &(wrapped(&plain(item), "", if paragraph.starts_with("- ") { "    " } else { "" }) + "\n");
        }
    }
    text += "\nArguments\n";
    let width = entry.arguments.iter().map(|own| own.name.len()).max().unwrap_or(0);
    for argument in &entry.arguments {
        let default = argument.default.as_ref().map(|own| format!("; default {own}"));
        let need = default.unwrap_or(if argument.required { String::new() } else { "; optional".into() });
        let line = format!("{}{need}. {}", argument.expectation, plain(argument.meaning));
        text += &(wrapped(&line, &format!("  {:width$}  ", argument.name), &" ".repeat(width + 4)) + "\n");
    }
    if let Some(columns) = columns(entry).await? {
        text += &format!("\nReturns\n{}\n", wrapped(&columns, "  ", "  "));
    }
    let example: Vec<_> = entry.whole_example().lines().map(|line| format!("  {line}")).collect();
    Ok(format!("{text}\nExample\n{}", example.join("\n")))
}

fn on_another(name: &str, context: &SessionContext) -> Result<String, Fault> {
    let state = context.state();
    let scalar = state.scalar_functions().get(name).and_then(|own| own.documentation());
    let aggregate = state.aggregate_functions().get(name).and_then(|own| own.documentation());
    match scalar.or(aggregate).or(state.window_functions().get(name).and_then(|own| own.documentation())) {
        Some(own) => Ok(format!("{}\n\n{}", own.syntax_example, wrapped(&plain(&own.description), "", ""))),
        None => {
            Err(Status::BadScript.because(match nearest(name, function_names(context).iter().map(String::as_str)) {
                Some(meant) if meant != name => format!("there is no function {name}; did you mean {meant}?"),
                _ => format!("there is no help on {name}; .help lists our functions"),
            }))
        }
    }
}

/// All of `docs/functions.md`.
pub async fn reference() -> Result<String, Fault> {
    let mut page = manual::preface().to_owned();
    for family in manual::entries().chunk_by(|a, b| a.family == b.family) {
        page += &format!("\n## {}\n", family[0].family);
        for entry in family {
            page += &format!(
                "\n### `{}`\n\n```text\n{}\n```\n\n{}\n",
                entry.name,
                wrapped_to(WIDTH, &entry.usage(), "", "    "),
                entry.about
            );
            let explained = entry.arguments.iter().filter(|own| !own.meaning.is_empty());
            let rows: String = explained.map(|own| format!("| `{}` | {} |\n", own.name, own.meaning)).collect();
            if !rows.is_empty() {
                page += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
            }
            if let Some(columns) = columns(entry).await? {
                page += &format!("\nReturns `{columns}`.\n");
            }
            page += &format!("\n```sql\n{}\n```\n", entry.example);
        }
    }
    Ok(page.trim_end().to_owned())
}

/// As planning the example gives them. `None` for a reader, whose columns are its file's.
async fn columns(entry: &Entry) -> Result<Option<String>, Fault> {
    if entry.returns.is_some() || entry.name.starts_with("read_") {
        return Ok(entry.returns.as_ref().map(type_name));
    }
    let config = SessionConfig::new().with_extension(Arc::new(Rehearsal::default()));
    let (session, mut found) = (Session::with_config(config, Arc::default()), None);
    for statement in script::parse(&entry.whole_example(), 1, &[]).map_err(|(_, fault)| fault)?.statements {
        session.plan(&statement).await?.apply(|node| {
            if let Some(call) = Call::of(node).filter(|own| own.function.name == entry.name) {
                let fields =
                    call.schema.fields().iter().map(|own| format!("{} {}", own.name(), type_name(own.data_type())));
                found = Some(fields.collect::<Vec<_>>().join(", "));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        rehearse(&session, &statement).await?;
    }
    Ok(found)
}

/// Without Markdown's marks and the targets of its links.
fn plain(markdown: &str) -> String {
    let mut parts = markdown.split("](");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text.rfind('[').map(|at| text.remove(at));
        text += part.split_once(')').map_or(part, |(_, rest)| rest);
    }
    text.replace('`', "").replace("**", "")
}

fn wrapped(text: &str, first_indent: &str, indent: &str) -> String {
    let width = console::Term::stdout().size_checked().map_or(WIDTH, |(_, columns)| WIDTH.min(columns.into()));
    wrapped_to(width, text, first_indent, indent)
}

fn wrapped_to(width: usize, text: &str, first_indent: &str, indent: &str) -> String {
    let (mut lines, mut is_fresh) = (vec![first_indent.to_owned()], true);
    for word in text.replace(" => ", "\0=>\0").split_whitespace() {
        match lines.last_mut().filter(|line| is_fresh || line.chars().count() + word.chars().count() < width) {
            Some(line) => line.extend([if is_fresh { "" } else { " " }, word]),
            None => lines.push(format!("{indent}{word}")),
        }
        is_fresh = false;
    }
    lines.join("\n").replace('\0', " ")
}
