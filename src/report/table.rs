//! Formats a result that is not drawn as a table of its first rows.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;

use super::labels::{CODE_COLUMNS, Labels};

const MAX_ROWS: usize = 200;

pub struct Table {
    pub header: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// The number of rows in the whole result.
    pub total_rows: usize,
}

pub struct Cell {
    pub text: String,
    pub description: Option<String>,
    pub is_number: bool,
}

impl Table {
    pub fn new(batch: &RecordBatch, total_rows: usize, labels: &Labels) -> Result<Self> {
        let mut header = Vec::new();
        let mut rows = Vec::new();
        rows.resize_with(batch.num_rows().min(MAX_ROWS), Vec::new);
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let is_number = field.data_type().is_numeric();
            let has_codes = CODE_COLUMNS.contains(&field.name().as_str());
            header.push(Cell { text: field.name().clone(), description: None, is_number });
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
            for (index, row) in rows.iter_mut().enumerate() {
                let mut text = formatter.value(index).to_string();
                if matches!(field.data_type(), DataType::Float32 | DataType::Float64) && column.is_valid(index) {
                    text = text.parse().map_or(text, rounded);
                }
                let description = labels.description(&text).filter(|_| has_codes).map(String::from);
                row.push(Cell { text, description, is_number });
            }
        }
        Ok(Self { header, rows, total_rows })
    }
}

/// Rounds to six significant digits, but never to fewer than two decimal places.
fn rounded(number: f64) -> String {
    match format!("{number:.5e}").parse::<f64>() {
        _ if number.abs() >= 1e4 => format!("{number:.2}").parse().unwrap_or(number).to_string(),
        Ok(short) if short != 0.0 && short.abs() < 1e-6 => format!("{short:e}"),
        short => short.unwrap_or(number).to_string(),
    }
}
