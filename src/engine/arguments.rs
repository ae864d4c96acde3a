//! A call's checked arguments.
//!
//! The getters panic on a name or a kind that the declaration lacks: that is a fault in the function, never in
//! the query.

use std::fmt;

use arrow::datatypes::{DataType, IntervalUnit, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

/// A constant argument that has been checked against its parameter's kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Duration(Duration),
    Integer(i64),
    Number(f64),
    Flag(bool),
    Choice(&'static str),
}

/// A length of time that is zero or more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duration {
    /// A number of days, or of the unit of a numeric time.
    Number(f64),
    Interval {
        months: i32,
        nanoseconds: f64,
    },
    Unbounded,
}

impl Duration {
    pub const NANOSECONDS_A_DAY: f64 = 86_400e9;

    /// Returns `None` if `constant` is not a duration, or is negative.
    pub(super) fn read(constant: &ScalarValue) -> Option<Self> {
        if !matches!(constant.data_type(), DataType::Interval(_) | DataType::Duration(_)) {
            let length = as_number(constant).filter(|&length| length >= 0.0)?;
            return Some(if length.is_finite() { Self::Number(length) } else { Self::Unbounded });
        }
        let interval = constant.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano));
        let Ok(ScalarValue::IntervalMonthDayNano(Some(parts))) = interval else { return None };
        let nanoseconds = f64::from(parts.days) * Self::NANOSECONDS_A_DAY + parts.nanoseconds as f64;
        (parts.months >= 0 && nanoseconds >= 0.0).then_some(Self::Interval { months: parts.months, nanoseconds })
    }

    pub(super) fn is_zero(self) -> bool {
        self == Self::Number(0.0) || self == Self::Interval { months: 0, nanoseconds: 0.0 }
    }
}

/// Reads a constant of any numeric type, or text that spells a number.
pub(super) fn as_number(constant: &ScalarValue) -> Option<f64> {
    // `--set` passes a number such as 0.10 as text, since it could be a code.
    if !constant.data_type().is_numeric() && !constant.data_type().is_string() {
        return None;
    }
    f64::try_from(constant.cast_to(&DataType::Float64).ok()?).ok()
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Duration(Duration::Number(number)) | Self::Number(number) => number.fmt(f),
            Self::Duration(Duration::Interval { months, nanoseconds }) => {
                write!(f, "INTERVAL '{months} months {} seconds'", nanoseconds / 1e9)
            }
            Self::Duration(Duration::Unbounded) => f.write_str("NULL"),
            Self::Integer(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
            Self::Choice(choice) => write!(f, "'{choice}'"),
        }
    }
}

/// The arguments of one call, which a function reads by the names of its parameters.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// The checked constants, with defaults filled in. A list is several entries of one name.
    pub(super) values: Vec<(&'static str, Value)>,
    /// The texts and times, whose meaning depends on the column that they will be compared with.
    pub(super) literals: Vec<(&'static str, ScalarValue)>,
    /// The constants as they were written, so that another process can bind them again.
    pub(super) as_written: Vec<(&'static str, ScalarValue)>,
    /// The constants whose value depends on when the query is run, such as `current_date`.
    pub(super) time_dependent: Vec<(&'static str, Expr)>,
    /// The schema of each relation argument, in the order of the node's inputs.
    pub(super) relations: Vec<(&'static str, SchemaRef)>,
}

/// A Rust type that an argument can be read as.
pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

impl FromValue for Value {
    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }
}

/// Defines the getter for one variant of [`Value`]. It is for an argument that is required or has a default.
macro_rules! getter {
    ($getter:ident, $variant:ident, $type:ty) => {
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$variant(value) = value { Some(value as $type) } else { None }
            }
        }

        impl Arguments {
            pub fn $getter(&self, name: &str) -> $type {
                self.optional(name).unwrap_or_else(|| unreachable!("`{name}` is neither required nor has a default"))
            }
        }
    };
}

getter!(duration, Duration, Duration);
getter!(count, Integer, usize);
getter!(number, Number, f64);
getter!(flag, Flag, bool);
getter!(choice, Choice, &'static str);

impl Arguments {
    /// Returns the distinct items of a list. A single value is a list of one, and an absent argument is an empty list.
    pub fn all<T: FromValue>(&self, name: &str) -> Vec<T> {
        let read =
            |&(_, value): &(_, Value)| T::from_value(value).unwrap_or_else(|| unreachable!("`{name}` is {value:?}"));
        self.values.iter().filter(|(parameter, _)| *parameter == name).map(read).collect()
    }

    pub fn optional<T: FromValue>(&self, name: &str) -> Option<T> {
        self.all(name).pop()
    }

    /// Whether `name` has a [`Value`], even by default, or is a relation that the call gives.
    pub fn has(&self, name: &str) -> bool {
        self.values.iter().any(|(parameter, _)| *parameter == name) || self.optional_schema(name).is_some()
    }

    /// Whether the call has a constant for `name`, and does not leave it to its default.
    pub fn is_given(&self, name: &str) -> bool {
        self.as_written.iter().any(|(parameter, value)| *parameter == name && !value.is_null())
    }

    /// The items of a text or time argument.
    pub fn literals(&self, name: &str) -> impl Iterator<Item = &ScalarValue> {
        self.literals.iter().filter(move |(parameter, _)| *parameter == name).map(|(_, literal)| literal)
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.literals(name).map(ScalarValue::to_string).collect()
    }

    pub fn optional_schema(&self, relation: &str) -> Option<&SchemaRef> {
        self.relations.iter().find(|(parameter, _)| *parameter == relation).map(|(_, schema)| schema)
    }

    pub fn schema(&self, relation: &str) -> &SchemaRef {
        self.optional_schema(relation).unwrap_or_else(|| unreachable!("`{relation}` is not a required relation"))
    }

    pub fn column_type(&self, relation: &str, column: &str) -> Option<&DataType> {
        self.schema(relation).column_with_name(column).map(|(_, field)| field.data_type())
    }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let relations = self.relations.iter().map(|(name, _)| (*name).to_owned());
        let values = self.values.iter().map(|(name, value)| format!("{name} => {value}"));
        let literals = self.literals.iter().map(|(name, literal)| format!("{name} => {literal:?}"));
        f.write_str(&relations.chain(values).chain(literals).collect::<Vec<_>>().join(", "))
    }
}
