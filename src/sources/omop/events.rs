//! The query that turns OMOP's tables into events.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions::expr_fn::{btrim, coalesce, concat, nullif};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, cast, col, ident, lit, when};

use super::columns::column_as;
use super::redating::redated;
use super::tables::{Part, Table};
use super::times::{self, TIMESTAMP};
use crate::engine::unpacked;
use crate::sources::table::{SharedTable, column_names};

/// The concepts for positive, negative, detected and not detected, each in SNOMED and in LOINC.
const QUALITATIVE_RESULTS: [&str; 8] =
    ["9191", "45884084", "9189", "45878583", "4126681", "45877985", "9190", "45880296"];

pub struct Options {
    /// Whether codes are source values rather than concept ids.
    pub source_codes: bool,
    /// Whether rows that were coded at discharge are moved to the end of their visit.
    pub redate: bool,
    pub date_format: Option<String>,
}

/// A table of the standard, with the rows that the extract has for it.
pub struct OpenTable {
    pub table: &'static Table,
    pub rows: SharedTable,
}

pub fn plan(tables: &[OpenTable], options: &Options) -> Result<LogicalPlan> {
    let types_of = |parts: &'static [Part]| {
        tables.iter().flat_map(move |opened| parts.iter().filter_map(move |&part| opened.column_type(part)))
    };
    let has_clock = types_of(&[Part::Date, Part::Datetime, Part::TimeOfDay, Part::EndDatetime])
        .any(|found| times::has_clock(&found))
        || types_of(&[Part::TimeOfDay]).any(|found| found.is_numeric());
    let has_text_ids = types_of(&[Part::Person]).any(|found| found.is_string());
    let common = CommonForm {
        time: if has_clock { TIMESTAMP } else { DataType::Date32 },
        id: if has_text_ids { DataType::Utf8 } else { DataType::Int64 },
        source_codes: options.source_codes,
    };
    let visits = tables.iter().find(|opened| opened.table.domain == "visit");
    let mut plans = Vec::new();
    for opened in tables {
        let mut events = common.select(opened)?;
        if options.source_codes && opened.table.domain == "condition" {
            // A source code that maps to two concepts has a row for each.
            events = events.distinct()?;
        }
        let (events, time) = match options.redate {
            true => redated(opened.table, events, visits.map(|visits| common.select(visits)).transpose()?)?,
            false => (events, col("original_time")),
        };
        // A positive and a negative test are different events. Beside a number, any other concept only grades it.
        let is_qualitative = col("value_concept").in_list(QUALITATIVE_RESULTS.map(lit).into(), false);
        let has_result = (col("concept").is_not_null().and(col("value_concept").is_not_null()))
            .and(col("numeric_value").is_null().or(is_qualitative));
        let code =
            when(has_result, concat(vec![col("concept"), lit("="), col("value_concept")])).otherwise(col("concept"))?;
        let columns = [col("patient_id"), time.alias("time"), code.alias("code")]
            .into_iter()
            .chain(
                ["domain", "numeric_value", "visit_id", "original_time", "concept", "value_concept", "unit"].map(col),
            )
            .chain([cast(col("status_id"), DataType::Utf8).alias("status"), col("end_time")]);
        plans.push(Arc::new(events.project(columns)?.build()?));
    }
    Ok(match plans.len() {
        1 => Arc::unwrap_or_clone(plans.remove(0)),
        _ => LogicalPlan::Union(Union::try_new_with_loose_types(plans)?),
    })
}

impl OpenTable {
    fn column_type(&self, part: Part) -> Option<DataType> {
        let schema = self.rows.schema();
        let found = unpacked(schema.field_with_name(&self.table.column(part)).ok()?.data_type());
        (!found.is_null()).then(|| found.clone())
    }

    fn require(&self, part: Part) -> Result<()> {
        let schema = self.rows.schema();
        let name = self.table.column(part);
        if schema.column_with_name(&name).is_none() {
            return exec_err!("{} has no column {name}, only {}", self.table.name, column_names(&schema));
        }
        Ok(())
    }

    /// Reads a column as `wanted`, however the file has typed it. It is null if the table has none.
    fn value(&self, part: Part, wanted: &DataType) -> Result<Expr> {
        let Some(found) = self.column_type(part) else { return Ok(lit(ScalarValue::try_from(wanted)?)) };
        let name = self.table.column(part);
        if wanted.is_temporal() && found.is_numeric() && (part == Part::Date || !found.is_floating()) {
            return exec_err!("{name} of {} is {found}, but must be a date", self.table.name);
        }
        column_as(&name, &found, wanted)
    }

    /// Concept 0 means that there is none.
    fn concept(&self, part: Part) -> Result<Expr> {
        Ok(nullif(self.value(part, &DataType::Int64)?, lit(0i64)))
    }

    /// Makes one time from `date` and from those of `datetimes` that the table has.
    fn time(&self, date: Part, datetimes: &[Part], wanted: &DataType) -> Result<Expr> {
        let mut date = self.value(date, wanted)?;
        let mut with_clock = Vec::new();
        for &part in datetimes {
            match self.column_type(part) {
                Some(found) if times::has_clock(&found) || (part == Part::TimeOfDay && found.is_numeric()) => {
                    with_clock.push(times::on_date(ident(self.table.column(part)), &found, &date)?);
                }
                Some(_) if part != Part::TimeOfDay => date = coalesce(vec![date, self.value(part, wanted)?]),
                _ => {}
            }
        }
        times::best_of(date, with_clock)
    }
}

/// The types and codes that all the tables are brought to, so that their rows can be combined.
struct CommonForm {
    time: DataType,
    id: DataType,
    source_codes: bool,
}

impl CommonForm {
    fn select(&self, opened: &OpenTable) -> Result<LogicalPlanBuilder> {
        let table = opened.table;
        let concept_as_text = |part| opened.concept(part).map(|concept| cast(concept, DataType::Utf8));
        let concept = match table.domain {
            "death" => lit("death"),
            // A visit's source value is often the hospital's own number for it.
            domain if self.source_codes && domain != "visit" => {
                opened.require(Part::Source)?;
                nullif(btrim(vec![opened.value(Part::Source, &DataType::Utf8)?]), lit(""))
            }
            _ => opened.require(Part::Concept).and_then(|()| concept_as_text(Part::Concept))?,
        };
        opened.require(Part::Date)?;
        opened.require(Part::Person)?;
        LogicalPlanBuilder::scan(table.name, provider_as_source(Arc::clone(&opened.rows)), None)?.project([
            opened.value(Part::Person, &self.id)?.alias("patient_id"),
            opened.time(Part::Date, &[Part::Datetime, Part::TimeOfDay], &self.time)?.alias("original_time"),
            opened.time(Part::EndDate, &[Part::EndDatetime], &self.time)?.alias("end_time"),
            concept.alias("concept"),
            lit(table.domain).alias("domain"),
            opened.value(Part::Value, &DataType::Float64)?.alias("numeric_value"),
            concept_as_text(Part::ValueConcept)?.alias("value_concept"),
            concept_as_text(Part::Unit)?.alias("unit"),
            opened.concept(Part::Status)?.alias("status_id"),
            opened.value(Part::Visit, &DataType::Utf8)?.alias("visit_id"),
            opened.value(Part::Provenance, &DataType::Int64)?.alias("provenance"),
        ])
    }
}
