//! The REPL, which is `phenosql` with no script. It prompts on a terminal, and otherwise runs whatever is piped in.

mod commands;
mod completion;
mod editor;
mod syntax;

use std::io::{self, BufRead};
use std::path::PathBuf;

use etcetera::BaseStrategy;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::runner::Runner;
use super::terminal::tell;
use crate::session::{Fault, Status};
use commands::Flow;
use completion::Completions;
use editor::SqlHelper;
use syntax::{is_blank, is_complete};

/// Prompts for entries until the user quits. A fault is printed, and does not end the session.
pub fn run_interactive(runner: &mut Runner) -> Result<(), Fault> {
    let terminal_fault = |error: ReadlineError| Status::Failed.because(format!("cannot use the terminal: {error}"));
    let config =
        Config::builder().completion_type(CompletionType::List).max_history_size(5000).map_err(terminal_fault)?;
    let mut editor = Editor::<SqlHelper, FileHistory>::with_config(config.build()).map_err(terminal_fault)?;
    let mut history = history_file().inspect_err(|error| tell("notice", &format!("history is not kept: {error}"))).ok();
    if let Some(file) = history.as_ref().filter(|file| file.exists()) {
        drop(editor.load_history(file));
    }
    eprintln!("phenosql {}. End a statement with a semicolon. Type .help for more.", env!("CARGO_PKG_VERSION"));
    loop {
        editor.set_helper(Some(SqlHelper::new(Completions::of(runner))));
        let entry = match editor.readline("phenosql> ") {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_fault(error)),
        };
        drop(editor.add_history_entry(entry.trim()));
        if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
            tell("notice", &format!("history is not kept: {error}"));
            history = None;
        }
        match commands::run_entry(runner, "", &entry, 1) {
            Ok(Flow::Quit) => return Ok(()),
            Ok(Flow::Continue) => {}
            Err(fault) => tell("error", &fault.message),
        }
    }
}

/// Runs each statement as it arrives, and stops at a fault, as a job does.
pub fn run_piped(runner: &mut Runner) -> Result<(), Fault> {
    let mut line = 1;
    loop {
        let entry = runner.supervisor.wait(async |_| {
            let mut input = io::stdin().lock();
            let mut entry = String::new();
            let mut line_start = 0;
            while input.read_line(&mut entry)? > 0 {
                // Comments before a command are replaced by empty lines, which keeps the line numbers right.
                if entry[line_start..].starts_with('.') && is_blank(&entry[..line_start]) {
                    return Ok("\n".repeat(entry[..line_start].lines().count()) + &entry[line_start..]);
                }
                if entry[line_start..].contains(';') && is_complete(&entry) {
                    break;
                }
                line_start = entry.len();
            }
            Ok(entry)
        })?;
        if entry.is_empty() || commands::run_entry(runner, "stdin", &entry, line)? == Flow::Quit {
            return Ok(());
        }
        line += entry.lines().count() as u64;
    }
}

/// Returns the path of the history. Only the user can open its folder, since queries hold patients' ids.
fn history_file() -> io::Result<PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let directories = etcetera::choose_base_strategy().map_err(io::Error::other)?;
    let folder = directories.state_dir().unwrap_or(directories.data_dir()).join("phenosql");
    std::fs::create_dir_all(&folder)?;
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o700))?;
    Ok(folder.join("history"))
}
