//! The input of the kernels that learn from events: each sample's history, and how its times are measured.
//!
//! Times are stored in *ticks*, such as days or microseconds, which depend on the input's type. Models hold durations
//! in *units*, which do not: a unit is a day, or 1 if the times are plain numbers.

use crate::Rows;
use crate::graph::{Decay, Event, Graphs, Ties};
use crate::time::{Axis, whole_if_close};

#[derive(Clone, Debug)]
pub struct Records {
    /// Each sample's events, in order of time and then of code.
    pub events: Rows<Event>,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: Vec<u32>,
    /// The number of codes. Every event's code is below it.
    pub codes: usize,
    pub axis: Axis,
    /// The number of ticks in one unit.
    pub ticks_per_unit: f64,
}

/// The parameters that turn a history into a temporal graph. Durations are in units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    /// The time constant of the decay: a pair of events adds `exp(−gap / r)` to its edge.
    pub r: f64,
    /// The longest gap at which two events still form a pair.
    pub delta: f64,
    /// How simultaneous events are paired.
    pub ties: Ties,
}

impl Records {
    pub fn samples(&self) -> usize {
        self.events.len()
    }

    pub fn patient_count(&self) -> usize {
        self.patients.chunk_by(|a, b| a == b).count()
    }

    /// Converts a duration from units to ticks.
    pub fn ticks(&self, units: f64) -> f64 {
        if self.axis == Axis::Real { units } else { whole_if_close(units * self.ticks_per_unit) }
    }

    pub fn units_between(&self, earlier: i64, later: i64) -> f64 {
        self.axis.gap(earlier, later) / self.ticks_per_unit
    }

    /// Returns the samples' temporal graphs at this scale.
    pub fn graphs(&self, Scale { r, delta, ties }: Scale) -> Graphs {
        Graphs::Histories(
            self.events.clone(),
            Decay { axis: self.axis, r: self.ticks(r), delta: self.ticks(delta), ties },
        )
    }

    /// Copies the given samples.
    pub fn select(&self, samples: &[usize]) -> Self {
        Self {
            events: self.events.select(samples),
            patients: samples.iter().map(|&sample| self.patients[sample]).collect(),
            ..*self
        }
    }

    /// Copies the records, and renumbers their codes by `translation`, which must keep their order and stay below
    /// `codes`. Events whose code it maps to `None` are dropped.
    pub fn translated(&self, translation: &[Option<u32>], codes: usize) -> Self {
        let translate = |event: &Event| Some(Event { code: translation[event.code as usize]?, ..*event });
        let events = self.events.iter().map(|events| events.iter().filter_map(translate)).collect();
        Self { events, patients: self.patients.clone(), codes, ..*self }
    }

    /// Returns each code's number of events.
    pub fn code_uses(&self) -> Vec<u64> {
        let mut uses = vec![0; self.codes];
        self.events.items().iter().for_each(|event| uses[event.code as usize] += 1);
        uses
    }

    /// Returns, for each code, the number of patients who have it.
    pub fn code_patients(&self) -> Vec<u64> {
        // A patient's samples are adjacent, so remembering each code's last patient is enough to count each patient once.
        let mut seen = vec![(0, u32::MAX); self.codes];
        for (events, &patient) in self.events.iter().zip(&self.patients) {
            for event in events {
                let (count, last_patient) = &mut seen[event.code as usize];
                *count += u64::from(std::mem::replace(last_patient, patient) != patient);
            }
        }
        seen.into_iter().map(|(count, _)| count).collect()
    }

    /// Estimates what share of a new patient's events will have one of the `known` codes. The estimate leaves one
    /// patient out: a code that only one patient has would have been unknown without them, so it does not count.
    pub fn coverage(&self, known: &[bool]) -> f64 {
        let uses = self.code_uses();
        let patients = self.code_patients();
        let covered: u64 =
            (0..self.codes).filter(|&code| known[code] && patients[code] > 1).map(|code| uses[code]).sum();
        covered as f64 / self.events.items().len().max(1) as f64
    }
}
