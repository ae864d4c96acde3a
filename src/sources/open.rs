//! Opens the files at a path as one table.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::exec_err;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::{LogicalPlanBuilder, cast, ident, lit};

use super::current::Current;
use super::dry_run_outputs::DryRunOutputs;
use super::selection::{Selection, Wanted};
use super::table::SharedTable;
use super::{csv, files};

/// Opens a Parquet or CSV file, a glob of them, or a folder of them.
pub async fn open(session: &dyn Session, path: &str) -> Result<SharedTable> {
    let selection = Selection { path: path.into(), wanted: Wanted::ParquetOrCsv, options: csv::Options::default() };
    open_selection(session, selection).await
}

/// Like [`open`], but for delimited text, whatever the files are named.
pub async fn open_csv(session: &dyn Session, path: &str, options: csv::Options) -> Result<SharedTable> {
    let selection = Selection { path: path.into(), wanted: Wanted::DelimitedText, options: options.clone() };
    let table = open_selection(session, selection).await?;
    options.require_typed_columns(&table.schema())?;
    Ok(table)
}

/// Opens the shards of a MEDS data set, given its root, its `data` folder or one split's folder.
pub async fn open_meds(session: &dyn Session, folder: &str) -> Result<SharedTable> {
    let data_folder = format!("{}/data", folder.trim_end_matches('/'));
    let files = files::list(session, folder).await?;
    let has_folder =
        |name: &str| files.iter().any(|file| file.relative_path.len() > 1 && file.relative_path[0] == name);
    let shards = match has_folder("data") || DryRunOutputs::columns_at(session, &data_folder).is_some() {
        true => open(session, &data_folder).await?,
        false if has_folder("metadata") => {
            return exec_err!("'{folder}' has no data folder, where MEDS keeps its events");
        }
        false => open(session, folder).await?,
    };
    let schema = shards.schema();
    let id_names = ["subject_id", "patient_id", "person_id"];
    if id_names.iter().filter(|name| schema.column_with_name(name).is_some()).count() < 2 {
        return Ok(shards);
    }
    // The standard's id is subject_id, whatever else a site has added.
    let renamed = schema.fields().iter().map(|field| match field.name().as_str() {
        "subject_id" => ident("subject_id").alias("patient_id"),
        "patient_id" if schema.column_with_name("subject_id").is_some() => {
            ident("patient_id").alias("source_patient_id")
        }
        name => ident(name),
    });
    let plan = LogicalPlanBuilder::scan("meds", provider_as_source(shards), None)?.project(renamed)?.build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

/// Opens only the static rows and the births of a MEDS data set. Each gets a `weight`, which is its value or else 1.
pub async fn open_meds_facts(session: &dyn Session, folder: &str) -> Result<SharedTable> {
    let shards = open_meds(session, folder).await?;
    let schema = shards.schema();
    let value = schema.column_with_name("numeric_value").map(|_| cast(ident("numeric_value"), DataType::Float64));
    let weight = coalesce(value.into_iter().chain([lit(1.0)]).collect()).alias("weight");
    let is_key = |name: &&String| ["subject_id", "patient_id", "person_id", "time", "code"].contains(&name.as_str());
    let columns = schema.fields().iter().map(|field| field.name()).filter(is_key).map(ident).chain([weight]);
    let is_fact = ident("time").is_null().or(cast(ident("code"), DataType::Utf8).like(lit("MEDS_BIRTH%")));
    let plan = LogicalPlanBuilder::scan("meds", provider_as_source(shards), None)?
        .filter(is_fact)?
        .project(columns)?
        .build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

async fn open_selection(session: &dyn Session, selection: Selection) -> Result<SharedTable> {
    match DryRunOutputs::columns_at(session, &selection.path) {
        Some(schema) => Ok(Arc::new(EmptyTable::new(schema))),
        None => Current::open(session, selection).await,
    }
}
