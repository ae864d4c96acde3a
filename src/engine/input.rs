//! Reading a relation argument. An input can be read once, so each way of reading consumes it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream, execute_stream_partitioned};
use futures::{FutureExt, TryStreamExt};
use phenosql_kernels::{Control, Extent};
use tokio::sync::Notify;

use super::exec::{FunctionExec, Work};
use super::failure::{DAMAGED_FILE, OUR_FAULT, panic_message};
use super::notices::{alternatives, plural};
use super::{Arguments, Function, Job, Result, fail, job};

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
                let (plan, context) = (Arc::clone(self.plan), Arc::clone(&self.job.context));
                tasks.spawn(async move {
                    let (mut state, mut reserved) = (State::default(), 0);
                    while let Some(batch) = next_batch(&mut stream, name, &plan, &context).await? {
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
        while let Some(batch) = self.job.wait(next_batch(&mut stream, self.name, self.plan, &self.job.context))? {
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

    /// The arguments of the calls of `function` that `column` comes from, unless some of it comes from elsewhere.
    pub fn calls_behind(&self, function: &Function, column: &str) -> Option<Vec<&Arguments>> {
        let (mut pending, mut calls) = (vec![self.plan], Vec::new());
        while let Some(plan) = pending.pop() {
            if let Some(exec) = plan.downcast_ref::<FunctionExec>() {
                let Work::Function(called, arguments) = &exec.work else { return None };
                calls.push((called.name == function.name).then_some(arguments)?);
                continue;
            }
            let mut sources = plan.children();
            sources.retain(|child| child.schema().column_with_name(column).is_some());
            pending.extend((!sources.is_empty()).then_some(sources)?);
        }
        Some(calls)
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

/// `stream` is one of `plan`'s.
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
    if has_failing_scan(plan, context).await? {
        fail!("cannot read `{relation}`: {DAMAGED_FILE} ({cause})");
    }
    Err(DataFusionError::External(format!("{OUR_FAULT}: {cause}").into()).into())
}

/// Reads the Parquet files beneath `plan` again, with nothing else. A file is to blame for a panic only if that fails.
async fn has_failing_scan(plan: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<bool> {
    let mut pending = vec![plan];
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        let scan =
            node.downcast_ref::<DataSourceExec>().and_then(|scan| scan.downcast_to_file_source::<ParquetSource>());
        let Some((files, source)) = scan else { continue };
        // The scan itself may hold the query's filters and expressions.
        let bare_source = ParquetSource::new(source.table_schema().clone())
            .with_table_parquet_options(source.table_parquet_options().clone());
        let bare_scan = FileScanConfigBuilder::new(files.object_store_url.clone(), Arc::new(bare_source))
            .with_file_groups(files.file_groups.clone());
        let batches = execute_stream(DataSourceExec::from_data_source(bare_scan.build()), Arc::clone(context))?;
        let drained = AssertUnwindSafe(batches.try_for_each(|_| async { Ok(()) })).catch_unwind().await;
        if !matches!(drained, Ok(Ok(()))) {
            return Ok(true);
        }
    }
    Ok(false)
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
