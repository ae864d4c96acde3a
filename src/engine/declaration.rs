//! How a table function is declared. Binding, argument errors and `EXPLAIN` all come from the declaration.

use std::fmt;

use arrow::datatypes::Field;
use datafusion::common::ScalarValue;

use super::notices::alternatives;
use super::{Arguments, Duration, Job, Result, Shape, Value, fail};

pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// Whether a patient's output comes from their rows of the first input alone, so that a filter on `patient_id`
    /// may be applied to that input instead.
    pub by_patient: bool,
    /// Checks what the parameters cannot check one by one, and gives the output columns. Reads no data.
    pub plan: fn(&Arguments) -> Result<Vec<Field>>,
    pub run: fn(&Job) -> Result<()>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    pub default: Option<Value>,
    pub positional: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Relation(&'static Shape),
    /// A relation that is given as the folder of a MEDS data set.
    MedsFolder(&'static Shape),
    /// A duration of zero or more.
    Span,
    /// A duration above zero.
    Scale,
    /// A duration of zero or more, or NULL for no bound.
    Reach,
    Integer(i64, i64),
    Number(f64, f64),
    Flag,
    Choice(&'static [&'static str]),
}

impl Parameter {
    pub const SEED: Self = Self::with_default("seed", Kind::Integer(0, i64::MAX), Value::Integer(0));

    pub const fn required(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, required: true, default: None, positional: true }
    }

    pub const fn optional(name: &'static str, kind: Kind) -> Self {
        Self { required: false, ..Self::required(name, kind) }
    }

    pub const fn with_default(name: &'static str, kind: Kind, default: Value) -> Self {
        Self { default: Some(default), ..Self::optional(name, kind) }
    }

    pub const fn named_only(self) -> Self {
        Self { positional: false, ..self }
    }

    /// Checks a constant. NULL stands for the default.
    pub fn accept(&self, given: &ScalarValue) -> Result<Option<Value>> {
        let value = match self.kind {
            Kind::Reach if given.is_null() => Some(Value::Duration(Duration::Unbounded)),
            _ if given.is_null() && !self.required => return Ok(self.default),
            kind => kind.read(given),
        };
        match (value, given.try_as_str().flatten()) {
            (Some(_), _) => Ok(value),
            (None, Some(text)) => fail!("`{}` must be {}, not the text '{text}'", self.name, self.kind),
            (None, None) => fail!("`{}` must be {}, not {}", self.name, self.kind, describe(given)),
        }
    }
}

impl Kind {
    pub fn shape(self) -> Option<&'static Shape> {
        match self {
            Self::Relation(shape) | Self::MedsFolder(shape) => Some(shape),
            _ => None,
        }
    }

    fn read(self, given: &ScalarValue) -> Option<Value> {
        match self {
            Self::Relation(_) | Self::MedsFolder(_) => None,
            Self::Span | Self::Reach => Duration::read(given).map(Value::Duration),
            Self::Scale => Duration::read(given).filter(|duration| !duration.is_zero()).map(Value::Duration),
            Self::Integer(low, high) => {
                number(given).filter(|number| number.fract() == 0.0)?;
                let whole = i64::try_from(given.cast_to(&arrow::datatypes::DataType::Int64).ok()?).ok()?;
                (low..=high).contains(&whole).then_some(Value::Integer(whole))
            }
            Self::Number(low, high) => number(given).filter(|number| (low..=high).contains(number)).map(Value::Number),
            Self::Flag => bool::try_from(given.clone()).ok().map(Value::Flag),
            Self::Choice(choices) => {
                let text = given.try_as_str().flatten()?;
                choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)).map(|choice| Value::Choice(choice))
            }
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const DURATION: &str = "a duration (days, an INTERVAL, or the unit of a numeric time)";
        match self {
            Self::Relation(_) => f.write_str("a table, a (query), a table function or a 'path'"),
            Self::MedsFolder(_) => f.write_str("the 'path' of a MEDS folder"),
            Self::Span => write!(f, "{DURATION} of 0 or more"),
            Self::Scale => write!(f, "{DURATION} above 0"),
            Self::Reach => write!(f, "{DURATION} of 0 or more, or NULL for no bound"),
            Self::Integer(low, i64::MAX) => write!(f, "a whole number of {low} or more"),
            Self::Integer(low, high) => write!(f, "a whole number from {low} to {high}"),
            Self::Number(low, high) => write!(f, "a number from {low} to {high}"),
            Self::Flag => f.write_str("true or false"),
            Self::Choice(choices) => {
                let quoted: Vec<_> = choices.iter().map(|choice| format!("'{choice}'")).collect();
                f.write_str(&alternatives(&quoted.iter().map(String::as_str).collect::<Vec<_>>()))
            }
        }
    }
}

pub(super) fn number(given: &ScalarValue) -> Option<f64> {
    // `--set` passes a number such as 0.10 as text, since it could be a code.
    let readable = given.data_type().is_numeric() || given.data_type().is_string();
    let wide = readable.then(|| given.cast_to(&arrow::datatypes::DataType::Float64))?;
    f64::try_from(wide.ok()?).ok()
}

fn describe(given: &ScalarValue) -> String {
    let shown = given.to_array().and_then(|array| Ok(arrow::util::display::array_value_to_string(&array, 0)?));
    shown.ok().filter(|_| !given.is_null()).unwrap_or_else(|| given.to_string())
}
