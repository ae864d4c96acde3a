//! Reads the normal ranges that a user gives for states.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use phenosql_kernels::Rows;
use phenosql_kernels::values::Measurement;
use phenosql_kernels::values::states::NormalRange;

use super::columns::{CODE, NUMBER, convert, read_texts};
use super::events::CODE_COLUMN;
use super::values::variable_name;
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Job, Kind, Others, Parameter, Result, Shape, fail};

const SHAPE: Shape = Shape {
    columns: &[
        CODE_COLUMN,
        Column::required("low", &NUMBER),
        Column::required("high", &NUMBER),
        Column::required("unit", &CODE).optional(),
    ],
    others: Others::Ignored,
};
pub const PARAMETER: Parameter = Parameter::optional("ranges", Kind::Relation(&SHAPE));

/// Reads the call's `ranges`, if it has any. A null end leaves that side open. `names` has the codes and variables of
/// the `measurements` that they are for.
pub fn read(job: &Job, measurements: &Rows<Measurement>, names: &Vocabulary) -> Result<Vec<NormalRange>> {
    let Some(input) = job.optional_input("ranges") else { return Ok(Vec::new()) };
    let rows = input.collect()?;
    let codes = read_texts(&rows["code"])?;
    let units = rows.column_by_name("unit").map(|units| read_texts(units)).transpose()?;
    let lows = convert(&rows["low"], &DataType::Float64)?;
    let highs = convert(&rows["high"], &DataType::Float64)?;
    let ends = lows.as_primitive::<Float64Type>().iter().zip(highs.as_primitive::<Float64Type>());
    let units = units.iter().flatten().chain(std::iter::repeat(None));
    let mut ranges = Vec::new();
    for ((code, (low, high)), unit) in codes.iter().zip(ends).zip(units) {
        let Some(code) = code else { continue };
        let low = low.filter(|low| !low.is_nan()).unwrap_or(f64::NEG_INFINITY);
        let high = high.filter(|high| !high.is_nan()).unwrap_or(f64::INFINITY);
        if low > high {
            fail!("the range of '{code}' has a low of {low}, which is above its high of {high}");
        }
        let variable = unit.map(str::trim).filter(|unit| !unit.is_empty()).map(|unit| variable_name(code, unit));
        ranges.push(NormalRange { code: code.to_owned(), variable, low, high });
    }
    ranges.sort_by(|a, b| (&a.code, &a.variable).cmp(&(&b.code, &b.variable)));
    ranges.dedup_by(|a, b| (&a.code, &a.variable, a.low, a.high) == (&b.code, &b.variable, b.low, b.high));
    let disagree = |[a, b]: &&[NormalRange; 2]| (&a.code, &a.variable) == (&b.code, &b.variable);
    if let Some([range, _]) = ranges.array_windows().find(disagree) {
        fail!(
            "`ranges` has two ranges for '{}'; keep one, or tell them apart by unit",
            range.variable.as_ref().unwrap_or(&range.code)
        );
    }
    check_units(job, &ranges, measurements, names)?;
    Ok(ranges)
}

/// Refuses a range that would serve two units, and tells the user of ranges that serve no value.
fn check_units(job: &Job, ranges: &[NormalRange], measurements: &Rows<Measurement>, names: &Vocabulary) -> Result<()> {
    let all_series = measurements.iter().flat_map(Measurement::series);
    let numbers: BTreeSet<_> = all_series.map(|series| (series[0].code, series[0].variable)).collect();
    let mut served = vec![Vec::new(); ranges.len()];
    for (code, variable) in numbers.into_iter().map(|(code, variable)| (names.name(code), names.name(variable))) {
        NormalRange::find(ranges, code, variable).into_iter().for_each(|position| served[position].push(variable));
    }
    for (range, variables) in ranges.iter().zip(&served) {
        let with_units: Vec<_> = variables.iter().filter(|&&variable| variable != range.code).collect();
        if let [first, second, ..] = with_units[..] {
            fail!(
                "one range of '{}' cannot suit both '{first}' and '{second}'; give it a unit in `ranges`",
                range.code
            );
        }
    }
    let unused: Vec<_> = ranges.iter().zip(&served).filter(|(_, variables)| variables.is_empty()).collect();
    if let [(example, _), ..] = unused[..] {
        let name = example.variable.as_ref().unwrap_or(&example.code);
        job.notify(&format!("ranges such as that of '{name}' match no value: {} of {}", unused.len(), ranges.len()));
    }
    Ok(())
}
