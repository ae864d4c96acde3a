//! A result that is not drawn.

use arrow::array::Array;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;

use super::Rows;
use super::labels::{CODE_COLUMNS, Labels};

const MOST_ROWS: usize = 200;

pub struct Table {
    pub header: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    pub count: usize,
}

pub struct Cell {
    pub text: String,
    pub description: Option<String>,
    pub is_number: bool,
}

impl Table {
    pub fn new(Rows { kept, count }: &Rows, labels: &Labels) -> Result<Self> {
        let (mut header, mut rows) = (Vec::new(), Vec::new());
        rows.resize_with(kept.num_rows().min(MOST_ROWS), Vec::new);
        for (field, column) in kept.schema_ref().fields().iter().zip(kept.columns()) {
            let (is_number, has_codes) =
                (field.data_type().is_numeric(), CODE_COLUMNS.contains(&field.name().as_str()));
            header.push(Cell { text: field.name().clone(), description: None, is_number });
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
            for (at, row) in rows.iter_mut().enumerate() {
                let mut text = formatter.value(at).to_string();
                if matches!(field.data_type(), DataType::Float32 | DataType::Float64) && column.is_valid(at) {
                    text = text.parse().map_or(text, rounded);
                }
                let description = labels.description(&text).filter(|_| has_codes).map(String::from);
                row.push(Cell { text, description, is_number });
            }
        }
        Ok(Self { header, rows, count: *count })
    }
}

/// To six significant digits, but never to fewer than two places.
fn rounded(number: f64) -> String {
    match format!("{number:.5e}").parse::<f64>() {
        _ if number.abs() >= 1e4 => format!("{number:.2}").parse().unwrap_or(number).to_string(),
        Ok(short) if short != 0.0 && short.abs() < 1e-6 => format!("{short:e}"),
        short => short.unwrap_or(number).to_string(),
    }
}
