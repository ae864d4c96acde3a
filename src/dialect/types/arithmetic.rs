//! `+`, `-`, `*`, `/` and `%`.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast, lit};

use super::kind::{Kind, digits, in_microseconds, plain};
use super::unify::common_type;
use super::value::Typed;
use crate::dialect::kernels::{ADD, AS_DOUBLE, DIVIDE, INTERVAL, LENGTH, MULTIPLY, SCALE_INTERVAL, SUBTRACT};

pub fn arithmetic(left: Typed, op: Operator, right: Typed, schema: &DFSchema) -> Result<Expr> {
    match (left.kind(), right.kind()) {
        (Kind::Integer, Kind::Integer) => on_integers(left, op, right),
        (first, second) if first.is_number() && second.is_number() => Ok(on_fractions(left, op, right, schema)),
        (first, second) if first.is_temporal() || second.is_temporal() => on_times(left, op, right, schema),
        _ => Ok(binary_expr(left.expr, op, right.expr)),
    }
}

fn on_integers(left: Typed, op: Operator, right: Typed) -> Result<Expr> {
    let common = match BinaryTypeCoercer::new(plain(&left.data_type), &op, plain(&right.data_type)).get_result_type()? {
        // Ranks are unsigned, and their differences are not.
        unsigned if unsigned.is_unsigned_integer() && op == Operator::Minus => DataType::Int64,
        common => common,
    };
    let checked = match op {
        Operator::Plus if common.is_integer() => ADD,
        Operator::Minus if common.is_integer() => SUBTRACT,
        Operator::Multiply if common.is_integer() => MULTIPLY,
        // An unsigned and a signed integer meet as decimals.
        Operator::Divide if common.is_decimal() => return Ok(quotient(left, right)),
        _ => return Ok(binary_expr(left.expr, op, right.expr)),
    };
    Ok(checked.call([left.to(&common).expr, right.to(&common).expr]))
}

fn on_fractions(left: Typed, op: Operator, right: Typed, schema: &DFSchema) -> Expr {
    let has_decimal = left.kind() == Kind::Decimal || right.kind() == Kind::Decimal;
    match (left.exact(schema), right.exact(schema)) {
        (Some(_), Some(_)) if op == Operator::Divide && has_decimal => quotient(left, right),
        (Some(first), Some(second)) if op != Operator::Divide && stays_exact(&first, op, &second, has_decimal) => {
            let exact = binary_expr(first.expr, op, second.expr);
            if has_decimal { exact } else { AS_DOUBLE.call([exact]) }
        }
        _ if has_decimal => binary_expr(left.to(&DataType::Float64).expr, op, right.to(&DataType::Float64).expr),
        _ => binary_expr(left.expr, op, right.expr),
    }
}

/// A decimal type may claim more digits than its values use, so it is only its scale that must leave room.
fn stays_exact(left: &Typed, op: Operator, right: &Typed, has_decimal: bool) -> bool {
    let Some(((left_whole, left_scale), (right_whole, right_scale))) =
        digits(&left.data_type).zip(digits(&right.data_type))
    else {
        return false;
    };
    let (whole_digits, scale) = match op {
        Operator::Multiply => (left_whole + right_whole, left_scale + right_scale),
        _ => (left_whole.max(right_whole) + 1, left_scale.max(right_scale)),
    };
    whole_digits + scale < 38 || (has_decimal && scale <= 20.max(left_scale).max(right_scale))
}

/// A double, since DataFusion's decimal quotient is cut off four places after the dividend's.
pub fn quotient(dividend: Typed, divisor: Typed) -> Expr {
    DIVIDE.call([dividend.to(&DataType::Float64).expr, divisor.to(&DataType::Float64).expr])
}

