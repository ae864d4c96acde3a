//! One type for values that are compared, or that share a column.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::{comparison_coercion, type_union_coercion};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::kind::{Kind, decimal_type, digits, in_microseconds, plain};
use super::value::{Typed, decimal_constant};
use crate::dialect::kernels::{INTERVAL, LENGTH};

/// Converts the sides of a comparison to one type. Where DataFusion would choose the right type, that is left to it.
pub fn comparable(values: Vec<Typed>, schema: &DFSchema) -> Result<Vec<Expr>> {
    Ok(match special_type(&values, schema)? {
        Some(common) if Kind::of(&common) == Kind::Interval => {
            let length =
                |value: Typed| if value.kind() == Kind::Text { value.to(&INTERVAL) } else { value }.to(&LENGTH);
            values.into_iter().map(|value| length(value).expr).collect()
        }
        Some(common) => converted(values, &common, schema),
        None => values.into_iter().map(|value| value.expr).collect(),
    })
}

/// Converts values that must share one type, such as the results of a `CASE` or the branches of a `UNION`.
pub fn unified(values: Vec<Typed>, schema: &DFSchema) -> Result<Vec<Expr>> {
    let common = common_type(&values, schema)?;
    Ok(converted(values, &common, schema))
}

pub fn common_type(values: &[Typed], schema: &DFSchema) -> Result<DataType> {
    if let Some(common) = special_type(values, schema)? {
        return Ok(common);
    }
    values.iter().try_fold(DataType::Null, |common, value| {
        type_union_coercion(&common, &value.data_type)
            .or_else(|| comparison_coercion(&common, &value.data_type))
            .map_or_else(|| mismatch(Kind::of(&common), value.kind()), Ok)
    })
}

fn converted(values: Vec<Typed>, common: &DataType, schema: &DFSchema) -> Vec<Expr> {
    let convert = |value: Typed| match value.is_written_fraction() && common.is_decimal() {
        true => value.exact(schema).unwrap_or(value).to(common).expr,
        false => value.to(common).expr,
    };
    values.into_iter().map(convert).collect()
}

/// Gives the common type of `values` in the cases where DataFusion would choose a wrong one or none.
fn special_type(values: &[Typed], schema: &DFSchema) -> Result<Option<DataType>> {
    let (texts, others): (Vec<_>, Vec<_>) =
        values.iter().filter(|value| value.kind() != Kind::Null).partition(|value| value.kind() == Kind::Text);
    let Some(first) = others.first().map(|value| value.kind()) else { return Ok(None) };
    let family = |kind: Kind| (kind.is_number(), kind.is_moment(), kind.is_span(), kind == Kind::Time);
    if let Some(stranger) = others.iter().find(|value| family(value.kind()) != family(first)) {
        return mismatch(first, stranger.kind());
    }
    let are_quoted = !texts.is_empty() && texts.iter().all(|text| text.quoted_text().is_some());
    Ok(match first {
        _ if first.is_moment() && (texts.is_empty() || are_quoted) => Some(moment_type(&others, &texts)),
        _ if first.is_span() => {
            let are_lengths = texts.is_empty() && others.iter().all(|value| value.kind() == Kind::Duration);
            Some(if are_lengths { LENGTH } else { INTERVAL })
        }
        _ if first.is_number() && (texts.is_empty() || are_quoted) => number_type(&others, &texts, schema),
        Kind::Boolean | Kind::Time if are_quoted => Some(plain(&others[0].data_type).clone()),
        _ => None,
    })
}

fn mismatch<T>(first: Kind, second: Kind) -> Result<T> {
    let has = |test: fn(Kind) -> bool| test(first) || test(second);
    let advice = match () {
        () if has(Kind::is_span) && has(Kind::is_number) => {
            "write the number as INTERVAL '30 days', or count days with date_diff('day', start, end)"
        }
        () if has(Kind::is_moment) && has(Kind::is_number) => "write a date as DATE '2020-06-01', or take its year(x)",
        () => "CAST one of them",
    };
    plan_err!("{first} and {second} cannot be compared or share a column; {advice}")
}

/// Chooses a type for dates and times. A column keeps its type if the constants fit it, so Parquet's statistics still
/// apply.
fn moment_type(moments: &[&Typed], texts: &[&Typed]) -> DataType {
    let Some(timestamp) = moments.iter().filter(|moment| moment.kind() == Kind::Timestamp).min_by_key(|moment| {
        (matches!(plain(&moment.data_type), DataType::Timestamp(_, None)), moment.expr.as_literal().is_some())
    }) else {
        return DataType::Date32;
    };
    let preferred = plain(&timestamp.data_type);
    let wide = in_microseconds(preferred);
    let fits = |value: &&Typed| {
        let is_fine_enough = || match preferred {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => true,
            _ => value.constant_as(preferred).and_then(|narrow| narrow.cast_to(&wide).ok()) == value.constant_as(&wide),
        };
        plain(&value.data_type) == preferred || (value.constant_as(preferred).is_some() && is_fine_enough())
    };
    if moments.iter().chain(texts).all(fits) { preferred.clone() } else { wide }
}

fn number_type(numbers: &[&Typed], texts: &[&Typed], schema: &DFSchema) -> Option<DataType> {
    let floats = || numbers.iter().filter(|number| number.kind() == Kind::Float && !number.is_written_fraction());
    if floats().any(|float| *plain(&float.data_type) == DataType::Float64) {
        return Some(DataType::Float64);
    }
    // A float32 1.3 is not the double 1.3, but it is the number that was meant.
    if floats().next().is_some() {
        let overflows =
            |number: &&Typed| number.expr.as_literal().is_some() && number.constant_as(&DataType::Float32).is_none();
        return Some(if numbers.iter().any(overflows) { DataType::Float64 } else { DataType::Float32 });
    }
    if !numbers.iter().any(|number| number.kind() == Kind::Decimal) {
        return None;
    }
    let quoted = texts.iter().map(|text| decimal_constant(text.quoted_text()?.trim()));
    let exact = numbers.iter().map(|number| number.exact(schema)).chain(quoted);
    let widest = exact.map(|number| digits(&number?.data_type)).try_fold((0, 0), |(whole_digits, scale), digits| {
        digits.map(|(other_whole, other_scale)| (other_whole.max(whole_digits), other_scale.max(scale)))
    });
    // Sums and plain DECIMALs claim all 38 digits, and seldom use them.
    let narrowed = widest.and_then(|(whole_digits, scale)| decimal_type(whole_digits.min((38 - scale).max(19)), scale));
    narrowed.or(Some(DataType::Float64))
}

pub fn compare(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let mut sides = comparable(Typed::all([left, right], schema)?, schema)?;
    Ok(binary_expr(sides.remove(0), op, sides.remove(0)))
}
