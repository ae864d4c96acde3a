//! CSV as people save it, typed only where nothing is lost. DataFusion's inference would read `042` as 42.

mod dates;
mod external;
mod header;
mod mixed;
mod numbers;
mod rows;
mod survey;
mod table;
mod totals;
mod typing;
mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use encoding_rs::Encoding;
use futures::{StreamExt, TryStreamExt, stream};

use super::files::DataFile;
pub use external::ExternalTables;
pub use mixed::RefuseTextOrder;
pub use numbers::DecimalMark;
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
    pub decimal: Option<DecimalMark>,
    /// Reads a last row that is labelled `Total` as data.
    pub keeps_total: bool,
    /// Reads each time as its own wall clock showed it.
    pub ignores_offsets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declared {
    Text,
    Integer,
    Number,
    /// Or a timestamp, if a value has a time of day.
    Date,
    /// Dates if its cells are dates, and otherwise text, so that the time of day `001500` keeps its zeros.
    DateOrText,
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

/// How many columns the files have, if they have no header.
pub async fn width_if_headerless(files: &[DataFile]) -> Result<Option<usize>> {
    for file in files {
        let (name, bytes) = (file.name.clone(), file.bytes().await?);
        if let Some(rows) = super::blocking(move || rows::Rows::open(&name, bytes, &Options::default())).await? {
            return Ok(rows.layout.header.is_none().then_some(rows.layout.names.len()));
        }
    }
    Ok(None)
}

/// The type of a column from `name=value` folders. It is text unless every value is an integer, a number or a date that
/// would print back as it is, so `042` keeps its zero.
pub fn partition_type(name: &str, files: &[DataFile]) -> DataType {
    let values: Vec<_> = files.iter().filter_map(|file| file.partition_value(name)).collect();
    let prints_back = |data_type: &DataType| {
        let printed = |text: &String| ScalarValue::from(text.as_str()).cast_to(data_type)?.cast_to(&DataType::Utf8);
        values.iter().all(|text| printed(text).is_ok_and(|printed| printed == ScalarValue::from(text.as_str())))
    };
    let types = [DataType::Int64, DataType::Float64, DataType::Date32];
    types
        .into_iter()
        .find(prints_back)
        .filter(|_| !values.is_empty() && !typing::names_codes(name))
        .unwrap_or(DataType::Utf8)
}

/// Columns match by name, and each has the type that suits it in all the files.
pub async fn table(session: &dyn Session, files: &[DataFile], options: &Options) -> Result<Arc<dyn TableProvider>> {
    let surveys: Vec<_> = files.iter().map(|file| survey::of(session, file, options)).collect();
    let surveys: Vec<_> = stream::iter(surveys).buffered(session.config().target_partitions()).try_collect().await?;
    // Spark leaves an empty file for a part with no rows.
    let filled = files.iter().cloned().zip(surveys).filter(|(_, survey)| !survey.names.is_empty());
    let (filled, surveys): (Vec<_>, Vec<_>) = filled.unzip();
    if filled.is_empty() {
        return exec_err!("{} is an empty file", files[0].name);
    }
    let files = &filled;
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
    let typed = |(name, tally): &(&String, _)| {
        let lens = Lens::new(name, options);
        let field = Field::new(*name, lens.choose(name, tally), true);
        lens.cell_that_misorders(tally).into_iter().fold(field, mixed::marked)
    };
    let mut fields: Vec<_> = columns.iter().map(typed).collect();
    for (name, _) in files.iter().flat_map(|file| &file.partition) {
        if !fields.iter().any(|field| field.name() == name) {
            fields.push(Field::new(name, partition_type(name, files), true));
        }
    }
    let (files, schema) = (files.iter().cloned().zip(surveys).collect(), Arc::new(Schema::new(fields)));
    Ok(Arc::new(table::CsvTable { files, schema, options: options.clone() }))
}
