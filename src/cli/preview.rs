//! Prints a result as a table that fits the terminal, by leaving out its middle rows and, if need be, its middle columns.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::presets::UTF8_FULL_CONDENSED;
use comfy_table::{CellAlignment, ContentLineStyle, Table};
use console::{measure_text_width, truncate_str};
use datafusion::error::Result;
use indicatif::HumanCount;

use super::terminal::escape_controls;

/// Text is cut to this width before any column is left out.
const MIN_TEXT_WIDTH: usize = 16;
/// A column takes this much room besides its text: a space on each side, and a border.
const COLUMN_PADDING: usize = 3;
/// A column's first cells are its name and its type.
const HEADER_CELLS: usize = 2;
const ELLIPSIS: &str = "…";

/// The first and last rows of a result, which are at most `max_rows` together.
pub struct Preview {
    max_rows: usize,
    head: Vec<RecordBatch>,
    tail: Vec<RecordBatch>,
    total_rows: usize,
}

struct Column {
    /// The column's name and type, and then its values.
    cells: Vec<String>,
    width: usize,
    /// The values of numbers and times are never cut.
    may_be_cut: bool,
    is_number: bool,
}

impl Preview {
    pub fn new(max_rows: usize) -> Self {
        Self { max_rows, head: Vec::new(), tail: Vec::new(), total_rows: 0 }
    }

    /// Takes the next rows of the result.
    pub fn push(&mut self, batch: &RecordBatch) {
        let max_tail_rows = self.max_rows / 2;
        let head_rows = (self.max_rows - max_tail_rows).saturating_sub(self.total_rows).min(batch.num_rows());
        if head_rows > 0 {
            self.head.push(batch.slice(0, head_rows));
        }
        self.tail.push(batch.slice(head_rows, batch.num_rows() - head_rows));
        self.total_rows += batch.num_rows();

        let mut excess = self.tail.iter().map(RecordBatch::num_rows).sum::<usize>().saturating_sub(max_tail_rows);
        for kept in &mut self.tail {
            let dropped = excess.min(kept.num_rows());
            *kept = kept.slice(dropped, kept.num_rows() - dropped);
            excess -= dropped;
        }
        self.tail.retain(|kept| kept.num_rows() > 0);
    }

    /// Renders the table for a terminal that is `width` characters wide, with a footer that counts its rows.
    pub fn render(&self, schema: &Schema, width: usize) -> Result<String> {
        let columns = schema.fields().iter().enumerate().map(|(index, field)| self.column(index, field));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let hidden = fit_to_width(&mut columns, width);

        let mut table = Table::new();
        let solid_lines = ContentLineStyle::new('│', '│', '│');
        table.load_style(UTF8_FULL_CONDENSED.header_lines(solid_lines).content_lines(solid_lines));
        table.set_header(columns.iter().map(|column| format!("{}\n{}", column.cell(0), column.cell(1))));
        for row in HEADER_CELLS..columns[0].cells.len() {
            table.add_row(columns.iter().map(|column| column.cell(row)));
        }
        for (rendered, _) in table.column_iter_mut().zip(&columns).filter(|(_, column)| column.is_number) {
            rendered.set_cell_alignment(CellAlignment::Right);
        }

        let plural = if self.total_rows == 1 { "" } else { "s" };
        let mut footer = format!("{} row{plural}", HumanCount(self.total_rows as u64));
        if self.total_rows > self.max_rows {
            footer += &format!(" ({} shown)", self.max_rows);
        }
        if hidden > 0 {
            footer += &format!(", {} columns ({} shown)", schema.fields().len(), schema.fields().len() - hidden);
        }
        Ok(format!("{table}\n{footer}"))
    }

    fn column(&self, index: usize, field: &Field) -> Result<Column> {
        let mut cells = vec![escape_controls(field.name(), &[]), type_name(field.data_type())];
        for (batches, is_before_gap) in [(&self.head, self.total_rows > self.max_rows), (&self.tail, false)] {
            for batch in batches {
                let formatter = ArrayFormatter::try_new(batch.column(index), &FormatOptions::new().with_null("NULL"))?;
                cells.extend((0..batch.num_rows()).map(|row| escape_controls(&formatter.value(row).to_string(), &[])));
            }
            if is_before_gap {
                cells.push("⋮".to_owned());
            }
        }
        let is_number = field.data_type().is_numeric();
        let may_be_cut = !is_number && !field.data_type().is_temporal();
        Ok(Column { width: max_width(&cells), cells, may_be_cut, is_number })
    }
}

impl Column {
    /// Returns a cell, cut to the column's width.
    fn cell(&self, row: usize) -> String {
        truncate_str(&self.cells[row], self.width, ELLIPSIS).into_owned()
    }

    /// Returns the least width that the column may be narrowed to.
    fn min_width(&self) -> usize {
        let uncut_width = if self.may_be_cut { 0 } else { max_width(&self.cells[HEADER_CELLS..]) };
        self.width.min(MIN_TEXT_WIDTH.max(uncut_width))
    }
}

fn max_width(cells: &[String]) -> usize {
    cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0)
}

fn table_width(column_widths: impl Iterator<Item = usize>) -> usize {
    1 + column_widths.map(|width| width + COLUMN_PADDING).sum::<usize>()
}

/// Leaves out middle columns until the rest could fit in `width`, and then narrows the widest until they do. Returns how
/// many it left out.
fn fit_to_width(columns: &mut Vec<Column>, width: usize) -> usize {
    let mut hidden = 0;
    // Columns that are left out are replaced by one of ellipses, which needs room too.
    let gap_width = |hidden: usize| if hidden > 0 { 1 + COLUMN_PADDING } else { 0 };
    while columns.len() > 1 && table_width(columns.iter().map(Column::min_width)) + gap_width(hidden) > width {
        columns.remove(columns.len() / 2);
        hidden += 1;
    }
    if hidden > 0 {
        let cells = vec![ELLIPSIS.into(); columns[0].cells.len()];
        columns.insert(columns.len().div_ceil(2), Column { cells, width: 1, may_be_cut: false, is_number: false });
    }
    for column in columns.iter_mut() {
        column.width = column.width.min(width);
    }
    while table_width(columns.iter().map(|column| column.width)) > width {
        let narrowable = columns.iter_mut().filter(|column| column.width > column.min_width());
        let Some(widest) = narrowable.max_by_key(|column| column.width) else { break };
        widest.width -= 1;
    }
    hidden
}

/// Returns a short name for a type, in SQL's words rather than Arrow's.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        text if text.is_string() => "text".into(),
        integer if integer.is_integer() => "integer".into(),
        DataType::Float64 => "double".into(),
        DataType::Date32 | DataType::Date64 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::List(item) => format!("{}[]", type_name(item.data_type())),
        DataType::Struct(fields) => {
            format!("{{{}}}", fields.iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string().to_lowercase(),
    }
}
