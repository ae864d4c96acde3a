//! Runs a script from its first statement to its last, or to its first fault.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use futures::TryStreamExt;

use super::options::Options;
use super::output::{self, Keeper, Style};
use super::record::Record;
use super::rehearse::rehearse;
use super::shell::Shell;
use super::terminal::tell;
use super::{Fault, Status};
use crate::engine::{Tally, plural};
use crate::report::{self, Report, Rows, Section};
use crate::session::script::{self, Script, Statement};
use crate::session::{Session, Variable};
use crate::storage;

pub struct Runner<'a> {
    options: &'a Options,
    record: &'a mut Record,
    pub shell: Shell,
    pub style: Style,
    pub shows_time: bool,
    /// Of every result for `--report`, or else of the last, if results are kept at all.
    pub report: Option<Report>,
    /// The statements since the last result, which a reader needs to follow the next.
    steps: String,
}

/// How many rows a statement printed, wrote or stored, and those that a report may show.
#[derive(Default)]
struct Outcome(Option<usize>, Option<Rows>);

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options, record: &'a mut Record, is_interactive: bool) -> Result<Self, Fault> {
        let most_rows = std::io::stdout().is_terminal().then_some(if is_interactive { 40 } else { 120 });
        let style = Style { format: options.format, most_rows };
        let report = (options.report.is_some() || options.is_repl()).then(Report::default);
        let shell = Shell::new(options, is_interactive)?;
        Ok(Self { options, record, shell, style, shows_time: false, report, steps: String::new() })
    }

    pub fn run_file(&mut self, file: &Path) -> Result<(), Fault> {
        let unreadable = |error| Status::BadScript.because(format!("cannot read {}: {error}", file.display()));
        self.run_text(&file.display().to_string(), &std::fs::read_to_string(file).map_err(unreadable)?, 1)
    }

    /// `text` begins at that line of `origin`, which is empty for what was just typed.
    pub fn run_text(&mut self, origin: &str, text: &str, first_line: u64) -> Result<(), Fault> {
        let at = |line: u64, fault: Fault| match origin {
            "" => fault,
            _ => fault.within(&format!("{origin}:{line}")),
        };
        self.record.set_script(origin, text);
        let variables: Vec<_> =
            self.options.set.iter().map(|(name, value)| (name.clone(), Variable::Spelled(value.clone()))).collect();
        let Script { heading, statements } =
            script::parse(text, first_line, &variables).map_err(|(line, own)| at(line, own))?;
        if let Some(report) = self.report.as_mut().filter(|own| own.title.is_empty() && !self.options.is_repl()) {
            (report.title, report.introduction) = heading.unwrap_or((origin.replace("-c", "Results"), String::new()));
        }
        for statement in &statements {
            self.run(statement).map_err(|fault| at(statement.line, fault))?;
        }
        if self.options.check && !self.options.quiet {
            tell("notice", &format!("{origin}: found no fault in {}", plural(statements.len(), "statement")));
        }
        Ok(())
    }

    fn run(&mut self, statement: &Statement) -> Result<(), Fault> {
        let (started, own, check, style) = (Instant::now(), statement.clone(), self.options.check, self.style);
        let (keeps, keeps_all) = (self.report.is_some(), self.options.report.is_some());
        let outcome = self.shell.supervise(async move |session| {
            let outcome = match check {
                true => rehearse(session, &own).await.map(|()| Outcome::default()),
                false => execute(session, &own, style, keeps).await,
            };
            session.explaining(&own, outcome).await
        });
        let tally = self.shell.session.context().copied_config().get_extension::<Tally>().unwrap_or_default();
        self.record.add(statement, started.elapsed(), outcome.as_ref().ok().and_then(|own| own.0), &tally.take());
        if self.shows_time {
            tell("time", &format!("{:.3} s", started.elapsed().as_secs_f64()));
        }
        match (outcome?.1, &mut self.report) {
            (Some(rows), Some(report)) => {
                let sql = std::mem::take(&mut self.steps) + statement.text();
                report.sections.truncate(if keeps_all { usize::MAX } else { 0 });
                report.sections.push(Section { caption: statement.caption.clone(), sql, rows });
            }
            (None, _) if keeps_all => self.steps += &format!("{};\n\n", statement.text_with_comments()),
            _ => {}
        }
        Ok(())
    }

    pub fn write_report(&mut self, file: &Path, report: Report) -> Result<(), Fault> {
        let html = self.shell.supervise(async move |session| Ok(report.html(session.context()).await?))?;
        storage::write_file(file, html.as_bytes())
            .map_err(|error| Fault::from(error).within(&format!("cannot write {}", file.display())))
    }
}

async fn execute(session: &Session, statement: &Statement, style: Style, keeps: bool) -> Result<Outcome> {
    let plan = session.plan(statement).await?;
    let frame = session.start(plan.clone()).await?;
    match plan {
        LogicalPlan::Copy(_) | LogicalPlan::Dml(_) => {
            let batches = frame.collect().await?;
            let counts = batches.iter().filter_map(|own| own.columns().first()?.as_primitive_opt::<UInt64Type>());
            Ok(Outcome(Some(counts.flatten().flatten().sum::<u64>() as usize), None))
        }
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(created)) => {
            let table = session.context().table(created.name).await?;
            let (mut keeper, count) = (Keeper::new(table.schema().inner()), table.clone().count().await?);
            // Predictions are only ever drawn, so a table of them can be shown without being selected.
            if !keeps || !report::is_prediction(&keeper.rows()?.kept) {
                return Ok(Outcome(Some(count), None));
            }
            table.execute_stream().await?.map_ok(|batch| keeper.push(&batch)).try_collect::<()>().await?;
            Ok(Outcome(Some(count), Some(keeper.rows()?)))
        }
        _ if frame.schema().fields().is_empty() => frame.collect().await.map(|_| Outcome::default()),
        _ => {
            let batches = frame.execute_stream().await?;
            let mut keeper = keeps.then(|| Keeper::new(&batches.schema()));
            let count = output::print(batches, style, keeper.as_mut()).await?;
            Ok(Outcome(count, keeper.map(|own| own.rows()).transpose()?))
        }
    }
}
