//! Finds where a file's table starts, and whether it has a header.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::exec_err;
use datafusion::error::Result;

use super::cells::clean;
use super::dates;
use super::options::Options;

/// A row's line number, and its cells.
pub type Row = (u64, Vec<String>);

pub struct Layout {
    pub names: Vec<String>,
    pub header: Option<Vec<String>>,
    /// The number of rows above the table, such as a title.
    pub rows_passed_over: usize,
    /// The first line that can hold data.
    pub first_line: u64,
    /// The number of fields in the header, and in most rows. They differ where only one of them ends with a separator.
    pub field_counts: [usize; 2],
    /// Whether values may be in single quotes, as well as in the file's main kind of quote.
    pub single_quoted: bool,
}

/// `rows` are the first rows of the file.
pub fn find(file: &str, rows: &[Row], options: &Options) -> Result<Layout> {
    let rows = &rows[rows.partition_point(|(line, _)| *line <= options.skip.unwrap_or(0))..];
    let Some((_, cells)) = rows.first() else { return exec_err!("{file} has no rows, or its first is over 64 KB") };
    if cells.iter().any(|cell| cell.contains('\0')) {
        return exec_err!("{file} is not text; save it as CSV, or give read_csv an `encoding`");
    }
    let (usual_count, _) = usual_width(rows);
    let table_extent =
        rows.iter().filter(|(_, cells)| cells.len() == usual_count).map(|(_, cells)| extent(cells)).max();

    // A title does not reach the last column, and a header does.
    let spans_table = |(_, cells): &Row| Some(extent(cells)) >= table_extent && !cells[0].starts_with("# ");
    let is_all_text = |&position: &usize| !rows[position].1.iter().any(|cell| is_value(cell));
    let looks_for_title = options.skip.is_none() && options.header != Some(false);
    let start = rows.iter().position(spans_table).filter(is_all_text).filter(|_| looks_for_title).unwrap_or(0);
    let (line, first) = &rows[start];
    let usual_extent = commonest(rows.iter().map(|(_, cells)| extent(cells))).0.max(2);
    if let Some((above, _)) =
        rows[..start].iter().find(|(_, cells)| extent(cells) >= usual_extent && !cells[0].starts_with("# "))
    {
        return exec_err!(
            "the header of {file} could be line {above} or line {line}; give read_csv the lines to `skip`, which may be 0"
        );
    }

    let has_header = options.header.map_or_else(|| is_header(file, first, &rows[start + 1..]), Ok)?;
    let width = if has_header { extent(first).max(table_extent.unwrap_or(0).min(first.len())) } else { usual_count };
    let single_quoted = first.iter().filter(|cell| clean(cell, true) != *cell).count() * 2 > width;
    let given = |position: usize| if has_header { clean(&first[position], single_quoted) } else { "" };
    let names = match &options.columns[..] {
        [] => (0..width).map(|position| given(position).to_owned()).collect(),
        names if names.len() == width => names.to_vec(),
        names => return exec_err!("{file} has {width} columns, but `columns` names {}", names.len()),
    };
    Ok(Layout {
        names: distinct(names),
        header: has_header.then(|| first.clone()),
        rows_passed_over: start,
        first_line: line + u64::from(has_header),
        field_counts: [first.len(), usual_count].map(|count| count.max(width)),
        single_quoted,
    })
}

/// The number of cells that most rows have, and how many rows have it.
pub fn usual_width(rows: &[Row]) -> (usize, usize) {
    commonest(rows.iter().map(|(_, cells)| cells.len()))
}

/// The commonest of `values`, and how often it occurs.
fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// How many cells there are up to the last that is filled.
fn extent(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// Whether a cell is a number or a date, which a header would not have.
fn is_value(cell: &str) -> bool {
    (cell.parse::<f64>().is_ok() && cell.contains(|character: char| character.is_ascii_digit())) || dates::is_date(cell)
}

/// How a code such as `I10`, `dx:cough` or `LAB//50912` begins: its count of letters, whether they are capitals, and the
/// digit or mark after them.
fn code_shape(cell: &str) -> Option<(usize, bool, char)> {
    let (letters, next) = cell.char_indices().find(|(_, character)| !character.is_ascii_alphabetic())?;
    let is_capital = cell.starts_with(|first: char| first.is_ascii_uppercase());
    match next {
        '0'..='9' => (!cell.contains([' ', ','])).then_some((letters, is_capital, '0')),
        ':' => Some((0, is_capital, next)),
        _ => cell[letters..].starts_with("//").then_some((0, is_capital, next)),
    }
}

fn is_header(file: &str, first: &[String], others: &[Row]) -> Result<bool> {
    let Some(value) = first.iter().find(|cell| is_value(cell)) else {
        let is_like_those_below = |&(position, name): &(usize, &String)| {
            let mut below = others.iter().filter_map(|(_, cells)| cells.get(position)).filter(|&cell| cell != name);
            code_shape(name).is_some_and(|shape| below.any(|cell| code_shape(cell) == Some(shape)))
        };
        return match first.iter().enumerate().find(is_like_those_below) {
            Some((_, code)) if code_shape(&first[0]).is_some() => exec_err!(
                "the first row of {file} has {code}, which looks like the codes below it and not like a column's name; give \
                 read_csv header => false or true"
            ),
            _ => Ok(true),
        };
    };
    let heads_values = |(position, name): (usize, &String)| {
        let mut below =
            others.iter().filter_map(|(_, cells)| cells.get(position)).filter(|cell| !cell.is_empty()).peekable();
        let is_word =
            name.starts_with(char::is_alphabetic) && !name.ends_with(|character: char| character.is_ascii_digit());
        is_word && below.peek().is_some() && below.all(|cell| is_value(cell))
    };
    if first.iter().enumerate().any(heads_values) {
        return exec_err!(
            "the first row of {file} looks like a header, but has the value {value}; give read_csv header => true \
             or false, or the lines to `skip`"
        );
    }
    Ok(false)
}

/// Gives each column a name of its own, in lower case, as SQL reads a name without quotes.
fn distinct(names: Vec<String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(name, number): (String, usize)| {
        let mut name = if name.is_empty() { format!("column_{number}") } else { name.to_lowercase() };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        name
    };
    names.into_iter().zip(1..).map(name).collect()
}
