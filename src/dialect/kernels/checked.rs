//! Arithmetic that stops where DataFusion's wraps around, and a check that stops a query.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::Float64Type;
use arrow::error::ArrowError;
use datafusion::common::exec_err;
use datafusion::physical_expr_common::datum::apply;

use super::kernel::{Kernel, Nulls, Run, constant_text};

/// This and the next two kernels take two integers of one type, and fail on overflow.
pub const ADD: Kernel = Kernel {
    name: "__add",
    nulls: Nulls::FromArguments,
    returns: |types| types[0].clone(),
    run: Run::OnValues(|operands| apply(&operands[0], &operands[1], numeric::add)),
};
pub const SUBTRACT: Kernel = Kernel {
    name: "__subtract",
    nulls: Nulls::FromArguments,
    run: Run::OnValues(|operands| apply(&operands[0], &operands[1], numeric::sub)),
    ..ADD
};
pub const MULTIPLY: Kernel = Kernel {
    name: "__multiply",
    nulls: Nulls::FromArguments,
    run: Run::OnValues(|operands| apply(&operands[0], &operands[1], numeric::mul)),
    ..ADD
};

/// Takes two doubles, and stops at a zero divisor as the division of decimals does.
pub const DIVIDE: Kernel = Kernel {
    name: "__divide",
    nulls: Nulls::FromArguments,
    run: Run::OnArrays(|operands| {
        let [dividends, divisors] = [0, 1].map(|side| operands[side].as_primitive::<Float64Type>());
        let quotients: Float64Array = try_binary(dividends, divisors, |dividend, divisor| {
            if divisor == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(dividend / divisor) }
        })?;
        Ok(Arc::new(quotients))
    }),
    ..ADD
};

/// `(value, condition, message)` gives the value, and fails with the message where the condition is false.
pub const REQUIRE: Kernel = Kernel {
    name: "__require",
    nulls: Nulls::Inspected,
    returns: |types| types[0].clone(),
    run: Run::OnValues(|arguments| {
        if arguments[1].to_array(1)?.as_boolean().false_count() > 0 {
            return exec_err!("{}", constant_text(&arguments[2], "a message")?);
        }
        Ok(arguments[0].clone())
    }),
};
