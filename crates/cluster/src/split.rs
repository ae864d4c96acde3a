//! Replaces each call of a table function in a plan with a scan of its result, which tasks on the executors compute.
//!
//! A function that takes each patient alone gets one task for each part of the patients. A chain of such functions
//! stays within those tasks, so graphs are never written to disk. An unsupervised signature fit also runs in parts (see
//! [`crate::fit`]). Any other function is one task. Operators that Ballista gets wrong are replaced in the same way.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count_distinct;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, col};
use phenosql::portable::{self, Current, FEWEST_TO_REFUSE, FitInParts, Keyless, Recipe, reading, shared_tables};

use crate::client::Client;
use crate::fit::fit_model;
use crate::remote;

/// What will run a plan once it has been prepared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    /// Ballista's planner, which can run no table function.
    Ballista,
    /// One task. A call whose output is much larger than its input is left for the task to run, rather than stored.
    Task,
}

impl Client {
    /// Runs the calls in `plan`, and returns a plan with the same rows that Ballista can run.
    pub fn without_calls(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.optimize(plan)?;
        // A shared subquery must have the same rows wherever it is read, so it is stored first.
        let mut stored = Vec::new();
        for (shared, definition) in shared_tables(&plan, &|definition| self.optimize(definition))? {
            let rows = self.prepare(reading(definition, &stored)?, Target::Ballista)?;
            let table = self.store_remotely(&Arc::clone(rows.schema()), vec![rows], 1)?.table(None)?;
            stored.push((shared, table));
        }
        self.prepare(reading(plan, &stored)?, Target::Ballista)
    }

    /// Optimises `plan`, which pushes filters and projections into its calls. [`Keyless`] nodes cannot be sent, and are
    /// removed. Ballista's sessions add them again where they are needed.
    fn optimize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.context.state().optimize(&self.resolve_files(plan.clone())?)?;
        plan.transform_up_with_subqueries(|node| Ok(Transformed::yes(Keyless::removed(node)))).data()
    }

    /// Replaces each scan of a path with a scan of the files that are there now, which can be sent to another process.
    fn resolve_files(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            let table = scanned_table(&node);
            let current = table.as_ref().and_then(|table| table.downcast_ref::<Current>());
            let (LogicalPlan::TableScan(scan), Some(current)) = (&node, current) else {
                return Ok(Transformed::no(node));
            };
            let files = provider_as_source(self.wait(current.portable(&self.context.state()))?);
            LogicalPlanBuilder::scan(scan.table_name.clone(), files, scan.projection.clone())?
                .build()
                .map(Transformed::yes)
        })
        .data()
    }

    /// Runs each subplan that `target` should not run, and puts a scan of its stored rows in its place.
    fn prepare(&self, plan: LogicalPlan, target: Target) -> Result<LogicalPlan> {
        plan.transform_down_with_subqueries(|node| {
            let stored = match Recipe::of(&node) {
                Some(call) if target == Target::Task && portable::expands_input(&call) => {
                    return Ok(Transformed::no(node));
                }
                Some(call) => self.run_tasks(self.plan_tasks(&call, &node)?)?,
                None if is_wrong_in_ballista(&node) => {
                    let task =
                        node.map_children(|input| self.prepare(input, Target::Ballista).map(Transformed::yes))?;
                    self.run_tasks(vec![task.data])?
                }
                // Ballista 55 can lose a branch of a union, or wait for it for ever.
                None if matches!(node, LogicalPlan::Union(_)) => {
                    self.store_remotely(node.schema(), self.prepare_all(&node.inputs(), Target::Ballista)?, 1)?
                }
                None if must_run_locally(&node) => self.store_locally(node)?,
                None => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::new(stored.scan(None)?, true, TreeNodeRecursion::Jump))
        })
        .data()
    }

    fn prepare_all(&self, plans: &[&LogicalPlan], target: Target) -> Result<Vec<LogicalPlan>> {
        plans.iter().map(|&plan| self.prepare(plan.clone(), target)).collect()
    }

    /// Returns the tasks whose rows together are the result of `node`, which is the plan of `call`.
    fn plan_tasks(&self, call: &Recipe, node: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
        match self.cluster.parts {
            2.. if is_divisible(node) && !self.lists_few_patients(call, node)? => self.divide(node),
            2.. if let Some(fit) = FitInParts::of(call) => self.fit_in_parts(&fit, node),
            _ => Ok(vec![call.applied_to(self.prepare_all(&node.inputs(), Target::Task)?)?]),
        }
    }

    /// Fits the model now, and returns the tasks that make the call's result from it.
    fn fit_in_parts(&self, fit: &FitInParts, node: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
        let inputs = node.inputs();
        let parts = self.divide(inputs[0])?;
        let other_inputs = self.prepare_all(&inputs[1..], Target::Task)?;
        let model = fit_model(self, fit, &parts, other_inputs)?.scan(None)?;
        if fit.returns_model() {
            return Ok(vec![LogicalPlanBuilder::new(model).project(node.schema().columns())?.build()?]);
        }
        parts.into_iter().map(|graphs| fit.embed(graphs, model.clone())).collect()
    }

    /// Whether the call lists so few patients that it must run as one task. A prediction refuses an input that has
    /// nothing for its patients, unless they are few, and dividing a short list could make them few in every part.
    fn lists_few_patients(&self, call: &Recipe, node: &LogicalPlan) -> Result<bool> {
        let Some(position) = portable::checked_patient_list(call) else { return Ok(false) };
        let patients = LogicalPlanBuilder::new(self.prepare(node.inputs()[position].clone(), Target::Ballista)?);
        let query = patients.aggregate([] as [Expr; 0], [count_distinct(col("patient_id"))])?.build()?;
        let count = self.single_value(remote::query(&self.cluster, query)?)?;
        Ok(count.parse().is_ok_and(|count: usize| count < FEWEST_TO_REFUSE * self.cluster.parts))
    }

    /// Returns one plan for each part of the patients. Together they have the rows of `plan`.
    fn divide(&self, plan: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
        let parts = self.cluster.parts;
        if !is_divisible(plan) {
            let rows = self.prepare(plan.clone(), Target::Ballista)?;
            let stored = self.store_remotely(plan.schema(), vec![rows], parts)?;
            return (0..parts).map(|part| stored.scan(Some(part))).collect();
        }
        let mut divided_inputs = Vec::new();
        for input in plan.inputs() {
            if input.schema().has_column_with_unqualified_name("patient_id") {
                divided_inputs.push(self.divide(input)?);
            } else {
                // An input without patients, such as a model, is stored once so that every task sees the same rows.
                let stored = self.store_locally(self.prepare(input.clone(), Target::Ballista)?)?;
                divided_inputs.push(vec![stored.scan(None)?; parts]);
            }
        }
        let inputs_of = |part: usize| divided_inputs.iter().map(|input| input[part].clone()).collect();
        (0..parts).map(|part| plan.with_new_exprs(plan.expressions(), inputs_of(part))).collect()
    }
}

