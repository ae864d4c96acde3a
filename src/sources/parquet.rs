//! Reads many Parquet files as one table, even if different tools wrote them with different columns and types.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, cast, ident, lit, try_cast};
use futures::FutureExt;

use super::csv::partition_type;
use super::files::DataFile;
use super::partitions::PartitionedTable;
use crate::dialect::REQUIRE;
use crate::engine::{DAMAGED_FILE, unpacked};

/// Spark's old timestamps are read in microseconds. In nanoseconds, 9999-12-31 would wrap around to 1816.
pub const INT96_UNIT: &str = "us";

/// How files in `name=value` folders are planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// One scan reads all the folders.
    OneScan,
    /// Each folder is one of DataFusion's listing tables, which can be sent to another process.
    Listings,
}

/// Columns match by name in any letter case, come out in lower case, and are null for a file that lacks them.
pub async fn table(session: &dyn Session, files: &[DataFile], layout: Layout) -> Result<Arc<dyn TableProvider>> {
    let mut options = session.default_table_options().parquet;
    options.global.coerce_int96.get_or_insert(INT96_UNIT.into());
    let format: Arc<dyn FileFormat> = Arc::new(ParquetFormat::new().with_options(options));
    let mut schemas = Vec::new();
    for file in files {
        let schema = format.infer_schema(session, &file.store, std::slice::from_ref(&file.meta));
        let schema = AssertUnwindSafe(schema).catch_unwind().await.unwrap_or_else(|_| exec_err!("{DAMAGED_FILE}"));
        let unreadable = |cause| exec_datafusion_err!("cannot read {}: {cause}", file.name);
        schemas.push(schema.map_err(|error| unreadable(error.find_root().message().into_owned()))?);
    }
    union_by_name(session, files, &schemas, &format, layout).await
}

/// Makes a table of files that all have the columns of `schema`.
fn listing(files: &[&DataFile], format: &Arc<dyn FileFormat>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let urls = files.iter().map(|file| file.url.clone()).collect();
    let options = ListingOptions::new(Arc::clone(format)).with_file_extension("");
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config)?))
}

