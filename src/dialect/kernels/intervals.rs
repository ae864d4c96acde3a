//! Arrow has two types for a span of time. An interval has months, days and nanoseconds, and a duration is a plain
//! length. A difference of timestamps is a duration, which Parquet can store.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DurationMicrosecondArray, Float64Array, IntervalMonthDayNanoArray};
use arrow::compute::{cast, try_binary};
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    TimeUnit,
};
use arrow::error::ArrowError;
use datafusion::error::Result;

use super::kernel::{Kernel, Nulls, Run};

pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The type in which spans of time are compared.
pub const LENGTH: DataType = DataType::Duration(TimeUnit::Microsecond);

pub const MICROSECONDS_A_DAY: i64 = 86_400_000_000;
const DAYS_A_MONTH: i64 = 30;

/// Counts a month as 30 days, as PostgreSQL and DuckDB do when they compare intervals.
pub fn lengths(intervals: &ArrayRef) -> Result<ArrayRef> {
    let lengths: DurationMicrosecondArray =
        cast(intervals, &INTERVAL)?.as_primitive::<IntervalMonthDayNanoType>().unary_opt(|interval| {
            let days = i64::from(interval.months) * DAYS_A_MONTH + i64::from(interval.days);
            days.checked_mul(MICROSECONDS_A_DAY)?.checked_add(interval.nanoseconds / 1000)
        });
    Ok(Arc::new(lengths))
}

/// Each duration as whole days and the time left over.
pub fn from_lengths(durations: &ArrayRef) -> Result<ArrayRef> {
    let intervals: IntervalMonthDayNanoArray =
        cast(durations, &LENGTH)?.as_primitive::<DurationMicrosecondType>().unary(|length| {
            IntervalMonthDayNano::new(0, (length / MICROSECONDS_A_DAY) as i32, length % MICROSECONDS_A_DAY * 1000)
        });
    Ok(Arc::new(intervals))
}

/// Writes an interval in the form `1 year 2 months 3 days 04:05:06.7`.
pub fn spelled(interval: IntervalMonthDayNano) -> String {
    let counts = [(interval.months / 12, "year"), (interval.months % 12, "month"), (interval.days, "day")];
    let words = counts.into_iter().filter(|(count, _)| *count != 0);
    let mut words: Vec<_> =
        words.map(|(count, unit)| format!("{count} {unit}{}", if count.abs() == 1 { "" } else { "s" })).collect();
    if interval.nanoseconds != 0 || words.is_empty() {
        let sign = if interval.nanoseconds < 0 { "-" } else { "" };
        let length = std::time::Duration::from_nanos(interval.nanoseconds.unsigned_abs());
        let seconds = length.as_secs();
        let clock = format!(
            "{sign}{:02}:{:02}:{:02}.{:09}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60,
            length.subsec_nanos()
        );
        words.push(clock.trim_end_matches('0').trim_end_matches('.').into());
    }
    words.join(" ")
}

/// `EXTRACT(EPOCH FROM interval)`, in which a whole year has 365.25 days.
pub const INTERVAL_SECONDS: Kernel = Kernel {
    name: "__interval_seconds",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Float64,
    run: Run::OnArrays(|arguments| {
        let seconds: Float64Array = arguments[0].as_primitive::<IntervalMonthDayNanoType>().unary(|interval| {
            let years = f64::from(interval.months / 12);
            let months = f64::from(interval.months % 12);
            let days = years * 365.25 + months * DAYS_A_MONTH as f64 + f64::from(interval.days);
            days * 86_400.0 + interval.nanoseconds as f64 / 1e9
        });
        Ok(Arc::new(seconds))
    }),
};

/// `(interval, multiplier, divisor)`, of which the last two are doubles.
pub const SCALE_INTERVAL: Kernel = Kernel {
    name: "__scale_interval",
    nulls: Nulls::FromArguments,
    returns: |_| INTERVAL,
    run: Run::OnArrays(|arguments| {
        let factors = arrow::compute::kernels::numeric::div(&arguments[1], &arguments[2])?;
        let scaled: IntervalMonthDayNanoArray = try_binary(
            arguments[0].as_primitive::<IntervalMonthDayNanoType>(),
            factors.as_primitive::<Float64Type>(),
            scale,
        )?;
        Ok(Arc::new(scaled))
    }),
};

/// A fraction of a month spills into days, and a fraction of a day into the time.
fn scale(interval: IntervalMonthDayNano, factor: f64) -> Result<IntervalMonthDayNano, ArrowError> {
    // Rounding error must not make a third of three days slightly less than one day.
    let snapped = |value: f64| if (value - value.round()).abs() < 1e-9 { value.round() } else { value };
    let months = snapped(f64::from(interval.months) * factor);
    let days = snapped(f64::from(interval.days) * factor + months.fract() * DAYS_A_MONTH as f64);
    let microseconds =
        ((interval.nanoseconds / 1000) as f64 * factor + days.fract() * MICROSECONDS_A_DAY as f64).round();
    let fits = |value: f64, bound: f64| value.abs() < bound;
    if !(fits(months, i32::MAX.into()) && fits(days, i32::MAX.into()) && fits(microseconds, i64::MAX as f64 / 1e3)) {
        return Err(ArrowError::ComputeError(format!("an interval times {factor} is out of range")));
    }
    Ok(IntervalMonthDayNano::new(months as i32, days as i32, microseconds as i64 * 1000))
}
