//! How a table function is declared. Binding, argument errors and `EXPLAIN` all come from the declaration.

use std::fmt;

use arrow::array::Array;
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;

use super::arguments::{Arguments, Duration, Value, as_number};
use super::failure::{Result, fail};
use super::job::Job;
use super::lookup::Opener;
use super::shape::{Column, Shape};
use super::wording::alternatives;

/// The column that identifies a patient, in the inputs and the output of a function that works patient by patient.
pub const PATIENT_ID: &str = "patient_id";

/// The declaration of a table function.
pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    pub basis: Basis,
    /// Checks what the parameters cannot check one by one, and gives the output columns. Reads no data.
    pub plan: fn(&Arguments) -> Result<Vec<Field>>,
    /// Reads the job's inputs and sends its rows.
    pub run: fn(&Job) -> Result<()>,
}

/// What a patient's output depends on, which decides the filters on `patient_id` that may be applied to the input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// The output depends only on that patient's rows of the first input, so any filter may be applied.
    Patient,
    /// As `Patient`, but the input as a whole is checked against a model. Only a filter that names its patients may be
    /// applied, since it is then their records that must suit the model.
    PatientAndModel,
    /// As `PatientAndModel`, but the input must also resemble the model's population. No filter may be applied, though
    /// the function can run on a random share of the patients.
    PatientAndPopulation,
    /// The output depends on all the patients, as a fit does. No filter may be applied.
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
    /// Whether the argument may be given without its name.
    pub positional: bool,
    /// Whether a list of values may stand for one.
    pub list: bool,
    /// Whether this relation lists the only patients whose rows of the first input are used.
    pub lists_patients: bool,
}

