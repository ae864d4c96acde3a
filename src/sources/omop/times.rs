//! One time from a row's date, its datetime and its time of day, as the row's own wall clock showed it.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions::expr_fn::{btrim, concat, isnan, nullif, regexp_like, regexp_replace};
use datafusion::logical_expr::{Expr, cast, lit, try_cast, when};

use crate::dialect::LOCAL_TIME;

pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Whether a column of this type can tell an hour.
pub fn has_clock(found: &DataType) -> bool {
    found.is_string()
        || matches!(found, DataType::Timestamp(..) | DataType::Date64 | DataType::Time32(_) | DataType::Time64(_))
}

/// A column of dates or datetimes as `wanted`, which is a date or a [`TIMESTAMP`].
pub fn wall_time(value: Expr, found: &DataType, wanted: &DataType) -> Result<Expr> {
    let value = match found {
        DataType::Timestamp(_, Some(zone)) => {
            let instant = cast(value, DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone())));
            LOCAL_TIME.call([instant, lit(zone.as_ref())])
        }
        _ if found.is_string() => {
            let offset = r"(:\d\d(\.\d+)?) *(Z|UTC|[+-]\d\d(:?\d\d)?)$";
            regexp_replace(trimmed(value), lit(offset), lit("${1}"), None)
        }
        // pandas and R give these types to a column with no values. One with values fails as text.
        _ if found.is_floating() => cast(when(!isnan(value.clone()), value).end()?, DataType::Utf8),
        DataType::Boolean => cast(value, DataType::Utf8),
        _ => value,
    };
    Ok(cast(value, wanted.clone()))
}

/// A [`TIMESTAMP`] from a column of datetimes, or of times of day such as `14:30`, `1430` or `143000` on `date`.
pub fn on_date(value: Expr, found: &DataType, date: &Expr) -> Result<Expr> {
    if !found.is_string() && !found.is_numeric() && !matches!(found, DataType::Time32(_) | DataType::Time64(_)) {
        return wall_time(value, found, &TIMESTAMP);
    }
    let text = trimmed(value.clone());
    let matches = |pattern: &str| regexp_like(text.clone(), lit(pattern), None);
    let at_time = |clock: Expr| {
        let time_of_day = try_cast(try_cast(clock, DataType::Time64(TimeUnit::Microsecond)), DataType::Utf8);
        try_cast(concat(vec![cast(day(date), DataType::Utf8), lit("T"), time_of_day]), TIMESTAMP)
    };
    let with_colons = |pattern: &str, clock: &str| regexp_replace(text.clone(), lit(pattern), lit(clock), None);
    // A number has lost its leading zero, and a float has gained a fraction.
    const HHMM: &str = r"^(\d\d?)(\d\d)(\.0+)?$";
    const HHMMSS: &str = r"^(\d\d?)(\d\d)(\d\d)(\.0+)?$";
    // Any other short number leaves the hour unknown: 9 could be 09:00 or 00:09.
    const UNKNOWN: &str = r"^(NaN|-?\d{1,6}(\.\d+)?)$";
    when(matches(r"^\d\d?:"), at_time(text.clone()))
        .when(matches(HHMM), at_time(with_colons(HHMM, "${1}:${2}")))
        .when(matches(HHMMSS), at_time(with_colons(HHMMSS, "${1}:${2}:${3}")))
        .when(matches(UNKNOWN), lit(ScalarValue::try_from(&TIMESTAMP)?))
        .otherwise(wall_time(cast(value, DataType::Utf8), &DataType::Utf8, &TIMESTAMP)?)
}

/// The first of `datetimes` that has an hour and falls on `date`, or else the date, which is the column that OMOP requires.
pub fn best_of(date: Expr, datetimes: Vec<Expr>) -> Result<Expr> {
    datetimes.into_iter().rev().try_fold(date.clone(), |otherwise, datetime| {
        let has_hour = datetime.clone().not_eq(cast(day(&datetime), TIMESTAMP));
        let is_usable =
            date.clone().is_null().and(datetime.clone().is_not_null()).or(day(&datetime).eq(day(&date)).and(has_hour));
        when(is_usable, datetime).otherwise(otherwise)
    })
}

fn day(time: &Expr) -> Expr {
    cast(time.clone(), DataType::Date32)
}

fn trimmed(value: Expr) -> Expr {
    nullif(btrim(vec![cast(value, DataType::Utf8)]), lit(""))
}
