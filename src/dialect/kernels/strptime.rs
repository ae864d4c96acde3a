//! `strptime`. DataFusion's `to_timestamp` drops an hour that has no minutes, and ends in the year 2262.

use std::sync::Arc;

use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::format::{Item, ParseResult, Parsed, StrftimeItems, parse};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;

use super::kernel::{Kernel, Nulls, Run, constant_text, shaped_like};

/// `(text, pattern)`. A time with an offset is given in UTC.
pub const STRPTIME: Kernel = Kernel {
    name: "__strptime",
    nulls: Nulls::FromArguments,
    returns: |_| DataType::Timestamp(TimeUnit::Microsecond, None),
    run: Run::OnValues(|arguments| {
        let pattern = constant_text(&arguments[1], "the pattern of strptime")?;
        // In DuckDB `%f` is microseconds and `%g` milliseconds.
        let respelled = pattern.replace(".%f", "%.f").replace(".%g", "%.f").replace("%f", "%6f").replace("%g", "%3f");
        let items: Vec<_> = StrftimeItems::new(&respelled).collect();
        let texts = cast(&arguments[0].to_array(1)?, &DataType::Utf8View)?;
        let read = |text: &str| {
            microseconds(text.trim(), &items)
                .map_err(|cause| exec_datafusion_err!("strptime cannot read '{text}' as '{pattern}': {cause}"))
        };
        let times = texts.as_string_view().iter().map(|text| text.map(read).transpose());
        shaped_like(arguments, Arc::new(times.collect::<Result<TimestampMicrosecondArray>>()?))
    }),
};

/// What the pattern leaves out is that of midnight on 1 January 1900. A field that it has set cannot be set again.
fn microseconds(text: &str, pattern: &[Item]) -> ParseResult<i64> {
    let mut fields = Parsed::new();
    parse(&mut fields, text, pattern.iter())?;
    match fields.year_mod_100() {
        Some(69) => _ = fields.set_year_div_100(19),
        Some(_) => {}
        None => _ = fields.set_year(1900),
    }
    if fields.to_naive_date().is_err() && fields.ordinal().is_none() {
        let _ = (fields.set_month(1), fields.set_day(1));
    }
    let _ = (fields.set_ampm(false), fields.set_hour12(12), fields.set_minute(0));
    let local = fields.to_naive_date()?.and_time(fields.to_naive_time()?);
    Ok(local.and_utc().timestamp_micros() - i64::from(fields.offset().unwrap_or(0)) * 1_000_000)
}
