//! A plan that one executor runs whole. To Ballista it is a scalar function of the plan's bytes.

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

use crate::codec::{Calls, garbled, sendable};
use crate::{services, writers};

/// Notices, and then the plan's one value or else an exit code and its cause. A fault comes back as a value, since
/// Ballista would try the task again and then bury the message.
type Outcome = (Vec<String>, Result<String, (u8, String)>);

/// The query that has an executor run `plan`.
pub fn running(plan: LogicalPlan) -> Result<LogicalPlan> {
    let bytes = logical_plan_to_bytes_with_extension_codec(&sendable(plan)?, &Calls)?.to_vec();
    let call = function(Arc::default()).call(vec![lit(bytes)]);
    LogicalPlanBuilder::empty(true).project([call.alias("outcome")])?.build()
}

/// From that query's one value.
pub fn outcome(text: &str) -> Result<(Vec<String>, String)> {
    match serde_json::from_str::<Outcome>(text).map_err(garbled)? {
        (notices, Ok(value)) => Ok((notices, value)),
        (_, Err((code, cause))) if code == Status::BadScript.code() => Err(DataFusionError::Plan(cause)),
        (_, Err((code, cause))) if code == Status::BadData.code() => Err(DataFusionError::Execution(cause)),
        (_, Err((code, cause))) if code == Status::OutOfResources.code() => {
            Err(DataFusionError::ResourcesExhausted(cause))
        }
        (_, Err((_, cause))) => Err(DataFusionError::External(cause.into())),
    }
}

pub fn only_value(batches: &[RecordBatch]) -> Result<String> {
    let batch =
        batches.iter().find(|own| own.num_rows() == 1).ok_or_else(|| internal_datafusion_err!("no row came back"))?;
    Ok(ScalarValue::try_from_array(batch.column(0), 0)?.to_string())
}

pub fn function(resources: Arc<RuntimeEnv>) -> ScalarUDF {
    let perform = move |arguments: &[ColumnarValue]| {
        let ColumnarValue::Scalar(ScalarValue::Binary(Some(bytes))) = &arguments[0] else {
            return Err(internal_datafusion_err!("a task is a constant"));
        };
        let (context, notices) =
            (phenosql::session_with(SessionConfig::new(), Arc::clone(&resources)), Arc::<Mutex<Vec<_>>>::default());
        let heard = Arc::clone(&notices);
        phenosql::on_notice(&context, move |own| {
            heard.lock().unwrap_or_else(PoisonError::into_inner).push(own.to_owned())
        });
        // This thread belongs to Ballista's runtime, which cannot be entered again.
        let value = std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || run(&context, bytes))?;
            thread.join().map_err(|_| Fault::panic())?.map_err(Fault::from)
        });
        let notices = std::mem::take(&mut *notices.lock().unwrap_or_else(PoisonError::into_inner));
        let outcome: Outcome = (notices, value.map_err(|fault| (fault.status.code(), fault.message)));
        Ok(ColumnarValue::Scalar(serde_json::to_string(&outcome).map_err(garbled)?.into()))
    };
    create_udf("__phenosql_task", vec![DataType::Binary], DataType::Utf8, Volatility::Volatile, Arc::new(perform))
}

fn run(context: &SessionContext, bytes: &[u8]) -> Result<String> {
    context.register_udaf(writers::function());
    services::runtime()?.block_on(async {
        let plan = logical_plan_from_bytes_with_extension_codec(bytes, &context.task_ctx(), &Calls)?;
        only_value(&context.execute_logical_plan(plan).await?.collect().await?)
    })
}
