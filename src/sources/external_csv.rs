//! `CREATE EXTERNAL TABLE … STORED AS CSV`. DataFusion's reader would turn codes into numbers, and match declared columns by position.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::plan_err;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{CreateExternalTable, LogicalPlanBuilder, cast, ident};

use super::csv::{Declared, Options};
use super::open::open_csv;

#[derive(Debug)]
pub struct ExternalCsv;

#[async_trait]
impl TableProviderFactory for ExternalCsv {
    async fn create(&self, session: &dyn Session, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        let [location] = &command.locations[..] else { return plan_err!("give one LOCATION, which may be a glob") };
        let fields = command.schema.fields();
        let mut options = Options { types: fields.iter().map(declared).collect(), ..Options::default() };
        for (key, value) in &command.options {
            match (key.as_str(), value.as_bytes()) {
                ("format.has_header", _) => options.header = Some(value.eq_ignore_ascii_case("true")),
                ("format.delimiter", &[delimiter]) => options.delimiter = Some(delimiter),
                ("format.quote", &[quote]) => options.quote = Some(Some(quote)),
                ("format.compression" | "format.newlines_in_values", _) => {}
                _ => return plan_err!("{key} '{value}' is not supported; use a view of read_csv(…)"),
            }
        }
        if options.header == Some(false) {
            let in_file = options.types.iter().filter(|(name, _)| !command.table_partition_cols.contains(name));
            options.columns = in_file.map(|(name, _)| name.clone()).collect();
        }
        let table = open_csv(session, location, options).await?;
        if fields.is_empty() {
            return Ok(table);
        }
        let columns = fields
            .iter()
            .map(|field| cast(ident(field.name().to_lowercase()), field.data_type().clone()).alias(field.name()));
        let plan = LogicalPlanBuilder::scan("file", provider_as_source(table), None)?.project(columns)?.build()?;
        Ok(Arc::new(ViewTable::new(plan, command.definition.clone())))
    }
}

fn declared(field: &FieldRef) -> (String, Declared) {
    let declared = match field.data_type() {
        DataType::Date32 | DataType::Timestamp(..) => Declared::Date,
        integer if integer.is_integer() => Declared::Integer,
        float if float.is_floating() => Declared::Number,
        _ => Declared::Text,
    };
    (field.name().to_lowercase(), declared)
}