fn on_times(left: Typed, op: Operator, right: Typed, schema: &DFSchema) -> Result<Expr> {
    use {Kind::*, Operator::*};
    let first = left.kind();
    let second = right.kind();
    let as_types = |left: Typed, first: &DataType, right: Typed, second: &DataType| {
        Ok(binary_expr(left.to(first).expr, op, right.to(second).expr))
    };
    match (first, op, second) {
        (Null, ..) | (.., Null) | (Date, Plus, Time) | (Time, Plus, Date) | (Time, Minus, Time) => {
            Ok(binary_expr(left.expr, op, right.expr))
        }
        (Integer | Decimal, Plus, Date) | (Interval | Duration, Plus, Date | Timestamp | Time) => {
            on_times(right, op, left, schema)
        }
        (Integer | Decimal | Float, Multiply, Interval | Duration) => on_times(right, op, left, schema),
        (Date, Plus | Minus, Integer | Decimal) if right.is_whole() => {
            // DataFusion would count the days in nanoseconds, which overflow after 292 years.
            let days = [left.to(&DataType::Date32), right].map(|operand| operand.to(&DataType::Int32).expr);
            Ok(cast(if op == Plus { ADD } else { SUBTRACT }.call(days), DataType::Date32))
        }
        // This stays a date, as it does in DataFusion, since a date means to our functions that the hour is unknown.
        (Date, Plus | Minus, Interval) if is_whole_days(&right) => as_types(left, &DataType::Date32, right, &INTERVAL),
        (Timestamp, Plus | Minus, Interval) if has_nanoseconds(&left) => Ok(binary_expr(left.expr, op, right.expr)),
        (Date | Timestamp, Plus | Minus, Interval | Duration) => {
            let timestamp = in_microseconds(&left.data_type);
            as_types(left, &timestamp, right, if second == Interval { &INTERVAL } else { &LENGTH })
        }
        (Timestamp | Interval | Duration, Plus, Text) | (Interval | Duration, Minus, Text) => {
            on_times(left, op, right.to(&INTERVAL), schema)
        }
        // DataFusion's estimate of a filter takes its own difference of dates for a duration, and fails.
        (Date, Minus, Date | Text) | (Text, Minus, Date) => {
            let days = [left, right].map(|date| date.to(&DataType::Date32).to(&DataType::Int32).expr);
            Ok(cast(SUBTRACT.call(days), DataType::Int64))
        }
        (Date | Timestamp | Text, Minus, Date | Timestamp | Text) => {
            let timestamp = in_microseconds(&common_type(&[left.clone(), right.clone()], schema)?);
            as_types(left, &timestamp, right, &timestamp)
        }
        (Time, Plus | Minus, Interval | Duration) => Ok(binary_expr(left.expr, op, right.to(&INTERVAL).expr)),
        (Duration, Plus | Minus, Duration) => as_types(left, &LENGTH, right, &LENGTH),
        (Interval | Duration, Plus | Minus, Interval | Duration) => as_types(left, &INTERVAL, right, &INTERVAL),
        (Interval | Duration, Multiply | Divide, Integer | Decimal | Float) => {
            let factor = right.to(&DataType::Float64).expr;
            let [multiplier, divisor] = if op == Multiply { [factor, lit(1.0)] } else { [lit(1.0), factor] };
            let expr = SCALE_INTERVAL.call([left.to(&INTERVAL).expr, multiplier, divisor]);
            Ok(Typed { expr, data_type: INTERVAL }.to(if first == Interval { &INTERVAL } else { &LENGTH }).expr)
        }
        (Interval | Duration, Divide, Interval | Duration) => {
            plan_err!("an interval cannot be divided by another; write EXTRACT(EPOCH FROM x) / 86400 for days")
        }
        (_, Plus | Minus, _) if first.is_number() || second.is_number() => {
            plan_err!("there is no {op} of {first} and {second}; give the number a unit, as in n * INTERVAL '1 day'")
        }
        _ => plan_err!("there is no {op} of {first} and {second}"),
    }
}

fn is_whole_days(interval: &Typed) -> bool {
    match &interval.expr {
        Expr::BinaryExpr(sum) if matches!(sum.op, Operator::Plus | Operator::Minus) => [&sum.left, &sum.right]
            .into_iter()
            .all(|term| is_whole_days(&Typed { expr: (**term).clone(), data_type: INTERVAL })),
        _ => matches!(
            interval.constant_as(&INTERVAL),
            Some(ScalarValue::IntervalMonthDayNano(parts)) if parts.is_none_or(|parts| parts.nanoseconds == 0)
        ),
    }
}

fn has_nanoseconds(timestamp: &Typed) -> bool {
    matches!(plain(&timestamp.data_type), DataType::Timestamp(TimeUnit::Nanosecond, _))
}
