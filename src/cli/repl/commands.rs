//! Runs one entry of the REPL, which is either SQL or a command that begins with a dot.

use std::path::Path;

use clap::ValueEnum;

use super::syntax::is_exit_word;
use crate::cli::help;
use crate::cli::output::{self, Format};
use crate::cli::preview::type_name;
use crate::cli::runner::Runner;
use crate::engine::{nearest, tables};
use crate::report::Report;
use crate::session::{Fault, Session, Status};

/// The name, argument and description of each command.
pub const COMMANDS: [(&str, &str, &str); 9] = [
    (".help", "[FUNCTION]", "This list, or a function's arguments, columns and an example"),
    (".tables", "", "The tables and views"),
    (".schema", "[TABLE]", "The columns of a table or a 'path', or of every table"),
    (".read", "FILE", "Run a script"),
    (".report", "FILE", "Save the last result as a page, drawn if it can be"),
    (".format", "table|csv|json", "How results print"),
    (".rows", "N", "The most rows that a table shows"),
    (".timer", "on|off", "Show how long each statement takes"),
    (".quit", "", "Leave, as Ctrl-D does. Ctrl-C stops the running statement."),
];

#[derive(PartialEq, Eq)]
pub enum Flow {
    Continue,
    Quit,
}

/// Runs `entry`, which begins at line `line` of `origin`.
pub fn run_entry(runner: &mut Runner, origin: &str, entry: &str, line: u64) -> Result<Flow, Fault> {
    if is_exit_word(entry) {
        return Ok(Flow::Quit);
    }
    if !entry.trim_start().starts_with('.') {
        return runner.run_text(origin, entry, line).map(|()| Flow::Continue);
    }
    let entry = entry.trim().trim_end_matches(';');
    let (command, argument) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
    let command = command.to_lowercase();
    let argument = argument.trim();
    let unquoted = argument.trim_matches(['\'', '"']);
    match (command.as_str(), argument.to_lowercase().as_str()) {
        (".quit" | ".exit" | ".q", _) => return Ok(Flow::Quit),
        (".help", "") => output::print_line(&help::overview(&COMMANDS))?,
        (".help", name) => {
            let name = name.trim_end_matches(['(', ')']).to_owned();
            output::print_line(
                &runner.supervisor.supervise(async move |session| help::on(&name, session.context()).await)?,
            )?;
        }
        (".tables", "") | (".schema", _) => {
            let with_columns = command == ".schema";
            let table_name = argument.to_owned();
            output::print_line(
                &runner
                    .supervisor
                    .supervise(async move |session| list_tables(session, &table_name, with_columns).await)?,
            )?;
        }
        (".read", file) if !file.is_empty() => runner.run_file(Path::new(unquoted))?,
        (".report", file) if !file.is_empty() => {
            let last = runner.last_section().cloned();
            let last = last.ok_or_else(|| Status::BadScript.because("there is no result yet to report"))?;
            runner.write_report(
                Path::new(unquoted),
                Report { title: "Result".into(), sections: vec![last], ..Report::default() },
            )?;
        }
        (".format" | ".mode", name) if let Ok(format) = Format::from_str(name, true) => runner.style.format = format,
        (".rows", count) if let Ok(count @ 1..) = count.parse() => runner.style.max_rows = Some(count),
        (".timer", "on" | "off") => runner.shows_time = argument.eq_ignore_ascii_case("on"),
        (".timer", "") => runner.shows_time ^= true,
        (name, _) => {
            let usage = COMMANDS.iter().find(|(known, ..)| *known == name);
            let suggestion = nearest(name, COMMANDS.iter().map(|(known, ..)| *known));
            return Err(Status::BadScript.because(match (usage, suggestion) {
                (Some((name, argument, _)), _) => format!("use {name} {argument}"),
                (None, Some(meant)) => format!("there is no command {name}; did you mean {meant}?"),
                (None, None) => format!("there is no command {name}; .help lists them"),
            }));
        }
    }
    Ok(Flow::Continue)
}

/// Lists the table `table_name`, or every table if that is empty.
async fn list_tables(session: &Session, table_name: &str, with_columns: bool) -> Result<String, Fault> {
    let schemas = match table_name {
        "" => tables(session.context()).await?.into_iter().map(|(name, table)| (name, table.schema())).collect(),
        _ => vec![(
            table_name.to_owned(),
            session.sql(&format!("SELECT * FROM {table_name}")).await?.schema().inner().clone(),
        )],
    };
    let lines = schemas.iter().map(|(name, schema)| {
        let columns =
            schema.fields().iter().map(|field| format!("\n  {} {}", field.name(), type_name(field.data_type())));
        name.clone() + &columns.filter(|_| with_columns).collect::<String>()
    });
    Ok(if schemas.is_empty() { "There are no tables yet.".into() } else { lines.collect::<Vec<_>>().join("\n") })
}
