//! Arguments such as `current_date`, which a view must compute again each time that it is read.

use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{Call, Recipe};

pub fn is_moving(argument: &Expr) -> bool {
    let is_stable = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable))
    };
    argument.exists(is_stable).unwrap_or(false)
}

/// `None` if it is not a constant.
pub fn evaluate(argument: Expr, now: DateTime<Utc>) -> Option<ScalarValue> {
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_query_execution_start_time(Some(now)).build());
    simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty()).ok()?).ok()?.as_literal().cloned()
}

#[derive(Debug)]
pub struct Refresh;

impl OptimizerRule for Refresh {
    fn name(&self) -> &str {
        "refresh_moving_constants"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let call = Call::of(&plan).filter(|call| !call.arguments.moving.is_empty());
        let (Some(call), Some(now)) = (call, config.query_execution_start_time()) else {
            return Ok(Transformed::no(plan));
        };
        let mut recipe = Recipe::of(&plan).expect("it is a call");
        for (name, value) in &mut recipe.constants {
            if let Some((_, argument)) = call.arguments.moving.iter().find(|(moving, _)| moving == name) {
                *value =
                    evaluate(argument.clone(), now).ok_or_else(|| plan_datafusion_err!("`{name}` has no value now"))?;
            }
        }
        recipe.applied_to(call.inputs.clone()).map(Transformed::yes)
    }
}
