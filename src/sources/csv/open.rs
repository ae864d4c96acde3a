//! Makes one table of some delimited files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::column_names::names_codes;
use super::mixed;
use super::options::Options;
use super::rows::RowReader;
use super::statistics::ColumnStatistics;
use super::survey::{self, on_blocking_thread};
use super::table::CsvTable;
use super::typing::TypeInferrer;
use crate::sources::files::DataFile;

/// How many columns the files have, if they have no header.
pub async fn width_if_headerless(files: &[DataFile]) -> Result<Option<usize>> {
    for file in files {
        let name = file.name.clone();
        let bytes = file.bytes().await?;
        if let Some(rows) = on_blocking_thread(move || RowReader::open(&name, bytes, &Options::default())).await? {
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
    types.into_iter().find(prints_back).filter(|_| !values.is_empty() && !names_codes(name)).unwrap_or(DataType::Utf8)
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
    let first_file = |has_header| {
        surveys.iter().position(|survey| survey.has_header == has_header).map(|position| &files[position].name)
    };
    if let (Some(with), Some(without)) = (first_file(true), first_file(false)) {
        return exec_err!("{with} has a header and {without} has none; give every file one");
    }
    let mut columns = Vec::<(&String, ColumnStatistics)>::new();
    for (name, statistics) in surveys.iter().flat_map(|survey| survey.names.iter().zip(&survey.columns)) {
        let known = columns.iter().position(|(known_name, _)| *known_name == name);
        let position = known.unwrap_or_else(|| {
            columns.push((name, ColumnStatistics::default()));
            columns.len() - 1
        });
        columns[position].1.merge(statistics);
    }
    let typed = |(name, statistics): &(&String, _)| {
        let inferrer = TypeInferrer::new(name, options);
        let field = Field::new(*name, inferrer.choose(name, statistics), true);
        inferrer.cell_that_misorders(statistics).into_iter().fold(field, mixed::marked)
    };
    let mut fields: Vec<_> = columns.iter().map(typed).collect();
    for (name, _) in files.iter().flat_map(|file| &file.partition) {
        if !fields.iter().any(|field| field.name() == name) {
            fields.push(Field::new(name, partition_type(name, files), true));
        }
    }
    let schema = Arc::new(Schema::new(fields));
    let files = files.iter().cloned().zip(surveys).collect();
    Ok(Arc::new(CsvTable { files, schema, options: options.clone() }))
}
