//! Aggregates that need all of a group's values, and are given them as a list.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, UInt32Array};
use arrow::compute::{SortOptions, partition, sort_to_indices, take};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::kernel::{Kernel, Nulls, Run};

/// `(list, descending)` gives the commonest value. Of several, it gives the first in that order.
pub const MODE: Kernel = Kernel {
    name: "__mode",
    nulls: Nulls::FromAnyValue,
    returns: item_type,
    run: Run::OnArrays(|arguments| {
        choose(arguments, |_, values, order| {
            let runs = partition(&[take(values, order, None)?])?.ranges();
            Ok(runs.iter().rev().max_by_key(|run| run.len()).map(|run| run.start))
        })
    }),
};

/// `(list, descending, fraction)` gives the first value that has that fraction of the values at or before it.
pub const QUANTILE: Kernel = Kernel {
    name: "__quantile",
    nulls: Nulls::FromAnyValue,
    returns: item_type,
    run: Run::OnArrays(|arguments| {
        let fractions = arguments[2].as_primitive::<Float64Type>();
        choose(arguments, |row, values, _| match fractions.value(row) {
            _ if fractions.is_null(row) => Ok(None),
            fraction => Ok(Some(((checked(fraction)? * values.len() as f64).ceil() as usize).max(1) - 1)),
        })
    }),
};

/// `(list of doubles, descending, fraction)` gives the point at that fraction of the way from the first to the last.
pub const INTERPOLATE: Kernel = Kernel {
    name: "__interpolate",
    nulls: Nulls::FromAnyValue,
    returns: |_| DataType::Float64,
    run: Run::OnArrays(|arguments| {
        let rows = arguments[0]
            .as_list::<i32>()
            .iter()
            .zip(arguments[1].as_boolean())
            .zip(arguments[2].as_primitive::<Float64Type>());
        let points = rows.map(|((values, is_descending), fraction)| {
            let Some((values, fraction)) = values.zip(fraction) else { return Ok(None) };
            let mut values: Vec<_> = values.as_primitive::<Float64Type>().iter().flatten().collect();
            let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
            let fraction = checked(fraction)?;
            let place = if is_descending == Some(true) { 1.0 - fraction } else { fraction } * last as f64;
            let (_, &mut below, rest) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
            let above = rest.iter().copied().min_by(f64::total_cmp).filter(|_| place.fract() > 0.0);
            Ok(Some(above.map_or(below, |above| below + (above - below) * place.fract())))
        });
        Ok(Arc::new(points.collect::<Result<Float64Array>>()?))
    }),
};

fn checked(fraction: f64) -> Result<f64> {
    if (0.0..=1.0).contains(&fraction) {
        Ok(fraction)
    } else {
        exec_err!("a percentile is a fraction from 0 to 1, not {fraction}")
    }
}

fn item_type(types: &[DataType]) -> DataType {
    if let DataType::List(item) = &types[0] { item.data_type().clone() } else { DataType::Null }
}

/// `rank_in` is given a row's number, its values and their order, and gives the rank of the one to keep.
fn choose(
    arguments: &[ArrayRef],
    rank_in: impl Fn(usize, &ArrayRef, &UInt32Array) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    let lists = arguments[0].as_list::<i32>();
    let chosen = lists.iter().enumerate().map(|(row, values)| {
        let Some(values) = values.filter(|values| !values.is_empty()) else { return Ok(None) };
        let options = SortOptions { descending: arguments[1].as_boolean().value(row), nulls_first: false };
        let order = sort_to_indices(&values, Some(options), None)?;
        Ok(rank_in(row, &values, &order)?.map(|rank| lists.value_offsets()[row] as u32 + order.value(rank)))
    });
    Ok(take(lists.values(), &chosen.collect::<Result<UInt32Array>>()?, None)?)
}
