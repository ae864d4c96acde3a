//! Events as visits.

use arrow::array::timezone::Tz;
use arrow::datatypes::Schema;
use phenosql_kernels::Control;
use phenosql_kernels::chrono::Visits;
use phenosql_kernels::graph::Event;
use phenosql_kernels::time::{decode_real, whole_if_close};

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

    pub fn visits(&self, job: &Job, obs: &Gathered<Event>) -> Result<Visits> {
        job.reserve(size_of_val(obs.rows.items()))?;
        let (mut visits, mut sightings) = (Visits::new(obs.codes.len()), Vec::new());
        for (sample, (own, &patient)) in obs.rows.iter().zip(&obs.samples.patients).enumerate() {
            let code = |event: &Event| Some(event.code).filter(|&code| code != NO_CODE);
            sightings.clear();
            sightings.extend(own.iter().map(|event| (self.visit_time(event.time), code(event))));
            sightings.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            // One stand-in date would set the mean gap of a whole group.
            if self.clock.is_calendar() && sightings.last().is_some_and(|last| last.0 - sightings[0].0 > 150.0 * 365.0)
            {
                fail!(
                    "the visits of {} span over 150 years; remove stand-in dates such as 9999-12-31",
                    obs.samples.describe(sample)
                );
            }
            visits.push(patient, &sightings);
        }
        Ok(visits)
    }
}
