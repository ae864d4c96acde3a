//! Runs the statements of a script in order until one fails. It prints their results, and keeps what the record and
//! the report need.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use futures::TryStreamExt;

use super::dry_run::dry_run;
use super::options::CommandLine;
use super::output::{self, Style};
use super::record::RunRecord;
use super::supervisor::Supervisor;
use super::terminal::tell;
use crate::engine::{Tally, plural};
use crate::report::{self, Report, ResultRows, RowCollector, Section};
use crate::session::script::{self, Script, Statement};
use crate::session::{Fault, Session, Status, Variable};
use crate::storage;

/// The state that lasts from one statement to the next, in a script or in the REPL.
pub struct Runner<'a> {
    options: &'a CommandLine,
    record: &'a mut RunRecord,
    pub supervisor: Supervisor,
    pub style: Style,
    pub shows_time: bool,
    /// With `--report` this holds every result. Otherwise the REPL keeps the last, and a script keeps none.
    pub report: Option<Report>,
    /// The statements since the last result. The report shows them with the next result, which may depend on them.
    preceding_sql: String,
}

#[derive(Default)]
struct Outcome {
    /// How many rows the statement printed, wrote or stored.
    row_count: Option<usize>,
    /// The rows that a report may show.
    rows: Option<ResultRows>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a CommandLine, record: &'a mut RunRecord, is_interactive: bool) -> Result<Self, Fault> {
        let max_rows = std::io::stdout().is_terminal().then_some(if is_interactive { 40 } else { 120 });
        let style = Style { format: options.format, max_rows };
        let report = (options.report.is_some() || options.is_repl()).then(Report::default);
        let supervisor = Supervisor::new(options, is_interactive)?;
        Ok(Self { options, record, supervisor, style, shows_time: false, report, preceding_sql: String::new() })
    }

    pub fn run_file(&mut self, file: &Path) -> Result<(), Fault> {
        let unreadable = |error| Status::BadScript.because(format!("cannot read {}: {error}", file.display()));
        self.run_text(&file.display().to_string(), &std::fs::read_to_string(file).map_err(unreadable)?, 1)
    }

    /// Runs `text`, which begins at `first_line` of `origin`. Errors name that place, unless `origin` is empty, as it is
    /// for an entry at the prompt.
    pub fn run_text(&mut self, origin: &str, text: &str, first_line: u64) -> Result<(), Fault> {
        let locate = |line: u64, fault: Fault| match origin {
            "" => fault,
            _ => fault.within(&format!("{origin}:{line}")),
        };
        self.record.set_script(origin, text);
        let variables: Vec<_> =
            self.options.set.iter().map(|(name, value)| (name.clone(), Variable::Spelled(value.clone()))).collect();
        let Script { heading, statements } =
            script::parse(text, first_line, &variables).map_err(|(line, fault)| locate(line, fault))?;
        if let Some(report) = self.report.as_mut().filter(|report| report.title.is_empty() && !self.options.is_repl()) {
            (report.title, report.introduction) = heading.unwrap_or((origin.replace("-c", "Results"), String::new()));
        }
        for statement in &statements {
            self.run(statement).map_err(|fault| locate(statement.line, fault))?;
        }
        if self.options.check && !self.options.quiet {
            tell("notice", &format!("{origin}: found no fault in {}", plural(statements.len(), "statement")));
        }
        Ok(())
    }

    fn run(&mut self, statement: &Statement) -> Result<(), Fault> {
        let started = Instant::now();
        let outcome = self.supervise(statement.clone());
        let tally = self.supervisor.session.context().copied_config().get_extension::<Tally>().unwrap_or_default();
        let row_count = outcome.as_ref().ok().and_then(|outcome| outcome.row_count);
        self.record.add(statement, started.elapsed(), row_count, &tally.take());
        if self.shows_time {
            tell("time", &format!("{:.3} s", started.elapsed().as_secs_f64()));
        }
        let reports_every_result = self.options.report.is_some();
        match (outcome?.rows, &mut self.report) {
            (Some(rows), Some(report)) => {
                if !reports_every_result {
                    report.sections.clear();
                }
                let sql = std::mem::take(&mut self.preceding_sql) + statement.text();
                report.sections.push(Section { caption: statement.caption.clone(), sql, rows });
            }
            (None, _) if reports_every_result => {
                self.preceding_sql += &format!("{};\n\n", statement.text_with_comments())
            }
            _ => {}
        }
        Ok(())
    }

    /// Executes `statement` on the workers, or only plans it under `--check`.
    fn supervise(&mut self, statement: Statement) -> Result<Outcome, Fault> {
        let is_dry_run = self.options.check;
        let style = self.style;
        let keeps_rows = self.report.is_some();
        self.supervisor.supervise(async move |session| {
            let outcome = match is_dry_run {
                true => dry_run(session, &statement).await.map(|()| Outcome::default()),
                false => execute(session, &statement, style, keeps_rows).await,
            };
            session.explaining(&statement, outcome).await
        })
    }

    /// Returns the section for the last result, if results are kept.
    pub fn last_section(&self) -> Option<&Section> {
        self.report.as_ref()?.sections.last()
    }

    pub fn write_report(&mut self, file: &Path, report: Report) -> Result<(), Fault> {
        let html = self.supervisor.supervise(async move |session| Ok(report.html(session.context()).await?))?;
        storage::write_file(file, html.as_bytes())
            .map_err(|error| Fault::from(error).within(&format!("cannot write {}", file.display())))
    }
}

/// Runs `statement` and prints its result. With `keeps_rows`, the outcome has the rows for a report.
async fn execute(session: &Session, statement: &Statement, style: Style, keeps_rows: bool) -> Result<Outcome> {
    let plan = session.plan(statement).await?;
    let frame = session.start(plan.clone()).await?;
    match plan {
        LogicalPlan::Copy(_) | LogicalPlan::Dml(_) => {
            // The result of a write is the number of rows that it wrote.
            let batches = frame.collect().await?;
            let counts = batches.iter().filter_map(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
            Ok(Outcome { row_count: Some(counts.flatten().flatten().sum::<u64>() as usize), rows: None })
        }
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(created)) => {
            let table = session.context().table(created.name).await?;
            let row_count = Some(table.clone().count().await?);
            let mut collector = RowCollector::new(table.schema().inner());
            // Predictions are only ever drawn, so a table of them can be shown without being selected.
            if !keeps_rows || !report::is_prediction(&collector.rows()?.kept) {
                return Ok(Outcome { row_count, rows: None });
            }
            table.execute_stream().await?.map_ok(|batch| collector.push(&batch)).try_collect::<()>().await?;
            Ok(Outcome { row_count, rows: Some(collector.rows()?) })
        }
        _ if frame.schema().fields().is_empty() => frame.collect().await.map(|_| Outcome::default()),
        _ => {
            let batches = frame.execute_stream().await?;
            let mut collector = keeps_rows.then(|| RowCollector::new(&batches.schema()));
            let row_count = output::print(batches, style, collector.as_mut()).await?;
            Ok(Outcome { row_count, rows: collector.map(|collector| collector.rows()).transpose()? })
        }
    }
}
