//! Reading a relation argument. An input can be read once, so each way of reading consumes it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream, execute_stream_partitioned};
use futures::{FutureExt, TryStreamExt};
use phenosql_kernels::{Control, Extent};
use tokio::sync::Notify;

use super::exec::{FunctionExec, Work};
use super::failure::{DAMAGED_FILE, panic_message};
use super::notices::{alternatives, plural};
use super::{Function, Job, Result, fail, job};

const READING: &str = "rows read";

pub struct Input<'a> {
    pub name: &'static str,
    pub job: &'a Job,
    pub(super) plan: &'a Arc<dyn ExecutionPlan>,
}

impl Input<'_> {
    pub fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    pub fn partitions(&self) -> usize {
        self.plan.properties().partitioning.partition_count().max(1)
    }

    /// Folds each partition into a state of its own, in parallel. `step` returns the bytes that the state holds.
    pub fn fold<State: Default + Send + 'static>(
        self,
        step: impl Fn(&mut State, RecordBatch) -> Result<usize> + Send + Sync + 'static,
    ) -> Result<Vec<State>> {
        let (step, name, rows) = (Arc::new(step), self.name, self.job.counter("input_rows"));
        self.job.wait(async {
            let (mut tasks, reported) = (JoinSet::new(), Arc::new(Notify::new()));
            for mut stream in execute_stream_partitioned(Arc::clone(self.plan), Arc::clone(&self.job.context))? {
                let (step, memory) = (Arc::clone(&step), Arc::clone(&self.job.memory));
                let (rows, reported) = (rows.clone(), Arc::clone(&reported));
                tasks.spawn(async move {
                    let (mut state, mut reserved) = (State::default(), 0);
                    while let Some(batch) = next_batch(&mut stream, name).await? {
                        rows.add(batch.num_rows());
                        if rows.value() % (1 << 20) < batch.num_rows() {
                            reported.notify_one();
                        }
                        let held = step(&mut state, batch)?;
                        memory.shrink(usize::saturating_sub(reserved, held));
                        job::reserve(&memory, held.saturating_sub(std::mem::replace(&mut reserved, held)))?;
                        tokio::task::consume_budget().await;
                    }
                    Result::<_>::Ok(state)
                });
            }
            let mut states = Vec::new();
            while !tasks.is_empty() {
                tokio::select! {
                    Some(state) = tasks.join_next() => {
                        states.push(state.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??);
                    }
                    () = reported.notified() => self.job.report(READING, rows.value(), Extent::Unknown),
                }
            }
            Ok(states)
        })
    }

    pub fn for_each(self, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let start = async { Ok(execute_stream(Arc::clone(self.plan), Arc::clone(&self.job.context))?) };
        let (mut stream, rows) = (self.job.wait(start)?, self.job.counter("input_rows"));
        while let Some(batch) = self.job.wait(next_batch(&mut stream, self.name))? {
            self.job.checkpoint()?;
            rows.add(batch.num_rows());
            self.job.report(READING, rows.value(), Extent::Unknown);
            visit(batch)?;
        }
        Ok(())
    }

    pub fn collect(self) -> Result<RecordBatch> {
        let (job, schema) = (self.job, self.schema());
        let mut batches = Vec::new();
        self.for_each(|batch| {
            let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            job.reserve(sizes.sum::<Result<usize, _>>()?)?;
            batches.push(batch);
            Ok(())
        })?;
        Ok(concat_batches(&schema, &batches)?)
    }

    /// If the input is all of a call of `function`, runs `work` as that call instead, which skips Arrow between them.
    pub fn take_over<T>(&self, function: &Function, work: impl FnOnce(&Job) -> Result<T>) -> Result<Option<T>> {
        let mut plan = self.plan;
        while let Some(projection) = plan.downcast_ref::<ProjectionExec>().filter(|own| changes_nothing(own)) {
            plan = projection.input();
        }
        let Some(exec) = plan.downcast_ref::<FunctionExec>() else { return Ok(None) };
        let Work::Function(called, arguments) = &exec.work else { return Ok(None) };
        // A dropped column matters: without its index time, a sample is a whole patient.
        if called.name != function.name || (function.plan)(arguments)?.len() != self.schema().fields().len() {
            return Ok(None);
        }
        let source = self.job.on_behalf_of(exec)?;
        source.count("fused_with_parent", 1);
        Ok(Some(source.perform(work)?))
    }
}

async fn next_batch(stream: &mut SendableRecordBatchStream, relation: &str) -> Result<Option<RecordBatch>> {
    match AssertUnwindSafe(stream.try_next()).catch_unwind().await {
        Ok(batch) => Ok(batch?),
        Err(panic) => fail!("cannot read `{relation}`: {DAMAGED_FILE} ({})", panic_message(&*panic)),
    }
}

fn changes_nothing(projection: &ProjectionExec) -> bool {
    let input = projection.input().schema();
    projection.expr().iter().all(|own| {
        own.expr.downcast_ref::<Column>().is_some_and(|column| *input.field(column.index()).name() == own.alias)
    })
}

impl Job {
    /// Tells the user of rows that could not take part.
    pub fn report_skipped(&self, relation: &str, rows: usize, null_columns: &[&str]) {
        self.count("skipped_rows", rows);
        if rows > 0 {
            self.notify(&format!(
                "skipped {} of `{relation}` with a null {}",
                plural(rows, "row"),
                alternatives(null_columns)
            ));
        }
    }
}
