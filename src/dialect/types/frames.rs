//! The order and the frame of a window.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition};

use super::kind::{Kind, in_microseconds};
use super::value::Typed;
use crate::dialect::kernels::sliding;

pub fn settle(mut window: WindowFunction, schema: &DFSchema) -> Result<Expr> {
    if let WindowFunctionDefinition::AggregateUDF(aggregate) = &mut window.fun
        && !window.params.window_frame.start_bound.is_unbounded()
        && !window.params.distinct
        && let Some(sliding) = sliding(aggregate)
    {
        // Taking a row out of a sum of integers or decimals leaves no error behind.
        let value = window.params.args.first().map(|value| Typed::new(value.clone(), schema)).transpose()?;
        let is_exact = value.is_some_and(|value| matches!(value.kind(), Kind::Integer | Kind::Decimal));
        if !(is_exact && aggregate.name() == "sum") {
            *aggregate = sliding;
        }
    }
    let parameters = &mut window.params;
    for key in parameters.partition_by.iter_mut().chain(parameters.order_by.iter_mut().map(|key| &mut key.expr)) {
        *key = Typed::new(key.clone(), schema)?.sort_key();
    }
    let frame = &mut parameters.window_frame;
    if frame.units == WindowFrameUnits::Rows || parameters.order_by.is_empty() {
        return Ok(window.into());
    }
    // DataFusion cannot find the peers of a duration.
    let has_offset = |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    if frame.units == WindowFrameUnits::Groups || !(has_offset(&frame.start_bound) || has_offset(&frame.end_bound)) {
        for key in &mut parameters.order_by {
            let length = Typed::new(key.expr.clone(), schema)?;
            key.expr = if length.kind() == Kind::Duration { length.to(&DataType::Int64).expr } else { length.expr };
        }
        return Ok(window.into());
    }
    let key = &mut parameters.order_by[0];
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound else { continue };
        // An offset is text until DataFusion knows the type of the key.
        let ScalarValue::Utf8(Some(text)) = offset else { continue };
        let time = Typed::new(key.expr.clone(), schema)?;
        match (time.kind(), text.parse::<f64>().is_ok()) {
            // DataFusion would read a bare number as months.
            (Kind::Date, true) if text.parse::<u32>().is_ok() => text.push_str(" days"),
            (kind, true) if kind.is_temporal() => {
                return plan_err!(
                    "the range {text} needs a unit; write RANGE BETWEEN INTERVAL '{text} days' PRECEDING"
                );
            }
            (Kind::Date, false) => key.expr = time.to(&in_microseconds(&DataType::Date32)).expr,
            _ => {}
        }
    }
    Ok(window.into())
}
