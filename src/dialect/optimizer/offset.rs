//! DataFusion 55 can move or drop the sort beneath an `OFFSET` that has no `LIMIT`, and so skip other rows. Ballista
//! can cut them short too. Here the rows are numbered and filtered instead.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, WindowFrame, col, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

const NUMBER: &str = "__offset_row";

#[derive(Debug)]
pub struct NumberRows;

impl OptimizerRule for NumberRows {
    fn name(&self) -> &str {
        "number_rows_for_offset"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Limit(limit) = &plan else { return Ok(Transformed::no(plan)) };
        let (SkipType::Literal(skip @ 1..), FetchType::Literal(None)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Ok(Transformed::no(plan));
        };
        without_first(&limit.input, skip).map(Transformed::yes)
    }
}

fn without_first(plan: &LogicalPlan, rows: usize) -> Result<LogicalPlan> {
    let order = match plan {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            return plan.with_new_exprs(plan.expressions(), vec![without_first(plan.inputs()[0], rows)?]);
        }
        LogicalPlan::Sort(sort) => sort.expr.clone(),
        _ => Vec::new(),
    };
    let number = row_number().order_by(order).window_frame(WindowFrame::new(Some(true))).build()?;
    LogicalPlanBuilder::from(plan.clone())
        .window([number.alias(NUMBER)])?
        .filter(col(NUMBER).gt(lit(rows as u64)))?
        .sort([col(NUMBER).sort(true, false)])?
        .project(plan.schema().columns().into_iter().map(Expr::Column))?
        .build()
}
