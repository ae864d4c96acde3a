//! Reads time columns as integers, and expresses durations in the same terms.
//!
//! The kernels see every time as an `i64` count of *ticks*, the smallest step of the column's type: a day for a date,
//! or a microsecond for a `TIMESTAMP(6)`. Users and stored models measure in *units*, which are days for calendar time,
//! and the column's own unit for numeric time. A [`Clock`] converts between the two.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use chrono::{DateTime, Months, Offset, TimeDelta, TimeZone};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use phenosql_kernels::time::{Axis, decode_real, encode_real, is_yyyymmdd, whole_if_close};

use super::arrays::{convert, numbers, read_numbers};
use crate::engine::{Duration, Result, fail};

/// How the values of a time column map to ticks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    /// Dates and timestamps, counted from 1970.
    Calendar { ticks_per_day: f64 },
    /// Integers and decimals. A tick is one step of the last digit.
    Fixed { scale: i8 },
    /// Floating-point numbers. They are encoded as integers that sort alike, but whose differences mean nothing.
    Float,
}

impl Clock {
    /// Returns the clock of a type, or `None` if the type cannot be a time.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let calendar = |ticks_per_day| Self::Calendar { ticks_per_day };
        Some(match *data_type {
            DataType::Date32 => calendar(1.0),
            DataType::Timestamp(TimeUnit::Second, _) => calendar(86_400.0),
            DataType::Date64 | DataType::Timestamp(TimeUnit::Millisecond, _) => calendar(86_400e3),
            DataType::Timestamp(TimeUnit::Microsecond, _) => calendar(86_400e6),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => calendar(86_400e9),
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale) => Self::Fixed { scale },
            _ if data_type.is_integer() => Self::Fixed { scale: 0 },
            _ if data_type.is_floating() => Self::Float,
            _ => return None,
        })
    }

    /// Like [`Self::of`], for a column that planning has already accepted as a time.
    pub fn of_checked(data_type: &DataType) -> Self {
        Self::of(data_type).unwrap_or_else(|| unreachable!("{data_type} passed for a time"))
    }

    /// Tells a kernel how to subtract two times of this clock.
    pub fn axis(self) -> Axis {
        if self == Self::Float { Axis::Real } else { Axis::Ticks }
    }

    /// Reads an array of times as ticks. The array must have no nulls.
    pub fn read(self, times: &dyn Array) -> Result<ScalarBuffer<i64>> {
        match self {
            Self::Float => {
                let times = read_numbers(times)?;
                if let Some(invalid) = times.iter().find(|time| !time.is_finite()) {
                    fail!("a time is {invalid}; remove such rows, or make it null with nanvl(…, NULL)");
                }
                Ok(times.iter().map(|&time| encode_real(time)).collect())
            }
            Self::Fixed { scale } if scale != 0 => {
                let wide = convert(times, &DataType::Decimal128(38, scale))?;
                let narrow = wide.as_primitive::<Decimal128Type>().values().iter().map(|&time| i64::try_from(time));
                let Ok(narrow) = narrow.collect::<Result<Vec<_>, _>>() else {
                    fail!("a decimal time has more than 18 digits; use CAST(… AS DOUBLE)")
                };
                Ok(narrow.into())
            }
            Self::Fixed { .. } | Self::Calendar { .. } => {
                Ok(convert(times, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone())
            }
        }
    }

    /// Splits a duration into whole months and the remaining ticks. `name` is the argument to blame in an error.
    pub fn months_and_ticks(self, name: &str, duration: Duration) -> Result<(i32, f64)> {
        Ok(match (self, duration) {
            (_, Duration::Unbounded) => (0, f64::INFINITY),
            (Self::Float, Duration::Number(length)) => (0, length),
            (_, Duration::Number(length)) => (0, whole_if_close(length * self.ticks_per_unit())),
            (Self::Calendar { ticks_per_day }, Duration::Interval { months, nanoseconds }) => {
                (months, nanoseconds / (Duration::NANOSECONDS_A_DAY / ticks_per_day))
            }
            (_, Duration::Interval { .. }) => {
                fail!("`{name}` is an INTERVAL, but time is a number; give `{name}` as a number in the same unit")
            }
        })
    }

    /// Converts a duration to ticks. Months and years are refused, because their length varies.
    pub fn ticks(self, name: &str, duration: Duration) -> Result<f64> {
        match self.months_and_ticks(name, duration)? {
            (0, ticks) => Ok(ticks),
            _ => fail!(
                "`{name}` is in months or years, which have no fixed length; give it in days, as in INTERVAL '90 days'"
            ),
        }
    }

    pub fn is_calendar(self) -> bool {
        matches!(self, Self::Calendar { .. })
    }

    /// Returns the name under which a model records the kind of time that it was fitted on.
    pub fn kind(self) -> &'static str {
        if self.is_calendar() { "calendar" } else { "numeric" }
    }

    /// Refuses calendar time for a model that was fitted on numeric time, and the reverse. Nothing says whether the
    /// unit of a numeric time is a day.
    pub fn require_kind(self, fitted_on: &str) -> Result<()> {
        if self.kind() != fitted_on {
            fail!(
                "the model was fitted on {fitted_on} time, and this input has {} time, so their gaps may not compare",
                self.kind()
            );
        }
        Ok(())
    }

    /// Converts a duration to units.
    pub fn length(self, name: &str, duration: Duration) -> Result<f64> {
        let ticks = self.ticks(name, duration)?;
        Ok(if let Duration::Number(units) = duration { units } else { ticks / self.ticks_per_unit() })
    }

    pub fn finite_length(self, name: &str, duration: Duration) -> Result<f64> {
        match self.length(name, duration)? {
            f64::INFINITY => fail!("`{name}` must be finite"),
            length => Ok(length),
        }
    }

    /// Returns the number of ticks in a day, or in the unit of a numeric time.
    pub fn ticks_per_unit(self) -> f64 {
        match self {
            Self::Calendar { ticks_per_day } => ticks_per_day,
            Self::Fixed { scale } => 10f64.powi(scale.into()),
            Self::Float => 1.0,
        }
    }

    /// Converts a time from ticks to units.
    pub fn units(self, time: i64) -> f64 {
        if self == Self::Float { decode_real(time) } else { time as f64 / self.ticks_per_unit() }
    }

    /// Reverses [`Self::read`]. The result can be cast to the type of the original column.
    pub fn column(self, times: impl Iterator<Item = i64>) -> Result<ArrayRef> {
        Ok(match self {
            Self::Float => numbers(times.map(decode_real)),
            Self::Fixed { scale } => {
                Arc::new(Decimal128Array::from_iter_values(times.map(i128::from)).with_precision_and_scale(38, scale)?)
            }
            Self::Calendar { .. } => Arc::new(Int64Array::from_iter_values(times)),
        })
    }

    /// Picks one time that can stand for all of `times` in [`Self::refuse_date_digits`], so that an input can be
    /// checked batch by batch. It is a time that does not look like `YYYYMMDD`, if there is one.
    pub fn date_digits_witness(self, times: impl Iterator<Item = i64>) -> Option<i64> {
        // Claims data uses these three numbers for an unknown date.
        let mut known = times.filter(|&time| ![0.0, -1.0, 99_999_999.0].contains(&self.units(time))).peekable();
        let first = known.peek().copied().filter(|_| !self.is_calendar())?;
        known.find(|&time| !is_yyyymmdd(self.units(time))).or(Some(first))
    }

    /// Fails if every time is a number of the form `YYYYMMDD`. Differences between such numbers are not durations, but
    /// would be mistaken for them.
    pub fn refuse_date_digits(self, column: &str, times: impl IntoIterator<Item = i64>) -> Result<()> {
        if self.date_digits_witness(times.into_iter()).is_some_and(|time| is_yyyymmdd(self.units(time))) {
            fail!(
                "every {column} is a number of the form YYYYMMDD, or starts so; make it a date with \
                 to_date(CAST(CAST({column} AS BIGINT) AS VARCHAR), '%Y%m%d')"
            );
        }
        Ok(())
    }
}