/// What an argument must be.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A table, a subquery, a call of a table function or a path, with these columns.
    Relation(&'static Shape),
    /// A relation that must be given as a path, which the function opens with its own reader.
    Path(&'static Shape, Opener),
    /// A duration of zero or more.
    Span,
    /// A duration above zero.
    Scale,
    /// A duration of zero or more, or NULL for no bound.
    Reach,
    /// A whole number between these bounds, inclusive.
    Integer(i64, i64),
    /// A number between these bounds, inclusive.
    Number(f64, f64),
    /// A share of the patients, read as a number under 1, or a count of them.
    Support,
    Flag,
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
    /// A code, or a column's name.
    Text,
    /// A date, a timestamp or a number, or text to be read as one.
    Time,
}

impl Parameter {
    const MAX_LIST_LENGTH: usize = 10_000;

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

    /// Concatenates lists of parameters at compile time. They must have `N` parameters in all.
    pub const fn join<const N: usize>(parts: &[&[Self]]) -> [Self; N] {
        // Every placeholder is overwritten. A `const fn` can neither use `for` nor index by a range.
        let mut joined = [Self::optional("", Kind::Flag); N];
        let mut filled = 0;
        let mut index = 0;
        while index < parts.len() {
            let part = parts[index];
            let (_, unfilled) = joined.split_at_mut(filled);
            unfilled.split_at_mut(part.len()).0.copy_from_slice(part);
            filled += part.len();
            index += 1;
        }
        assert!(filled == N);
        joined
    }

    /// Sets [`Self::lists_patients`], which lets the engine skip the rows of other patients.
    pub const fn listing_patients(self) -> Self {
        Self { lists_patients: true, ..self }
    }

    pub const fn or_list(self) -> Self {
        Self { list: true, ..self }
    }

    /// Says what the argument must be, for the manual.
    pub fn expectation(&self) -> String {
        let columns = |shape: &Shape| {
            let name =
                |column: &Column| if column.required { column.name.to_owned() } else { format!("[{}]", column.name) };
            shape.columns.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        match self.kind {
            Kind::Relation(shape) => format!("a relation with {}", columns(shape)),
            kind => format!("{kind}{}", if self.list { ", or a list" } else { "" }),
        }
    }

    /// Checks a constant, and adds it to `arguments`. No constant, or NULL, stands for the default.
    pub(super) fn bind(&self, constant: Option<&ScalarValue>, arguments: &mut Arguments) -> Result<()> {
        arguments.as_written.extend(constant.map(|constant| (self.name, constant.clone())));
        match constant.filter(|constant| self.required || !constant.is_null() || matches!(self.kind, Kind::Reach)) {
            None => arguments.values.extend(self.default.map(|default| (self.name, default))),
            Some(ScalarValue::List(list)) if self.list && list.is_valid(0) => {
                let items = list.value(0);
                if !(1..=Self::MAX_LIST_LENGTH).contains(&items.len()) {
                    fail!("`{}` has {} items, but a list takes 1 to {}", self.name, items.len(), Self::MAX_LIST_LENGTH);
                }
                for index in 0..items.len() {
                    self.bind_one(&ScalarValue::try_from_array(&items, index)?, arguments)?;
                }
            }
            Some(constant) => self.bind_one(constant, arguments)?,
        }
        Ok(())
    }

    /// Checks and adds a single value, which may be an item of a list. A repeated [`Value`] is added only once.
    fn bind_one(&self, constant: &ScalarValue, arguments: &mut Arguments) -> Result<()> {
        let is_literal = self.kind.keeps_as_literal(&constant.data_type());
        let expected =
            format_args!("`{}` must be {}{}", self.name, self.kind, if self.list { ", or a list of them" } else { "" });
        match (self.kind.read(constant), constant.try_as_str().flatten()) {
            _ if is_literal && !constant.is_null() => arguments.literals.push((self.name, constant.clone())),
            (Some(value), _) if arguments.values.contains(&(self.name, value)) => {}
            (Some(value), _) => arguments.values.push((self.name, value)),
            (None, Some(text)) => fail!("{expected}, not the text '{text}'"),
            (None, None) => fail!("{expected}, not {}", describe(constant)),
        }
        Ok(())
    }
}

impl Kind {
    /// The columns of a relation, or `None` if this is a kind of constant.
    pub fn shape(self) -> Option<&'static Shape> {
        match self {
            Self::Relation(shape) | Self::Path(shape, _) => Some(shape),
            Self::Span | Self::Scale | Self::Reach | Self::Integer(..) | Self::Number(..) | Self::Support => None,
            Self::Flag | Self::Choice(_) | Self::Text | Self::Time => None,
        }
    }

    /// Whether a constant of `data_type` suits this kind and is kept as it is, to be cast to a column's type later.
    fn keeps_as_literal(self, data_type: &DataType) -> bool {
        match self {
            Self::Text => data_type.is_string() || data_type.is_integer(),
            Self::Time => {
                data_type.is_string()
                    || data_type.is_numeric()
                    || matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
            }
            Self::Relation(_) | Self::Path(..) | Self::Span | Self::Scale | Self::Reach => false,
            Self::Integer(..) | Self::Number(..) | Self::Support | Self::Flag | Self::Choice(_) => false,
        }
    }

    /// Returns `None` if `constant` is not of this kind, or if this kind is not held as a [`Value`].
    fn read(self, constant: &ScalarValue) -> Option<Value> {
        match self {
            Self::Relation(_) | Self::Path(..) | Self::Text | Self::Time => None,
            Self::Reach if constant.is_null() => Some(Value::Duration(Duration::Unbounded)),
            Self::Span | Self::Reach => Duration::read(constant).map(Value::Duration),
            Self::Scale => Duration::read(constant).filter(|duration| !duration.is_zero()).map(Value::Duration),
            Self::Integer(low, high) => {
                as_number(constant).filter(|number| number.fract() == 0.0)?;
                let whole = i64::try_from(constant.cast_to(&DataType::Int64).ok()?).ok()?;
                (low..=high).contains(&whole).then_some(Value::Integer(whole))
            }
            Self::Number(low, high) => {
                as_number(constant).filter(|number| (low..=high).contains(number)).map(Value::Number)
            }
            Self::Support => match as_number(constant)? {
                // `1.0` means all the patients and `1` means one of them, so the share is kept just under 1.
                1.0 if !constant.data_type().is_integer() => Some(Value::Number(1f64.next_down())),
                support => {
                    (support > 0.0 && (support < 1.0 || support.fract() == 0.0)).then_some(Value::Number(support))
                }
            },
            Self::Flag => bool::try_from(constant.clone()).ok().map(Value::Flag),
            Self::Choice(choices) => {
                let text = constant.try_as_str().flatten()?;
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

/// Shows a constant in an error message.
fn describe(constant: &ScalarValue) -> String {
    let shown = constant.to_array().and_then(|array| Ok(arrow::util::display::array_value_to_string(&array, 0)?));
    shown.ok().filter(|_| !constant.is_null()).unwrap_or_else(|| constant.to_string())
}
