//! What a caller can say about a delimited file.

use arrow::datatypes::Schema;
use datafusion::common::plan_err;
use datafusion::error::Result;
use encoding_rs::Encoding;

use super::numbers::DecimalMark;
use crate::sources::table::column_names;

/// What is not given is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub delimiter: Option<u8>,
    /// `Some(None)` means that quotes are plain characters.
    pub quote: Option<Option<u8>>,
    pub encoding: Option<&'static Encoding>,
    pub header: Option<bool>,
    pub skip: Option<u64>,
    pub columns: Vec<String>,
    pub types: Vec<(String, Declared)>,
    pub date_format: Option<String>,
    pub nulls: Option<Vec<String>>,
    pub decimal: Option<DecimalMark>,
    /// Reads a last row that is labelled `Total` as data.
    pub keeps_total: bool,
    /// Reads each time as its own wall clock showed it.
    pub ignores_offsets: bool,
}

/// A type that the caller asks a column to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declared {
    Text,
    Integer,
    Number,
    /// A date, or a timestamp if a value has a time of day.
    Date,
    /// Dates if its cells are dates, and otherwise text, so that the time of day `001500` keeps its zeros.
    DateOrText,
}

impl Options {
    pub(super) fn declared(&self, column: &str) -> Option<Declared> {
        self.types.iter().find(|(name, _)| name == column).map(|&(_, declared)| declared)
    }

    pub(super) fn is_null(&self, text: &str) -> bool {
        let is_null_by_default = matches!(text, "NULL" | "\\N");
        text.is_empty() || self.nulls.as_ref().map_or(is_null_by_default, |nulls| nulls.iter().any(|null| null == text))
    }

    pub fn require_typed_columns(&self, schema: &Schema) -> Result<()> {
        match self.types.iter().find(|(name, _)| schema.column_with_name(name).is_none()) {
            Some((name, _)) => plan_err!("the file has no column {name}, only {}", column_names(schema)),
            None => Ok(()),
        }
    }
}
