//! DataFusion 55 plans `array_agg(DISTINCT x)[n]` as `nth_value`, which keeps the repeats.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, GetFieldAccess};

#[derive(Debug)]
pub struct IndexTheList;

impl ExprPlanner for IndexTheList {
    fn plan_field_access(&self, access: RawFieldAccessExpr, _: &DFSchema) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(match (&access.expr, &access.field_access) {
            (Expr::AggregateFunction(call), GetFieldAccess::ListIndex { key }) if call.params.distinct => {
                PlannerResult::Planned(array_element(access.expr, (**key).clone()))
            }
            _ => PlannerResult::Original(access),
        })
    }
}
