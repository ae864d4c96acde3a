//! Events as visits.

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

/// Sorts times into visits.
#[derive(Clone, Copy)]
pub struct Binning {
    pub clock: Clock,
    zone: Option<Tz>,
    /// In days, or in the unit of a numeric time. At zero, each distinct time is a visit.
    pub width: f64,
}

impl Binning {
    pub fn new(obs: &Schema, width: Option<Duration>) -> Result<Self> {
        let clock = events::clock(obs)?;
        let usual = Duration::Number(if clock.is_calendar() { 1.0 } else { 0.0 });
        let width = clock.finite_length("visit", width.unwrap_or(usual))?;
        Ok(Self { clock, zone: zone_of(obs.field_with_name("time")?.data_type())?, width })
    }

    /// The start of the visit that a time belongs to, in the unit of `width`.
    fn visit_time(&self, time: i64) -> f64 {
        if self.width == 0.0 {
            return self.clock.units(time);
        }
        let time = self.zone.map_or(time, |zone| wall_time(zone, self.clock, time));
        let number = match whole_if_close(self.width * self.clock.ticks_a_unit()) {
            _ if self.clock == Clock::Float => whole_if_close(decode_real(time) / self.width).floor(),
            ticks if ticks.fract() == 0.0 => time.div_euclid(ticks as i64) as f64,
            ticks => (time as f64 / ticks).floor(),
        };
        number * self.width
    }

    /// Each visit's time, and its events.
    fn split<'a>(&self, events: &'a [Event]) -> impl Iterator<Item = (f64, &'a [Event])> {
        let mut rest = events;
        std::iter::from_fn(move || {
            let (first, time) = (rest.first()?.time, self.visit_time(rest.first()?.time));
            // When clocks go back across midnight, a later event can fall on an earlier day. It stays in this visit.
            let next = rest.iter().position(|event| event.time != first && self.visit_time(event.time) > time);
            Some((time, rest.split_off(..next.unwrap_or(rest.len()))?))
        })
    }

    /// For each code, the number of visits that have it.
    pub fn code_uses(&self, obs: &Rows<Event>, codes: usize) -> Vec<u64> {
        let mut uses = vec![(0, usize::MAX); codes];
        for (visit, (_, events)) in obs.iter().flat_map(|own| self.split(own)).enumerate() {
            for event in events.iter().filter(|event| event.code != NO_CODE) {
                let (count, last) = &mut uses[event.code as usize];
                *count += u64::from(std::mem::replace(last, visit) != visit);
            }
        }
        uses.into_iter().map(|(count, _)| count).collect()
    }

    /// In another numbering of `codes` codes. A visit stays a visit though none of its codes has a number there.
    pub fn visits(
        &self,
        job: &Job,
        obs: &Gathered<Event>,
        translation: &[Option<u32>],
        codes: usize,
    ) -> Result<Visits> {
        job.reserve(size_of_val(obs.rows.items()))?;
        let (mut visits, mut seen) = (Visits::new(codes), Vec::new());
        for (sample, (own, &patient)) in obs.rows.iter().zip(&obs.samples.patients).enumerate() {
            for (time, events) in self.split(own) {
                seen.extend(events.iter().filter_map(|event| *translation.get(event.code as usize)?));
                seen.sort_unstable();
                seen.dedup();
                visits.push_visit(time, seen.drain(..));
            }
            visits.end_sample(patient);
            // One stand-in date would set the mean gap of a whole group.
            let times = visits.history(sample).times;
            if self.clock.is_calendar() && times.last().is_some_and(|last| last - times[0] > 150.0 * 365.0) {
                fail!(
                    "the visits of {} span over 150 years; remove stand-in dates such as 9999-12-31",
                    obs.samples.describe(sample)
                );
            }
        }
        Ok(visits)
    }
}
