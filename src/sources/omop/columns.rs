//! Gives a column the type that the standard says, however the tool that wrote the file has typed it.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions::expr_fn::{btrim, floor, isnan, nullif};
use datafusion::logical_expr::{Expr, cast, ident, lit, when};

use super::times;

pub fn column_as(name: &str, found: &DataType, wanted: &DataType) -> Result<Expr> {
    let mut value = ident(name);
    if wanted.is_temporal() {
        return times::wall_time(value, found, wanted);
    }
    if found.is_floating() {
        value = when(!isnan(value.clone()), value).end()?;
    }
    let text = |value| cast(value, DataType::Utf8);
    let value = match found {
        // An id or a code that is a float or a decimal would print as 1.0.
        _ if wanted.is_string() && found.is_numeric() && !found.is_integer() => {
            let whole = text(cast(value.clone(), DataType::Int64));
            when(floor(value.clone()).eq(value.clone()), whole).otherwise(text(value))?
        }
        _ if found.is_string() && !wanted.is_string() => nullif(btrim(vec![text(value)]), lit("")),
        _ => value,
    };
    Ok(cast(value, wanted.clone()))
}
