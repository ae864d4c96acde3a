//! A task is a plan that one executor runs whole, in a phenosql session of its own.
//!
//! Ballista sees only a query that calls a scalar function, whose argument is the encoded plan.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{
    ColumnarValue, LogicalPlan, LogicalPlanBuilder, ScalarUDF, Volatility, create_udf, lit,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{
    logical_plan_from_bytes_with_extension_codec, logical_plan_to_bytes_with_extension_codec,
};
use phenosql::{Fault, STACK_BYTES, Status};
use tokio::runtime::{Builder, Runtime};

use crate::codec::{CallCodec, normalize_qualifiers, version_mismatch};
use crate::writers;

/// What a task returns, as JSON: its notices, and either the plan's one value or an exit code with its message. A fault
/// is returned as a value, because Ballista would retry a failed task and then bury the message.
type TaskOutcome = (Vec<String>, Result<String, (u8, String)>);

/// Returns the query that has an executor run `plan`, which must return one value.
pub fn wrap(plan: LogicalPlan) -> Result<LogicalPlan> {
    let bytes = logical_plan_to_bytes_with_extension_codec(&normalize_qualifiers(plan)?, &CallCodec)?.to_vec();
    let call = function(Arc::default()).call(vec![lit(bytes)]);
    LogicalPlanBuilder::empty(true).project([call.alias("outcome")])?.build()
}

/// Parses the result of a query from [`wrap`] into the task's notices and its value.
pub fn parse_outcome(text: &str) -> Result<(Vec<String>, String)> {
    match serde_json::from_str::<TaskOutcome>(text).map_err(version_mismatch)? {
        (notices, Ok(value)) => Ok((notices, value)),
        (_, Err((code, message))) if code == Status::BadScript.code() => Err(DataFusionError::Plan(message)),
        (_, Err((code, message))) if code == Status::BadData.code() => Err(DataFusionError::Execution(message)),
        (_, Err((code, message))) if code == Status::OutOfResources.code() => {
            Err(DataFusionError::ResourcesExhausted(message))
        }
        (_, Err((_, message))) => Err(DataFusionError::External(message.into())),
    }
}

/// Returns the value of a result that has one row and one column, as text.
pub fn single_value(batches: &[RecordBatch]) -> Result<String> {
    let batch = batches
        .iter()
        .find(|batch| batch.num_rows() == 1)
        .ok_or_else(|| internal_datafusion_err!("no row came back"))?;
    Ok(ScalarValue::try_from_array(batch.column(0), 0)?.to_string())
}

/// Returns the scalar function that runs a task. Tasks take their memory from `resources`.
pub fn function(resources: Arc<RuntimeEnv>) -> ScalarUDF {
    let run_task = move |arguments: &[ColumnarValue]| {
        let ColumnarValue::Scalar(ScalarValue::Binary(Some(bytes))) = &arguments[0] else {
            return Err(internal_datafusion_err!("a task is a constant"));
        };
        let context = phenosql::session_with(SessionConfig::new(), Arc::clone(&resources));
        let notices = Arc::<Mutex<Vec<_>>>::default();
        let collected = Arc::clone(&notices);
        phenosql::on_notice(&context, move |notice| {
            collected.lock().unwrap_or_else(PoisonError::into_inner).push(notice.to_owned())
        });
        // This thread belongs to Ballista's runtime, which cannot be entered again.
        let value = std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || run(&context, bytes))?;
            thread.join().map_err(|_| Fault::panic())?.map_err(Fault::from)
        });
        let notices = std::mem::take(&mut *notices.lock().unwrap_or_else(PoisonError::into_inner));
        let outcome: TaskOutcome = (notices, value.map_err(|fault| (fault.status.code(), fault.message)));
        Ok(ColumnarValue::Scalar(serde_json::to_string(&outcome).map_err(version_mismatch)?.into()))
    };
    create_udf("__phenosql_task", vec![DataType::Binary], DataType::Utf8, Volatility::Volatile, Arc::new(run_task))
}

/// Builds a runtime whose threads have stacks deep enough for large plans.
pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_multi_thread().thread_stack_size(STACK_BYTES / 8).enable_all().build()
}

fn run(context: &SessionContext, bytes: &[u8]) -> Result<String> {
    context.register_udaf(writers::function());
    runtime()?.block_on(async {
        let plan = logical_plan_from_bytes_with_extension_codec(bytes, &context.task_ctx(), &CallCodec)?;
        single_value(&context.execute_logical_plan(plan).await?.collect().await?)
    })
}
