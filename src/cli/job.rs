//! Runs a script from its first statement to its last, or to its first fault.

use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;

use super::options::{self, Options};
use super::output::{self, Format};
use super::record::Record;
use super::rehearse::rehearse;
use super::script::{self, Statement};
use super::shell::Shell;
use super::{Fault, Status, tell};
use crate::engine::{Tally, plural};

pub fn run(options: &Options) -> Result<(), Fault> {
    let mut record = Record::begin(options)?;
    let outcome = run_recording(options, &mut record);
    let saved = record.end(outcome.as_ref().err());
    outcome.and(saved)
}

fn run_recording(options: &Options, record: &mut Record) -> Result<(), Fault> {
    let (origin, text) = match (&options.command, &options.job) {
        (Some(sql), None) => ("-c".to_owned(), sql.clone()),
        (None, Some(options::Job::Run { file })) => {
            let unreadable = |error| Status::BadScript.because(format!("cannot read {}: {error}", file.display()));
            (file.display().to_string(), std::fs::read_to_string(file).map_err(unreadable)?)
        }
        _ => return Err(Status::BadScript.because("give either -c \"SQL\" or run FILE; see --help")),
    };
    record.set_script(&origin, &text);
    let statements = script::parse(&origin, &text, &options.set)?;
    let mut shell = Shell::new(options)?;
    let tally = shell.context.copied_config().get_extension::<Tally>().unwrap_or_default();
    for statement in &statements {
        let (started, own, check, format) = (Instant::now(), statement.clone(), options.check, options.format);
        let rows = shell.supervise(async move |context| match check {
            true => rehearse(context, own).await.map(|()| None),
            false => execute(context, own, format).await,
        });
        record.add(statement, started.elapsed(), rows.as_ref().ok().copied().flatten(), &tally.take());
        rows.map_err(|fault| fault.within(&format!("{origin}:{}", statement.line)))?;
    }
    if options.check && !options.quiet {
        tell("notice", &format!("{origin}: found no fault in {}", plural(statements.len(), "statement")));
    }
    Ok(())
}

/// Returns how many rows it printed, wrote or stored.
async fn execute(context: &SessionContext, statement: Statement, format: Format) -> Result<Option<usize>> {
    let plan = statement.plan(&context.state()).await?;
    let frame = context.execute_logical_plan(plan.clone()).await?;
    match plan {
        LogicalPlan::Copy(_) | LogicalPlan::Dml(_) => {
            let batches = frame.collect().await?;
            let counts = batches.iter().filter_map(|own| own.columns().first()?.as_primitive_opt::<UInt64Type>());
            Ok(Some(counts.flatten().flatten().sum::<u64>() as usize))
        }
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(created)) => {
            context.table(created.name).await?.count().await.map(Some)
        }
        _ if frame.schema().fields().is_empty() => frame.collect().await.map(|_| None),
        _ => output::print(frame.execute_stream().await?, format).await,
    }
}
