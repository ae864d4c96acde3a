//! The `phenosql` command.

mod diagnosis;
mod fault;
mod fitted;
mod help;
mod job;
mod options;
mod output;
mod record;
mod rehearse;
mod repl;
mod script;
mod shell;
mod terminal;
mod variables;

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use clap::Parser;

use fault::{Fault, Status};
use job::Runner;
use options::{Job, Options};
use record::Record;

/// Planning recurses once for each operator of an expression and each step of a query.
const STACK_BYTES: usize = 256 << 20;

/// Runs the command with `arguments`, of which the first is its name, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let options = match Options::try_parse_from(arguments) {
        Ok(options) => options,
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
