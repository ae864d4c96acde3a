//! Recognises the row of totals that a spreadsheet has beneath its data. Read as data, it would double every sum.

use super::cells::marks_missing;
use super::dates;

const LABELS: [&str; 9] = ["total", "totals", "grand total", "subtotal", "sum", "totale", "totaal", "gesamt", "summe"];

/// The row's label, if its first filled cell is one such as `Total` or `Total (n=5)` and the others are figures.
pub fn label<'a>(cells: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut filled = cells.filter(|cell| !cell.is_empty());
    let label = filled.next().filter(|cell| cell.starts_with(char::is_alphabetic))?;
    let words = label.split([':', '(']).next()?.trim_end();
    if !LABELS.iter().any(|known| known.eq_ignore_ascii_case(words)) {
        return None;
    }
    let mut figures = filled.filter(|cell| !marks_missing(cell)).peekable();
    let is_figure = |cell: &str| !cell.starts_with(char::is_alphabetic) && !dates::is_date(cell);
    (figures.peek().is_some() && figures.all(is_figure)).then_some(label)
}
