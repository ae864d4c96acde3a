//! Plans an unsupervised signature fit whose graphs are divided into parts, as they are on a cluster.
//!
//! The fit is a map-reduce loop of four table functions, which SQL cannot call:
//!
//! 1. `count_edges` runs on each part, and counts its samples, patients and edges.
//! 2. `start` adds up those counts, and widens a pilot fit of a few parts to every edge that is kept.
//! 3. `pass` runs on each part, projects its graphs on the current signatures, and returns sufficient statistics.
//! 4. `step` adds up those statistics, and updates the signatures. Steps 3 and 4 repeat until the fit converges.
//!
//! Counts and statistics travel in the layout of a model table. `part_steps.rs` runs the steps, this module
//! builds their plans, and the cluster decides where each plan runs.

use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col, lit};

use super::calls::{EMBED, FIT, TRANSFORM};
use super::part_steps::{COUNT_EDGES, PASS, START, STEP, STEPS, TOTAL, UNFINISHED};
use crate::engine::{Function, Recipe};
use crate::relations::coverage::MIN_COVERAGE;

/// The relations that make a fit supervised.
const SUPERVISION: [&str; 2] = ["labels", "links"];

/// A call of `signature_fit` or `signature_embed` that can be run in parts. Its first input is the graphs.
pub struct FitInParts<'a>(&'a Recipe);

impl<'a> FitInParts<'a> {
    /// Returns `None` for a supervised fit, and for a call of any other function.
    pub fn of(call: &'a Recipe) -> Option<Self> {
        let is_fit = [FIT.name, EMBED.name].contains(&call.function.name);
        let is_supervised = call.relations.iter().any(|name| SUPERVISION.contains(&name.as_str()));
        (is_fit && !is_supervised).then_some(Self(call))
    }

    /// Returns the functions of the four steps, which an executor must be able to look up.
    pub(crate) fn steps() -> &'static [&'static Function] {
        &STEPS
    }

    /// Whether the call's result is the model itself. Otherwise it is the [`Self::embed`] of every part.
    pub fn returns_model(&self) -> bool {
        self.0.function.name == FIT.name
    }

    pub fn count_edges(&self, graphs: LogicalPlan) -> Result<LogicalPlan> {
        self.plan_step(&COUNT_EDGES, vec![graphs])
    }

    /// Plans an ordinary fit. `inputs` are those of the original call, but with only some of the graphs.
    pub fn pilot(&self, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
        Recipe { function: &FIT, wanted: None, ..self.0.clone() }.applied_to(inputs)
    }

    pub fn start(&self, edge_counts: LogicalPlan, pilot: LogicalPlan) -> Result<LogicalPlan> {
        self.plan_step(&START, vec![edge_counts, pilot])
    }

    pub fn pass(&self, graphs: LogicalPlan, model: LogicalPlan) -> Result<LogicalPlan> {
        self.plan_step(&PASS, vec![graphs, model])
    }

    pub fn step(&self, sums: LogicalPlan, model: LogicalPlan) -> Result<LogicalPlan> {
        self.plan_step(&STEP, vec![sums, model])
    }

    /// Plans the coefficients of one part. The model was fitted on these graphs, so their coverage is not checked.
    pub fn embed(&self, graphs: LogicalPlan, model: LogicalPlan) -> Result<LogicalPlan> {
        let transform = Recipe {
            function: &TRANSFORM,
            constants: vec![(MIN_COVERAGE.name.into(), 0.0.into())],
            relations: required_relations(&TRANSFORM),
            wanted: self.0.wanted.clone(),
        };
        transform.applied_to(vec![graphs, model])
    }

    /// Plans a query whose one value is the number of patients in all the parts.
    pub fn patient_count(edge_counts: LogicalPlan) -> Result<LogicalPlan> {
        aggregate_rows(edge_counts, TOTAL, sum(array_element(col("numbers"), lit(2i64))))
    }

    /// Plans a query whose one value is above zero if `model` needs another pass.
    pub fn unfinished_count(model: LogicalPlan) -> Result<LogicalPlan> {
        aggregate_rows(model, UNFINISHED, count_all())
    }

    /// Plans a call of `function` with the constants of the original call.
    fn plan_step(&self, function: &'static Function, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
        Recipe { function, relations: required_relations(function), wanted: None, ..self.0.clone() }.applied_to(inputs)
    }
}

/// Returns the names of the relations that `function` must be given, in the order in which it declares them.
fn required_relations(function: &Function) -> Vec<String> {
    let relations =
        function.parameters.iter().filter(|parameter| parameter.required && parameter.kind.shape().is_some());
    relations.map(|parameter| parameter.name.to_owned()).collect()
}

/// Plans an aggregate over the rows of a model table whose `part` column is `part`.
fn aggregate_rows(table: LogicalPlan, part: &str, aggregate: Expr) -> Result<LogicalPlan> {
    let rows = LogicalPlanBuilder::new(table).filter(col("part").eq(lit(part)))?;
    rows.aggregate([] as [Expr; 0], [aggregate])?.build()
}
