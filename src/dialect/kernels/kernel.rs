//! The wrapper that makes a plain function on arrays into one of DataFusion's scalar functions.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

const LONG_CHAIN: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub(super) name: &'static str,
    pub(super) returns: fn(&[DataType]) -> DataType,
    pub(super) run: Run,
    pub(super) nulls: Nulls,
}

#[derive(Clone, Copy, Debug)]
pub enum Run {
    /// Every argument is an array of the batch's length.
    OnArrays(fn(&[ArrayRef]) -> Result<ArrayRef>),
    /// Constant arguments stay single values.
    OnValues(fn(&[ColumnarValue]) -> Result<ColumnarValue>),
}

/// How a kernel treats nulls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nulls {
    /// The result is null only if an argument is.
    FromArguments,
    /// The result is null only if the first argument is. The others only describe what to do with it.
    FromFirstArgument,
    /// The result can be null for any arguments.
    FromAnyValue,
    /// The result is null only if an argument is, and the kernel is run even on a null that has no type.
    Inspected,
}

impl Kernel {
    pub fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        ScalarUDF::from(self).call(arguments.into())
    }

    /// The arguments of `expr`, if it is a call of this kernel.
    pub fn arguments_in(self, expr: &Expr) -> Option<&[Expr]> {
        match expr {
            Expr::ScalarFunction(call) if call.name() == self.name => Some(&call.args),
            _ => None,
        }
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok((self.returns)(types))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable = match self.nulls {
            Nulls::FromArguments | Nulls::Inspected => call.arg_fields.iter().any(|field| field.is_nullable()),
            Nulls::FromFirstArgument => call.arg_fields[0].is_nullable(),
            Nulls::FromAnyValue => true,
        };
        Ok(Arc::new(Field::new(self.name, self.return_type(&types)?, is_nullable)))
    }

    /// DataFusion spells out a call's name at each level when it asks for a type, which on a long sum takes cubic time.
    /// A plan has another name for every such result, so the far end of a chain can be left out.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let chain = std::iter::successors(arguments.first(), |operand| match operand {
            Expr::ScalarFunction(call) if call.func.inner().is::<Self>() => call.args.first(),
            _ => None,
        });
        let is_long = chain.take(LONG_CHAIN).count() == LONG_CHAIN;
        let shown = arguments.iter().skip(usize::from(is_long)).map(|argument| argument.schema_name().to_string());
        Ok(format!("{}({}{})", self.name, if is_long { "…," } else { "" }, shown.collect::<Vec<_>>().join(",")))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // The optimiser tries a condition on a null with no type, to see whether it can pass.
        if call.args.iter().any(|argument| argument.data_type().is_null()) && self.nulls != Nulls::Inspected {
            return ScalarValue::try_new_null(call.return_type()).map(ColumnarValue::Scalar);
        }
        match self.run {
            Run::OnValues(run) => run(&call.args),
            Run::OnArrays(run) => {
                let result = run(&ColumnarValue::values_to_arrays(&call.args)?)?;
                shaped_like(&call.args, result)
            }
        }
    }
}

/// A result is a single value if all its `arguments` are.
pub fn shaped_like(arguments: &[ColumnarValue], result: ArrayRef) -> Result<ColumnarValue> {
    Ok(match arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
        false => ColumnarValue::Array(result),
    })
}

/// The text of an argument that must be the same for every row.
pub fn constant_text<'a>(argument: &'a ColumnarValue, role: &str) -> Result<&'a str> {
    let text = if let ColumnarValue::Scalar(value) = argument { value.try_as_str().flatten() } else { None };
    text.ok_or_else(|| plan_datafusion_err!("{role} must be text in quotes, and the same for every row"))
}
