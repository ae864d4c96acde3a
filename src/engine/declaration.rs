//! How a table function is declared. Binding, argument errors and `EXPLAIN` all come from the declaration.

use std::fmt;

use arrow::array::Array;
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;

use super::notices::alternatives;
use super::{Arguments, Column, Duration, Job, Opener, Result, Shape, Value, fail};

pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    pub basis: Basis,
    /// Checks what the parameters cannot check one by one, and gives the output columns. Reads no data.
    pub plan: fn(&Arguments) -> Result<Vec<Field>>,
    pub run: fn(&Job) -> Result<()>,
}

/// What a patient's output depends on, which decides the filters on `patient_id` that may be applied to the input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Their own rows of the first input, so any filter may.
    Patient,
    /// The same, but the input as a whole is checked against a model. So only a filter that names its patients may:
    /// then it is their records that must suit the model.
    PatientAndModel,
    /// The same, but the input must also resemble the model's population. No filter may, though a random share would do.
    PatientAndPopulation,
    Everyone,
}

impl Function {
    /// The name of the relation that lists the patients to work on, if the function takes one.
    pub fn patient_list(&self) -> Option<&'static str> {
        self.parameters.iter().find(|parameter| parameter.lists_patients).map(|parameter| parameter.name)
    }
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
    /// Whether a list of values may stand for one.
    pub list: bool,
    /// Whether this relation lists the only patients whose rows of the first input are used.
    pub lists_patients: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Relation(&'static Shape),
    /// A relation that is given as a path, and opened in a way of the function's own.
    Path(&'static Shape, Opener),
    /// A duration of zero or more.
    Span,
    /// A duration above zero.
    Scale,
    /// A duration of zero or more, or NULL for no bound.
    Reach,
    Integer(i64, i64),
    Number(f64, f64),
    /// A share of the patients, read as a number under 1, or a count of them.
    Support,
    Flag,
    Choice(&'static [&'static str]),
    /// A code, or a column's name.
    Text,
    /// A date, a timestamp or a number, or text to be read as one.
    Time,
}

impl Parameter {
    const LONGEST_LIST: usize = 10_000;
    pub const SEED: Self = Self::with_default("seed", Kind::Integer(0, i64::MAX), Value::Integer(0));

    pub const fn required(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, required: true, default: None, positional: true, list: false, lists_patients: false }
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

    /// The parts, one after another. They must have `N` parameters in all.
    pub const fn join<const N: usize>(parts: &[&[Self]]) -> [Self; N] {
        let (mut all, mut part, mut filled) = ([Self::SEED; N], 0, 0);
        while part < parts.len() {
            all.split_at_mut(filled).1.split_at_mut(parts[part].len()).0.copy_from_slice(parts[part]);
            (part, filled) = (part + 1, filled + parts[part].len());
        }
        assert!(filled == N);
        all
    }

    pub const fn listing_patients(self) -> Self {
        Self { lists_patients: true, ..self }
    }

    pub const fn or_list(self) -> Self {
        Self { list: true, ..self }
    }

