//! Patterns that match text.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{exec_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use regex::Regex;

use super::kernel::{Kernel, Nulls, Run, constant_text, shaped_like};

/// `(pattern, escape)` gives the same `LIKE` pattern with a backslash as its escape, which is all that Arrow knows.
pub const LIKE_PATTERN: Kernel = Kernel {
    name: "__like_pattern",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Utf8,
    run: Run::OnArrays(|arguments| {
        translate(arguments, |characters| {
            let respelled = characters.iter().flat_map(|&(character, is_escaped)| {
                (is_escaped || character == '\\').then_some('\\').into_iter().chain([character])
            });
            respelled.collect()
        })
    }),
};

/// `(pattern, escape)` gives the regular expression that a `SIMILAR TO` pattern stands for.
pub const SIMILAR_PATTERN: Kernel = Kernel {
    name: "__similar_pattern",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Utf8,
    run: Run::OnArrays(|arguments| {
        translate(arguments, |characters| {
            let mut regex = String::new();
            let mut in_brackets = false;
            for &(character, is_escaped) in characters {
                match character {
                    _ if is_escaped => regex.extend(['\\', character]),
                    '%' if !in_brackets => regex.push_str(".*"),
                    '_' if !in_brackets => regex.push('.'),
                    '.' | '^' | '$' if !in_brackets => regex.extend(['\\', character]),
                    '\\' => regex.push_str(r"\\"),
                    _ => {
                        in_brackets = character == '[' || (in_brackets && character != ']');
                        regex.push(character);
                    }
                }
            }
            format!("(?s)^(?:{regex})$")
        })
    }),
};

/// `write` is given each character of a pattern, and whether it follows the escape.
fn translate(arguments: &[ArrayRef], write: fn(&[(char, bool)]) -> String) -> Result<ArrayRef> {
    let rows = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
    let translated = rows.map(|(pattern, escape)| {
        let Some((pattern, escape)) = pattern.zip(escape) else { return Ok(None) };
        if escape.chars().count() > 1 {
            return plan_err!("ESCAPE takes one character, not '{escape}'");
        }
        let mut rest = pattern.chars();
        let mut characters = Vec::new();
        while let Some(character) = rest.next() {
            characters.push(match escape.starts_with(character).then(|| rest.next()) {
                Some(Some(escaped)) => (escaped, true),
                Some(None) => return exec_err!("the pattern '{pattern}' ends with its escape character"),
                None => (character, false),
            });
        }
        Ok(Some(write(&characters)))
    });
    Ok(Arc::new(translated.collect::<Result<StringArray>>()?))
}

/// `(text, pattern, group)` gives what the group matched, or else empty text.
pub const REGEXP_EXTRACT: Kernel = Kernel {
    name: "__regexp_extract",
    nulls: Nulls::FromAnyValue,
    returns: |_| DataType::Utf8,
    run: Run::OnValues(|arguments| {
        let regex = Regex::new(constant_text(&arguments[1], "the pattern of regexp_extract")?)
            .map_err(|error| plan_datafusion_err!("regexp_extract: {error}"))?;
        let columns = ColumnarValue::values_to_arrays(&[arguments[0].clone(), arguments[2].clone()])?;
        let texts = arrow::compute::cast(&columns[0], &DataType::Utf8View)?;
        let matches = texts.as_string_view().iter().zip(columns[1].as_primitive::<Int64Type>()).map(|(text, group)| {
            let captures = regex.captures(text?);
            let group = usize::try_from(group?).ok()?;
            Some(captures.and_then(|captures| captures.get(group)).map_or("", |found| found.as_str()))
        });
        shaped_like(arguments, Arc::new(matches.collect::<StringArray>()))
    }),
};
