//! Drives a fit whose graphs are divided into parts, so that no process holds the graphs of every patient.
//!
//! [`FitInParts`] explains the steps. Those that read graphs run on the executors, and those that add up their results
//! run in this process.

use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use phenosql::portable::FitInParts;

use crate::client::Client;
use crate::store::StoredTable;

/// The pilot fit takes as many parts as it needs to have about this many patients.
const MIN_PILOT_PATIENTS: f64 = 500.0;

/// Fits the model and stores it. `parts` has a plan for the graphs of each part, and `other_inputs` has the call's
/// remaining relations.
pub fn fit_model(
    client: &Client,
    fit: &FitInParts,
    parts: &[LogicalPlan],
    other_inputs: Vec<LogicalPlan>,
) -> Result<StoredTable> {
    let number = |query| -> Result<f64> { Ok(client.single_value(query)?.parse().unwrap_or(0.0)) };

    let counting_tasks = parts.iter().map(|graphs| fit.count_edges(graphs.clone()));
    let edge_counts = client.run_tasks(counting_tasks.collect::<Result<_>>()?)?;
    let patient_count = number(FitInParts::patient_count(edge_counts.scan(None)?)?)?;

    let pilot_inputs = [vec![pilot_graphs(parts, patient_count)?], other_inputs].concat();
    let (pilot, _) = client.run_tasks_quietly(vec![fit.pilot(pilot_inputs)?])?;
    let mut model = client.store_locally(fit.start(edge_counts.scan(None)?, pilot.scan(None)?)?)?;
    log::info!("census: {} bytes", edge_counts.bytes()?);
    edge_counts.remove()?;

    while number(FitInParts::unfinished_count(model.scan(None)?)?)? > 0.0 {
        let current_model = model.scan(None)?;
        let passes = parts.iter().map(|graphs| fit.pass(graphs.clone(), current_model.clone()));
        let sums = client.run_tasks(passes.collect::<Result<_>>()?)?;
        log::info!("pass: {} bytes to each part, {} bytes from all", model.bytes()?, sums.bytes()?);
        let next_model = client.store_locally(fit.step(sums.scan(None)?, current_model)?)?;
        sums.remove()?;
        std::mem::replace(&mut model, next_model).remove()?;
    }
    Ok(model)
}

/// Returns the union of the first parts, of which there is at least one.
fn pilot_graphs(parts: &[LogicalPlan], patient_count: f64) -> Result<LogicalPlan> {
    let part_count = (parts.len() as f64 * MIN_PILOT_PATIENTS / patient_count).ceil() as usize;
    let mut later_parts = parts.iter().take(part_count).skip(1).cloned();
    later_parts.try_fold(LogicalPlanBuilder::new(parts[0].clone()), LogicalPlanBuilder::union)?.build()
}
