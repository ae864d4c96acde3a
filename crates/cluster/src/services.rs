//! The scheduler and the executor.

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
use tokio::runtime::{Builder, Runtime};

use crate::{Failure, store, task, writers};

pub fn scheduler(listen: SocketAddr, patience: u64) -> Result<(), Failure> {
    let config = SchedulerConfig {
        bind_host: listen.ip().to_string(),
        external_host: listen.ip().to_string(),
        bind_port: listen.port(),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: patience,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: patience,
        override_session_builder: Some(Arc::new(|config| state(config, Arc::default()))),
        ..SchedulerConfig::default()
    };
    Ok(runtime()?.block_on(async {
        start_server(BallistaCluster::new_from_config(&config).await?, listen, Arc::new(config)).await
    })?)
}

pub fn executor(
    listen: SocketAddr,
    scheduler: &str,
    slots: Option<usize>,
    memory_limit: Option<usize>,
) -> Result<(), Failure> {
    let (host, port) = scheduler.rsplit_once(':').ok_or("write --scheduler as HOST:PORT")?;
    if listen.ip().is_unspecified() {
        return Err("--listen needs this machine's own address, since the others are told it".into());
    }
    // Its shuffles hold patients' rows.
    let work = store::private_folder(&std::env::temp_dir())?;
    let resources = phenosql::resources(memory_limit)?;
    let stages = RuntimeEnvBuilder::from_runtime_env(&resources).with_temp_file_path(work.path()).build_arc()?;
    let functions = state(SessionConfig::new(), resources)?;
    let usual = ExecutorProcessConfig::default();
    let config = ExecutorProcessConfig {
        bind_host: listen.ip().to_string(),
        external_host: Some(listen.ip().to_string()),
        port: listen.port(),
        grpc_port: listen.port().checked_add(1).ok_or("--listen needs a lower port")?,
        scheduler_host: host.into(),
        scheduler_port: port.parse()?,
        scheduler_connect_timeout_seconds: 60,
        vcores: slots.unwrap_or(usual.vcores),
        work_dir: Some(work.path().display().to_string()),
        executor_heartbeat_interval_seconds: 1,
        // Zero keeps Ballista from making a pool of its own, so its stages and our tasks share one limit.
        memory_pool_size: Some(0),
        override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&stages)))),
        override_function_registry: Some(Arc::new(BallistaFunctionRegistry::from(&functions))),
        ..usual
    };
    let runtime = runtime()?;
    let outcome = runtime.block_on(start_executor_process(Arc::new(config)));
    runtime.shutdown_background();
    Ok(outcome?)
}

/// Tasks draw on `resources`.
fn state(config: SessionConfig, resources: Arc<RuntimeEnv>) -> Result<SessionState> {
    let context = SessionContext::new_with_state(default_session_builder(config)?);
    phenosql::register(&context);
    context.register_udaf(writers::function());
    context.register_udf(task::function(resources));
    Ok(context.state())
}

pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_multi_thread().thread_stack_size(phenosql::STACK_BYTES / 8).enable_all().build()
}
