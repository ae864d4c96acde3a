//! Reads a function's relation arguments. An input can be read only once, so each way of reading consumes it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream, execute_stream_partitioned};
use futures::{FutureExt, TryStreamExt};
use phenosql_kernels::{Control, Extent};
use tokio::sync::Notify;

use super::damaged_files::reads_damaged_file;
use super::failure::{DAMAGED_FILE, Result, fail, our_fault, panic_message};
use super::job::{self, INPUT_ROWS, Job, SKIPPED_ROWS};
use super::wording::{alternatives, plural};

const READING_STAGE: &str = "rows read";
const ROWS_BETWEEN_REPORTS: usize = 1 << 20;

/// A relation argument of a running function.
pub struct Input<'a> {
    /// The name of the parameter.
    pub name: &'static str,
    pub job: &'a Job,
    pub(super) plan: &'a Arc<dyn ExecutionPlan>,
    pub(super) context: &'a Arc<TaskContext>,
}

impl Job {
    pub fn optional_input(&self, name: &str) -> Option<Input<'_>> {
        let mut inputs = self.arguments.relations.iter().zip(&self.inputs);
        let ((name, _), plan) = inputs.find(|((relation, _), _)| *relation == name)?;
        Some(Input { name, job: self, plan, context: &self.context })
    }

    pub fn input(&self, name: &str) -> Input<'_> {
        self.optional_input(name).unwrap_or_else(|| unreachable!("`{name}` is not a required relation"))
    }

    /// Tells the user how many rows of `relation` were skipped for a null in one of `null_columns`.
    pub fn report_skipped(&self, relation: &str, rows: usize, null_columns: &[&str]) {
        self.count(SKIPPED_ROWS, rows);
        if rows > 0 {
            self.notify(&format!(
                "skipped {} of `{relation}` with a null {}",
                plural(rows, "row"),
                alternatives(null_columns)
            ));
        }
    }
}

impl Input<'_> {
    pub fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    pub fn partitions(&self) -> usize {
        self.plan.properties().partitioning.partition_count().max(1)
    }

    /// Folds each partition into a separate state, in parallel, and returns the states in the order that they finish.
    /// `step` returns the bytes that the state now holds, which are reserved from the memory pool.
    pub fn fold<State: Default + Send + 'static>(
        self,
        step: impl Fn(&mut State, RecordBatch) -> Result<usize> + Send + Sync + 'static,
    ) -> Result<Vec<State>> {
        let step = Arc::new(step);
        let relation = self.name;
        let rows_read = self.job.counter(INPUT_ROWS);
        self.job.wait(async {
            let mut tasks = JoinSet::new();
            let report_due = Arc::new(Notify::new());
            for mut stream in execute_stream_partitioned(Arc::clone(self.plan), Arc::clone(self.context))? {
                let step = Arc::clone(&step);
                let memory = Arc::clone(&self.job.memory);
                let rows_read = rows_read.clone();
                let report_due = Arc::clone(&report_due);
                let plan = Arc::clone(self.plan);
                let context = Arc::clone(self.context);
                tasks.spawn(async move {
                    let mut state = State::default();
                    let mut reserved_bytes: usize = 0;
                    while let Some(batch) = next_batch(&mut stream, relation, &plan, &context).await? {
                        rows_read.add(batch.num_rows());
                        if rows_read.value() % ROWS_BETWEEN_REPORTS < batch.num_rows() {
                            report_due.notify_one();
                        }
                        let held_bytes = step(&mut state, batch)?;
                        memory.shrink(reserved_bytes.saturating_sub(held_bytes));
                        job::reserve(&memory, held_bytes.saturating_sub(reserved_bytes))?;
                        reserved_bytes = held_bytes;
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
                    () = report_due.notified() => self.job.report(READING_STAGE, rows_read.value(), Extent::Unknown),
                }
            }
            Ok(states)
        })
    }

    /// Passes each batch to `visit`, on the calling thread.
    pub fn for_each(self, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let mut stream =
            self.job.wait(async { Ok(execute_stream(Arc::clone(self.plan), Arc::clone(self.context))?) })?;
        let rows_read = self.job.counter(INPUT_ROWS);
        while let Some(batch) = self.job.wait(next_batch(&mut stream, self.name, self.plan, self.context))? {
            self.job.checkpoint()?;
            rows_read.add(batch.num_rows());
            self.job.report(READING_STAGE, rows_read.value(), Extent::Unknown);
            visit(batch)?;
        }
        Ok(())
    }

    /// Reads the whole input as one batch, and reserves the memory that it takes.
    pub fn collect(self) -> Result<RecordBatch> {
        let job = self.job;
        let schema = self.schema();
        let mut batches = Vec::new();
        self.for_each(|batch| {
            let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            job.reserve(sizes.sum::<Result<usize, _>>()?)?;
            batches.push(batch);
            Ok(())
        })?;
        Ok(concat_batches(&schema, &batches)?)
    }
}

/// Takes a batch from `stream`, which is one of `plan`'s, and turns a panic into an error.
async fn next_batch(
    stream: &mut SendableRecordBatchStream,
    relation: &str,
    plan: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<Option<RecordBatch>> {
    let cause = match AssertUnwindSafe(stream.try_next()).catch_unwind().await {
        Ok(batch) => return Ok(batch?),
        Err(panic) => panic_message(&*panic).to_owned(),
    };
    if reads_damaged_file(plan, context).await? {
        fail!("cannot read `{relation}`: {DAMAGED_FILE} ({cause})");
    }
    Err(our_fault(&cause).into())
}
