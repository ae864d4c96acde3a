//! One run of a table function: its arguments and inputs, and where its rows and notices go.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, RecordOutput,
};
use phenosql_kernels::{Control, Error, Extent};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use super::exec::{FunctionExec, Work};
use super::wanted::Wanted;
use super::{Arguments, Input, Notices, Progress, Result};

type Output = Sender<Result<RecordBatch, DataFusionError>>;

pub struct Job {
    pub arguments: Arguments,
    work: Work,
    pub(super) inputs: Vec<Arc<dyn ExecutionPlan>>,
    pub(super) context: Arc<TaskContext>,
    pub(super) output: Output,
    pub(super) memory: Arc<MemoryReservation>,
    runtime: Handle,
    schema: SchemaRef,
    metrics: ExecutionPlanMetricsSet,
    baseline: BaselineMetrics,
    wanted: Option<Wanted>,
    progress: Option<Arc<Progress>>,
}

impl Job {
    /// Rows in an output batch, where a function is free to choose.
    pub const BATCH_ROWS: usize = 8192;

    pub(super) fn new(exec: &FunctionExec, context: Arc<TaskContext>, output: Output) -> Result<Self, DataFusionError> {
        Ok(Self {
            arguments: match &exec.work {
                Work::Function(_, arguments) => arguments.clone(),
                Work::Publish(_) => Arguments::default(),
            },
            work: exec.work.clone(),
            inputs: exec.runnable_inputs()?,
            memory: Arc::new(MemoryConsumer::new(exec.work.name()).register(context.memory_pool())),
            runtime: Handle::try_current().map_err(|error| DataFusionError::External(error.into()))?,
            schema: exec.schema(),
            metrics: exec.metrics.clone(),
            baseline: BaselineMetrics::new(&exec.metrics, 0),
            wanted: exec.wanted.clone(),
            progress: context.session_config().get_extension(),
            context,
            output,
        })
    }

    /// A job for another node, whose work this one has taken over. Its memory stays on this job's account.
    pub(super) fn on_behalf_of(&self, exec: &FunctionExec) -> Result<Self> {
        let _runtime = self.runtime.enter();
        let job = Self::new(exec, Arc::clone(&self.context), self.output.clone())?;
        Ok(Self { memory: Arc::clone(&self.memory), ..job })
    }

    pub(super) fn run(&self) -> Result<(), DataFusionError> {
        self.perform(|job| match &job.work {
            Work::Function(function, _) => (function.run)(job),
            Work::Publish(staging) => staging.publish(job),
        })
    }

    /// Times `work`, and puts the function's name to its errors.
    pub(super) fn perform<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T, DataFusionError> {
        let started = Instant::now();
        let outcome = work(self).map_err(|failure| failure.in_execution(self.work.name()));
        self.progress.iter().for_each(|own| own.finish(std::ptr::from_ref(self).addr()));
        MetricBuilder::new(&self.metrics).subset_time("wall_time", 0).add_elapsed(started);
        outcome
    }

    pub fn optional_input(&self, name: &str) -> Option<Input<'_>> {
        let at = self.arguments.relations.iter().position(|(own, _)| *own == name)?;
        Some(Input { name: self.arguments.relations[at].0, job: self, plan: &self.inputs[at] })
    }

    pub fn input(&self, name: &str) -> Input<'_> {
        self.optional_input(name).unwrap_or_else(|| unreachable!("`{name}` is not a required relation"))
    }

    /// Builds a batch, asking `column` only for the output columns that the query uses.
    pub fn batch(&self, rows: usize, mut column: impl FnMut(&str) -> Result<ArrayRef>) -> Result<RecordBatch> {
        let typed = |field: &FieldRef| match column(field.name())? {
            array if array.data_type() == field.data_type() => Ok(array),
            array => Ok(cast(&array, field.data_type())?),
        };
        let columns = self.schema.fields().iter().map(typed).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }

    pub fn send(&self, batches: impl IntoIterator<Item = RecordBatch>) -> Result<()> {
        for batch in batches.into_iter().filter(|batch| batch.num_rows() > 0) {
            self.output.blocking_send(Ok(batch.record_output(&self.baseline))).map_err(|_| Error::Cancelled)?;
        }
        Ok(())
    }

    /// Sends `rows` rows, asking `column` for one batch's range of them at a time.
    pub fn emit(&self, rows: usize, column: impl Fn(&str, std::ops::Range<usize>) -> Result<ArrayRef>) -> Result<()> {
        (0..rows).step_by(Self::BATCH_ROWS).try_for_each(|start| {
            let range = start..rows.min(start + Self::BATCH_ROWS);
            self.send([self.batch(range.len(), |name| column(name, range.clone()))?])
        })
    }

    /// Says, before the first input is read, that its rows of other patients than `ids` will not be used.
    pub fn want_only(&self, ids: &ArrayRef) -> Result<()> {
        Ok(self.wanted.as_ref().map_or(Ok(()), |wanted| wanted.narrow_to(ids))?)
    }

    /// The bytes of an input to hold, where it can be worked through in parts. `None` if there is no disk to use.
    pub fn room_before_spilling(&self) -> Option<usize> {
        const USUAL: usize = 64 << 20;
        let room = match self.context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => USUAL.min(limit / 8),
            _ => USUAL,
        };
        self.context.runtime_env().disk_manager.tmp_files_enabled().then_some(room)
    }

    /// Reserves memory that [`Self::releasing`] leaves alone, until the result is dropped.
    pub fn reservation(&self) -> impl Fn(usize) -> Result<(), Error> {
        let own = self.memory.new_empty();
        move |bytes| reserve(&own, bytes)
    }

    /// Gives back whatever `work` reserves.
    pub fn releasing<T>(&self, work: impl FnOnce() -> T) -> T {
        let (before, outcome) = (self.memory.size(), work());
        self.memory.shrink(self.memory.size().saturating_sub(before));
        outcome
    }

    pub fn notify(&self, message: &str) {
        Notices::of(self.context.session_config()).tell(self.work.name(), message);
    }

    /// Adds to a figure that `EXPLAIN ANALYZE` shows.
    pub fn count(&self, metric: &'static str, count: usize) {
        self.counter(metric).add(count);
    }

    pub(super) fn counter(&self, metric: &'static str) -> Count {
        MetricBuilder::new(&self.metrics).counter(metric, 0)
    }

    /// Waits for `future`, unless the query is dropped first.
    pub(super) fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                outcome = future => outcome,
                () = self.output.closed() => Err(Error::Cancelled.into()),
            }
        })
    }
}

impl Control for Job {
    fn checkpoint(&self) -> Result<(), Error> {
        if self.output.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn reserve(&self, bytes: usize) -> Result<(), Error> {
        reserve(&self.memory, bytes)
    }

    fn release(&self, bytes: usize) {
        self.memory.shrink(bytes);
    }

    fn report(&self, stage: &'static str, done: usize, extent: Extent) {
        if let Some(progress) = &self.progress {
            progress.update(std::ptr::from_ref(self).addr(), self.work.name(), stage, done, extent);
        }
    }
}

pub(super) fn reserve(memory: &MemoryReservation, bytes: usize) -> Result<(), Error> {
    memory.try_grow(bytes).map_err(|_| {
        let megabytes = (memory.size() + bytes).div_ceil(1 << 20);
        Error::OutOfMemory(format!(
            "needs at least {megabytes} MB more than the rest of the query; raise the memory limit"
        ))
    })
}
