//! DataFusion's scalar functions, where their arguments' types would make them give a wrong value.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{date_part, nullif};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Case, Expr, Operator, cast, lit, when};

use super::kind::{Kind, decimal_type, digits, in_microseconds, plain};
use super::unify::{compare, unified};
use super::value::Typed;
use crate::dialect::kernels::{AS_DOUBLE, INTERVAL, INTERVAL_SECONDS, TRUNCATE, null_of};

pub fn settle(call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let arguments = || Typed::all(call.args.clone(), schema);
    let with = |arguments: Vec<Expr>| call.func.call(arguments);
    Ok(match (call.name(), call.args.len()) {
        ("coalesce" | "nvl", 1..) => with(unified(arguments()?, schema)?),
        ("greatest" | "least", 1..) => {
            let values = Typed::all(unified(arguments()?, schema)?, schema)?;
            match values[0].kind() {
                Kind::Interval => extreme_interval(values, with),
                _ => with(values.into_iter().map(|value| value.expr).collect()),
            }
        }
        ("nullif", 2) => match &arguments()?[..] {
            [value, _] if value.kind() == Kind::Interval => {
                let is_same = compare(value.expr.clone(), Operator::Eq, call.args[1].clone(), schema)?;
                when(is_same, null_of(&value.data_type)).otherwise(value.expr.clone())?
            }
            both => {
                let mut both = unified(both.to_vec(), schema)?;
                nullif(both.remove(0), both.remove(0))
            }
        },
        ("date_part", 2) if let [unit, value] = &arguments()?[..] => part(unit, value.clone()),
        ("date_trunc", 2) if let [unit, value] = &arguments()?[..] => {
            let has_local_days = matches!(plain(&value.data_type), DataType::Timestamp(_, Some(zone)) if !matches!(&**zone, "UTC" | "+00:00"));
            match value.kind().is_moment() && !has_local_days {
                true => TRUNCATE.call([unit.expr.clone(), value.clone().to(&in_microseconds(&value.data_type)).expr]),
                false => Expr::ScalarFunction(call),
            }
        }
        ("round" | "floor" | "ceil" | "trunc" | "abs", 1..) => {
            let number = Typed::new(call.args[0].clone(), schema)?;
            let on = |number: Typed| with([number.expr].into_iter().chain(call.args[1..].to_vec()).collect());
            match number.exact(schema).filter(|_| number.is_written_fraction()) {
                Some(exact) => AS_DOUBLE.call([on(with_room_to_carry(exact))]),
                None if matches!(call.name(), "floor" | "ceil") => on(with_room_to_carry(number)),
                None => on(number),
            }
        }
        ("to_char", 2) if arguments()?[1].quoted_text().is_some_and(|pattern| !pattern.contains('%')) => {
            if arguments()?[0].kind() == Kind::Duration {
                return Ok(Expr::ScalarFunction(call));
            }
            return plan_err!("to_char takes a pattern of strftime, such as '%Y-%m-%d %H:%M:%S'");
        }
        ("to_date", 1..) if arguments()?[0].kind().is_number() => {
            return plan_err!(
                "to_date takes text; for 20200131 write to_date(CAST(x AS VARCHAR), '%Y%m%d'), and for days DATE '1970-01-01' + x"
            );
        }
        _ => Expr::ScalarFunction(call),
    })
}

/// The ceiling of 9.9 has one more digit. Widening to all 38 leaves nothing to do when it is settled again.
fn with_room_to_carry(number: Typed) -> Typed {
    match digits(&number.data_type).and_then(|(_, scale)| decimal_type(38 - scale, scale)) {
        Some(wide) if number.kind() == Kind::Decimal => number.to(&wide),
        _ => number,
    }
}

/// The first of the intervals whose length is the one that `extreme` picks.
fn extreme_interval(intervals: Vec<Typed>, extreme: impl Fn(Vec<Expr>) -> Expr) -> Expr {
    let lengths: Vec<_> = intervals.iter().cloned().map(Typed::sort_key).collect();
    let branches =
        lengths.iter().zip(intervals).map(|(length, interval)| (length.clone().into(), interval.expr.into()));
    let branches = branches.collect();
    Expr::Case(Case::new(Some(extreme(lengths).into()), branches, None))
}

/// `EXTRACT`. Of a duration, DataFusion gives totals where fields are meant, and null for seconds past 68 years.
fn part(unit: &Typed, value: Typed) -> Expr {
    let year = |value: Typed| date_part(lit("year"), value.expr);
    let name = unit.quoted_text().unwrap_or_default().trim_matches(['\'', '"']).to_lowercase();
    match (name.trim_end_matches('s'), value.kind()) {
        (_, Kind::Duration) => part(unit, value.to(&INTERVAL)),
        ("epoch", Kind::Interval) => INTERVAL_SECONDS.call([value.to(&INTERVAL).expr]),
        ("decade", _) => year(value) / lit(10),
        ("century", Kind::Interval) => year(value) / lit(100),
        ("millennium", Kind::Interval) => year(value) / lit(1000),
        ("century", _) => (year(value) + lit(99)) / lit(100),
        ("millennium", _) => (year(value) + lit(999)) / lit(1000),
        (_, Kind::Null) => date_part(unit.expr.clone(), cast(value.expr, DataType::Date32)),
        _ => date_part(unit.expr.clone(), value.expr),
    }
}
