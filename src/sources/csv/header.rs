//! Finds where a file's table starts, and whether it has a header.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::exec_err;
use datafusion::error::Result;

use super::rows::clean;
use super::{Options, dates};

/// A row's line, and its cells.
pub type Row = (u64, Vec<String>);

pub struct Layout {
    pub names: Vec<String>,
    pub header: Option<Vec<String>>,
    /// Rows above the table, such as a title.
    pub rows_passed_over: usize,
    /// No data comes before it.
    pub first_line: u64,
    /// The header's and most rows'. They differ where only one of them ends with a separator.
    pub field_counts: [usize; 2],
    /// Whether values may be in single quotes, besides the file's own.
    pub single_quoted: bool,
}

pub fn find(file: &str, rows: &[Row], options: &Options) -> Result<Layout> {
    let rows = &rows[rows.partition_point(|(line, _)| *line <= options.skip.unwrap_or(0))..];
    let Some((_, cells)) = rows.first() else { return exec_err!("{file} has no rows, or its first is over 64 KB") };
    if cells.iter().any(|cell| cell.contains('\0')) {
        return exec_err!("{file} is not text; save it as CSV, or give read_csv an `encoding`");
    }
    let (usual, _) = usual_width(rows);
    let reach = rows.iter().filter(|(_, cells)| cells.len() == usual).map(|(_, cells)| extent(cells)).max();

    // A title does not reach the last column, and a header does.
    let spans = |(_, cells): &Row| Some(extent(cells)) >= reach && !cells[0].starts_with("# ");
    let is_all_text = |&at: &usize| !rows[at].1.iter().any(|cell| is_value(cell));
    let looks_for_title = options.skip.is_none() && options.header != Some(false);
    let start = rows.iter().position(spans).filter(is_all_text).filter(|_| looks_for_title).unwrap_or(0);
    let (line, first) = &rows[start];
    let filled = commonest(rows.iter().map(|(_, cells)| extent(cells))).0.max(2);
    if let Some((above, _)) =
        rows[..start].iter().find(|(_, cells)| extent(cells) >= filled && !cells[0].starts_with("# "))
    {
        return exec_err!(
            "the header of {file} could be line {above} or line {line}; give read_csv the lines to `skip`, which may be 0"
        );
    }

    let has_header = options.header.map_or_else(|| is_header(file, first, &rows[start + 1..]), Ok)?;
    let width = if has_header { extent(first).max(reach.unwrap_or(0).min(first.len())) } else { usual };
    let single_quoted = first.iter().filter(|cell| clean(cell, true) != *cell).count() * 2 > width;
    let given = |at: usize| if has_header { clean(&first[at], single_quoted) } else { "" };
    let names = match &options.columns[..] {
        [] => (0..width).map(|at| given(at).to_owned()).collect(),
        names if names.len() == width => names.to_vec(),
        names => return exec_err!("{file} has {width} columns, but `columns` names {}", names.len()),
    };
    Ok(Layout {
        names: distinct(names),
        header: has_header.then(|| first.clone()),
        rows_passed_over: start,
        first_line: line + u64::from(has_header),
        field_counts: [first.len(), usual].map(|count| count.max(width)),
        single_quoted,
    })
}

/// The number of cells that most rows have, and how many rows have it.
pub fn usual_width(rows: &[Row]) -> (usize, usize) {
    commonest(rows.iter().map(|(_, cells)| cells.len()))
}

/// With its count.
fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// How many cells there are up to the last that is filled.
fn extent(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn is_value(cell: &str) -> bool {
    (cell.parse::<f64>().is_ok() && cell.contains(|own: char| own.is_ascii_digit())) || dates::read(cell).is_some()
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
        let is_like_those_below = |&(at, name): &(usize, &String)| {
            let mut below = others.iter().filter_map(|(_, cells)| cells.get(at)).filter(|&cell| cell != name);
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
    let heads_values = |(at, name): (usize, &String)| {
        let mut below = others.iter().filter_map(|(_, cells)| cells.get(at)).filter(|cell| !cell.is_empty()).peekable();
        let is_word = name.starts_with(char::is_alphabetic) && !name.ends_with(|own: char| own.is_ascii_digit());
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

/// In lower case, as SQL reads a name without quotes.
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
