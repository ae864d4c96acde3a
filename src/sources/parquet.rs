//! Many Parquet files as one table, though different tools wrote them.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, cast, ident, lit};
use futures::FutureExt;

use super::files::DataFile;
use crate::engine::DAMAGED_FILE;

/// Columns match by name in any letter case, come out in lower case, and are null for a file that lacks them.
pub async fn table(session: &dyn Session, files: &[DataFile]) -> Result<Arc<dyn TableProvider>> {
    let format: Arc<dyn FileFormat> =
        Arc::new(ParquetFormat::new().with_options(session.default_table_options().parquet));
    let mut schemas = Vec::new();
    for file in files {
        let schema = format.infer_schema(session, &file.store, std::slice::from_ref(&file.meta));
        let schema = AssertUnwindSafe(schema).catch_unwind().await.unwrap_or_else(|_| exec_err!("{DAMAGED_FILE}"));
        let unreadable = |cause| exec_datafusion_err!("cannot read {}: {cause}", file.name);
        schemas.push(schema.map_err(|error| unreadable(error.find_root().message().into_owned()))?);
    }
    united(files, &schemas, &format)
}

/// Files that have the same columns, as they are.
fn listing(files: &[&DataFile], format: &Arc<dyn FileFormat>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let urls = files.iter().map(|file| file.url.clone()).collect();
    let options = ListingOptions::new(Arc::clone(format)).with_file_extension("");
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config)?))
}

fn united(files: &[DataFile], schemas: &[SchemaRef], format: &Arc<dyn FileFormat>) -> Result<Arc<dyn TableProvider>> {
    let (mut groups, mut positions) = (Vec::<(&SchemaRef, Vec<_>)>::new(), HashMap::new());
    for (file, schema) in files.iter().zip(schemas) {
        let position = *positions.entry((schema.fields(), &file.partition)).or_insert_with(|| {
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
    let mut columns = Vec::new();
    for (schema, files) in &groups {
        let partition = files[0].partition.iter().map(|(name, _)| Field::new(name, DataType::Utf8, true));
        let own = schema.fields().iter().map(|field| field.as_ref().clone().with_name(sql_name(schema, field.name())));
        for field in own.chain(partition.filter(|field| find(schema, field.name()).is_none())) {
            merge(&mut columns, field, &files[0].name)?;
        }
    }
    let scans = groups.iter().map(|(schema, files)| {
        let scan =
            LogicalPlanBuilder::scan("file", provider_as_source(listing(files, format, Arc::clone(schema))?), None)?;
        scan.project(columns.iter().map(|(field, _)| value(field, schema, files[0])))?.build().map(Arc::new)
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
        (a, b) => comparison_coercion(a, b).filter(|_| a.is_temporal() == b.is_temporal()),
    };
    let Some(common) = common else {
        let (name, a, b) = (field.name(), field.data_type(), new.data_type());
        return exec_err!("{name} is {a} in {first} but {b} in {file}; read them apart, and cast one");
    };
    field.set_data_type(common);
    Ok(())
}

fn value(field: &Field, schema: &SchemaRef, file: &DataFile) -> Expr {
    let value = match (find(schema, field.name()), file.partition_value(field.name())) {
        (Some(own), _) => ident(own),
        (None, Some(text)) => lit(text),
        (None, None) => lit(ScalarValue::Null),
    };
    cast(value, field.data_type().clone()).alias(field.name())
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
