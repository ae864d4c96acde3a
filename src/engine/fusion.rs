//! Lets a function see that its input comes from another of our functions, to check that call or to run it directly.

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;

use super::arguments::Arguments;
use super::declaration::Function;
use super::exec::{FunctionExec, Operation};
use super::failure::Result;
use super::input::Input;
use super::job::Job;

impl Input<'_> {
    /// The arguments of the calls of `function` that `column` comes from, or `None` if some of it comes from elsewhere.
    pub fn calls_behind(&self, function: &Function, column: &str) -> Option<Vec<&Arguments>> {
        let mut calls = Vec::new();
        let mut pending = vec![self.plan];
        while let Some(plan) = pending.pop() {
            if let Some(exec) = plan.downcast_ref::<FunctionExec>() {
                match &exec.operation {
                    Operation::Function(called, arguments) if called.name == function.name => calls.push(arguments),
                    _ => return None,
                }
                continue;
            }
            let mut sources = plan.children();
            sources.retain(|child| child.schema().column_with_name(column).is_some());
            if sources.is_empty() {
                return None;
            }
            pending.extend(sources);
        }
        Some(calls)
    }

    /// If the input is the whole output of a call of `function`, runs `work` with that call's job instead of reading
    /// the input. This saves converting the rows to Arrow and back. Otherwise returns `None`, and the input is still
    /// unread.
    pub fn take_over<T>(&self, function: &Function, work: impl FnOnce(&Job) -> Result<T>) -> Result<Option<T>> {
        let mut plan = self.plan;
        while let Some(projection) = plan.downcast_ref::<ProjectionExec>()
            && only_selects_columns(projection)
        {
            plan = projection.input();
        }
        let Some(exec) = plan.downcast_ref::<FunctionExec>() else { return Ok(None) };
        let Operation::Function(called, arguments) = &exec.operation else { return Ok(None) };
        // A dropped column matters: without its index time, a sample is a whole patient.
        if called.name != function.name || (function.plan)(arguments)?.len() != self.schema().fields().len() {
            return Ok(None);
        }
        let source_job = self.job.on_behalf_of(exec.job_setup()?)?;
        source_job.count("fused_with_parent", 1);
        Ok(Some(source_job.perform(work)?))
    }
}

/// Whether `projection` neither computes nor renames a column.
fn only_selects_columns(projection: &ProjectionExec) -> bool {
    let input_schema = projection.input().schema();
    projection.expr().iter().all(|output| {
        let column = output.expr.downcast_ref::<Column>();
        column.is_some_and(|column| *input_schema.field(column.index()).name() == output.alias)
    })
}