/// Reads times as ticks of `common`, a type from [`common_time_type`]. A date beyond its range, such as 9999-12-31
/// in nanoseconds, becomes its last tick.
pub fn ticks_in(common: &DataType, times: &dyn Array) -> Result<ScalarBuffer<i64>> {
    match (Clock::of_checked(times.data_type()), Clock::of_checked(common)) {
        (source @ Clock::Calendar { ticks_per_day: coarse }, Clock::Calendar { ticks_per_day: fine })
            if coarse < fine =>
        {
            Ok(source.read(times)?.iter().map(|time| time.saturating_mul((fine / coarse) as i64)).collect())
        }
        (source @ Clock::Calendar { .. }, _) => source.read(times),
        (Clock::Fixed { .. } | Clock::Float, clock) => clock.read(&convert(times, common)?),
    }
}

/// Returns the time zone of a timestamp type, if it has one.
pub fn zone_of(data_type: &DataType) -> Result<Option<Tz>> {
    Ok(if let DataType::Timestamp(_, Some(zone)) = data_type { Some(zone.parse()?) } else { None })
}

/// Converts an instant to the local time in `zone`. Both are in ticks of `clock`.
pub fn wall_time(zone: Tz, clock: Clock, time: i64) -> i64 {
    let ticks_per_second = clock.ticks_per_unit() as i64 / 86_400;
    let instant = DateTime::from_timestamp(time.div_euclid(ticks_per_second), 0).unwrap_or_default();
    let offset_seconds = zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc();
    time.saturating_add(i64::from(offset_seconds) * ticks_per_second)
}

