//! Many files as one table, though different tools wrote them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, cast, lit};
use datafusion::object_store::ObjectStoreExt;
use url::Url;

use super::files::DataFile;

pub async fn schema_of(session: &dyn Session, format: &dyn FileFormat, file: &DataFile) -> Result<SchemaRef> {
    let url = url(&file.path)?;
    let store = session.runtime_env().object_store(&url)?;
    let schema = format.infer_schema(session, &store, &[store.head(url.prefix()).await?]).await;
    schema.map_err(|error| plan_datafusion_err!("cannot read {}: {}", file.path.display(), error.find_root().message()))
}

/// Files that have the same columns, as they are.
pub fn listing(files: &[&DataFile], format: &Arc<dyn FileFormat>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let urls = files.iter().map(|file| url(&file.path)).collect::<Result<_>>()?;
    let options = ListingOptions::new(Arc::clone(format)).with_file_extension("");
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config)?))
}

/// Columns match by name in any letter case, and are null for a file that lacks them.
pub fn table(
    files: &[DataFile],
    schemas: &[SchemaRef],
    format: &Arc<dyn FileFormat>,
) -> Result<Arc<dyn TableProvider>> {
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
    {
        return listing(files, format, Arc::clone(schema));
    }
    let mut columns = Vec::new();
    for (schema, files) in &groups {
        let partition = files[0].partition.iter().map(|(name, _)| Field::new(name, DataType::Utf8, true));
        let own = schema.fields().iter().map(|field| field.as_ref().clone());
        for field in own.chain(partition.filter(|field| find(schema, field.name()).is_none())) {
            merge(&mut columns, field, &files[0].path)?;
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
fn merge<'a>(columns: &mut Vec<(Field, &'a Path)>, new: Field, file: &'a Path) -> Result<()> {
    let Some((field, first)) = columns.iter_mut().find(|(field, _)| field.name().eq_ignore_ascii_case(new.name()))
    else {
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
        return plan_err!(
            "{name} is {a} in {} but {b} in {}; read them apart, and cast one",
            first.display(),
            file.display()
        );
    };
    field.set_data_type(common);
    Ok(())
}

fn value(field: &Field, schema: &SchemaRef, file: &DataFile) -> Expr {
    let in_path = file.partition.iter().find(|(name, _)| name.eq_ignore_ascii_case(field.name()));
    let value = match (find(schema, field.name()), in_path) {
        (Some(own), _) => Expr::Column(Column::new_unqualified(own)),
        (None, Some((_, text))) => lit(ScalarValue::Utf8(text.clone())),
        (None, None) => lit(ScalarValue::Null),
    };
    cast(value, field.data_type().clone()).alias(field.name())
}

fn find<'a>(schema: &'a SchemaRef, name: &str) -> Option<&'a String> {
    schema.fields().iter().map(|field| field.name()).find(|own| own.eq_ignore_ascii_case(name))
}

fn url(file: &Path) -> Result<ListingTableUrl> {
    let url =
        Url::from_file_path(file.canonicalize()?).map_err(|()| plan_datafusion_err!("cannot read {}", file.display()));
    ListingTableUrl::try_new(url?, None)
}
