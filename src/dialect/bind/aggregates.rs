//! Aggregate and window functions, where their arguments' types would make DataFusion's give a wrong value or none.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{get_field, r#struct};
use datafusion::functions::math::expr_fn::round;
use datafusion::functions_aggregate::{
    array_agg::array_agg_udaf, count::count_udaf, first_last::first_value_udaf, sum::sum_udaf,
};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, cast, lit, when};

use super::division::sources;
use crate::dialect::kernels::{INTERPOLATE, INTERVAL, LENGTH, strict_cast};
use crate::dialect::plans::without_repeats;
use crate::dialect::types::{self, Kind, Typed, in_microseconds, quotient, unified};

/// This type holds any 64-bit integer, and DataFusion gives its sum ten more digits.
const WIDE: DataType = DataType::Decimal128(20, 0);

pub fn settle(mut call: Expr, schema: &DFSchema) -> Result<Expr> {
    let (name, arguments, is_distinct) = match &mut call {
        Expr::AggregateFunction(call) => {
            for key in &mut call.params.order_by {
                key.expr = Typed::new(key.expr.clone(), schema)?.sort_key();
            }
            call.params.order_by = without_repeats(std::mem::take(&mut call.params.order_by));
            (call.func.name().to_owned(), call.params.args.clone(), call.params.distinct)
        }
        Expr::WindowFunction(call) => (call.fun.name().to_owned(), call.params.args.clone(), call.params.distinct),
        _ => return Ok(call),
    };
    let Some(value) = arguments.first().map(|value| Typed::new(value.clone(), schema)).transpose()? else {
        return Ok(call);
    };
    let on = |first: Expr| with_arguments(&call, [first].into_iter().chain(arguments[1..].to_vec()).collect());
    let count = || Typed::new(with_function(on(value.expr.clone()), count_udaf()), schema);
    // DataFusion's sums of integers and durations wrap around.
    let wide_sum = |whole: Typed| Typed::new(with_function(on(strict_cast(whole.expr, &WIDE)), sum_udaf()), schema);
    let ticks = |time: Typed, unit: &DataType| time.to(unit).to(&DataType::Int64);
    let from_ticks = |ticks: Expr, unit: DataType| cast(cast(round(vec![ticks]), DataType::Int64), unit);
    Ok(match (name.as_str(), value.kind()) {
        ("sum", Kind::Integer) if may_be_large(&value, schema) => cast(wide_sum(value.clone())?.expr, value.data_type),
        ("sum", Kind::Duration) => cast(cast(wide_sum(ticks(value, &LENGTH))?.expr, DataType::Int64), LENGTH),
        ("sum", _) if let Some(exact) = value.exact(schema).filter(|_| value.is_written_fraction()) => {
            cast(on(exact.expr), DataType::Float64)
        }
        ("avg", Kind::Duration) => from_ticks(quotient(wide_sum(ticks(value.clone(), &LENGTH))?, count()?), LENGTH),
        ("avg", Kind::Interval) => {
            let total = with_function(on(value.clone().to(&INTERVAL).expr), sum_udaf());
            types::settle(total / count()?.expr, schema)?
        }
        // DataFusion's mean of decimals is cut off after four more places.
        ("avg", Kind::Decimal) => quotient(Typed::new(with_function(call.clone(), sum_udaf()), schema)?, count()?),
        ("median" | "percentile_cont" | "avg", kind) if kind.is_moment() || kind.is_span() => {
            let unit = if kind.is_span() { LENGTH } else { in_microseconds(&value.data_type) };
            let mut middle = on(ticks(value, &unit).to(&DataType::Float64).expr);
            if let Expr::AggregateFunction(middle) = &mut middle {
                middle.params.order_by.iter_mut().for_each(|key| key.expr = middle.params.args[0].clone());
            }
            from_ticks(settle(middle, schema)?, unit)
        }
        // DataFusion interpolates to six digits, and gives 9.499995 for 9.5.
        ("percentile_cont", Kind::Integer | Kind::Float) if let [_, fraction] = &arguments[..] => {
            let mut list =
                with_function(with_arguments(&call, vec![value.to(&DataType::Float64).expr]), array_agg_udaf());
            let order = if let Expr::AggregateFunction(list) = &mut list {
                std::mem::take(&mut list.params.order_by)
            } else {
                Vec::new()
            };
            let is_descending = order.first().is_some_and(|key| !key.asc);
            INTERPOLATE.call([
                list,
                lit(is_descending),
                Typed::new(fraction.clone(), schema)?.to(&DataType::Float64).expr,
            ])
        }
        // Adding zero makes -0 the same as 0.
        ("count", Kind::Float) if is_distinct => on(value.to(&DataType::Float64).expr + lit(0.0)),
        ("count", Kind::Interval) if is_distinct => on(value.sort_key()),
        ("min" | "max", Kind::Interval) => match with_function(call.clone(), first_value_udaf()) {
            Expr::AggregateFunction(mut first) => {
                first.params.distinct = false;
                first.params.order_by = vec![value.sort_key().sort(name == "min", false)];
                Expr::AggregateFunction(first)
            }
            _ => {
                let by_length = r#struct(vec![value.clone().sort_key(), value.expr.clone()]);
                get_field(on(when(value.expr.is_not_null(), by_length).end()?), "c1")
            }
        },
        // DataFusion takes only a constant as the default, and cuts it to the type of the value.
        ("lag" | "lead", _)
            if let [_, offset, default] = &arguments[..]
                && !fits(default, &value) =>
        {
            let has_no_row = with_arguments(&call, vec![lit(true), offset.clone()]).is_null();
            let shifted = with_arguments(&call, vec![value.expr, offset.clone()]);
            let mut results = unified(Typed::all([default.clone(), shifted], schema)?, schema)?;
            when(has_no_row, results.remove(0)).otherwise(results.remove(0))?
        }
        _ => call,
    })
}

/// Constants and narrower integers cannot overflow a sum.
fn may_be_large(value: &Typed, schema: &DFSchema) -> bool {
    let is_long = |data_type: &DataType| matches!(data_type, DataType::Int64 | DataType::UInt64);
    let was_cast = matches!(value.expr, Expr::Cast(_));
    is_long(&value.data_type)
        && (was_cast
            || sources(&value.expr).into_iter().any(|source| match source {
                Expr::Literal(ScalarValue::Int64(Some(number)), _) => i32::try_from(*number).is_err(),
                _ => {
                    source.as_literal().is_none() && source.get_type(schema).is_ok_and(|data_type| is_long(&data_type))
                }
            }))
}

fn fits(default: &Expr, value: &Typed) -> bool {
    default.as_literal().is_some_and(|constant| {
        let kind = Kind::of(&constant.data_type());
        constant.is_null()
            || (kind == value.kind() && matches!(kind, Kind::Integer | Kind::Text | Kind::Boolean | Kind::Date))
    })
}

fn with_arguments(call: &Expr, arguments: Vec<Expr>) -> Expr {
    let mut call = call.clone();
    match &mut call {
        Expr::AggregateFunction(call) => call.params.args = arguments,
        Expr::WindowFunction(call) => call.params.args = arguments,
        _ => {}
    }
    call
}

fn with_function(mut call: Expr, function: Arc<AggregateUDF>) -> Expr {
    match &mut call {
        Expr::AggregateFunction(call) => call.func = function,
        Expr::WindowFunction(call) => call.fun = function.into(),
        _ => {}
    }
    call
}
