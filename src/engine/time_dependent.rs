//! Arguments that depend on when the query runs, such as `current_date`.
//!
//! Constants are evaluated when a call is bound. A view keeps its bound plan, so an optimiser rule evaluates these ones
//! again each time that the view is read.

use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::call::Call;
use super::recipe::Recipe;

pub fn is_time_dependent(argument: &Expr) -> bool {
    let is_stable = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable))
    };
    argument.exists(is_stable).unwrap_or(false)
}

/// Returns the value of `argument` at the time `now`, or `None` if it is not a constant.
pub fn evaluate(argument: Expr, now: DateTime<Utc>) -> Option<ScalarValue> {
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_query_execution_start_time(Some(now)).build());
    simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty()).ok()?).ok()?.as_literal().cloned()
}

/// Binds a call again, with its time-dependent arguments evaluated at the start of the present query.
#[derive(Debug)]
pub struct RefreshArguments;

impl OptimizerRule for RefreshArguments {
    fn name(&self) -> &str {
        "refresh_time_dependent_arguments"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let call = Call::of(&plan).filter(|call| !call.arguments.time_dependent.is_empty());
        let (Some(call), Some(now)) = (call, config.query_execution_start_time()) else {
            return Ok(Transformed::no(plan));
        };
        let mut recipe = Recipe::of(&plan).expect("the plan is a call");
        for (name, value) in &mut recipe.constants {
            if let Some((_, argument)) = call.arguments.time_dependent.iter().find(|(parameter, _)| parameter == name) {
                *value =
                    evaluate(argument.clone(), now).ok_or_else(|| plan_datafusion_err!("`{name}` has no value now"))?;
            }
        }
        recipe.applied_to(call.inputs.clone()).map(Transformed::yes)
    }
}
