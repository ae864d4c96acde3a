//! The observation window of each index time.

use std::ops::RangeInclusive;

use arrow::array::Array;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::time::{self, whole_if_close};

use super::clock::{Clock, common_time_type, months_before, ticks_in};
use crate::engine::{Arguments, Duration, Job, Kind, Parameter, Result, Value, fail};

pub const GAP: Parameter = Parameter::with_default("gap", Kind::Span, Value::Duration(Duration::Number(0.0)));
pub const INCLUSIVE: Parameter = Parameter::with_default("inclusive", Kind::Flag, Value::Flag(false));

/// Each duration is calendar months, and then days or the unit of a numeric time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub length: (i32, f64),
    pub gap: (i32, f64),
    pub inclusive: bool,
}

impl Window {
    /// All that is not after the index time.
    pub const WHOLE: Self = Self { length: (0, f64::INFINITY), gap: (0, 0.0), inclusive: true };

    pub fn new(arguments: &Arguments, clock: Clock) -> Result<Self> {
        let read = |name, duration| {
            clock.months_and_ticks(name, duration).map(|(months, ticks)| (months, ticks / clock.ticks_a_unit()))
        };
        let gap = read("gap", arguments.duration("gap"))?;
        if gap.1.is_infinite() {
            fail!("`gap` must be finite");
        }
        let length = read("length", arguments.optional("length").unwrap_or(Duration::Unbounded))?;
        Ok(Self { length, gap, inclusive: arguments.optional("inclusive").unwrap_or(false) })
    }

    /// In the ticks of `time_type`, which is from [`time_type`].
    pub fn bounds(&self, job: &Job, time_type: &DataType, index_times: &dyn Array) -> Result<Vec<RangeInclusive<i64>>> {
        let clock = Clock::of_checked(time_type);
        let ends = months_before(time_type, ticks_in(time_type, index_times)?, self.gap.0)?;
        let starts = months_before(time_type, ends.clone(), self.length.0)?;
        clock.refuse_date_digits("index_time", ends.iter().copied())?;
        let ticks =
            |units: f64| if clock == Clock::Float { units } else { whole_if_close(units * clock.ticks_a_unit()) };
        let window = time::Window {
            axis: clock.axis(),
            length: ticks(self.length.1),
            gap: ticks(self.gap.1),
            inclusive: self.inclusive,
        };
        // An event with only a date may have been at any hour, so its day must be over by the window's end.
        let has_dates =
            matches!(job.arguments.column_type("events", "time"), Some(DataType::Date32 | DataType::Date64));
        let step = if has_dates && !self.inclusive { clock.ticks_a_unit() as i64 } else { 1 };
        let bounds = starts.iter().zip(&ends).map(|(&start, &end)| window.times(start, end).into_inner());
        Ok(bounds.map(|(first, last)| first..=last.saturating_sub(last.saturating_add(1).rem_euclid(step))).collect())
    }
}

/// The type in which the times of `events` are compared with the index times of `cohort`, if it has them.
pub fn time_type(arguments: &Arguments, cohort: &str) -> Result<DataType> {
    let time = arguments.schema("events").field_with_name("time").map(Field::data_type)?;
    match arguments.column_type(cohort, "index_time") {
        Some(index_time) => {
            common_time_type(("time of `events`", time), (&format!("index_time of `{cohort}`"), index_time))
        }
        None => Ok(time.clone()),
    }
}
