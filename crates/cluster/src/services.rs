//! Starts Ballista's scheduler or one of its executors, with phenosql's functions registered.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::default_session_builder;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::{store, task, writers};

/// Runs the scheduler until it is stopped. It gives up on an executor that is silent for `timeout_seconds`.
pub fn scheduler(listen: SocketAddr, timeout_seconds: u64) -> Result<(), Box<dyn Error>> {
    let config = SchedulerConfig {
        bind_host: listen.ip().to_string(),
        external_host: listen.ip().to_string(),
        bind_port: listen.port(),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: timeout_seconds,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: timeout_seconds,
        override_session_builder: Some(Arc::new(|config| session_state(config, Arc::default()))),
        ..SchedulerConfig::default()
    };
    Ok(task::runtime()?.block_on(async {
        start_server(BallistaCluster::new_from_config(&config).await?, listen, Arc::new(config)).await
    })?)
}

/// Runs an executor until it is stopped. It runs up to `slots` tasks at once.
pub fn executor(
    listen: SocketAddr,
    scheduler: &str,
    slots: Option<usize>,
    memory_limit: Option<usize>,
) -> Result<(), Box<dyn Error>> {
    let (host, port) = scheduler.rsplit_once(':').ok_or("write --scheduler as HOST:PORT")?;
    if listen.ip().is_unspecified() {
        return Err("--listen needs this machine's own address, since the others are told it".into());
    }
    // The folder is private because shuffle files hold patients' rows.
    let work_folder = store::private_folder(&std::env::temp_dir())?;
    let resources = phenosql::resources(memory_limit)?;
    let stage_resources =
        RuntimeEnvBuilder::from_runtime_env(&resources).with_temp_file_path(work_folder.path()).build_arc()?;
    let functions = session_state(SessionConfig::new(), resources)?;
    let defaults = ExecutorProcessConfig::default();
    let config = ExecutorProcessConfig {
        bind_host: listen.ip().to_string(),
        external_host: Some(listen.ip().to_string()),
        port: listen.port(),
        grpc_port: listen.port().checked_add(1).ok_or("--listen needs a lower port")?,
        scheduler_host: host.into(),
        scheduler_port: port.parse()?,
        scheduler_connect_timeout_seconds: 60,
        vcores: slots.unwrap_or(defaults.vcores),
        work_dir: Some(work_folder.path().display().to_string()),
        executor_heartbeat_interval_seconds: 1,
        // Zero keeps Ballista from making a pool of its own, so its stages and our tasks share one limit.
        memory_pool_size: Some(0),
        override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&stage_resources)))),
        override_function_registry: Some(Arc::new(BallistaFunctionRegistry::from(&functions))),
        ..defaults
    };
    let runtime = task::runtime()?;
    let outcome = runtime.block_on(start_executor_process(Arc::new(config)));
    runtime.shutdown_background();
    Ok(outcome?)
}

/// Returns a session with every function that a plan may call. Tasks take their memory from `resources`.
fn session_state(config: SessionConfig, resources: Arc<RuntimeEnv>) -> Result<SessionState> {
    let context = SessionContext::new_with_state(default_session_builder(config)?);
    phenosql::register(&context);
    context.register_udaf(writers::function());
    context.register_udf(task::function(resources));
    Ok(context.state())
}
