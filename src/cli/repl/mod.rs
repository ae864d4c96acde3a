//! `phenosql` with no script: a prompt on a terminal, or else whatever is piped in.

mod commands;
mod completion;
mod editor;

use std::io::{self, BufRead};
use std::path::PathBuf;

use etcetera::BaseStrategy;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::job::Runner;
use super::terminal::tell;
use super::{Fault, Status};
use commands::Flow;
use completion::Names;
use editor::{Assistant, is_blank, is_complete};

/// Goes on after a fault.
pub fn converse(runner: &mut Runner) -> Result<(), Fault> {
    let broken = |error: ReadlineError| Status::Failed.because(format!("cannot use the terminal: {error}"));
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(5000).map_err(broken)?;
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config.build()).map_err(broken)?;
    let mut history = history_file().inspect_err(|error| tell("notice", &format!("history is not kept: {error}"))).ok();
    if let Some(file) = history.as_ref().filter(|own| own.exists()) {
        drop(editor.load_history(file));
    }
    eprintln!("phenosql {}. End a statement with a semicolon. Type .help for more.", env!("CARGO_PKG_VERSION"));
    loop {
        editor.set_helper(Some(Assistant::new(Names::of(runner))));
        let entry = match editor.readline("phenosql> ") {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(broken(error)),
        };
        drop(editor.add_history_entry(entry.trim()));
        if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
            tell("notice", &format!("history is not kept: {error}"));
            history = None;
        }
        match commands::obey(runner, "", &entry, 1) {
            Ok(Flow::Quit) => return Ok(()),
            Ok(Flow::Continue) => {}
            Err(fault) => tell("error", &fault.message),
        }
    }
}

/// Runs each statement as it arrives, and stops at a fault, as a job does.
pub fn read_piped(runner: &mut Runner) -> Result<(), Fault> {
    let mut line = 1;
    loop {
        let entry = runner.shell.wait(async |_| {
            let (mut input, mut entry) = (io::stdin().lock(), String::new());
            let mut start = 0;
            while input.read_line(&mut entry)? > 0 {
                // A command may follow comments, which belong to no statement then.
                if entry[start..].starts_with('.') && is_blank(&entry[..start]) {
                    return Ok("\n".repeat(entry[..start].lines().count()) + &entry[start..]);
                }
                if entry[start..].contains(';') && is_complete(&entry) {
                    break;
                }
                start = entry.len();
            }
            Ok(entry)
        })?;
        if entry.is_empty() || commands::obey(runner, "stdin", &entry, line)? == Flow::Quit {
            return Ok(());
        }
        line += entry.lines().count() as u64;
    }
}

/// In a folder that the user alone can open, since queries hold patients' ids.
fn history_file() -> io::Result<PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let places = etcetera::choose_base_strategy().map_err(io::Error::other)?;
    let folder = places.state_dir().unwrap_or(places.data_dir()).join("phenosql");
    std::fs::create_dir_all(&folder)?;
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o700))?;
    Ok(folder.join("history"))
}
