//! Calendar arithmetic on timestamps in microseconds, with no time zone.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, IntervalMonthDayNanoArray, TimestampMicrosecondArray};
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::intervals::{INTERVAL, MICROSECONDS_A_DAY};
use super::kernel::{Kernel, Nulls, Run, constant_text, shaped_like};

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Week,
    Microseconds(i64),
}

impl Unit {
    fn named(name: &ColumnarValue) -> Result<Self> {
        let name = constant_text(name, "the unit")?;
        Ok(match name.to_lowercase().trim_end_matches('s') {
            "millennium" => Self::Months(12_000),
            "century" => Self::Months(1200),
            "decade" => Self::Months(120),
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Week,
            "day" => Self::Microseconds(MICROSECONDS_A_DAY),
            "hour" => Self::Microseconds(3_600_000_000),
            "minute" => Self::Microseconds(60_000_000),
            "second" => Self::Microseconds(1_000_000),
            "millisecond" => Self::Microseconds(1000),
            "microsecond" => Self::Microseconds(1),
            _ => return plan_err!("'{name}' is not a unit of time; write 'year', 'month', 'day', 'hour' or the like"),
        })
    }
}

fn out_of_range() -> ArrowError {
    ArrowError::ComputeError("a timestamp is out of range".into())
}

pub fn civil(microseconds: i64) -> Result<NaiveDateTime, ArrowError> {
    DateTime::from_timestamp_micros(microseconds).map(|instant| instant.naive_utc()).ok_or_else(out_of_range)
}

/// Months since January of the year 0.
fn month_number(moment: NaiveDateTime) -> i64 {
    i64::from(moment.year()) * 12 + i64::from(moment.month0())
}

/// `(unit, start, end)` counts the boundaries of the unit that lie between. A week is seven whole days.
pub const DATE_DIFF: Kernel = Kernel {
    name: "__date_diff",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Int64,
    run: Run::OnValues(|arguments| {
        let unit = Unit::named(&arguments[0])?;
        let times = ColumnarValue::values_to_arrays(&arguments[1..])?;
        let [starts, ends] = [0, 1].map(|index| times[index].as_primitive::<TimestampMicrosecondType>());
        let counts: Int64Array = try_binary(starts, ends, |start, end| {
            let boundaries = |start: i64, end: i64, step: i64| end.div_euclid(step) - start.div_euclid(step);
            Ok(match unit {
                Unit::Months(step) => boundaries(month_number(civil(start)?), month_number(civil(end)?), step),
                Unit::Week => boundaries(start, end, MICROSECONDS_A_DAY) / 7,
                Unit::Microseconds(step) => boundaries(start, end, step),
            })
        })?;
        shaped_like(arguments, Arc::new(counts))
    }),
};

/// `(unit, timestamp)`. DataFusion's `date_trunc` counts in nanoseconds, which end in the year 2262.
pub const TRUNCATE: Kernel = Kernel {
    name: "__truncate",
    nulls: Nulls::FromArguments,
    returns: |types| types[1].clone(),
    run: Run::OnValues(|arguments| {
        let unit = Unit::named(&arguments[0])?;
        let times = arguments[1].to_array(1)?;
        let starts: TimestampMicrosecondArray = times.as_primitive::<TimestampMicrosecondType>().try_unary(|time| {
            Ok::<_, ArrowError>(match unit {
                Unit::Months(step) => {
                    let month = month_number(civil(time)?).div_euclid(step) * step;
                    let first =
                        NaiveDate::from_ymd_opt(month.div_euclid(12) as i32, month.rem_euclid(12) as u32 + 1, 1);
                    first.ok_or_else(out_of_range)?.and_time(NaiveTime::MIN).and_utc().timestamp_micros()
                }
                // Weeks begin on Monday, and 1970 began on a Thursday.
                Unit::Week => time - (time + 3 * MICROSECONDS_A_DAY).rem_euclid(7 * MICROSECONDS_A_DAY),
                Unit::Microseconds(step) => time - time.rem_euclid(step),
            })
        })?;
        shaped_like(arguments, Arc::new(starts.with_data_type(times.data_type().clone())))
    }),
};

/// `(later, earlier)` gives the years, months, days and time between.
pub const AGE: Kernel = Kernel {
    name: "__age",
    nulls: Nulls::FromArguments,
    returns: |_| INTERVAL,
    run: Run::OnArrays(|times| {
        let [later, earlier] = [0, 1].map(|index| times[index].as_primitive::<TimestampMicrosecondType>());
        let ages: IntervalMonthDayNanoArray = try_binary(later, earlier, |later, earlier| {
            if later >= earlier { age(later, earlier) } else { age(earlier, later).map(|age| -age) }
        })?;
        Ok(Arc::new(ages))
    }),
};

/// Subtracts field by field. A month that is borrowed has the length of the earlier date's month.
fn age(later: i64, earlier: i64) -> Result<IntervalMonthDayNano, ArrowError> {
    let end = civil(later)?;
    let start = civil(earlier)?;
    let time = later.rem_euclid(MICROSECONDS_A_DAY) - earlier.rem_euclid(MICROSECONDS_A_DAY);
    let mut days = end.day() as i32 - start.day() as i32 - i32::from(time < 0);
    let mut months = (month_number(end) - month_number(start)) as i32;
    if days < 0 {
        days += i32::from(start.num_days_in_month());
        months -= 1;
    }
    Ok(IntervalMonthDayNano::new(months, days, time.rem_euclid(MICROSECONDS_A_DAY) * 1000))
}
