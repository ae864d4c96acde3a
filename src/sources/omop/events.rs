//! The query that turns OMOP's tables into events.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions::expr_fn::{btrim, coalesce, floor, greatest, isnan, nullif};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Union, cast, col, ident, lit, when};

use super::tables::{BILLED, KNOWN_ON_ARRIVAL, Part, Table};
use crate::engine::unpacked;
use crate::sources::{self, column_names};

type Opened = (&'static Table, sources::Table);

pub fn plan(tables: &[Opened], source_codes: bool) -> Result<LogicalPlan> {
    let types_of = |parts: &'static [Part]| {
        tables.iter().flat_map(move |opened| parts.iter().filter_map(move |&part| column_type(opened, part)))
    };
    let has_clock = types_of(&[Part::Date, Part::Datetime, Part::EndDatetime])
        .any(|own| own != DataType::Date32 && !is_blank(&own));
    let has_text_ids = types_of(&[Part::Person]).any(|own| own.is_string());
    let common = Common {
        time: if has_clock { DataType::Timestamp(TimeUnit::Microsecond, None) } else { DataType::Date32 },
        id: if has_text_ids { DataType::Utf8 } else { DataType::Int64 },
        source_codes,
    };
    let visits = tables.iter().find(|(table, _)| table.domain == "visit");
    let mut plans = Vec::new();
    for opened in tables {
        let mut events = common.select(opened)?;
        if source_codes && opened.0.domain == "condition" {
            // A source code that maps to two concepts has a row for each.
            events = events.distinct()?;
        }
        let (events, time) = match opened.0.name {
            "condition_occurrence" => redated(events, visits.map(|own| common.select(own)).transpose()?, true)?,
            "observation" => redated(events, visits.map(|own| common.select(own)).transpose()?, false)?,
            _ => (events, col("original_time")),
        };
        let others = ["code", "domain", "numeric_value", "visit_id", "original_time"].map(col);
        let columns = [col("patient_id"), time.alias("time")].into_iter().chain(others);
        plans.push(Arc::new(events.project(columns)?.build()?));
    }
    Ok(match plans.len() {
        1 => Arc::unwrap_or_clone(plans.remove(0)),
        _ => LogicalPlan::Union(Union::try_new_with_loose_types(plans)?),
    })
}

fn column_type((table, provider): &Opened, part: Part) -> Option<DataType> {
    let schema = provider.schema();
    Some(unpacked(schema.field_with_name(&table.column(part)).ok()?.data_type()).clone()).filter(|own| !own.is_null())
}

/// The types that pandas and R give to a column with no values.
fn is_blank(found: &DataType) -> bool {
    found.is_floating() || *found == DataType::Boolean
}

/// What the tables must agree on.
struct Common {
    time: DataType,
    id: DataType,
    source_codes: bool,
}

impl Common {
    fn select(&self, opened: &Opened) -> Result<LogicalPlanBuilder> {
        let (table, provider) = opened;
        let optional = |part, to: &DataType| {
            let Some(found) = column_type(opened, part) else { return Ok(lit(ScalarValue::try_from(to)?)) };
            let mut value = ident(table.column(part));
            if found.is_floating() {
                value = when(!isnan(value.clone()), value).end()?;
            }
            let text = |value| cast(value, DataType::Utf8);
            let value = match found {
                _ if to.is_temporal() && is_blank(&found) && part != Part::Date => text(value),
                _ if to.is_temporal() && found.is_numeric() => {
                    return exec_err!("{} of {} is {found}, but must be a date", table.column(part), table.name);
                }
                // An id or a code that is a float or a decimal would print as 1.0.
                _ if to.is_string() && found.is_numeric() && !found.is_integer() => {
                    let whole = text(cast(value.clone(), DataType::Int64));
                    when(floor(value.clone()).eq(value.clone()), whole).otherwise(text(value))?
                }
                _ if found.is_string() && !to.is_string() => nullif(btrim(vec![text(value)]), lit("")),
                _ => value,
            };
            Ok(cast(value, to.clone()))
        };
        let required = |part, to: &DataType| match provider.schema().column_with_name(&table.column(part)) {
            Some(_) => optional(part, to),
            None => {
                let names = column_names(&provider.schema());
                exec_err!("{} has no column {}, only {names}", table.name, table.column(part))
            }
        };
        let code = match table.domain {
            "death" => lit("death"),
            // A visit's source value is often the hospital's own number for it.
            domain if self.source_codes && domain != "visit" => {
                nullif(btrim(vec![required(Part::Source, &DataType::Utf8)?]), lit(""))
            }
            _ => cast(nullif(required(Part::Concept, &DataType::Int64)?, lit(0i64)), DataType::Utf8),
        };
        let start = coalesce(vec![optional(Part::Datetime, &self.time)?, required(Part::Date, &self.time)?]);
        let end = coalesce(vec![optional(Part::EndDatetime, &self.time)?, optional(Part::EndDate, &self.time)?]);
        LogicalPlanBuilder::scan(table.name, provider_as_source(Arc::clone(provider)), None)?.project([
            required(Part::Person, &self.id)?.alias("patient_id"),
            start.alias("original_time"),
            end.alias("own_end"),
            code.alias("code"),
            lit(table.domain).alias("domain"),
            optional(Part::Value, &DataType::Float64)?.alias("numeric_value"),
            optional(Part::Visit, &DataType::Utf8)?.alias("visit_id"),
            optional(Part::Provenance, &DataType::Int64)?.alias("provenance"),
        ])
    }
}

/// A bill is coded at discharge, but often dated at admission, when nobody knew what it would say. So is a diagnosis
/// of unstated origin that is dated at the very start of its visit, if `suspect_arrivals`.
fn redated(
    events: LogicalPlanBuilder,
    visits: Option<LogicalPlanBuilder>,
    suspect_arrivals: bool,
) -> Result<(LogicalPlanBuilder, Expr)> {
    let (time, provenance) = (|| col("original_time"), || col("provenance"));
    let is_billed =
        BILLED.map(|(low, high)| provenance().between(lit(low), lit(high))).into_iter().fold(lit(false), Expr::or);
    let later = |end| greatest(vec![time(), end]);
    let Some(visits) = visits else {
        return Ok((events, when(is_billed, later(col("own_end"))).otherwise(time())?));
    };
    // Grouped, so that a repeated visit does not repeat its diagnoses.
    let visits = visits.aggregate(
        [col("patient_id").alias("visitor"), col("visit_id").alias("visit")],
        [max(time()).alias("visit_start"), max(col("own_end")).alias("visit_end")],
    )?;
    let on = [col("patient_id").eq(col("visitor")), col("visit_id").eq(col("visit"))];
    let is_known_on_arrival = provenance().in_list(KNOWN_ON_ARRIVAL.map(lit).into(), false).is_true();
    let is_momentary = col("own_end").eq(time()).and(cast(time(), DataType::Date32).not_eq(time())).is_true();
    let is_suspect =
        lit(suspect_arrivals).and(time().lt_eq(col("visit_start"))).and(!is_known_on_arrival.or(is_momentary));
    let is_same_day = cast(time(), DataType::Date32).eq(cast(col("visit_start"), DataType::Date32));
    let time = when(is_billed, later(coalesce(vec![col("visit_end"), col("own_end")])))
        .when(is_suspect.and(is_same_day), later(col("visit_end")))
        .otherwise(time())?;
    Ok((events.join_on(visits.build()?, JoinType::Left, on)?, time))
}
