//! Dates a row from when it could be known. A bill is coded at discharge, but is often dated at admission, when nobody knew
//! what it would say.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder, cast, col, lit, when};

use super::tables::Table;

/// Ranges of the type concepts of rows from bills and claims.
const BILLED: [(i64, i64); 15] = [
    // EHR billing diagnosis, the claims, and EHR billing record.
    (32019, 32019),
    (32810, 32813),
    (32816, 32816),
    (32821, 32821),
    (32844, 32846),
    (32853, 32855),
    (32859, 32861),
    (PHARMACY_CLAIM, PHARMACY_CLAIM),
    (32871, 32873),
    (32886, 32886),
    // The positions of diagnoses and procedures on a claim, which older vocabularies had.
    (38_000_183, 38_000_244),
    (38_000_248, 38_000_274),
    (44_786_627, 44_786_631),
    (44_818_709, 44_818_713),
    (45_756_835, 45_756_912),
];
const PHARMACY_CLAIM: i64 = 32869;
/// The type concepts EHR discharge record and EHR discharge summary.
const DISCHARGE_RECORDS: [i64; 2] = [32823, 32824];
/// Type concepts of what is known on arrival, such as a chief complaint, a problem list and a patient's own report.
const KNOWN_ON_ARRIVAL: [i64; 7] = [32822, 32840, 32862, 32865, 38_000_245, 42_894_222, 45_905_770];
/// Statuses of a diagnosis at discharge or at death, and the older final diagnosis.
const AT_DISCHARGE: [i64; 9] = [32891, 32894, 32895, 32896, 32897, 32903, 32909, 32911, 4_230_359];
/// Statuses of a diagnosis at admission or at referral, and the older admitting diagnosis.
const AT_ADMISSION: [i64; 7] = [32890, 32901, 32904, 32905, 32907, 32910, 4_203_942];

/// Joins the `events` of `table` to their visits if need be, and gives the expression for when each could be known.
pub fn redated(
    table: &Table,
    events: LogicalPlanBuilder,
    visits: Option<LogicalPlanBuilder>,
) -> Result<(LogicalPlanBuilder, Expr)> {
    let time = || col("original_time");
    if table.era_of.is_some() || ["visit", "death"].contains(&table.domain) {
        return Ok((events, time()));
    }
    let is_coded_at_discharge = is_coded_at_discharge(table);
    // A drug or a device may go on for years after its bill.
    let row_end = if ["drug", "device"].contains(&table.domain) { time() } else { col("end_time") };
    let Some(visits) = visits else {
        return Ok((events, when(is_coded_at_discharge, not_before(row_end)?).otherwise(time())?));
    };
    // Grouped, so that a repeated visit does not repeat its rows.
    let visits = visits.aggregate(
        [col("patient_id").alias("visitor"), col("visit_id").alias("visit")],
        [max(time()).alias("visit_start"), max(col("end_time")).alias("visit_end")],
    )?;
    let on = [col("patient_id").eq(col("visitor")), col("visit_id").eq(col("visit"))];
    let moved = when(is_coded_at_discharge, not_before(coalesce(vec![col("visit_end"), row_end]))?)
        .when(lit(table.domain == "condition").and(is_suspect_arrival()), not_before(col("visit_end"))?)
        .otherwise(time())?;
    Ok((events.join_on(visits.build()?, JoinType::Left, on)?, moved))
}

fn is_among<const N: usize>(column: &str, concepts: [i64; N]) -> Expr {
    col(column).in_list(concepts.map(lit).into(), false).is_true()
}

fn day(time: Expr) -> Expr {
    cast(time, DataType::Date32)
}

fn is_coded_at_discharge(table: &Table) -> Expr {
    // A pharmacy bills for a drug as it hands it over.
    let bills = BILLED.into_iter().filter(|&(low, _)| table.domain != "drug" || low != PHARMACY_CLAIM);
    let is_billed = bills.map(|(low, high)| col("provenance").between(lit(low), lit(high))).fold(lit(false), Expr::or);
    let is_late = is_billed.or(is_among("provenance", DISCHARGE_RECORDS)).or(is_among("status_id", AT_DISCHARGE));
    is_late.and(!is_among("status_id", AT_ADMISSION))
}

/// A diagnosis of unstated origin that is dated at the very start of its visit has most likely just been given that date.
fn is_suspect_arrival() -> Expr {
    let time = || col("original_time");
    let is_momentary = col("end_time").eq(time()).and(day(time()).not_eq(time())).is_true();
    let is_known = is_among("provenance", KNOWN_ON_ARRIVAL).or(is_among("status_id", AT_ADMISSION)).or(is_momentary);
    time().lt_eq(col("visit_start")).and(day(time()).eq(day(col("visit_start")))).and(!is_known)
}

/// The later of the row's time and `end`. An end at the midnight of the row's own day has an unknown hour, so it may be later.
fn not_before(end: Expr) -> Result<Expr> {
    let time = || col("original_time");
    when(end.clone().gt(time()).or(end.clone().eq(day(time()))), end).otherwise(time())
}
