//! An expression with its type, and its conversion to other types.

use arrow::datatypes::{DataType, TimeUnit};
use bigdecimal::{BigDecimal, ToPrimitive};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit, try_cast};

use super::kind::{Kind, decimal_type, digits, plain};
use crate::dialect::kernels::{AS_DOUBLE, LENGTH, cast_array, lenient_cast, strict_cast};

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

impl Typed {
    pub fn new(expr: Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { data_type: expr.get_type(schema)?, expr })
    }

    pub fn all(exprs: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Result<Vec<Self>> {
        exprs.into_iter().map(|expr| Self::new(expr, schema)).collect()
    }

    pub fn constant(value: ScalarValue) -> Self {
        Self { data_type: value.data_type(), expr: lit(value) }
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.data_type)
    }

    /// An integer, or a decimal with no places, such as the sum of a rank and an integer.
    pub fn is_whole(&self) -> bool {
        digits(&self.data_type).is_some_and(|(_, scale)| scale == 0)
    }

    /// Gives the text of a quoted constant. Such a constant takes the type of whatever it is combined with.
    pub fn quoted_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str().flatten()
    }

    /// Whether it is written with a point, such as `1.3`, or is exact arithmetic on such a number. DataFusion's type for
    /// it is a double, but PostgreSQL and DuckDB hold it exactly.
    pub fn is_written_fraction(&self) -> bool {
        matches!(self.expr, Expr::Literal(ScalarValue::Float64(Some(_)), _))
            || AS_DOUBLE.arguments_in(&self.expr).is_some()
    }

    /// Gives the same number as a decimal. A value that really is a float has no such form.
    pub fn exact(&self, schema: &DFSchema) -> Option<Self> {
        match (&self.expr, AS_DOUBLE.arguments_in(&self.expr)) {
            (_, Some([decimal])) => Self::new(decimal.clone(), schema).ok(),
            // A double prints as the shortest text that reads back to it, which is what the user wrote.
            (Expr::Literal(ScalarValue::Float64(Some(number)), _), _) => decimal_constant(&number.to_string()),
            (Expr::Literal(ScalarValue::Int64(Some(number)), _), _) => decimal_constant(&number.to_string()),
            _ => {
                let (whole_digits, scale) = digits(&self.data_type)?;
                Some(self.clone().to(&decimal_type(whole_digits, scale)?))
            }
        }
    }

    /// Converts the value implicitly, as an operator does to its operands.
    pub fn to(self, target: &DataType) -> Self {
        let data_type = target.clone();
        if self.data_type == *target {
            return self;
        }
        if let Some(value) = self.constant_as(target).filter(|_| *target != DataType::Float64) {
            return Self::constant(value);
        }
        let expr = match needs_our_cast(&self.data_type, target) {
            true => strict_cast(self.expr, target),
            false => cast(self.expr, data_type.clone()),
        };
        Self { expr, data_type }
    }

    /// Converts a constant to `target`, if that type can hold it.
    pub fn constant_as(&self, target: &DataType) -> Option<ScalarValue> {
        let value = match self.expr.as_literal()? {
            ScalarValue::Float64(Some(number)) if target.is_decimal() => number.to_string().into(),
            value => value.clone(),
        };
        let converted = ScalarValue::try_from_array(&cast_array(&value.to_array().ok()?, target).ok()?, 0).ok()?;
        (converted.is_null() == value.is_null()).then_some(converted)
    }

    /// `CAST`, or `TRY_CAST` if it is `lenient`. DataFusion would pass off a time as a count of its ticks, and the reverse.
    pub fn cast(self, target: &DataType, lenient: bool, schema: &DFSchema) -> Result<Expr> {
        let advice = match (self.kind(), Kind::of(target)) {
            (from, to) if from.is_number() && to.is_moment() => {
                "for 20200131 write to_date(CAST(x AS VARCHAR), '%Y%m%d'), and for seconds since 1970 to_timestamp(x)"
            }
            (from, to) if from.is_number() && to.is_temporal() => "write x * INTERVAL '1 day', or another unit",
            (Kind::Date, to) if to.is_number() => "write x - DATE '1970-01-01' for days, or strftime(x, '%Y%m%d')",
            (from, to) if from.is_temporal() && to.is_number() => "write EXTRACT(EPOCH FROM x) for seconds",
            // This keeps `CAST(0.1 AS DOUBLE)` from being taken for an exact number.
            _ if self.is_written_fraction() && *target == DataType::Float64 => {
                return Ok(cast(self.expr, DataType::Float64));
            }
            _ if self.is_written_fraction()
                && target.is_decimal()
                && let Some(exact) = self.exact(schema) =>
            {
                return exact.cast(target, lenient, schema);
            }
            _ if !lenient => return Ok(self.to(target).expr),
            _ if needs_our_cast(&self.data_type, target) => return Ok(lenient_cast(self.expr, target)),
            _ => return Ok(try_cast(self.expr, target.clone())),
        };
        plan_err!("cannot cast {} to {}; {advice}", self.kind(), Kind::of(target))
    }

    /// The expression to sort and group by. For an interval it is the length, since Arrow would put 1 day after 48
    /// hours.
    pub fn sort_key(self) -> Expr {
        if self.kind() == Kind::Interval { self.to(&LENGTH).expr } else { self.expr }
    }
}

/// The number that `text` spells, in the narrowest decimal type that holds it.
pub fn decimal_constant(text: &str) -> Option<Typed> {
    let number: BigDecimal = text.parse().ok()?;
    let scale = i16::try_from(number.fractional_digit_count()).ok()?.max(0);
    let whole_digits = i16::try_from(number.order_of_magnitude() + 1).ok()?.max(0);
    let DataType::Decimal128(precision, scale) = decimal_type(whole_digits.min(99), scale.min(99))? else {
        return None;
    };
    let unscaled = number.with_scale(scale.into()).into_bigint_and_scale().0.to_i128()?;
    Some(Typed::constant(ScalarValue::Decimal128(Some(unscaled), precision, scale)))
}

/// Whether DataFusion's own cast would misread text, or could be optimised away though it changes the value.
fn needs_our_cast(source: &DataType, target: &DataType) -> bool {
    match (Kind::of(source), Kind::of(target)) {
        (Kind::Text, to) => !matches!(to, Kind::Text | Kind::Other),
        (Kind::Decimal, Kind::Decimal | Kind::Integer) => {
            digits(source).zip(digits(target)).is_none_or(|((_, from), (_, to))| to < from)
        }
        (Kind::Decimal, Kind::Boolean)
        | (Kind::Interval, Kind::Duration | Kind::Text)
        | (Kind::Duration, Kind::Interval | Kind::Text) => true,
        (Kind::Float, Kind::Float) => *target == DataType::Float32,
        (Kind::Timestamp, Kind::Timestamp) => match (plain(source), target) {
            (DataType::Timestamp(from, None), DataType::Timestamp(to, None)) => {
                to < from || *to == TimeUnit::Nanosecond
            }
            _ => true,
        },
        _ => false,
    }
}
