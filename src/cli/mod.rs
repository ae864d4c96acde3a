//! Runs statements from the command line or from a file.

mod options;
mod output;
mod script;

use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, bail};
use phenosql::datafusion::error::DataFusionError;
use phenosql::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use phenosql::datafusion::logical_expr::LogicalPlan;
use phenosql::datafusion::prelude::{SessionConfig, SessionContext};
use phenosql::datafusion::sql::parser::Statement;

pub use options::Options;

pub fn run(options: &Options) -> Result<()> {
    let (origin, text) = match (&options.command, &options.job) {
        (Some(sql), None) => ("-c".to_owned(), sql.clone()),
        (None, Some(options::Job::Run { file })) => {
            let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
            (file.display().to_string(), text)
        }
        _ => bail!("give either -c \"SQL\" or run FILE; see --help"),
    };
    let statements = script::parse(&text, &options.set).map_err(|(line, error)| anyhow!("{origin}:{line}: {error}"))?;
    let config = SessionConfig::new();
    let threads = options.threads.unwrap_or(config.target_partitions());
    let context = session(options, config.with_target_partitions(threads))?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    for (line, statement) in statements {
        match runtime.block_on(execute(&context, statement, options)) {
            // Nobody is reading results any more, but the statements to come may still have files to write.
            Err(DataFusionError::IoError(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
            Err(error) => bail!("{origin}:{line}: {}", describe(&error)),
            Ok(()) => {}
        }
    }
    Ok(())
}

pub fn tell(level: &str, message: &str) {
    // There is nowhere left to report a failure to write here.
    drop(writeln!(io::stderr(), "{level}: {message}"));
}

fn session(options: &Options, config: SessionConfig) -> Result<SessionContext> {
    // A job may write to a folder and then read it, so listings are never cached.
    let mut runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
    if let Some(bytes) = options.memory_limit {
        runtime = runtime.with_memory_limit(bytes, 1.0);
    }
    let context = phenosql::session_with(config, runtime.build_arc()?);
    if options.quiet {
        phenosql::on_notice(&context, |_| {});
    }
    Ok(context)
}

async fn execute(context: &SessionContext, statement: Statement, options: &Options) -> Result<(), DataFusionError> {
    let plan = context.state().statement_to_plan(statement).await?;
    let is_query = !matches!(plan, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
    let frame = context.execute_logical_plan(plan).await?;
    if is_query && !frame.schema().fields().is_empty() {
        output::print(frame.execute_stream().await?, options.format).await
    } else {
        frame.collect().await.map(drop)
    }
}

/// The cause alone, without the names of the planner stages that it passed through.
fn describe(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
        other => other.strip_backtrace(),
    }
}
