//! Casts that read text as PostgreSQL and DuckDB do, and that the optimiser cannot see through.
//!
//! DataFusion moves a cast from a column to the constant that it is compared with, even if the cast rounds
//! (apache/datafusion#23095).

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, IntervalMonthDayNanoArray, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::{IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config};
use arrow::datatypes::{
    DataType, Decimal128Type, DecimalType, Float32Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, TimeUnit,
};
use arrow::util::display::array_value_to_string;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, ColumnarValue, Expr, lit};
use regex::Regex;

use super::intervals;
use super::kernel::{Kernel, Nulls, Run, constant_text, shaped_like};

/// A cast that fails on a value which the type cannot hold, and names it.
pub fn strict_cast(value: Expr, target: &DataType) -> Expr {
    let place = value.try_as_col().map_or(String::new(), |column| format!(" in {}", column.name));
    CAST.call([value, null_of(target), lit(format!("{place} to {target}"))])
}

/// A cast that gives null for such a value.
pub fn lenient_cast(value: Expr, target: &DataType) -> Expr {
    TRY_CAST.call([value, null_of(target), lit(target.to_string())])
}

pub fn null_of(data_type: &DataType) -> Expr {
    let typed = ScalarValue::try_new_null(data_type).map(lit);
    typed.unwrap_or_else(|_| Expr::Cast(Cast::new(Box::new(lit(ScalarValue::Null)), data_type.clone())))
}

/// `(value, a null of the target type, words for an error)`. The words must name the type: DataFusion takes nulls of
/// two zones for equal, and would compute two such casts as one.
pub const CAST: Kernel = Kernel {
    name: "__cast",
    nulls: Nulls::FromFirstArgument,
    returns: |types| types[1].clone(),
    run: Run::OnValues(|arguments| {
        let values = arguments[0].to_array(1)?;
        let target = arguments[1].data_type();
        let converted = cast_array(&values, &target)?;
        if converted.logical_null_count() > values.logical_null_count() {
            let nulls = values.logical_nulls();
            let is_lost = |&row: &usize| converted.is_null(row) && nulls.as_ref().is_none_or(|n| n.is_valid(row));
            let cell = array_value_to_string(&values, (0..values.len()).find(is_lost).unwrap_or_default())?;
            let name = constant_text(&arguments[2], "a name")?;
            return exec_err!("cannot cast '{cell}'{name}; TRY_CAST gives null for such values");
        }
        shaped_like(arguments, converted)
    }),
};

pub const TRY_CAST: Kernel = Kernel {
    name: "__try_cast",
    nulls: Nulls::FromAnyValue,
    run: Run::OnValues(|arguments: &[ColumnarValue]| {
        shaped_like(arguments, cast_array(&arguments[0].to_array(1)?, &arguments[1].data_type())?)
    }),
    ..CAST
};

/// Shows an exact decimal as a double. Arithmetic looks through it, and so stays exact.
pub const AS_DOUBLE: Kernel = Kernel {
    name: "__as_double",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Float64,
    run: Run::OnArrays(|arguments| Ok(cast(&arguments[0], &DataType::Float64)?)),
};

