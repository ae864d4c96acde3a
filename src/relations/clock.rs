//! Time columns as integers, and durations in the same unit.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use chrono::{DateTime, Months, Offset, TimeDelta, TimeZone};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use phenosql_kernels::time::{Axis, decode_real, encode_real, is_yyyymmdd, whole_if_close};

use super::columns::{convert, numbers, read_numbers};
use crate::engine::{Duration, Result, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    Calendar {
        ticks_a_day: f64,
    },
    /// Integers, and decimals as a count of their last digit.
    Fixed {
        scale: i8,
    },
    Float,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let calendar = |ticks_a_day| Self::Calendar { ticks_a_day };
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

    /// For a column that planning has checked.
    pub fn of_checked(data_type: &DataType) -> Self {
        Self::of(data_type).unwrap_or_else(|| unreachable!("{data_type} passed for a time"))
    }

    pub fn axis(self) -> Axis {
        if self == Self::Float { Axis::Real } else { Axis::Ticks }
    }

    /// The array has no nulls.
    pub fn read(self, times: &dyn Array) -> Result<ScalarBuffer<i64>> {
        match self {
            Self::Float => {
                let times = read_numbers(times)?;
                if let Some(odd) = times.iter().find(|time| !time.is_finite()) {
                    fail!("a time is {odd}; remove such rows, or make it null with nanvl(…, NULL)");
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
            _ => Ok(convert(times, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone()),
        }
    }

    /// A duration's whole months, and the rest of it in this clock's ticks. `name` is the argument's.
    pub fn months_and_ticks(self, name: &str, duration: Duration) -> Result<(i32, f64)> {
        Ok(match (self, duration) {
            (_, Duration::Unbounded) => (0, f64::INFINITY),
            (Self::Float, Duration::Number(length)) => (0, length),
            (_, Duration::Number(length)) => (0, whole_if_close(length * self.ticks_a_unit())),
            (Self::Calendar { ticks_a_day }, Duration::Interval { months, nanoseconds }) => {
                (months, nanoseconds / (Duration::NANOSECONDS_A_DAY / ticks_a_day))
            }
            (_, Duration::Interval { .. }) => {
                fail!("`{name}` is an INTERVAL, but time is a number; give `{name}` as a number in the same unit")
            }
        })
    }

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

    pub fn kind(self) -> &'static str {
        if self.is_calendar() { "calendar" } else { "numeric" }
    }

    /// A model's durations are days or another unit, and it cannot tell if those are the same.
    pub fn require_kind(self, fitted_on: &str) -> Result<()> {
        if self.kind() != fitted_on {
            fail!(
                "the model was fitted on {fitted_on} time, and this input has {} time, so their gaps may not compare",
                self.kind()
            );
        }
        Ok(())
    }

    /// A duration in days, or in the unit of a numeric time.
    pub fn length(self, name: &str, duration: Duration) -> Result<f64> {
        let ticks = self.ticks(name, duration)?;
        Ok(if let Duration::Number(given) = duration { given } else { ticks / self.ticks_a_unit() })
    }

    pub fn finite_length(self, name: &str, duration: Duration) -> Result<f64> {
        match self.length(name, duration)? {
            f64::INFINITY => fail!("`{name}` must be finite"),
            length => Ok(length),
        }
    }

    /// The ticks in a day, or in the unit of a numeric time.
    pub fn ticks_a_unit(self) -> f64 {
        match self {
            Self::Calendar { ticks_a_day } => ticks_a_day,
            Self::Fixed { scale } => 10f64.powi(scale.into()),
            Self::Float => 1.0,
        }
    }

    /// A time in days, or in its own unit.
    pub fn units(self, time: i64) -> f64 {
        if self == Self::Float { decode_real(time) } else { time as f64 / self.ticks_a_unit() }
    }

    /// The inverse of [`Self::read`], as an array that casts to the column's own type.
    pub fn column(self, times: impl Iterator<Item = i64>) -> Result<ArrayRef> {
        Ok(match self {
            Self::Float => numbers(times.map(decode_real)),
            Self::Fixed { scale } => {
                Arc::new(Decimal128Array::from_iter_values(times.map(i128::from)).with_precision_and_scale(38, scale)?)
            }
            Self::Calendar { .. } => Arc::new(Int64Array::from_iter_values(times)),
        })
    }

    /// One of `times` that decides [`Self::refuse_date_digits`] as all of them would.
    pub fn least_like_date_digits(self, times: impl Iterator<Item = i64>) -> Option<i64> {
        // Claims use these for an unknown date.
        let mut known = times.filter(|&time| ![0.0, -1.0, 99_999_999.0].contains(&self.units(time))).peekable();
        let first = known.peek().copied().filter(|_| !self.is_calendar())?;
        known.find(|&time| !is_yyyymmdd(self.units(time))).or(Some(first))
    }

    /// Differences between `YYYYMMDD` numbers are not durations, but would pass for them.
    pub fn refuse_date_digits(self, column: &str, times: impl IntoIterator<Item = i64>) -> Result<()> {
        if self.least_like_date_digits(times.into_iter()).is_some_and(|time| is_yyyymmdd(self.units(time))) {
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
        (own @ Clock::Calendar { ticks_a_day: coarse }, Clock::Calendar { ticks_a_day: fine }) if coarse < fine => {
            Ok(own.read(times)?.iter().map(|time| time.saturating_mul((fine / coarse) as i64)).collect())
        }
        (own @ Clock::Calendar { .. }, _) => own.read(times),
        (_, clock) => clock.read(&convert(times, common)?),
    }
}

pub fn zone_of(data_type: &DataType) -> Result<Option<Tz>> {
    Ok(if let DataType::Timestamp(_, Some(zone)) = data_type { Some(zone.parse()?) } else { None })
}

/// What the wall clock of `zone` showed at `time`, in the same ticks.
pub fn wall_time(zone: Tz, clock: Clock, time: i64) -> i64 {
    let ticks_a_second = clock.ticks_a_unit() as i64 / 86_400;
    let instant = DateTime::from_timestamp(time.div_euclid(ticks_a_second), 0).unwrap_or_default();
    time.saturating_add(
        i64::from(zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc()) * ticks_a_second,
    )
}

/// The tick at which the day of `time` began, on the wall clock of `zone`.
pub fn start_of_day(zone: Option<Tz>, clock: Clock, time: i64) -> i64 {
    let ticks_a_day = clock.ticks_a_unit() as i64;
    let Some(zone) = zone else { return time.saturating_sub(time.rem_euclid(ticks_a_day)) };
    let wall = wall_time(zone, clock, time);
    let midnight = wall.saturating_sub(wall.rem_euclid(ticks_a_day));
    // The clocks may have changed since midnight, or may have skipped it.
    let by_present_offset = time.saturating_sub(wall - midnight);
    let error = wall_time(zone, clock, by_present_offset) - midnight;
    let corrected = by_present_offset.saturating_sub(error);
    if wall_time(zone, clock, corrected) < midnight { by_present_offset } else { corrected }
}

/// The earliest and the latest ticks of `common` that each index time may stand for. They differ only for a `REAL`
/// with a fraction beside doubles: 0.1 as a `REAL` may mean 0.1, or the 0.10000000149 that it holds.
pub fn index_ticks(common: &DataType, index_times: &dyn Array) -> Result<[ScalarBuffer<i64>; 2]> {
    let exact = ticks_in(common, index_times)?;
    if (index_times.data_type(), common) != (&DataType::Float32, &DataType::Float64) {
        return Ok([exact.clone(), exact]);
    }
    let spelled = Clock::Float.read(&convert(&convert(index_times, &DataType::Utf8)?, common)?)?;
    let readings = exact.iter().zip(&spelled);
    let readings =
        readings.map(|(&exact, &spelled)| (exact, if decode_real(exact).fract() == 0.0 { exact } else { spelled }));
    Ok([i64::min, i64::max].map(|choose| readings.clone().map(|(exact, spelled)| choose(exact, spelled)).collect()))
}

/// Steps times of a calendar type back by whole months, on the wall clock of its time zone.
pub fn months_before(data_type: &DataType, times: ScalarBuffer<i64>, months: i32) -> Result<ScalarBuffer<i64>> {
    let (Clock::Calendar { ticks_a_day }, 1..) = (Clock::of_checked(data_type), months) else { return Ok(times) };
    let zone = zone_of(data_type)?.unwrap_or("UTC".parse()?);
    let step_back = |time: i64| {
        let now = DateTime::from_timestamp((i128::from(time) * 86_400).div_euclid(ticks_a_day as i128) as i64, 0)?;
        let wall = now.with_timezone(&zone).naive_local().checked_sub_months(Months::new(months as u32))?;
        // When clocks change, a wall time can come twice, or be skipped.
        let then =
            [wall, wall + TimeDelta::hours(1)].iter().find_map(|wall| zone.from_local_datetime(wall).earliest())?;
        let ticks = i128::from(now.timestamp() - then.timestamp()) * ticks_a_day as i128 / 86_400;
        i64::try_from(i128::from(time) - ticks).ok()
    };
    Ok(times.iter().map(|&time| step_back(time).unwrap_or(i64::MIN)).collect())
}

/// The type in which an event's time is compared with an index time. A double keeps all its digits, but beside a
/// `REAL` event the index time is rounded as that event was.
pub fn comparison_type(time: (&str, &DataType), index_time: (&str, &DataType)) -> Result<DataType> {
    let common = common_time_type(time, index_time)?;
    Ok(if *time.1 == DataType::Float64 { DataType::Float64 } else { common })
}

/// The type in which two times are compared. Each comes with the words that name it in an error.
pub fn common_time_type((a_name, a): (&str, &DataType), (b_name, b): (&str, &DataType)) -> Result<DataType> {
    let zone = |data_type: &DataType| match data_type {
        DataType::Timestamp(_, Some(zone)) => Some(matches!(&**zone, "UTC" | "Etc/UTC" | "Z" | "+00:00")),
        _ => None,
    };
    if matches!((zone(a), zone(b)), (Some(false), None) | (None, Some(false))) {
        fail!("{a_name} is {a} and {b_name} is {b}; give both a time zone, or neither with to_local_time(…)");
    }
    let common = match (Clock::of_checked(a), Clock::of_checked(b)) {
        _ if a == b => Some(a.clone()),
        (Clock::Calendar { ticks_a_day: of_a }, Clock::Calendar { ticks_a_day: of_b }) => {
            Some(if of_a >= of_b { a } else { b }.clone())
        }
        (Clock::Calendar { .. }, _) | (_, Clock::Calendar { .. }) => None,
        // A single 0.7 is less than a double 0.7, and must not pass for an earlier time.
        (Clock::Float, Clock::Float) => Some(DataType::Float32),
        (Clock::Float, _) | (_, Clock::Float) => Some(DataType::Float64),
        _ => binary_numeric_coercion(a, b),
    };
    match common {
        Some(common) => Ok(common),
        None => fail!("{a_name} is {a} but {b_name} is {b}; cast one to the type of the other"),
    }
}
