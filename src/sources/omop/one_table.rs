//! Opens one table of an extract, with the standard's types. The table `person` is made ready to be covariates.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::catalog::Session;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{coalesce, concat, nullif};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast, ident, lit, try_cast, when};

use super::columns::column_as;
use super::events::Options;
use super::tables::TABLES;
use super::times::TIMESTAMP;
use crate::engine::unpacked;
use crate::sources::csv::{self, Declared};
use crate::sources::current::Current;
use crate::sources::files::{self, Format};
use crate::sources::selection::{Selection, Wanted, belongs_to};
use crate::sources::table::{SharedTable, column_names};

pub const TABLE_NAMES: &[&str] = &[
    "person",
    "observation_period",
    "visit_occurrence",
    "condition_occurrence",
    "drug_exposure",
    "procedure_occurrence",
    "device_exposure",
    "measurement",
    "observation",
    "death",
    "condition_era",
    "drug_era",
];

/// The first columns of `person` in every version, for a file with no header.
const PERSON_COLUMNS: [&str; 8] = [
    "person_id",
    "gender_concept_id",
    "year_of_birth",
    "month_of_birth",
    "day_of_birth",
    "birth_datetime",
    "race_concept_id",
    "ethnicity_concept_id",
];

pub async fn open_one(
    session: &dyn Session,
    folder: &str,
    name: &'static str,
    options: Options,
) -> Result<SharedTable> {
    if !files::list(session, folder).await?.iter().any(|file| belongs_to(file, name)) {
        return exec_err!("'{folder}' has no OMOP table {name}, such as {name}.csv or {name}.parquet");
    }
    let csv_options =
        csv::Options { date_format: options.date_format, ignores_offsets: true, ..csv::Options::default() };
    let mut selection = Selection { path: folder.into(), wanted: Wanted::NamedTable(name), options: csv_options };
    if let (Format::Csv | Format::Unknown, files) = selection.files(session).await? {
        if let Some(width) = csv::width_if_headerless(&files).await? {
            let Some(names) = standard_header(name, width) else {
                return exec_err!(
                    "{} has no header, and OMOP has no one order for its {width} columns; add one",
                    files[0].name
                );
            };
            selection.options.header = Some(false);
            selection.options.columns = names;
        }
        // The types follow from the columns' names, which only a first look at the files can give.
        let schema = Current::open(session, selection.clone()).await?.schema();
        let names = schema.fields().iter().map(|field| field.name());
        selection.options.types = names.filter_map(|name| Some((name.clone(), standard_type(name)?.1))).collect();
    }
    let rows = Current::open(session, selection).await?;
    let schema = rows.schema();
    let columns = match name {
        "person" => person_columns(&schema)?,
        _ => schema
            .fields()
            .iter()
            .map(|field| Ok(standard_column(&schema, field.name())?.alias(field.name())))
            .collect::<Result<_>>()?,
    };
    let plan = LogicalPlanBuilder::scan(name, provider_as_source(rows), None)?.project(columns)?.build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

fn standard_header(table: &str, width: usize) -> Option<Vec<String>> {
    let period = |ending: &str| format!("observation_period_{ending}");
    let mut names = match (table, width) {
        ("person", 8..) => PERSON_COLUMNS.map(String::from).into(),
        ("observation_period", 5) => vec![
            period("id"),
            "person_id".into(),
            period("start_date"),
            period("end_date"),
            "period_type_concept_id".into(),
        ],
        _ => TABLES.iter().find(|known| known.name == table)?.header(width)?,
    };
    names.resize(width, String::new());
    Some(names)
}

/// The type that a column's name gives it, and how CSV is to be read for that.
fn standard_type(column: &str) -> Option<(DataType, Declared)> {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| column.ends_with(ending));
    Some(match column {
        _ if ends_with(&["_concept_id", "_of_birth"]) => (DataType::Int64, Declared::Integer),
        _ if ends_with(&["_date"]) => (DataType::Date32, Declared::Date),
        _ if ends_with(&["_datetime"]) => (TIMESTAMP, Declared::Date),
        _ if ends_with(&["_source_value"]) => (DataType::Utf8, Declared::Text),
        "value_as_number" | "range_low" | "range_high" | "quantity" => (DataType::Float64, Declared::Number),
        _ => return None,
    })
}

/// A column in its standard type. It is null if the table lacks it.
fn standard_column(schema: &Schema, name: &str) -> Result<Expr> {
    let found = schema.field_with_name(name).map_or(&DataType::Null, |field| unpacked(field.data_type()));
    let wanted = match standard_type(name) {
        Some((wanted, _)) => wanted,
        // Ids get the types that they have among the events, so that the two can be joined.
        None if name == "person_id" => {
            if found.is_string() {
                DataType::Utf8
            } else {
                DataType::Int64
            }
        }
        None => return Ok(ident(name)),
    };
    match found {
        DataType::Null => Ok(lit(ScalarValue::try_from(&wanted)?)),
        _ if wanted.is_temporal() && found.is_integer() => exec_err!("{name} is {found}, but must be a date"),
        _ => column_as(name, found, &wanted),
    }
}

fn person_columns(schema: &Schema) -> Result<Vec<Expr>> {
    if let Some(missing) = ["person_id", "year_of_birth"].iter().find(|name| schema.column_with_name(name).is_none()) {
        return exec_err!("person has no column {missing}, only {}", column_names(schema));
    }
    let column = |name| standard_column(schema, name);
    let as_text = |value| cast(value, DataType::Utf8);
    let concept = |name| column(name).map(|concept| as_text(nullif(concept, lit(0i64))));
    let year = column("year_of_birth")?;
    let month = column("month_of_birth")?;
    let date_of = |month: Expr, day: Expr| {
        try_cast(
            concat(vec![as_text(year.clone()), lit("-"), as_text(month), lit("-"), as_text(day)]),
            DataType::Date32,
        )
    };
    // A birth that is known only to its month or its year is put in the middle of that.
    let birth = coalesce(vec![
        date_of(month.clone(), column("day_of_birth")?),
        cast(column("birth_datetime")?, DataType::Date32),
        date_of(month, lit(15)),
        date_of(lit(7), lit(1)),
    ]);
    let gender = concept("gender_concept_id")?;
    let sex = when(gender.clone().eq(lit("8507")), lit("M"))
        .when(gender.clone().eq(lit("8532")), lit("F"))
        .otherwise(gender)?;
    Ok(vec![
        column("person_id")?.alias("patient_id"),
        birth.alias("birth_time"),
        sex.alias("sex"),
        concept("race_concept_id")?.alias("race"),
        concept("ethnicity_concept_id")?.alias("ethnicity"),
    ])
}
