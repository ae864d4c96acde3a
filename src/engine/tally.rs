//! Counts of what a statement did, for a run record. They say nothing of any patient.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::catalog::Session;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

use super::exec::{FunctionExec, Work};

/// A session keeps counts only if its settings have one of these.
#[derive(Default)]
pub struct Tally {
    plans: Mutex<Vec<Arc<dyn ExecutionPlan>>>,
    csv_rows: AtomicUsize,
}

#[derive(Default)]
pub struct Counts {
    /// From files.
    pub rows_read: usize,
    pub calls: Vec<CallCounts>,
}

pub struct CallCounts {
    pub function: &'static str,
    /// Its numbers and choices, but not its text, which could be a patient's.
    pub settings: Vec<(&'static str, String)>,
    pub rows_in: usize,
    pub rows_out: usize,
    pub skipped_rows: usize,
    pub seconds: f64,
}

impl Tally {
    pub(super) fn watch(session: &dyn Session, plan: &Arc<dyn ExecutionPlan>) {
        // A plan that is not optimised is a part of one that will be.
        if let Some(tally) =
            session.config().get_extension::<Self>().filter(|_| !session.physical_optimizers().is_empty())
        {
            tally.plans.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(plan));
        }
    }

    pub fn add_csv_rows(config: &SessionConfig, rows: usize) {
        if let Some(tally) = config.get_extension::<Self>() {
            tally.csv_rows.fetch_add(rows, Ordering::Relaxed);
        }
    }

    /// Since the last call.
    pub fn take(&self) -> Counts {
        let mut counts = Counts { rows_read: self.csv_rows.swap(0, Ordering::Relaxed), calls: Vec::new() };
        for plan in self.plans.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            counts.add(plan.as_ref());
        }
        counts
    }
}

impl Counts {
    fn add(&mut self, plan: &dyn ExecutionPlan) {
        plan.children().into_iter().for_each(|child| self.add(child.as_ref()));
        let metrics = plan.metrics().unwrap_or_default();
        let rows_out = metrics.output_rows().unwrap_or(0);
        if plan.is::<DataSourceExec>() {
            self.rows_read += rows_out;
        }
        if let Some(FunctionExec { work: Work::Function(function, arguments), .. }) = plan.downcast_ref() {
            self.calls.push(CallCounts {
                function: function.name,
                settings: arguments.values.iter().map(|(name, value)| (*name, value.to_string())).collect(),
                rows_in: total(&metrics, "input_rows"),
                rows_out,
                skipped_rows: total(&metrics, "skipped_rows"),
                seconds: total(&metrics, "wall_time") as f64 / 1e9,
            });
        }
    }
}

fn total(metrics: &MetricsSet, name: &str) -> usize {
    metrics.sum_by_name(name).map_or(0, |value| value.as_usize())
}
