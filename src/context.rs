//! Adds phenosql to a DataFusion context.

use std::sync::Arc;

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::engine::{self, CopyMode, Opener};
use crate::{dialect, functions, sources};

/// Opens a quoted path in whichever format its files have.
const OPEN_ANY_FORMAT: Opener = |session, path, _| Box::pin(async { Ok(sources::open(session, path).await?) });

/// Adds the functions to a context, and the part of the dialect that works on plans. A second call changes nothing.
///
/// That part corrects DataFusion's answers for intervals, overflow, float32, subqueries and more, in SQL and in
/// DataFrames. The context's own `sql` still parses and binds as DataFusion does, so give SQL text to a
/// [`Session`](crate::Session).
///
/// The context keeps its tables, settings and query planner, but not statements prepared before the call.
/// Functions use as many threads as the context has target partitions.
pub fn register(context: &SessionContext) {
    add_functions(context, CopyMode::Direct);
    add_dialect(context);
}

/// As [`register`], without the dialect. Ordinary queries keep DataFusion's own answers, the wrong ones too.
pub fn register_functions(context: &SessionContext) {
    add_functions(context, CopyMode::Direct);
}

fn add_functions(context: &SessionContext, copy_mode: CopyMode) {
    let state = context.state_ref();
    let mut state = state.write();
    if !engine::is_installed(&state) {
        *state = engine::install(&state, &functions::ALL, OPEN_ANY_FORMAT, copy_mode);
        state.config_mut().set_extension(Arc::new(sources::csv::Surveys::default()));
        state.add_analyzer_rule(Arc::new(sources::csv::RefuseTextOrder));
    }
}

/// Call this after [`add_functions`], so that the dialect's query planner sees a plan while the functions' inputs are
/// still part of it.
fn add_dialect(context: &SessionContext) {
    let state = context.state_ref();
    let mut state = state.write();
    if !dialect::is_installed(&state) {
        *state = dialect::install(&state);
    }
}

/// Returns a new context with all that [`register`] adds.
///
/// In addition, a `COPY` that fails leaves the previous output as it was, and an external CSV table keeps its codes as
/// they are written. The memory limit follows the machine's or the container's memory.
pub fn session() -> SessionContext {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(engine::default_memory_limit(), 1.0).build_arc();
    session_with(SessionConfig::new(), runtime.unwrap_or_default())
}

/// As [`session`], with your own settings and resources.
pub fn session_with(mut config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionContext {
    config.options_mut().execution.parquet.coerce_int96.get_or_insert(sources::INT96_UNIT.into());
    let context = SessionContext::new_with_config_rt(config.with_information_schema(true), runtime);
    add_functions(&context, CopyMode::Staged);
    add_dialect(&context);
    context.state_ref().write().table_factories_mut().insert("CSV".into(), Arc::new(sources::ExternalCsv));
    context.state_ref().write().table_factories_mut().insert("PARQUET".into(), Arc::new(sources::ExternalParquet));
    context
}

/// Sends a context's notices, such as counts of skipped rows, to `listener` instead of standard error.
/// Registers the functions if need be.
pub fn on_notice(context: &SessionContext, listener: impl Fn(&str) + Send + Sync + 'static) {
    if !engine::is_installed(&context.state()) {
        register(context);
    }
    engine::Notices::of(&context.copied_config()).send_to(listener);
}
