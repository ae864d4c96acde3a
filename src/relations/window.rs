//! Computes observation windows: the stretch of history before an index time that a sample may learn from.

use std::ops::RangeInclusive;

use arrow::array::Array;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::time::{self, whole_if_close};

use super::clock::{Clock, comparison_type, index_ticks, months_before, start_of_day, wall_time, zone_of};
use crate::engine::{Arguments, Duration, Job, Kind, Parameter, Result, Value, fail};

pub const GAP: Parameter = Parameter::with_default("gap", Kind::Span, Value::Duration(Duration::Number(0.0)));
pub const INCLUSIVE: Parameter = Parameter::with_default("inclusive", Kind::Flag, Value::Flag(false));

/// An observation window, relative to an index time.
///
/// Each duration is a number of calendar months, and a remainder in days or in the unit of a numeric time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub length: (i32, f64),
    /// How long before the index time the window ends.
    pub gap: (i32, f64),
    /// If true, events at exactly the end of the window are included.
    pub inclusive: bool,
}

/// One sample's window, in ticks.
#[derive(Clone)]
pub struct Bounds {
    pub times: RangeInclusive<i64>,
    /// If the window ends partway through a day, this is the midnight that began that day. Events at that tick are
    /// excluded: they may have been recorded with only a date, and so may have happened after the window's end.
    pub unfinished_day: Option<i64>,
    /// The same for the date on the index time's clock, if that has another zone. It can still be the day before there.
    unfinished_day_of_index: Option<i64>,
}

impl Bounds {
    pub fn contains(&self, time: i64) -> bool {
        self.times.contains(&time) && ![self.unfinished_day, self.unfinished_day_of_index].contains(&Some(time))
    }
}

impl Window {
    /// The window that holds everything up to and including the index time.
    pub const WHOLE: Self = Self { length: (0, f64::INFINITY), gap: (0, 0.0), inclusive: true };

    /// Reads the arguments `length`, `gap` and `inclusive`.
    pub fn new(arguments: &Arguments, clock: Clock) -> Result<Self> {
        let months_and_units = |name, duration| {
            clock.months_and_ticks(name, duration).map(|(months, ticks)| (months, ticks / clock.ticks_per_unit()))
        };
        let gap = months_and_units("gap", arguments.duration("gap"))?;
        if gap.1.is_infinite() {
            fail!("`gap` must be finite");
        }
        let length = months_and_units("length", arguments.optional("length").unwrap_or(Duration::Unbounded))?;
        Ok(Self { length, gap, inclusive: arguments.optional("inclusive").unwrap_or(false) })
    }

    /// Returns the window of each index time, in ticks of `time_type`, which must come from [`time_type`].
    pub fn bounds(&self, job: &Job, time_type: &DataType, index_times: &dyn Array) -> Result<Vec<Bounds>> {
        let clock = Clock::of_checked(time_type);
        let (gap_months, gap_units) = self.gap;
        let (length_months, length_units) = self.length;
        let [earliest, latest] = index_ticks(time_type, index_times)?;
        // Months vary in length, so they are subtracted here. The kernel subtracts the remainders.
        let ends = months_before(time_type, if self.inclusive { latest } else { earliest }, gap_months)?;
        let starts = months_before(time_type, ends.clone(), length_months)?;
        clock.refuse_date_digits("index_time", ends.iter().copied())?;
        let ticks =
            |units: f64| if clock == Clock::Float { units } else { whole_if_close(units * clock.ticks_per_unit()) };
        let window = time::Window {
            axis: clock.axis(),
            length: ticks(length_units),
            gap: ticks(gap_units),
            inclusive: self.inclusive,
        };
        let zone = zone_of_events(&job.arguments)?;
        let index_zone = zone_of(index_times.data_type())?;
        let bounds = |(&start, &end): (&i64, &i64)| {
            let times = window.times(start, end);
            // If times are dates, a gap with a fraction of a day ends the window partway through its last tick.
            let ends_within_tick = clock.ticks_per_unit() == 1.0 && window.gap.fract() != 0.0;
            let first_outside = times.end().saturating_add(i64::from(!ends_within_tick));
            let day = (clock.is_calendar() && !self.inclusive).then(|| start_of_day(zone, clock, first_outside));
            let zones = zone.zip(index_zone).filter(|_| day.is_some());
            let unfinished_day_of_index =
                zones.map(|(zone, index_zone)| midnight_of_same_date(zone, clock, first_outside, index_zone));
            Bounds { unfinished_day: day.filter(|day| day <= times.end()), unfinished_day_of_index, times }
        };
        Ok(starts.iter().zip(&ends).map(bounds).collect())
    }
}

/// Returns the midnight in `zone` that begins the date which `time` has in `other_zone`.
fn midnight_of_same_date(zone: Tz, clock: Clock, time: i64, other_zone: Tz) -> i64 {
    // Noon is on the right date even if summer time moves it by an hour.
    let wall_noon =
        start_of_day(None, clock, wall_time(other_zone, clock, time)).saturating_add(clock.ticks_per_unit() as i64 / 2);
    let offset = wall_time(zone, clock, wall_noon) - wall_noon;
    start_of_day(Some(zone), clock, wall_noon.saturating_sub(offset))
}

/// Returns the time zone of `events`, which decides when their days begin.
pub fn zone_of_events(arguments: &Arguments) -> Result<Option<Tz>> {
    zone_of(arguments.schema("events").field_with_name("time")?.data_type())
}

/// Returns the type in which the times of `events` are compared with the index times of the argument named `cohort`.
/// If it has none, this is the type of the times themselves.
pub fn time_type(arguments: &Arguments, cohort: &str) -> Result<DataType> {
    let time = arguments.schema("events").field_with_name("time").map(Field::data_type)?;
    match arguments.column_type(cohort, "index_time") {
        Some(index_time) => {
            comparison_type(("time of `events`", time), (&format!("index_time of `{cohort}`"), index_time))
        }
        None => Ok(time.clone()),
    }
}
