//! The observation window of each index time.

use std::ops::RangeInclusive;

use arrow::array::Array;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::time::{self, whole_if_close};

use super::clock::{Clock, comparison_type, index_ticks, months_before, start_of_day, zone_of};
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

/// One sample's window, in ticks.
#[derive(Clone)]
pub struct Bounds {
    pub times: RangeInclusive<i64>,
    /// The midnight that began the day on which the window ends, if that day is not over by then. An event at midnight
    /// may have only a date, and so may have come after the end.
    pub unfinished_day: Option<i64>,
}

impl Bounds {
    pub fn contains(&self, time: i64) -> bool {
        self.times.contains(&time) && Some(time) != self.unfinished_day
    }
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
    pub fn bounds(&self, job: &Job, time_type: &DataType, index_times: &dyn Array) -> Result<Vec<Bounds>> {
        let clock = Clock::of_checked(time_type);
        let [earliest, latest] = index_ticks(time_type, index_times)?;
        let ends = months_before(time_type, if self.inclusive { latest } else { earliest }, self.gap.0)?;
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
        let zone = zone_of_events(&job.arguments)?;
        let bounds = |(&start, &end): (&i64, &i64)| {
            let times = window.times(start, end);
            // Among dates, a gap with a fraction ends the window within its last tick.
            let ends_within_tick = clock.ticks_a_unit() == 1.0 && window.gap.fract() != 0.0;
            let first_outside = times.end().saturating_add(i64::from(!ends_within_tick));
            let day = (clock.is_calendar() && !self.inclusive).then(|| start_of_day(zone, clock, first_outside));
            Bounds { unfinished_day: day.filter(|day| day <= times.end()), times }
        };
        Ok(starts.iter().zip(&ends).map(bounds).collect())
    }
}

/// The zone on whose wall clock the events have their midnights.
pub fn zone_of_events(arguments: &Arguments) -> Result<Option<Tz>> {
    zone_of(arguments.schema("events").field_with_name("time")?.data_type())
}

/// The type in which the times of `events` are compared with the index times of `cohort`, if it has them.
pub fn time_type(arguments: &Arguments, cohort: &str) -> Result<DataType> {
    let time = arguments.schema("events").field_with_name("time").map(Field::data_type)?;
    match arguments.column_type(cohort, "index_time") {
        Some(index_time) => {
            comparison_type(("time of `events`", time), (&format!("index_time of `{cohort}`"), index_time))
        }
        None => Ok(time.clone()),
    }
}
