//! Time columns as integers, and durations in the same unit.

use arrow::array::{Array, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use phenosql_kernels::time::{Axis, decode_real, encode_real, is_yyyymmdd, whole_if_close};

use super::columns::{convert, read_numbers};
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
            (Self::Fixed { scale }, Duration::Number(length)) => (0, whole_if_close(length * 10f64.powi(scale.into()))),
            (Self::Calendar { ticks_a_day }, Duration::Number(days)) => (0, whole_if_close(days * ticks_a_day)),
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

    /// Differences between `YYYYMMDD` numbers are not durations, but would pass for them.
    pub fn refuse_date_digits(self, column: &str, times: impl Iterator<Item = i64>) -> Result<()> {
        let number = |time: i64| match self {
            Self::Calendar { .. } => f64::NAN,
            Self::Fixed { scale } => time as f64 / 10f64.powi(scale.into()),
            Self::Float => decode_real(time),
        };
        let mut numbers = times.map(number).peekable();
        if numbers.peek().is_some() && numbers.all(is_yyyymmdd) {
            fail!(
                "every {column} is a number of the form YYYYMMDD; make it a date with \
                 to_date(CAST(CAST({column} AS BIGINT) AS VARCHAR), '%Y%m%d')"
            );
        }
        Ok(())
    }
}

/// A type that holds both times exactly. Each comes with the words that name it in an error.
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
        (Clock::Float, _) | (_, Clock::Float) => Some(DataType::Float64),
        _ => binary_numeric_coercion(a, b),
    };
    match common {
        Some(common) => Ok(common),
        None => fail!("{a_name} is {a} but {b_name} is {b}; cast one to the type of the other"),
    }
}
