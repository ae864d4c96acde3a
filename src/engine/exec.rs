//! The physical node of a table function or a staged `COPY`.
//!
//! It has one output partition, and does its work on a separate thread pool. So its rows come in a fixed order, and it
//! keeps no state that could disturb a second execution.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, reset_plan_states};
use datafusion::physical_plan::filter_pushdown::{ChildFilterDescription, FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

use super::arguments::Arguments;
use super::copy::StagedCopy;
use super::declaration::{Basis, Function, PATIENT_ID};
use super::failure::{our_fault, panic_message};
use super::job::{Job, JobSetup};
use super::patient_filter::PatientFilter;

/// What a node does when it is executed.
#[derive(Clone, Debug)]
pub enum Operation {
    Function(&'static Function, Arguments),
    Copy(StagedCopy),
}

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Function(function, _) => function.name,
            Self::Copy(_) => "COPY",
        }
    }

    fn run(&self, job: &Job) -> Result<()> {
        job.perform(|job| match self {
            Self::Function(function, _) => (function.run)(job),
            Self::Copy(copy) => copy.publish(job),
        })
    }

    /// Whether the call lists its patients, and so needs no rows of the others from its first input.
    fn uses_only_listed_patients(&self) -> bool {
        let Self::Function(function, arguments) = self else { return false };
        match function.basis {
            Basis::Patient | Basis::PatientAndModel => {
                function.patient_list().is_some_and(|relation| arguments.has(relation))
            }
            Basis::PatientAndPopulation | Basis::Everyone => false,
        }
    }
}

#[derive(Debug)]
pub struct FunctionExec {
    pub operation: Operation,
    metrics: ExecutionPlanMetricsSet,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    has_executed: AtomicBool,
    /// A filter on the first input, if another input lists the patients.
    patient_filter: Option<PatientFilter>,
}

impl FunctionExec {
    pub fn new(operation: Operation, inputs: Vec<Arc<dyn ExecutionPlan>>, schema: SchemaRef) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let patient_filter = match inputs.first() {
            Some(input) if operation.uses_only_listed_patients() => PatientFilter::on(input.as_ref(), PATIENT_ID),
            _ => None,
        };
        Self {
            operation,
            metrics: ExecutionPlanMetricsSet::new(),
            inputs,
            properties: Arc::new(properties),
            has_executed: AtomicBool::new(false),
            patient_filter,
        }
    }

    /// Prepares one execution of this node.
    pub fn job_setup(&self) -> Result<JobSetup> {
        // A scan or a repartition that has run gives no rows the next time, or panics, unless it is reset.
        let needs_reset = self.has_executed.swap(true, Ordering::Relaxed);
        let inputs = self.inputs.iter().cloned().map(if needs_reset { reset_plan_states } else { Ok });
        Ok(JobSetup {
            name: self.operation.name(),
            arguments: match &self.operation {
                Operation::Function(_, arguments) => arguments.clone(),
                Operation::Copy(_) => Arguments::default(),
            },
            inputs: inputs.collect::<Result<_>>()?,
            output_schema: self.schema(),
            metrics: self.metrics.clone(),
            patient_filter: self.patient_filter.clone(),
        })
    }
}

impl DisplayAs for FunctionExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.operation {
            Operation::Function(function, arguments) => write!(f, "{}({arguments})", function.name),
            Operation::Copy(copy) => write!(f, "COPY TO {}", copy.target_name),
        }
    }
}

impl ExecutionPlan for FunctionExec {
    fn name(&self) -> &str {
        self.operation.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        // The scans may already hold the filter, so the new node must keep the same one.
        let rebuilt = Self::new(self.operation.clone(), inputs, self.schema());
        Ok(Arc::new(Self { patient_filter: self.patient_filter.clone(), ..rebuilt }))
    }

    fn gather_filters_for_pushdown(
        &self,
        phase: FilterPushdownPhase,
        parent_filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let is_by_patient =
            matches!(&self.operation, Operation::Function(function, _) if function.basis == Basis::Patient);
        // The filters of a join or a top-k change while the query runs, and could cut a patient's history short. A
        // patient filter has its final value before its input is read.
        let all_are_final = parent_filters.iter().all(|filter| PatientFilter::is_patient_filter(filter.as_ref()));
        let mut description = FilterDescription::new();
        for (position, input) in self.inputs.iter().enumerate() {
            let takes_filters = position == 0 && phase == FilterPushdownPhase::Post;
            let mut child = match takes_filters && is_by_patient && all_are_final {
                true => ChildFilterDescription::from_child(&parent_filters, input)?,
                false => ChildFilterDescription::all_unsupported(&parent_filters),
            };
            if takes_filters && let Some(filter) = &self.patient_filter {
                child = child.with_self_filter(Arc::clone(&filter.predicate) as _);
            }
            description = description.with_child(child);
        }
        Ok(description)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = context.session_config().target_partitions().min(cores);
        // The channel holds a round of batches from every thread, so the next round is made while this one is consumed.
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 8 * threads);
        let job = Job::new(self.job_setup()?, context, stream.tx())?;
        let operation = self.operation.clone();
        stream.spawn_blocking(move || {
            // A job blocks on its inputs. If it shared a pool with the functions among them, they could deadlock.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            let pool = pool.map_err(|error| DataFusionError::External(error.into()))?;
            catch_unwind(AssertUnwindSafe(|| pool.install(|| operation.run(&job))))
                .unwrap_or_else(|panic| Err(our_fault(panic_message(&*panic))))
        });
        Ok(stream.build())
    }
}