/// Gives null for a value that the target type cannot hold.
pub fn cast_array(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    match (values.data_type(), target) {
        (source, _) if source == target => Ok(Arc::clone(values)),
        (DataType::Dictionary(_, inner), _) => cast_array(&cast(values, inner)?, target),
        (DataType::Duration(_), DataType::Interval(_)) => intervals::from_lengths(values),
        (DataType::Interval(_), DataType::Duration(_)) => Ok(cast(&intervals::lengths(values)?, target)?),
        (DataType::Interval(_) | DataType::Duration(_), _) if target.is_string() => {
            let spans = cast_array(values, &intervals::INTERVAL)?;
            let texts =
                spans.as_primitive::<IntervalMonthDayNanoType>().iter().map(|span| span.map(intervals::spelled));
            Ok(cast(&texts.collect::<StringArray>(), target)?)
        }
        // Every value fits, so Arrow's checks would only cost time.
        (DataType::Int64, &DataType::Decimal128(precision @ 19.., 0)) => {
            let wide: Decimal128Array = values.as_primitive::<Int64Type>().unary(i128::from);
            Ok(Arc::new(wide.with_precision_and_scale(precision, 0)?))
        }
        (DataType::Float64, DataType::Float32) => {
            let narrow = |wide: f64| Some(wide as f32).filter(|narrow| narrow.is_finite() || !wide.is_finite());
            Ok(Arc::new(values.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(narrow)))
        }
        // Arrow checks a change of unit for overflow, but not a date's conversion.
        (DataType::Date32, DataType::Timestamp(..)) => {
            Ok(cast(&cast(values, &DataType::Timestamp(TimeUnit::Second, None))?, target)?)
        }
        (source, DataType::Boolean) if source.is_decimal() => cast_array(&cast(values, &DataType::Float64)?, target),
        (source, _) if source.is_string() => from_text(values, target),
        _ => Ok(cast(values, target)?),
    }
}

fn from_text(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let texts = cast(values, &DataType::Utf8View)?;
    let cells = texts.as_string_view().iter().map(|cell| cell.map(str::trim));
    let respelled: StringArray = match *target {
        DataType::Decimal128(precision, scale) => {
            let decimals: Decimal128Array = cells.map(|cell| decimal(cell?, precision, scale)).collect();
            return Ok(Arc::new(decimals.with_precision_and_scale(precision, scale)?));
        }
        DataType::Interval(_) => {
            return Ok(Arc::new(cells.map(|cell| interval(cell?)).collect::<IntervalMonthDayNanoArray>()));
        }
        DataType::Date32 | DataType::Timestamp(_, None) => cells.map(|cell| Some(timestamp(cell?, false))).collect(),
        DataType::Timestamp(..) => cells.map(|cell| Some(timestamp(cell?, true))).collect(),
        _ => cells.collect(),
    };
    Ok(cast(&respelled, target)?)
}

/// Adds the seconds, which Arrow needs. A type with no zone takes the time as it is written, whatever offset follows.
fn timestamp(text: &str, keeps_offset: bool) -> Cow<'_, str> {
    let Some(colon) = text.find(':') else { return text.into() };
    let clock_length = text[colon..].bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.')).count();
    let (clock, suffix) = text.split_at(colon + clock_length);
    let is_offset = suffix.trim_start().starts_with(['+', '-', 'Z']);
    let kept = if is_offset && !keeps_offset { clock } else { text };
    if clock_length == ":mm".len() { format!("{clock}:00{}", &kept[clock.len()..]).into() } else { kept.into() }
}

fn decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let number: BigDecimal = text.parse().ok()?;
    // Rescaling a number with a huge exponent would write out all its zeros.
    let unscaled = match number.order_of_magnitude() {
        ..-200 => 0,
        200.. => return None,
        _ => number.with_scale_round(scale.into(), RoundingMode::HalfUp).into_bigint_and_scale().0.to_i128()?,
    };
    Decimal128Type::is_valid_decimal_precision(unscaled, precision).then_some(unscaled)
}

/// Reads `1 day 02:30:00` as well as `1 day 2 hours 30 minutes`. A bare number is seconds.
fn interval(text: &str) -> Option<IntervalMonthDayNano> {
    static CLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(-?)(\d+):(\d+)(?::([\d.]+))?").expect("the pattern is valid"));
    let (text, is_past) = text.strip_suffix(" ago").map_or((text, false), |text| (text, true));
    let spelled_out = CLOCK.replace(text, "$1$2 hours $1$3 minutes ${1}0$4 seconds");
    let parsed = parse_interval_month_day_nano_config(&spelled_out, IntervalParseConfig::new(IntervalUnit::Second));
    parsed.ok().and_then(|interval| if is_past { interval.checked_neg() } else { Some(interval) })
}