/// Whether `plan` can run on each part of the patients separately. It must be a call that takes each patient alone,
/// perhaps under filters and projections that leave each row with its patient.
fn is_divisible(plan: &LogicalPlan) -> bool {
    let depends_only_on_row = |expr: &Expr| {
        let is_subquery =
            |node: &Expr| Ok(matches!(node, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)));
        !expr.is_volatile() && matches!(expr.exists(is_subquery), Ok(false))
    };
    let keeps_patient_id = |expr: &Expr| {
        expr.qualified_name().1 != "patient_id"
            || matches!(expr.clone().unalias_nested().data, Expr::Column(column) if column.name == "patient_id")
    };
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_divisible(&alias.input),
        LogicalPlan::Filter(filter) => depends_only_on_row(&filter.predicate) && is_divisible(&filter.input),
        LogicalPlan::Projection(projection) => {
            projection.expr.iter().all(|expr| depends_only_on_row(expr) && keeps_patient_id(expr))
                && is_divisible(&projection.input)
        }
        _ => Recipe::of(plan).is_some_and(|call| call.is_by_patient()) && ids_hash_alike(plan),
    }
}

/// Whether the inputs of a call all have integer ids or all have text ids. Parts are assigned by an id's text, and
/// equal ids of other types can be spelled differently.
fn ids_hash_alike(call: &LogicalPlan) -> bool {
    let id_type =
        |input: &LogicalPlan| Some(input.schema().field_with_unqualified_name("patient_id").ok()?.data_type().clone());
    let Some(first) = call.inputs().first().copied().and_then(id_type) else { return false };
    let mut id_types = call.inputs().into_iter().filter_map(id_type);
    id_types.all(|other| (other.is_integer() && first.is_integer()) || (other.is_string() && first.is_string()))
}

/// Only this process can read CSV files, tables in memory and object stores. An empty relation would lose its columns
/// on the way to the cluster.
fn must_run_locally(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(empty) => !empty.schema.fields().is_empty(),
        _ => scanned_table(plan).is_some_and(|table| !is_on_shared_disk(table.as_ref())),
    }
}

/// Whether Ballista would run this operator wrongly. Its stages lose a window's `FILTER` or `IGNORE NULLS`. In a join
/// that it cannot partition by a key, each task decides alone which rows have no match, and a join with a further
/// condition can panic.
fn is_wrong_in_ballista(plan: &LogicalPlan) -> bool {
    let has_lost_clause = |expr: &Expr| match expr {
        Expr::WindowFunction(call) => Ok(call.params.filter.is_some() || call.params.null_treatment.is_some()),
        _ => Ok(false),
    };
    match plan {
        LogicalPlan::Window(window) => {
            window.window_expr.iter().any(|expr| expr.exists(has_lost_clause).unwrap_or(true))
        }
        LogicalPlan::Join(join) => {
            join.join_type != JoinType::Inner && (join.on.is_empty() || join.filter.is_some() || join.null_aware)
        }
        _ => false,
    }
}

/// Whether `table` is a list of local files, which every machine is expected to see at the same paths.
pub fn is_on_shared_disk(table: &dyn TableProvider) -> bool {
    let listing = table.downcast_ref::<ListingTable>();
    listing.is_some_and(|listing| listing.table_paths().iter().all(|path| path.scheme() == "file"))
}

/// Returns the table that `plan` reads, if it is a scan.
pub fn scanned_table(plan: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    if let LogicalPlan::TableScan(scan) = plan { source_as_provider(&scan.source).ok() } else { None }
}
