//! DataFusion 55's `min` and `max` of floats in groups forget all that came before a NaN, and never give an infinity.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, cast, ident};

use crate::dialect::kernels::{FLOAT_RANK, RANKED_FLOAT};
use crate::dialect::plans::{fresh_name, named_as, project};
use crate::dialect::types::{Kind, Typed};

/// Rewrites the `min` and `max` of floats as those of integers that sort in the same order.
pub fn of_ranks(mut aggregate: Aggregate) -> Result<LogicalPlan> {
    let names = aggregate.schema.columns();
    let mut results: Vec<_> = names.iter().cloned().map(Expr::Column).collect();
    let first_call = names.len() - aggregate.aggr_expr.len();
    let mut is_changed = false;
    for (position, named) in (first_call..).zip(&mut aggregate.aggr_expr) {
        let Expr::AggregateFunction(mut call) = named.clone().unalias_nested().data else { continue };
        if aggregate.group_expr.is_empty() || !matches!(call.func.name(), "min" | "max") {
            continue;
        }
        let value = Typed::new(call.params.args[0].clone(), aggregate.input.schema())?;
        if value.kind() == Kind::Float {
            let name = fresh_name("__extreme");
            call.params.args[0] = FLOAT_RANK.call([value.to(&DataType::Float64).expr]);
            *named = Expr::AggregateFunction(call).alias(&name);
            let float_type = aggregate.schema.field(position).data_type().clone();
            results[position] = named_as(cast(RANKED_FLOAT.call([ident(name)]), float_type), &names[position]);
            is_changed = true;
        }
    }
    let plan = LogicalPlan::Aggregate(aggregate);
    if is_changed { project(plan.recompute_schema()?, results) } else { Ok(plan) }
}