/// Groups the files that have the same columns, and casts each group to the columns that all of them have together.
async fn union_by_name(
    session: &dyn Session,
    files: &[DataFile],
    schemas: &[SchemaRef],
    format: &Arc<dyn FileFormat>,
    layout: Layout,
) -> Result<Arc<dyn TableProvider>> {
    let mut groups = Vec::<(&SchemaRef, Vec<_>)>::new();
    let mut positions = HashMap::new();
    for (file, schema) in files.iter().zip(schemas) {
        let folders =
            file.partition.iter().map(|(name, value)| (name, value.as_ref().filter(|_| layout == Layout::Listings)));
        let position = *positions.entry((schema.fields(), folders.collect::<Vec<_>>())).or_insert_with(|| {
            groups.push((schema, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(file);
    }
    if let [(schema, files)] = &groups[..]
        && files[0].partition.is_empty()
        && schema.fields().iter().all(|field| sql_name(schema, field.name()) == *field.name())
    {
        return listing(files, format, Arc::clone(schema));
    }
    let mut folder_types = HashMap::new();
    let mut folder_columns_of = |schema: &SchemaRef, file: &DataFile| -> Vec<FieldRef> {
        let names = file.partition.iter().map(|(name, _)| name).filter(|name| find(schema, name).is_none());
        let field = |name: &String| {
            let data_type = folder_types.entry(name.clone()).or_insert_with(|| partition_type(name, files));
            Arc::new(Field::new(name, data_type.clone(), true))
        };
        names.map(field).collect()
    };
    let mut columns = Vec::new();
    let mut tables = Vec::new();
    for (schema, files) in &groups {
        let folder_columns = folder_columns_of(schema, files[0]);
        let file_columns =
            schema.fields().iter().map(|field| field.as_ref().clone().with_name(sql_name(schema, field.name())));
        for field in file_columns.chain(folder_columns.iter().map(|field| field.as_ref().clone())) {
            merge(&mut columns, field, &files[0].name)?;
        }
        let table: Arc<dyn TableProvider> = match layout == Layout::Listings || folder_columns.is_empty() {
            true => listing(files, format, Arc::clone(schema))?,
            false => Arc::new(PartitionedTable::new(session, format, files, schema, folder_columns).await?),
        };
        tables.push((table, files[0]));
    }
    let scans = tables.into_iter().map(|(table, file)| {
        let values =
            columns.iter().map(|(field, _)| column_value(field, &table.schema(), file)).collect::<Result<Vec<_>>>()?;
        LogicalPlanBuilder::scan("file", provider_as_source(table), None)?.project(values)?.build().map(Arc::new)
    });
    let mut scans = scans.collect::<Result<Vec<_>>>()?;
    let plan = match scans.len() {
        1 => Arc::unwrap_or_clone(scans.remove(0)),
        _ => LogicalPlan::Union(Union::try_new_with_loose_types(scans)?),
    };
    Ok(Arc::new(ViewTable::new(plan, None)))
}

/// Adds a column of `file` to `columns`, or widens the type of the one with its name. Each of `columns` comes with the
/// first file that it was seen in.
fn merge<'a>(columns: &mut Vec<(Field, &'a str)>, new: Field, file: &'a str) -> Result<()> {
    let Some((field, first)) = columns.iter_mut().find(|(field, _)| field.name() == new.name()) else {
        columns.push((new, file));
        return Ok(());
    };
    let is_text = |data_type: &DataType| unpacked(data_type).is_string();
    let common = match (field.data_type(), new.data_type()) {
        (a, b) if a == b || b.is_null() => Some(a.clone()),
        (DataType::Null, b) => Some(b.clone()),
        (a, b) if is_text(a) || is_text(b) => (is_text(a) && is_text(b)).then_some(DataType::Utf8View),
        (a, b) if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Some(DataType::Float64),
        // DataFusion would drop the zone.
        (DataType::Date32, timestamp @ DataType::Timestamp(..))
        | (timestamp @ DataType::Timestamp(..), DataType::Date32) => Some(timestamp.clone()),
        (a, b) => comparison_coercion(a, b).filter(|_| a.is_temporal() == b.is_temporal()),
    };
    let Some(common) = common else {
        return exec_err!(
            "{} is {} in {first} but {} in {file}; read them apart, and cast one",
            field.name(),
            field.data_type(),
            new.data_type()
        );
    };
    field.set_data_type(common);
    Ok(())
}

/// The expression for `field` in a group of files: their column, the value in their folder's name, or null.
fn column_value(field: &Field, schema: &SchemaRef, file: &DataFile) -> Result<Expr> {
    let value = match (find(schema, field.name()), file.partition_value(field.name())) {
        (Some(name), _) => exact_as(ident(name), schema.field_with_name(name)?, field.data_type()),
        // This cast makes the column nullable, as it is in the other layout.
        (None, Some(text)) => try_cast(lit(text), field.data_type().clone()),
        (None, None) => cast(lit(ScalarValue::Null), field.data_type().clone()),
    };
    Ok(value.alias(field.name()))
}

/// A cast that fails where a double would round an integer, as it would a hashed id.
fn exact_as(value: Expr, found: &Field, wanted: &DataType) -> Expr {
    const LARGEST_EXACT: f64 = 9_007_199_254_740_991.0;
    let converted = cast(value, wanted.clone());
    let may_round = matches!(found.data_type(), DataType::Int64 | DataType::UInt64 | DataType::Decimal128(16.., 0));
    if !may_round || !wanted.is_floating() {
        return converted;
    }
    let is_exact = converted.clone().between(lit(-LARGEST_EXACT), lit(LARGEST_EXACT));
    let message = format!(
        "{} is a float in some files, which would round its large integers in others; read them apart",
        found.name()
    );
    REQUIRE.call([converted, is_exact, lit(message)])
}

/// Finds the column that SQL calls `name`, and gives its name in the file.
fn find<'a>(schema: &'a SchemaRef, name: &str) -> Option<&'a String> {
    schema.fields().iter().map(|field| field.name()).find(|stored_name| sql_name(schema, stored_name) == name)
}

/// Puts a name in lower case, as SQL reads one without quotes, unless only its case tells it from another column.
fn sql_name(schema: &SchemaRef, name: &str) -> String {
    let lower = name.to_lowercase();
    let differs_only_in_case = |other: &String| other != name && other.to_lowercase() == lower;
    if lower != name && schema.fields().iter().any(|field| differs_only_in_case(field.name())) {
        name.to_owned()
    } else {
        lower
    }
}
