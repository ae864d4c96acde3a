//! The `phenosql` command.

mod fault;
mod job;
mod options;
mod output;
mod record;
mod rehearse;
mod script;
mod shell;
mod variables;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

use fault::{Fault, Status};
use options::Options;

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
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || job::run(&options));
    let outcome = thread.map_err(Fault::from).and_then(|own| own.join().unwrap_or_else(|_| Err(Fault::panic())));
    outcome.map_or_else(
        |fault| {
            tell("error", &fault.message);
            fault.status.code()
        },
        |()| 0,
    )
}

fn tell(level: &str, message: &str) {
    // There is nowhere left to report a failure to write here.
    drop(writeln!(io::stderr(), "{level}: {message}"));
}
