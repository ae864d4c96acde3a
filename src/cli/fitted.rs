//! A table that fits the terminal.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::presets::UTF8_FULL_CONDENSED;
use comfy_table::{CellAlignment, ContentLineStyle, Table};
use console::{measure_text_width, truncate_str};
use datafusion::error::Result;
use indicatif::HumanCount;

use super::terminal::harmless;

/// Text is cut to this before any column is left out. Numbers and times are never cut.
const NARROWEST: usize = 16;
const GAP: &str = "…";

/// The first rows of a result, and the last if there were more than `most`.
pub struct Ends {
    most: usize,
    first: Vec<RecordBatch>,
    last: Vec<RecordBatch>,
    count: usize,
}

struct Column {
    /// Its name and type, and then its values.
    cells: Vec<String>,
    width: usize,
    may_be_cut: bool,
    is_number: bool,
}

impl Ends {
    pub fn new(most: usize) -> Self {
        Self { most, first: Vec::new(), last: Vec::new(), count: 0 }
    }

    pub fn push(&mut self, batch: &RecordBatch) {
        let taken = (self.most - self.most / 2).saturating_sub(self.count).min(batch.num_rows());
        self.first.extend((taken > 0).then(|| batch.slice(0, taken)));
        self.last.push(batch.slice(taken, batch.num_rows() - taken));
        self.count += batch.num_rows();
        let mut excess = self.last.iter().map(RecordBatch::num_rows).sum::<usize>().saturating_sub(self.most / 2);
        for own in &mut self.last {
            let dropped = excess.min(own.num_rows());
            (*own, excess) = (own.slice(dropped, own.num_rows() - dropped), excess - dropped);
        }
        self.last.retain(|own| own.num_rows() > 0);
    }

    pub fn render(&self, schema: &Schema, width: usize) -> Result<String> {
        let columns = schema.fields().iter().enumerate().map(|(at, field)| self.column(at, field));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let hidden = fit(&mut columns, width);
        let mut table = Table::new();
        let solid_lines = ContentLineStyle::new('│', '│', '│');
        table.load_style(UTF8_FULL_CONDENSED.header_lines(solid_lines).content_lines(solid_lines));
        let cell = |own: &Column, row: usize| truncate_str(&own.cells[row], own.width, GAP).into_owned();
        table.set_header(columns.iter().map(|own| format!("{}\n{}", cell(own, 0), cell(own, 1))));
        table.add_rows((2..columns[0].cells.len()).map(|row| columns.iter().map(move |own| cell(own, row))));
        for (shown, _) in table.column_iter_mut().zip(&columns).filter(|(_, own)| own.is_number) {
            shown.set_cell_alignment(CellAlignment::Right);
        }
        let mut footer = format!("{} row{}", HumanCount(self.count as u64), if self.count == 1 { "" } else { "s" });
        if self.count > self.most {
            footer += &format!(" ({} shown)", self.most);
        }
        if hidden > 0 {
            footer += &format!(", {} columns ({} shown)", schema.fields().len(), schema.fields().len() - hidden);
        }
        Ok(format!("{table}\n{footer}"))
    }

    fn column(&self, at: usize, field: &Field) -> Result<Column> {
        let mut cells = vec![harmless(field.name(), &[]), type_name(field.data_type())];
        for (part, is_cut) in [(&self.first, self.count > self.most), (&self.last, false)] {
            for batch in part {
                let formatter = ArrayFormatter::try_new(batch.column(at), &FormatOptions::new().with_null("NULL"))?;
                cells.extend((0..batch.num_rows()).map(|row| harmless(&formatter.value(row).to_string(), &[])));
            }
            cells.extend(is_cut.then(|| "⋮".to_owned()));
        }
        let (is_number, width) = (field.data_type().is_numeric(), widest(&cells));
        Ok(Column { may_be_cut: !is_number && !field.data_type().is_temporal(), cells, width, is_number })
    }
}

fn widest(cells: &[String]) -> usize {
    cells.iter().map(|own| measure_text_width(own)).max().unwrap_or(0)
}

/// Narrows columns, and then leaves out the middle ones. Returns how many it left out.
fn fit(columns: &mut Vec<Column>, width: usize) -> usize {
    let floor =
        |own: &Column| own.width.min(if own.may_be_cut { NARROWEST } else { NARROWEST.max(widest(&own.cells[2..])) });
    let needed = |widths: &mut dyn Iterator<Item = usize>| 1 + widths.map(|own| own + 3).sum::<usize>();
    let (all, rows) = (columns.len(), columns[0].cells.len());
    while columns.len() > 1 && needed(&mut columns.iter().map(floor)) + 4 * usize::from(columns.len() < all) > width {
        columns.remove(columns.len() / 2);
    }
    let hidden = all - columns.len();
    if hidden > 0 {
        let gap = Column { cells: vec![GAP.into(); rows], width: 1, may_be_cut: false, is_number: false };
        columns.insert(columns.len().div_ceil(2), gap);
    }
    columns.iter_mut().for_each(|own| own.width = own.width.min(width));
    while needed(&mut columns.iter().map(|own| own.width)) > width {
        let Some(widest) = columns.iter_mut().filter(|own| own.width > floor(own)).max_by_key(|own| own.width) else {
            break;
        };
        widest.width -= 1;
    }
    hidden
}

/// As SQL would have it.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        text if text.is_string() => "text".into(),
        whole if whole.is_integer() => "integer".into(),
        DataType::Float64 => "double".into(),
        DataType::Date32 | DataType::Date64 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::List(item) => format!("{}[]", type_name(item.data_type())),
        DataType::Struct(fields) => {
            format!("{{{}}}", fields.iter().map(|own| own.name().as_str()).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string().to_lowercase(),
    }
}
