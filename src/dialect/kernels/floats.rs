//! Floats as integers in the same order, with NaN above all others.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};

use super::kernel::{Kernel, Nulls, Run};

pub const FLOAT_RANK: Kernel = Kernel {
    name: "__float_rank",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Int64,
    run: Run::OnArrays(|arguments| {
        let rank = |float: f64| mirrored(if float.is_nan() { f64::NAN.abs() } else { float }.to_bits() as i64);
        let ranks: Int64Array = arguments[0].as_primitive::<Float64Type>().unary(rank);
        Ok(Arc::new(ranks))
    }),
};

pub const RANKED_FLOAT: Kernel = Kernel {
    name: "__ranked_float",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Float64,
    run: Run::OnArrays(|arguments| {
        let floats: Float64Array =
            arguments[0].as_primitive::<Int64Type>().unary(|rank| f64::from_bits(mirrored(rank) as u64));
        Ok(Arc::new(floats))
    }),
};

/// Flips the bits of a negative float, which as integers sort in reverse. This function is its own inverse.
fn mirrored(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}