    /// What it must be, for the manual.
    pub fn expectation(&self) -> String {
        let columns = |shape: &Shape| {
            let name = |own: &Column| if own.required { own.name.to_owned() } else { format!("[{}]", own.name) };
            shape.columns.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        match self.kind {
            Kind::Relation(shape) => format!("a relation with {}", columns(shape)),
            kind => format!("{kind}{}", if self.list { ", or a list" } else { "" }),
        }
    }

    /// Checks a constant, and adds it to `arguments`. No constant, or NULL, stands for the default.
    pub(super) fn bind(&self, given: Option<&ScalarValue>, arguments: &mut Arguments) -> Result<()> {
        arguments.given.extend(given.map(|own| (self.name, own.clone())));
        match given.filter(|given| self.required || !given.is_null() || matches!(self.kind, Kind::Reach)) {
            None => arguments.values.extend(self.default.map(|default| (self.name, default))),
            Some(ScalarValue::List(list)) if self.list && list.is_valid(0) => {
                let items = list.value(0);
                if !(1..=Self::LONGEST_LIST).contains(&items.len()) {
                    fail!("`{}` has {} items, but a list takes 1 to {}", self.name, items.len(), Self::LONGEST_LIST);
                }
                (0..items.len())
                    .try_for_each(|at| self.bind_one(&ScalarValue::try_from_array(&items, at)?, arguments))?;
            }
            Some(given) => self.bind_one(given, arguments)?,
        }
        Ok(())
    }

    fn bind_one(&self, given: &ScalarValue, arguments: &mut Arguments) -> Result<()> {
        let found = given.data_type();
        let is_literal = match self.kind {
            Kind::Text => found.is_string() || found.is_integer(),
            Kind::Time => {
                found.is_string()
                    || found.is_numeric()
                    || matches!(found, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
            }
            _ => false,
        };
        let expected =
            format_args!("`{}` must be {}{}", self.name, self.kind, if self.list { ", or a list of them" } else { "" });
        match (self.kind.read(given), given.try_as_str().flatten()) {
            _ if is_literal && !given.is_null() => arguments.literals.push((self.name, given.clone())),
            (Some(value), _) if arguments.values.contains(&(self.name, value)) => {}
            (Some(value), _) => arguments.values.push((self.name, value)),
            (None, Some(text)) => fail!("{expected}, not the text '{text}'"),
            (None, None) => fail!("{expected}, not {}", describe(given)),
        }
        Ok(())
    }
}

impl Kind {
    pub fn shape(self) -> Option<&'static Shape> {
        match self {
            Self::Relation(shape) | Self::Path(shape, _) => Some(shape),
            _ => None,
        }
    }

    fn read(self, given: &ScalarValue) -> Option<Value> {
        match self {
            Self::Relation(_) | Self::Path(..) | Self::Text | Self::Time => None,
            Self::Reach if given.is_null() => Some(Value::Duration(Duration::Unbounded)),
            Self::Span | Self::Reach => Duration::read(given).map(Value::Duration),
            Self::Scale => Duration::read(given).filter(|duration| !duration.is_zero()).map(Value::Duration),
            Self::Integer(low, high) => {
                number(given).filter(|number| number.fract() == 0.0)?;
                let whole = i64::try_from(given.cast_to(&DataType::Int64).ok()?).ok()?;
                (low..=high).contains(&whole).then_some(Value::Integer(whole))
            }
            Self::Number(low, high) => number(given).filter(|number| (low..=high).contains(number)).map(Value::Number),
            Self::Support => match number(given)? {
                1.0 if !given.data_type().is_integer() => Some(Value::Number(1f64.next_down())),
                support => {
                    (support > 0.0 && (support < 1.0 || support.fract() == 0.0)).then_some(Value::Number(support))
                }
            },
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
            Self::Path(..) => f.write_str("a 'path'"),
            Self::Span => write!(f, "{DURATION} of 0 or more"),
            Self::Scale => write!(f, "{DURATION} above 0"),
            Self::Reach => write!(f, "{DURATION} of 0 or more, or NULL for no bound"),
            Self::Integer(low, i64::MAX) => write!(f, "a whole number of {low} or more"),
            Self::Integer(low, high) => write!(f, "a whole number from {low} to {high}"),
            Self::Number(low, high) => write!(f, "a number from {low} to {high}"),
            Self::Support => f.write_str("a share of the patients, up to 1.0, or a whole number of them"),
            Self::Flag => f.write_str("true or false"),
            Self::Text => f.write_str("'text' or an integer"),
            Self::Time => f.write_str("a date, a timestamp or a number"),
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
    let wide = readable.then(|| given.cast_to(&DataType::Float64))?;
    f64::try_from(wide.ok()?).ok()
}

fn describe(given: &ScalarValue) -> String {
    let shown = given.to_array().and_then(|array| Ok(arrow::util::display::array_value_to_string(&array, 0)?));
    shown.ok().filter(|_| !given.is_null()).unwrap_or_else(|| given.to_string())
}
