//! What every reader gives: a table that DataFusion can scan.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;

pub type SharedTable = Arc<dyn TableProvider>;

/// Lists a table's columns for an error message.
pub fn column_names(schema: &Schema) -> String {
    schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(", ")
}
