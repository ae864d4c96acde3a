//! The physical node of a table function.
//!
//! It has one output partition, and does its work on a thread pool of its own. So its rows come in a fixed order,
//! and it keeps no state that a second execution could trip on.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, reset_plan_states};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

use super::copy::Staging;
use super::failure::{OUR_FAULT, panic_message};
use super::wanted::Wanted;
use super::{Arguments, Basis, Function, Job};
use datafusion::config::ConfigOptions;
use datafusion::physical_plan::filter_pushdown::{ChildFilterDescription, FilterDescription, FilterPushdownPhase};

#[derive(Clone, Debug)]
pub enum Work {
    Function(&'static Function, Arguments),
    Publish(Staging),
}

impl Work {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Function(function, _) => function.name,
            Self::Publish(_) => "COPY",
        }
    }
}

#[derive(Debug)]
pub struct FunctionExec {
    pub work: Work,
    pub metrics: ExecutionPlanMetricsSet,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    executed: AtomicBool,
    /// For the first input, where another lists the patients.
    pub(super) wanted: Option<Wanted>,
}

impl FunctionExec {
    pub fn new(work: Work, inputs: Vec<Arc<dyn ExecutionPlan>>, schema: SchemaRef) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let (metrics, executed) = Default::default();
        let lists_patients = matches!(&work, Work::Function(function, arguments)
            if matches!(function.basis, Basis::Patient | Basis::PatientAndModel) && function.patient_list().is_some_and(|name| arguments.has(name)));
        let wanted = inputs.first().filter(|_| lists_patients).and_then(|events| Wanted::of(events.as_ref()));
        Self { work, inputs, properties: Arc::new(properties), metrics, executed, wanted }
    }

    /// A scan or a repartition that has run gives no rows the next time, or panics, unless it is reset.
    pub fn runnable_inputs(&self) -> Result<Vec<Arc<dyn ExecutionPlan>>> {
        let used = self.executed.swap(true, Ordering::Relaxed);
        self.inputs.iter().cloned().map(if used { reset_plan_states } else { Ok }).collect()
    }
}

impl DisplayAs for FunctionExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.work {
            Work::Function(function, arguments) => write!(f, "{}({arguments})", function.name),
            Work::Publish(staging) => write!(f, "COPY TO {}", staging.name),
        }
    }
}

impl ExecutionPlan for FunctionExec {
    fn name(&self) -> &str {
        self.work.name()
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
        Ok(Arc::new(Self { wanted: self.wanted.clone(), ..Self::new(self.work.clone(), inputs, self.schema()) }))
    }

    fn gather_filters_for_pushdown(
        &self,
        phase: FilterPushdownPhase,
        parent_filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let is_by_patient = matches!(&self.work, Work::Function(function, _) if function.basis == Basis::Patient);
        // Those of a join or a top-k change while it runs, and could cut a history short. Ours are settled before.
        let is_settled = |own: &Arc<dyn PhysicalExpr>| Wanted::is_one(own.as_ref());
        let may_pass = phase == FilterPushdownPhase::Post && is_by_patient && parent_filters.iter().all(is_settled);
        let mut description = FilterDescription::new();
        for (at, input) in self.inputs.iter().enumerate() {
            let mut child = match at == 0 && may_pass {
                true => ChildFilterDescription::from_child(&parent_filters, input)?,
                false => ChildFilterDescription::all_unsupported(&parent_filters),
            };
            if let Some(wanted) = self.wanted.as_ref().filter(|_| at == 0 && phase == FilterPushdownPhase::Post) {
                child = child.with_self_filter(Arc::clone(&wanted.filter) as _);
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
        // Room for a wave of batches, so that the next wave is made while this one is consumed.
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 8 * threads);
        let job = Job::new(self, context, stream.tx())?;
        stream.spawn_blocking(move || {
            // A job blocks on its inputs. If it shared a pool with the functions among them, they could deadlock.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            let pool = pool.map_err(|error| DataFusionError::External(error.into()))?;
            catch_unwind(AssertUnwindSafe(|| pool.install(|| job.run()))).unwrap_or_else(|panic| {
                Err(DataFusionError::External(format!("{OUR_FAULT}: {}", panic_message(&*panic)).into()))
            })
        });
        Ok(stream.build())
    }
}
