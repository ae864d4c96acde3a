//! `AT TIME ZONE`. Arrow refuses the hours around a change of the clocks, and has no daylight saving after 2099, where
//! de-identified records often lie.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{Datelike, Offset, TimeZone};
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::calendar::civil;
use super::intervals::MICROSECONDS_A_DAY;
use super::kernel::{Kernel, Nulls, Run, constant_text, shaped_like};

/// The last year of the tables of zones.
const LAST_YEAR: i32 = 2099;

/// `(instant, zone)` gives the time on the zone's clocks. The instant is in microseconds.
pub const LOCAL_TIME: Kernel = Kernel {
    name: "__local_time",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Timestamp(TimeUnit::Microsecond, None),
    run: Run::OnValues(|arguments| shifted(arguments, None, |zone, instant| Ok(instant + offset(zone, instant)?))),
};

/// `(local time, zone)` gives the instant. An hour that the clocks repeat is the later one, and an hour that they skip
/// is read as if they had not.
pub const INSTANT: Kernel = Kernel {
    name: "__instant",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    run: Run::OnValues(|arguments| {
        shifted(arguments, Some("UTC"), |zone, local| {
            let later = offset(zone, local + MICROSECONDS_A_DAY)?;
            let has_changed = offset(zone, local - later)? == later;
            Ok(local - if has_changed { later } else { offset(zone, local - MICROSECONDS_A_DAY)? })
        })
    }),
};

fn shifted(
    arguments: &[ColumnarValue],
    label: Option<&str>,
    shift: fn(&Tz, i64) -> Result<i64, ArrowError>,
) -> Result<ColumnarValue> {
    let name = constant_text(&arguments[1], "the zone")?;
    let zone = name
        .parse()
        .map_err(|_| plan_datafusion_err!("there is no time zone '{name}'; write one such as 'Europe/Paris'"))?;
    let times = arguments[0].to_array(1)?;
    let times: TimestampMicrosecondArray = times
        .as_primitive::<TimestampMicrosecondType>()
        .try_unary(|time| civil(time).and_then(|_| shift(&zone, time)))?;
    shaped_like(arguments, Arc::new(times.with_timezone_opt(label)))
}

/// A zone's offset in microseconds. After [`LAST_YEAR`], it is that of the latest year with the same calendar.
fn offset(zone: &Tz, instant: i64) -> Result<i64, ArrowError> {
    let moment = civil(instant)?;
    let mut twins = (LAST_YEAR - 50..=LAST_YEAR).rev().filter_map(|year| moment.with_year(year));
    let known = (moment.year() > LAST_YEAR).then(|| twins.find(|twin| twin.weekday() == moment.weekday())).flatten();
    Ok(i64::from(zone.offset_from_utc_datetime(&known.unwrap_or(moment)).fix().local_minus_utc()) * 1_000_000)
}
