//! The `phenosql` command.

mod fitted;
mod help;
mod job;
mod notebook;
mod options;
mod output;
mod record;
mod rehearse;
mod repl;
mod shell;
mod terminal;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use clap::Parser;

use crate::session::{Fault, Rewriter, STACK_BYTES, Status};
use job::Runner;
pub use options::size;
use options::{Job, Options};
use record::Record;

/// Runs the command with `arguments`, of which the first is its name, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>, rewriter: Option<Rewriter>) -> u8 {
    let options = match Options::try_parse_from(arguments) {
        Ok(options) => Options { rewriter: rewriter.map(Arc::new), ..options },
        Err(message) => {
            drop(message.print());
            return message.exit_code() as u8;
        }
    };
    Fault::hush_panics();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run_recorded(&options));
    let outcome = thread.map_err(Fault::from).and_then(|own| own.join().unwrap_or_else(|_| Err(Fault::panic())));
    outcome.map_or_else(
        |fault| {
            terminal::tell("error", &fault.message);
            fault.status.code()
        },
        |()| 0,
    )
}

fn run_recorded(options: &Options) -> Result<(), Fault> {
    options.require_distinct_files()?;
    let mut record = Record::begin(options)?;
    let outcome = run(options, &mut record);
    let saved = record.end(outcome.as_ref().err());
    outcome.and(saved)
}

fn run(options: &Options, record: &mut Record) -> Result<(), Fault> {
    let is_interactive = options.is_repl() && io::stdin().is_terminal();
    let mut runner = Runner::new(options, record, is_interactive)?;
    match (&options.command, &options.job) {
        (Some(sql), None) => runner.run_text("-c", sql, 1)?,
        (None, Some(Job::Run { file })) => runner.run_file(file)?,
        (None, Some(Job::Reference)) => output::say(&runner.shell.wait(async |_| help::reference().await)?)?,
        (None, None) if is_interactive => repl::converse(&mut runner)?,
        (None, None) => repl::read_piped(&mut runner)?,
        (Some(_), Some(_)) => return Err(Status::BadScript.because("give either -c \"SQL\" or run FILE; see --help")),
    }
    match options.report.as_ref().zip(runner.report.take()) {
        Some((file, report)) if !options.check => runner.write_report(file, report),
        _ => Ok(()),
    }
}
