//! The flags of the command line. The doc comments on [`CommandLine`] and its fields are the text of `--help`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};
use datafusion::prelude::SessionContext;

use super::output::Format;
use crate::session::{Fault, Rewriter, Status};

/// Temporal studies of health records in SQL.
///
/// With no script, it is a REPL. Results go to standard output. Notices and errors go to standard error. The exit code is 2 for a bad script, 3 for
/// bad data, 4 when memory or disk runs out, and 1 for any other failure.
#[derive(Parser)]
#[command(
    version,
    override_usage = "phenosql [OPTIONS]\n       phenosql -c <SQL> [OPTIONS]\n       phenosql run <FILE> [OPTIONS]"
)]
pub struct CommandLine {
    /// Run these statements, separated by semicolons
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Option<String>,

    #[command(subcommand)]
    pub action: Option<Action>,

    /// Give $NAME a value. It is a number or a boolean if it is spelled as one, and otherwise text
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = parse_variable)]
    pub set: Vec<(String, String)>,

    /// How to print results
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = Format::Table)]
    pub format: Format,

    /// Threads to work on [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub threads: Option<usize>,

    /// Spill or stop rather than hold more than this, such as 500M or 2G [default: 70% of the memory there is]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<usize>,

    /// Plan every statement, and report the first fault, without running or writing anything
    #[arg(long, global = true)]
    pub check: bool,

    /// Keep a JSON record of the run in this file: versions, settings, counts of rows and times
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "check")]
    pub record: Option<PathBuf>,

    /// Save the results as one HTML page, with drawings of those that can be drawn
    #[arg(long, global = true, value_name = "FILE")]
    pub report: Option<PathBuf>,

    /// Print no notices or progress
    #[arg(short, long, global = true)]
    pub quiet: bool,

    // This is not a flag. `phenosql-cluster` sets it, to send each plan to the cluster.
    #[arg(skip)]
    pub rewriter: Option<Arc<Rewriter>>,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run the statements of a file, stopping at the first that fails
    Run { file: PathBuf },
    /// Print the reference to all functions, as Markdown
    Reference,
}

impl CommandLine {
    pub fn is_repl(&self) -> bool {
        self.command.is_none() && self.action.is_none()
    }

    /// Refuses a command line on which one output would overwrite the script or the other output.
    pub fn require_distinct_files(&self) -> Result<(), Fault> {
        let script = if let Some(Action::Run { file }) = &self.action { Some(file) } else { None };
        let files = [script, self.record.as_ref(), self.report.as_ref()].into_iter().flatten();
        let files: Vec<_> =
            files.filter_map(|file| file.canonicalize().or_else(|_| std::path::absolute(file)).ok()).collect();
        match (1..files.len()).find(|&index| files[..index].contains(&files[index])) {
            Some(repeated) => Err(Status::BadScript.because(format!(
                "the script, --record and --report need a file each, but two are {}",
                files[repeated].display()
            ))),
            None => Ok(()),
        }
    }
}

fn parse_variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    if name.is_empty() || !name.chars().all(crate::session::variables::is_name_part) {
        return Err("a name has only letters, digits and underscores".into());
    }
    Ok((name.to_owned(), value.to_owned()))
}

/// Parses a size such as `500M` or `2GB` into bytes.
pub fn size(text: &str) -> Result<usize, String> {
    let text = text.to_uppercase();
    SessionContext::parse_capacity_limit("--memory-limit", text.trim_end_matches('B'))
        .map_err(|_| "write it as 500M or 2G".into())
}
