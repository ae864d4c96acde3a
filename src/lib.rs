//! Temporal studies of health records in SQL, as an extension of Apache DataFusion.
//!
//! [`session`] builds a ready context, and [`register`] adds the functions to your own.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> phenosql::datafusion::error::Result<()> {
//! let graphs = phenosql::session().sql("SELECT * FROM temporal_graph(simulate_ehr(10), 30, 90)").await?;
//! assert!(graphs.count().await? > 0);
//! # Ok(())
//! # }
//! ```

#[doc(hidden)]
pub mod cli;
mod engine;
mod functions;
#[doc(hidden)]
pub mod portable;
mod relations;
mod report;
mod sources;
mod storage;

use std::sync::Arc;

pub use datafusion;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

/// Adds the functions, and the planner fixes that they need, to a context. A second call changes nothing.
///
/// The context keeps its tables, settings and query planner, but not statements prepared before the call.
/// Functions use as many threads as the context has target partitions.
pub fn register(context: &SessionContext) {
    engine::install(context, &functions::ALL, engine::Copies::AsTheyAre);
}

/// A context with the functions, in which a `COPY` that fails leaves the previous output as it was, and an external
/// CSV table keeps its codes as they are written. Its memory limit follows the machine's or the container's memory.
pub fn session() -> SessionContext {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(engine::default_memory_limit(), 1.0).build_arc();
    session_with(SessionConfig::new(), runtime.unwrap_or_default())
}

/// As [`session`], with your own settings and resources.
pub fn session_with(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionContext {
    let context = SessionContext::new_with_config_rt(config.with_information_schema(true), runtime);
    engine::install(&context, &functions::ALL, engine::Copies::Staged);
    context.state_ref().write().table_factories_mut().insert("CSV".into(), Arc::new(sources::csv::ExternalTables));
    context
}

/// Sends a context's notices, such as counts of skipped rows, to `listener` instead of standard error.
/// Registers the functions if need be.
pub fn on_notice(context: &SessionContext, listener: impl Fn(&str) + Send + Sync + 'static) {
    register(context);
    engine::Notices::of(&context.copied_config()).send_to(listener);
}
