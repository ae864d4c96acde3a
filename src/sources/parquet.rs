//! Many Parquet files as one table, though different tools wrote them.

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
use super::partitions::Partitions;
use crate::dialect::REQUIRE;
use crate::engine::DAMAGED_FILE;

/// Spark's old timestamps are read in microseconds. In nanoseconds, 9999-12-31 would wrap around to 1816.
pub const INT96_UNIT: &str = "us";

/// How files in `name=value` folders are planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    OneScan,
    /// One of DataFusion's own tables for each folder.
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
    united(session, files, &schemas, &format, layout).await
}

/// Files that have the same columns, as they are.
fn listing(files: &[&DataFile], format: &Arc<dyn FileFormat>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let urls = files.iter().map(|file| file.url.clone()).collect();
    let options = ListingOptions::new(Arc::clone(format)).with_file_extension("");
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config)?))
}

async fn united(
    session: &dyn Session,
    files: &[DataFile],
    schemas: &[SchemaRef],
    format: &Arc<dyn FileFormat>,
    layout: Layout,
) -> Result<Arc<dyn TableProvider>> {
    let (mut groups, mut positions) = (Vec::<(&SchemaRef, Vec<_>)>::new(), HashMap::new());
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
    let mut from_folders = |schema: &SchemaRef, file: &DataFile| -> Vec<FieldRef> {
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
        let from_folders = from_folders(schema, files[0]);
        let own = schema.fields().iter().map(|field| field.as_ref().clone().with_name(sql_name(schema, field.name())));
        for field in own.chain(from_folders.iter().map(|field| field.as_ref().clone())) {
            merge(&mut columns, field, &files[0].name)?;
        }
        let table: Arc<dyn TableProvider> = match layout == Layout::Listings || from_folders.is_empty() {
            true => listing(files, format, Arc::clone(schema))?,
            false => Arc::new(Partitions::new(session, format, files, schema, from_folders).await?),
        };
        tables.push((table, files[0]));
    }
    let scans = tables.into_iter().map(|(table, file)| {
        let values =
            columns.iter().map(|(field, _)| value(field, &table.schema(), file)).collect::<Result<Vec<_>>>()?;
        LogicalPlanBuilder::scan("file", provider_as_source(table), None)?.project(values)?.build().map(Arc::new)
    });
    let mut scans = scans.collect::<Result<Vec<_>>>()?;
    let plan = match scans.len() {
        1 => Arc::unwrap_or_clone(scans.remove(0)),
        _ => LogicalPlan::Union(Union::try_new_with_loose_types(scans)?),
    };
    Ok(Arc::new(ViewTable::new(plan, None)))
}

/// Each of `columns` has the first file that it was seen in.
fn merge<'a>(columns: &mut Vec<(Field, &'a str)>, new: Field, file: &'a str) -> Result<()> {
    let Some((field, first)) = columns.iter_mut().find(|(field, _)| field.name() == new.name()) else {
        columns.push((new, file));
        return Ok(());
    };
    let is_text =
        |own: &DataType| matches!(own, DataType::Dictionary(_, values) if values.is_string()) || own.is_string();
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
        let (name, a, b) = (field.name(), field.data_type(), new.data_type());
        return exec_err!("{name} is {a} in {first} but {b} in {file}; read them apart, and cast one");
    };
    field.set_data_type(common);
    Ok(())
}

fn value(field: &Field, schema: &SchemaRef, file: &DataFile) -> Result<Expr> {
    let value = match (find(schema, field.name()), file.partition_value(field.name())) {
        (Some(own), _) => exact_as(ident(own), schema.field_with_name(own)?, field.data_type()),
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

fn find<'a>(schema: &'a SchemaRef, name: &str) -> Option<&'a String> {
    schema.fields().iter().map(|field| field.name()).find(|own| sql_name(schema, own) == name)
}

/// In lower case, as SQL reads a name without quotes, unless its case is all that tells it from another.
fn sql_name(schema: &SchemaRef, name: &str) -> String {
    let lower = name.to_lowercase();
    let is_rival = |own: &String| own != name && own.to_lowercase() == lower;
    if lower != name && schema.fields().iter().any(|own| is_rival(own.name())) { name.to_owned() } else { lower }
}
