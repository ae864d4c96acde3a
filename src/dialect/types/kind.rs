//! Arrow's many types, in the few families that SQL tells apart.

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Date,
    Timestamp,
    Time,
    /// Months, days and a time.
    Interval,
    /// A plain length of time, which users know as an interval too.
    Duration,
    Other,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        match plain(data_type) {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Interval(_) => Self::Interval,
            DataType::Duration(_) => Self::Duration,
            other if other.is_integer() => Self::Integer,
            other if other.is_decimal() => Self::Decimal,
            other if other.is_floating() => Self::Float,
            other if other.is_string() => Self::Text,
            _ => Self::Other,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    /// Whether this is a date or a timestamp.
    pub fn is_moment(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    /// Whether this is an interval or a duration.
    pub fn is_span(self) -> bool {
        matches!(self, Self::Interval | Self::Duration)
    }

    pub fn is_temporal(self) -> bool {
        self.is_moment() || self.is_span() || self == Self::Time
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Integer | Self::Decimal | Self::Float => "a number",
            Self::Text => "text",
            Self::Date => "a date",
            Self::Timestamp => "a timestamp",
            Self::Time => "a time of day",
            Self::Interval | Self::Duration => "an interval",
            Self::Other => "a list, a struct or bytes",
        })
    }
}

/// The type of a dictionary's values, and any other type as it is.
pub fn plain(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// Microseconds in the zone that `moment` has, if any. They reach far past 9999, where nanoseconds end in 2262.
pub fn in_microseconds(moment: &DataType) -> DataType {
    let zone = if let DataType::Timestamp(_, zone) = plain(moment) { zone.clone() } else { None };
    DataType::Timestamp(TimeUnit::Microsecond, zone)
}

/// The digits before and after the point, of an integer or a decimal.
pub fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    match *plain(data_type) {
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale.into()))
        }
        _ => None,
    }
}

/// The decimal type with these digits, if there is one.
pub fn decimal_type(whole_digits: i16, scale: i16) -> Option<DataType> {
    (whole_digits + scale <= 38).then(|| DataType::Decimal128((whole_digits + scale).max(1) as u8, scale as i8))
}
