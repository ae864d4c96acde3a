//! Keeps text in a CSV file from running as a formula when a spreadsheet opens it.
//!
//! Such text is written with an apostrophe before it, which our reader takes off again. Text that already has apostrophes
//! there gets one more, so every value reads back as it was.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'').trim();
    // Results such as `++` and `+/-`, and numbers, compute nothing.
    let is_inert = |rest: &str| {
        let is_numeral = rest.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
        is_numeral || rest.bytes().all(|byte| b"+-/".contains(&byte)) || text.parse::<f64>().is_ok_and(f64::is_finite)
    };
    match text.as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', ..] => !is_inert(&text[1..]),
        _ => false,
    }
}

pub fn escaped(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

pub fn unescaped(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_formula(text)).unwrap_or(cell)
}

pub fn holds_text(data_type: &DataType) -> bool {
    data_type.is_string() || matches!(data_type, DataType::Dictionary(_, values) if values.is_string())
}

/// For a column that [`holds_text`]. The result is a `Utf8View`.
pub fn escaped_column(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let views = cast(column, &DataType::Utf8View)?;
    let texts = views.as_string_view();
    let may_be_formula = |text: &&str| !text.starts_with(|first: char| first.is_ascii_alphanumeric());
    if !texts.iter().flatten().filter(may_be_formula).any(is_formula) {
        return Ok(views);
    }
    Ok(Arc::new(texts.iter().map(|text| text.map(escaped)).collect::<StringViewArray>()))
}
