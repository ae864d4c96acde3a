//! The `phenosql` command: its flags, its REPL, and the printing of results.
//!
//! [`runner::Runner`] takes each statement of a script or of the REPL, and [`supervisor::Supervisor`] runs it in the session.

mod dry_run;
mod help;
mod notebook;
mod options;
mod output;
mod preview;
mod record;
mod repl;
mod runner;
mod supervisor;
mod terminal;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use clap::Parser;

use crate::session::{Fault, Rewriter, STACK_BYTES, Status};
pub use options::size;
use options::{Action, CommandLine};
use record::RunRecord;
use runner::Runner;

/// Runs the command with `arguments`, of which the first is its name, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>, rewriter: Option<Rewriter>) -> u8 {
    let options = match CommandLine::try_parse_from(arguments) {
        Ok(options) => CommandLine { rewriter: rewriter.map(Arc::new), ..options },
        Err(message) => {
            drop(message.print());
            return message.exit_code() as u8;
        }
    };
    Fault::hush_panics();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run_recorded(&options));
    let outcome = thread.map_err(Fault::from).and_then(|thread| thread.join().unwrap_or_else(|_| Err(Fault::panic())));
    match outcome {
        Ok(()) => 0,
        Err(fault) => {
            terminal::tell("error", &fault.message);
            fault.status.code()
        }
    }
}

/// Runs the command, and keeps the record that `--record` asks for, whether or not it succeeds.
fn run_recorded(options: &CommandLine) -> Result<(), Fault> {
    options.require_distinct_files()?;
    let mut record = RunRecord::begin(options)?;
    let outcome = run(options, &mut record);
    let saved = record.end(outcome.as_ref().err());
    outcome.and(saved)
}

fn run(options: &CommandLine, record: &mut RunRecord) -> Result<(), Fault> {
    let is_interactive = options.is_repl() && io::stdin().is_terminal();
    let mut runner = Runner::new(options, record, is_interactive)?;
    match (&options.command, &options.action) {
        (Some(sql), None) => runner.run_text("-c", sql, 1)?,
        (None, Some(Action::Run { file })) => runner.run_file(file)?,
        (None, Some(Action::Reference)) => {
            output::print_line(&runner.supervisor.wait(async |_| help::reference().await)?)?
        }
        (None, None) if is_interactive => repl::run_interactive(&mut runner)?,
        (None, None) => repl::run_piped(&mut runner)?,
        (Some(_), Some(_)) => return Err(Status::BadScript.because("give either -c \"SQL\" or run FILE; see --help")),
    }
    match options.report.as_ref().zip(runner.report.take()) {
        Some((file, report)) if !options.check => runner.write_report(file, report),
        _ => Ok(()),
    }
}
