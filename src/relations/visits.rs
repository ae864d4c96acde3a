//! Groups events into visits, which are what the chronological model learns from.
//!
//! A visit is the set of codes that a sample has within one bin of time, by default a calendar day.

use arrow::array::timezone::Tz;
use arrow::datatypes::Schema;
use phenosql_kernels::chrono::Visits;
use phenosql_kernels::graph::Event;
use phenosql_kernels::time::{decode_real, whole_if_close};
use phenosql_kernels::{Control, Rows};

use super::clock::{Clock, wall_time, zone_of};
use super::events::{self, NO_CODE};
use super::gather::Gathered;
use crate::engine::{Duration, Job, Result, fail};

/// The rule that assigns each time to a visit.
#[derive(Clone, Copy)]
pub struct Binning {
    pub clock: Clock,
    zone: Option<Tz>,
    /// The length of a bin, in days or in the unit of a numeric time. If it is zero, each distinct time is a visit.
    pub width: f64,
}

impl Binning {
    pub fn new(observations: &Schema, width: Option<Duration>) -> Result<Self> {
        let clock = events::clock(observations)?;
        let default_width = Duration::Number(if clock.is_calendar() { 1.0 } else { 0.0 });
        let width = clock.finite_length("visit", width.unwrap_or(default_width))?;
        Ok(Self { clock, zone: zone_of(observations.field_with_name("time")?.data_type())?, width })
    }

    /// Returns the start of the bin that contains `time`, in the unit of `width`.
    fn visit_time(&self, time: i64) -> f64 {
        if self.width == 0.0 {
            return self.clock.units(time);
        }
        let time = self.zone.map_or(time, |zone| wall_time(zone, self.clock, time));
        let bin = match whole_if_close(self.width * self.clock.ticks_per_unit()) {
            _ if self.clock == Clock::Float => whole_if_close(decode_real(time) / self.width).floor(),
            ticks if ticks.fract() == 0.0 => time.div_euclid(ticks as i64) as f64,
            ticks => (time as f64 / ticks).floor(),
        };
        bin * self.width
    }

    /// Splits one sample's sorted events into visits. Yields each visit's time and its events.
    fn split<'a>(&self, events: &'a [Event]) -> impl Iterator<Item = (f64, &'a [Event])> {
        let mut rest = events;
        std::iter::from_fn(move || {
            let first_tick = rest.first()?.time;
            let time = self.visit_time(first_tick);
            // When clocks go back across midnight, a later event can fall on an earlier day. It stays in this visit.
            let next_visit =
                rest.iter().position(|event| event.time != first_tick && self.visit_time(event.time) > time);
            Some((time, rest.split_off(..next_visit.unwrap_or(rest.len()))?))
        })
    }

    /// Counts the visits that have each code.
    pub fn code_uses(&self, observations: &Rows<Event>, code_count: usize) -> Vec<u64> {
        // Each count comes with the last visit that added to it, so a code counts once in a visit.
        let mut uses = vec![(0, usize::MAX); code_count];
        for (visit, (_, events)) in observations.iter().flat_map(|history| self.split(history)).enumerate() {
            for event in events.iter().filter(|event| event.code != NO_CODE) {
                let (count, last_visit) = &mut uses[event.code as usize];
                *count += u64::from(std::mem::replace(last_visit, visit) != visit);
            }
        }
        uses.into_iter().map(|(count, _)| count).collect()
    }

    /// Builds each sample's visits. `translation` renumbers the codes into a vocabulary of `code_count` codes. A visit
    /// is kept even if that vocabulary has none of its codes.
    pub fn visits(
        &self,
        job: &Job,
        observations: &Gathered<Event>,
        translation: &[Option<u32>],
        code_count: usize,
    ) -> Result<Visits> {
        job.reserve(size_of_val(observations.rows.items()))?;
        let mut visits = Visits::new(code_count);
        let mut visit_codes = Vec::new();
        for (sample, (history, &patient)) in observations.rows.iter().zip(&observations.samples.patients).enumerate() {
            for (time, events) in self.split(history) {
                visit_codes.extend(events.iter().filter_map(|event| *translation.get(event.code as usize)?));
                visit_codes.sort_unstable();
                visit_codes.dedup();
                visits.push_visit(time, visit_codes.drain(..));
            }
            visits.end_sample(patient);
            // A single placeholder date, such as 9999-12-31, would dominate the mean gap of a whole group.
            let times = visits.history(sample).times;
            if self.clock.is_calendar() && times.last().is_some_and(|last| last - times[0] > 150.0 * 365.0) {
                fail!(
                    "the visits of {} span over 150 years; remove stand-in dates such as 9999-12-31",
                    observations.samples.describe(sample)
                );
            }
        }
        Ok(visits)
    }
}
