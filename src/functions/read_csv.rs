//! `read_csv` reads a delimited file, with options that a plain quoted path cannot take.
//!
//! This file only checks the arguments. [`crate::sources::csv`] does the reading.

use encoding_rs::Encoding;

use crate::engine::{Arguments, Basis, Function, Job, Kind, Opener, Others, Parameter, Result, Shape, fail};
use crate::relations::columns::carried_fields;
use crate::sources::csv::{DecimalMark, Declared, Options};
use crate::sources::open_csv;

const ANY_COLUMNS: Shape = Shape { columns: &[], others: Others::Carried };
const OPEN: Opener =
    |session, path, arguments| Box::pin(async { Ok(open_csv(session, path, options(arguments)?).await?) });

pub const DATE_FORMAT: Parameter = Parameter::optional("date_format", Kind::Text).named_only();

pub static READ_CSV: Function = Function {
    name: "read_csv",
    parameters: &[
        Parameter::required("path", Kind::Path(&ANY_COLUMNS, OPEN)),
        Parameter::optional("delimiter", Kind::Text).named_only(),
        Parameter::optional("quote", Kind::Text).named_only(),
        Parameter::optional("encoding", Kind::Text).named_only(),
        Parameter::optional("header", Kind::Flag).named_only(),
        Parameter::optional("skip", Kind::Integer(0, 100)).named_only(),
        Parameter::optional("columns", Kind::Text).named_only().or_list(),
        Parameter::optional("types", Kind::Text).named_only().or_list(),
        Parameter::optional("nulls", Kind::Text).named_only().or_list(),
        DATE_FORMAT,
        Parameter::optional("decimal", Kind::Choice(&[".", ","])).named_only(),
        Parameter::optional("keep_total", Kind::Flag).named_only(),
    ],
    basis: Basis::Patient,
    plan: |arguments| Ok(carried_fields(arguments.schema("path"), &[])),
    run,
};

fn options(arguments: &Arguments) -> Result<Options> {
    let text = |name| arguments.texts(name).pop();
    let character = |name, text: &str| match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\0\r\n".contains(&byte) => Ok(byte),
        _ => fail!("`{name}` must be one punctuation mark, a space or '\\t', not '{text}'"),
    };
    let encoding = |label: String| match Encoding::for_label_no_replacement(label.replace("latin-", "latin").as_bytes())
    {
        Some(encoding) => Ok(encoding),
        None => fail!("`encoding` must be a name such as 'utf-8', 'utf-16le' or 'windows-1252', not '{label}'"),
    };
    let quote = |text: String| if text.is_empty() { Ok(None) } else { character("quote", &text).map(Some) };
    Ok(Options {
        delimiter: text("delimiter").map(|delimiter| character("delimiter", &delimiter)).transpose()?,
        quote: text("quote").map(quote).transpose()?,
        encoding: text("encoding").map(encoding).transpose()?,
        header: arguments.optional("header"),
        skip: arguments.optional::<usize>("skip").map(|lines| lines as u64),
        columns: arguments.texts("columns"),
        types: arguments.texts("types").iter().map(|entry| parse_column_type(entry)).collect::<Result<_>>()?,
        nulls: Some(arguments.texts("nulls")).filter(|nulls| !nulls.is_empty()),
        date_format: text("date_format"),
        decimal: arguments
            .optional::<&str>("decimal")
            .map(|mark| if mark == "," { DecimalMark::Comma } else { DecimalMark::Point }),
        keeps_total: arguments.optional("keep_total").unwrap_or(false),
        ignores_offsets: false,
    })
}

/// Parses one entry of `types`, such as `'dose number'`, into a column's lower-case name and its type.
fn parse_column_type(text: &str) -> Result<(String, Declared)> {
    let lower = text.trim().to_lowercase();
    let (name, type_name) = lower.rsplit_once(' ').unwrap_or_default();
    let declared = match type_name {
        "text" | "varchar" => Declared::Text,
        "integer" | "int" | "bigint" => Declared::Integer,
        "number" | "double" => Declared::Number,
        "date" | "timestamp" => Declared::Date,
        _ => fail!(
            "each of `types` is a column and then text, integer, number or date, as in 'dose number', not '{text}'"
        ),
    };
    Ok((name.trim().to_owned(), declared))
}

fn run(job: &Job) -> Result<()> {
    job.input("path").for_each(|batch| job.send([job.batch(batch.num_rows(), |name| Ok(batch[name].clone()))?]))
}
