//! CSV as people save it, typed only where nothing is lost. DataFusion's inference would read `042` as 42.

mod dates;
mod external;
mod header;
mod rows;
mod survey;
mod table;
mod typing;
mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use encoding_rs::Encoding;
use futures::{StreamExt, TryStreamExt, stream};

use super::files::DataFile;
pub use external::ExternalTables;
pub use survey::Surveys;
use typing::{Lens, Tally};

/// What is not given is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub delimiter: Option<u8>,
    pub quote: Option<Option<u8>>,
    pub encoding: Option<&'static Encoding>,
    pub header: Option<bool>,
    pub skip: Option<u64>,
    pub columns: Vec<String>,
    pub types: Vec<(String, Declared)>,
    pub date_format: Option<String>,
    pub nulls: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declared {
    Text,
    Integer,
    Number,
    /// Or a timestamp, if a value has a time of day.
    Date,
}

impl Options {
    fn declared(&self, column: &str) -> Option<Declared> {
        self.types.iter().find(|(name, _)| name == column).map(|&(_, declared)| declared)
    }

    fn is_null(&self, text: &str) -> bool {
        let by_default = matches!(text, "NULL" | "\\N");
        text.is_empty() || self.nulls.as_ref().map_or(by_default, |nulls| nulls.iter().any(|own| own == text))
    }

    pub fn require_typed_columns(&self, schema: &Schema) -> Result<()> {
        match self.types.iter().find(|(name, _)| schema.column_with_name(name).is_none()) {
            Some((name, _)) => plan_err!("the file has no column {name}, only {}", super::column_names(schema)),
            None => Ok(()),
        }
    }
}

/// How many columns a file has, if it has no header.
pub async fn width_if_headerless(file: &DataFile) -> Result<Option<usize>> {
    let (name, bytes) = (file.name.clone(), file.bytes().await?);
    let layout = super::blocking(move || rows::Rows::open(&name, bytes, &Options::default())).await?.layout;
    Ok(layout.header.is_none().then_some(layout.names.len()))
}

/// Columns match by name, and each has the type that suits it in all the files.
pub async fn table(session: &dyn Session, files: &[DataFile], options: &Options) -> Result<Arc<dyn TableProvider>> {
    let surveys: Vec<_> = files.iter().map(|file| survey::of(session, file, options)).collect();
    let surveys: Vec<_> = stream::iter(surveys).buffered(session.config().target_partitions()).try_collect().await?;
    let first = |has_header| surveys.iter().position(|own| own.has_header == has_header).map(|at| &files[at].name);
    if let (Some(with), Some(without)) = (first(true), first(false)) {
        return exec_err!("{with} has a header and {without} has none; give every file one");
    }
    let mut columns = Vec::<(&String, Tally)>::new();
    for (name, tally) in surveys.iter().flat_map(|survey| survey.names.iter().zip(&survey.tallies)) {
        let known = columns.iter().position(|(own, _)| *own == name);
        let at = known.unwrap_or_else(|| {
            columns.push((name, Tally::default()));
            columns.len() - 1
        });
        columns[at].1.merge(tally);
    }
    let typed = |(name, tally): &(&String, _)| Field::new(*name, Lens::new(name, options).choose(name, tally), true);
    let mut fields: Vec<_> = columns.iter().map(typed).collect();
    for (name, _) in files.iter().flat_map(|file| &file.partition) {
        if !fields.iter().any(|field| field.name() == name) {
            fields.push(Field::new(name, DataType::Utf8, true));
        }
    }
    let (files, schema) = (files.iter().cloned().zip(surveys).collect(), Arc::new(Schema::new(fields)));
    Ok(Arc::new(table::CsvTable { files, schema, options: options.clone() }))
}
