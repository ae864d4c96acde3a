//! Counts of what a statement did, for the command's run record. They say nothing of any patient.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::catalog::Session;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

use super::exec::{FunctionExec, Operation};
use super::job::{INPUT_ROWS, SKIPPED_ROWS, WALL_TIME};

/// Gathers the metrics of the plans that a session runs. A session does so only if its settings have this extension.
#[derive(Default)]
pub struct Tally {
    plans: Mutex<Vec<Arc<dyn ExecutionPlan>>>,
    /// Our CSV reader is not a `DataSourceExec`, so it reports its rows here.
    csv_rows: AtomicUsize,
}

#[derive(Default)]
pub struct Counts {
    /// The rows that scans have produced.
    pub rows_read: usize,
    pub calls: Vec<CallCounts>,
}

/// The counts of one call of a table function.
pub struct CallCounts {
    pub function: &'static str,
    /// The call's numbers and choices. Text arguments are left out, since they could identify a patient.
    pub settings: Vec<(&'static str, String)>,
    pub rows_in: usize,
    pub rows_out: usize,
    pub skipped_rows: usize,
    pub seconds: f64,
}

impl Tally {
    /// Keeps `plan`, so that its metrics can be read after it has run.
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

    /// Returns the counts since the last call, and starts afresh.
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
        if let Some(FunctionExec { operation: Operation::Function(function, arguments), .. }) = plan.downcast_ref() {
            self.calls.push(CallCounts {
                function: function.name,
                settings: arguments.values.iter().map(|(name, value)| (*name, value.to_string())).collect(),
                rows_in: total(&metrics, INPUT_ROWS),
                rows_out,
                skipped_rows: total(&metrics, SKIPPED_ROWS),
                seconds: total(&metrics, WALL_TIME) as f64 / 1e9,
            });
        }
    }
}

fn total(metrics: &MetricsSet, name: &str) -> usize {
    metrics.sum_by_name(name).map_or(0, |value| value.as_usize())
}
