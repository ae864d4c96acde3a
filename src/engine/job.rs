//! One run of a table function: its arguments and inputs, and where its rows and notices go.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, RecordOutput,
};
use phenosql_kernels::{Control, Error, Extent};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use super::arguments::Arguments;
use super::failure::Result;
use super::notices::Notices;
use super::patient_filter::PatientFilter;
use super::progress::Progress;

// The names of the metrics that every job keeps. `EXPLAIN ANALYZE` shows them, and `tally` reads them.
pub(super) const INPUT_ROWS: &str = "input_rows";
pub(super) const SKIPPED_ROWS: &str = "skipped_rows";
pub(super) const WALL_TIME: &str = "wall_time";

type Output = Sender<Result<RecordBatch, DataFusionError>>;

/// What a job takes from its node in the physical plan.
pub struct JobSetup {
    /// The function's name, or `COPY`.
    pub name: &'static str,
    pub arguments: Arguments,
    pub inputs: Vec<Arc<dyn ExecutionPlan>>,
    pub output_schema: SchemaRef,
    pub metrics: ExecutionPlanMetricsSet,
    pub patient_filter: Option<PatientFilter>,
}

/// All that a running function can reach. It is also the [`Control`] through which kernels reserve memory, report
/// progress and learn that the query has been cancelled.
pub struct Job {
    pub arguments: Arguments,
    name: &'static str,
    pub(super) inputs: Vec<Arc<dyn ExecutionPlan>>,
    pub(super) context: Arc<TaskContext>,
    output: Output,
    pub(super) memory: Arc<MemoryReservation>,
    runtime: Handle,
    output_schema: SchemaRef,
    metrics: ExecutionPlanMetricsSet,
    baseline: BaselineMetrics,
    patient_filter: Option<PatientFilter>,
    progress: Option<Arc<Progress>>,
}

impl Job {
    /// The number of rows in an output batch, where a function is free to choose.
    pub const BATCH_ROWS: usize = 8192;

    pub(super) fn new(setup: JobSetup, context: Arc<TaskContext>, output: Output) -> Result<Self, DataFusionError> {
        let JobSetup { name, arguments, inputs, output_schema, metrics, patient_filter } = setup;
        Ok(Self {
            arguments,
            name,
            inputs,
            memory: Arc::new(MemoryConsumer::new(name).register(context.memory_pool())),
            runtime: Handle::try_current().map_err(|error| DataFusionError::External(error.into()))?,
            output_schema,
            baseline: BaselineMetrics::new(&metrics, 0),
            metrics,
            patient_filter,
            progress: context.session_config().get_extension(),
            context,
            output,
        })
    }

    /// Makes a job for another node, whose work this one has taken over. Its memory stays on this job's account.
    pub(super) fn on_behalf_of(&self, setup: JobSetup) -> Result<Self> {
        let _runtime = self.runtime.enter();
        let job = Self::new(setup, Arc::clone(&self.context), self.output.clone())?;
        Ok(Self { memory: Arc::clone(&self.memory), ..job })
    }

    /// Runs and times `work`, and adds the function's name to its errors.
    pub(super) fn perform<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T, DataFusionError> {
        let started = Instant::now();
        let outcome = work(self).map_err(|failure| failure.in_execution(self.name));
        if let Some(progress) = &self.progress {
            progress.finish(self.id());
        }
        MetricBuilder::new(&self.metrics).subset_time(WALL_TIME, 0).add_elapsed(started);
        outcome
    }

    /// The job's address, which tells it from the others that are running.
    fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Builds a batch, asking `column` only for the output columns that the query uses.
    pub fn batch(&self, rows: usize, mut column: impl FnMut(&str) -> Result<ArrayRef>) -> Result<RecordBatch> {
        let typed = |field: &FieldRef| match column(field.name())? {
            array if array.data_type() == field.data_type() => Ok(array),
            array => Ok(cast(&array, field.data_type())?),
        };
        let columns = self.output_schema.fields().iter().map(typed).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.output_schema), columns, &options)?)
    }

    /// Sends batches to the query, and blocks while it is not ready for more.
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

    /// Lets the scans of the first input skip patients who are not in `ids`. Call it before reading that input, which
    /// may still give rows of other patients.
    pub fn want_only(&self, ids: &ArrayRef) -> Result<()> {
        Ok(self.patient_filter.as_ref().map_or(Ok(()), |filter| filter.narrow_to(ids))?)
    }

    /// How many bytes of an input to hold in memory before spilling it to disk, or `None` if there is no disk to use.
    pub fn room_before_spilling(&self) -> Option<usize> {
        const MAX_BYTES: usize = 64 << 20;
        let room = match self.context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => MAX_BYTES.min(limit / 8),
            _ => MAX_BYTES,
        };
        self.context.runtime_env().disk_manager.tmp_files_enabled().then_some(room)
    }

    /// The manager of the session's temporary files, which sets their folder and their total size.
    pub fn disk_manager(&self) -> Arc<DiskManager> {
        Arc::clone(&self.context.runtime_env().disk_manager)
    }

    /// Returns a function that reserves memory. [`Self::releasing`] does not release it: dropping the function does.
    pub fn reservation(&self) -> impl Fn(usize) -> Result<(), Error> {
        let reservation = self.memory.new_empty();
        move |bytes| reserve(&reservation, bytes)
    }

    /// Runs `work`, and then releases whatever memory it has reserved.
    pub fn releasing<T>(&self, work: impl FnOnce() -> T) -> T {
        let bytes_before = self.memory.size();
        let outcome = work();
        self.memory.shrink(self.memory.size().saturating_sub(bytes_before));
        outcome
    }

    /// Sends the user a notice in the function's name.
    pub fn notify(&self, message: &str) {
        Notices::of(self.context.session_config()).tell(self.name, message);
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
            progress.update(self.id(), self.name, stage, done, extent);
        }
    }
}

/// Reserves `bytes` from the memory pool, or fails with advice for the user.
pub(super) fn reserve(memory: &MemoryReservation, bytes: usize) -> Result<(), Error> {
    memory.try_grow(bytes).map_err(|_| {
        let megabytes = (memory.size() + bytes).div_ceil(1 << 20);
        Error::OutOfMemory(format!(
            "needs at least {megabytes} MB more than the rest of the query; raise the memory limit"
        ))
    })
}
