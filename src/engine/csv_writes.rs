//! Makes a `COPY` to CSV write text that a spreadsheet will not run.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Projection, Volatility, create_udf};

use crate::spreadsheet::{escaped, escaped_column, holds_text};

/// Escapes the headers and text values that a spreadsheet would take for formulas. Other formats are left as they are.
pub fn with_formulas_escaped(copy: &CopyTo) -> Result<CopyTo> {
    if copy.file_type.get_ext() != "csv" {
        return Ok(copy.clone());
    }
    let columns = copy.input.schema().iter().map(|(table, field)| {
        let column = Expr::Column((table, field).into());
        // A partition's value goes into the name of a folder, and not into the file.
        if copy.partition_by.contains(field.name()) {
            return column;
        }
        let value = if holds_text(field.data_type()) { escape(column, field.data_type()) } else { column };
        value.alias_qualified(table.cloned(), escaped(field.name()))
    });
    let input = LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::clone(&copy.input))?);
    Ok(CopyTo { input: Arc::new(input), ..copy.clone() })
}

fn escape(column: Expr, data_type: &DataType) -> Expr {
    let implementation =
        |arguments: &[ColumnarValue]| Ok(ColumnarValue::Array(escaped_column(&arguments[0].to_array(1)?)?));
    let types = vec![data_type.clone()];
    create_udf("__escape_formulas", types, DataType::Utf8View, Volatility::Immutable, Arc::new(implementation))
        .call(vec![column])
}
