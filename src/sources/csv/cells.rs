//! Tidies the text of one cell, and recognises a missing value.

use crate::spreadsheet::unescaped;

/// Removes padding, and the apostrophe before a formula. It also removes the quotes that the parser leaves after a space
/// and in Excel's `="042"`.
pub fn clean(cell: &str, single_quoted: bool) -> &str {
    let bytes = cell.as_bytes();
    if bytes.first().is_some_and(u8::is_ascii_alphanumeric) && bytes.last().is_some_and(u8::is_ascii_graphic) {
        return cell;
    }
    let trimmed = cell.trim_end_matches(['\0', '\r']).trim();
    let between = |open, close| trimmed.strip_prefix(open)?.strip_suffix(close);
    let unquoted = (between("\"", '"').filter(|_| cell.starts_with(' ')))
        .or(between("=\"", '"'))
        .or(between("'", '\'').filter(|_| single_quoted));
    unquoted.map_or_else(|| unescaped(trimmed), str::trim)
}

/// Whether `text` is what some tool writes for a missing value. In a column of text it could be a value: NA is sodium.
pub fn marks_missing(text: &str) -> bool {
    matches!(text, "NA" | "N/A" | "n/a" | "#N/A" | "null" | "NULL" | "None" | "NaT" | "<NA>" | "\\N" | ".")
}