/// Returns the tick at which the local day that contains `time` began.
pub fn start_of_day(zone: Option<Tz>, clock: Clock, time: i64) -> i64 {
    let ticks_per_day = clock.ticks_per_unit() as i64;
    let Some(zone) = zone else { return time.saturating_sub(time.rem_euclid(ticks_per_day)) };
    let wall = wall_time(zone, clock, time);
    let midnight = wall.saturating_sub(wall.rem_euclid(ticks_per_day));
    // Daylight saving may have changed the offset since midnight, or may have skipped midnight altogether.
    let estimate = time.saturating_sub(wall - midnight);
    let offset_change = wall_time(zone, clock, estimate) - midnight;
    let corrected = estimate.saturating_sub(offset_change);
    if wall_time(zone, clock, corrected) < midnight { estimate } else { corrected }
}

/// Returns the earliest and the latest ticks of `common` that each index time may stand for.
///
/// The two differ only when a `REAL` with a fraction is compared with doubles: 0.1 as a `REAL` may mean 0.1, or the
/// 0.10000000149 that it holds.
pub fn index_ticks(common: &DataType, index_times: &dyn Array) -> Result<[ScalarBuffer<i64>; 2]> {
    let exact = ticks_in(common, index_times)?;
    if (index_times.data_type(), common) != (&DataType::Float32, &DataType::Float64) {
        return Ok([exact.clone(), exact]);
    }
    let as_written = Clock::Float.read(&convert(&convert(index_times, &DataType::Utf8)?, common)?)?;
    let readings = exact.iter().zip(&as_written).map(|(&exact, &written)| {
        let is_whole = decode_real(exact).fract() == 0.0;
        (exact, if is_whole { exact } else { written })
    });
    Ok([i64::min, i64::max].map(|choose| readings.clone().map(|(exact, written)| choose(exact, written)).collect()))
}

/// Moves calendar times back by whole months, in the local time of their zone. A result that is out of range becomes
/// `i64::MIN`.
pub fn months_before(data_type: &DataType, times: ScalarBuffer<i64>, months: i32) -> Result<ScalarBuffer<i64>> {
    let (Clock::Calendar { ticks_per_day }, 1..) = (Clock::of_checked(data_type), months) else { return Ok(times) };
    let zone = zone_of(data_type)?.unwrap_or("UTC".parse()?);
    let step_back = |time: i64| {
        let now = DateTime::from_timestamp((i128::from(time) * 86_400).div_euclid(ticks_per_day as i128) as i64, 0)?;
        let wall = now.with_timezone(&zone).naive_local().checked_sub_months(Months::new(months as u32))?;
        // When daylight saving changes, a local time can occur twice or not at all. Take the first, or an hour later.
        let then =
            [wall, wall + TimeDelta::hours(1)].iter().find_map(|wall| zone.from_local_datetime(wall).earliest())?;
        let ticks = i128::from(now.timestamp() - then.timestamp()) * ticks_per_day as i128 / 86_400;
        i64::try_from(i128::from(time) - ticks).ok()
    };
    Ok(times.iter().map(|&time| step_back(time).unwrap_or(i64::MIN)).collect())
}

/// Returns the type in which an event's time is compared with an index time. An event time that is a double keeps all
/// its digits. If it is a `REAL`, the index time is rounded to match it.
pub fn comparison_type((name, time_type): (&str, &DataType), index_time: (&str, &DataType)) -> Result<DataType> {
    let common = common_time_type((name, time_type), index_time)?;
    Ok(if *time_type == DataType::Float64 { DataType::Float64 } else { common })
}

/// Returns the type in which two times are compared. Each type comes with the words that name it in an error.
pub fn common_time_type((a_name, a): (&str, &DataType), (b_name, b): (&str, &DataType)) -> Result<DataType> {
    let zone_is_utc = |data_type: &DataType| match data_type {
        DataType::Timestamp(_, Some(zone)) => Some(matches!(&**zone, "UTC" | "Etc/UTC" | "Z" | "+00:00")),
        _ => None,
    };
    if matches!((zone_is_utc(a), zone_is_utc(b)), (Some(false), None) | (None, Some(false))) {
        fail!("{a_name} is {a} and {b_name} is {b}; give both a time zone, or neither with to_local_time(…)");
    }
    let common = match (Clock::of_checked(a), Clock::of_checked(b)) {
        _ if a == b => Some(a.clone()),
        (Clock::Calendar { ticks_per_day: a_ticks }, Clock::Calendar { ticks_per_day: b_ticks }) => {
            Some(if a_ticks >= b_ticks { a } else { b }.clone())
        }
        (Clock::Calendar { .. }, _) | (_, Clock::Calendar { .. }) => None,
        // As a REAL, 0.7 is less than it is as a double. Rounding both keeps it from counting as an earlier time.
        (Clock::Float, Clock::Float) => Some(DataType::Float32),
        (Clock::Float, _) | (_, Clock::Float) => Some(DataType::Float64),
        (Clock::Fixed { .. }, Clock::Fixed { .. }) => binary_numeric_coercion(a, b),
    };
    match common {
        Some(common) => Ok(common),
        None => fail!("{a_name} is {a} but {b_name} is {b}; cast one to the type of the other"),
    }
}
