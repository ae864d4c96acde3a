//! Samples' histories, for the kernels that learn from events.

use crate::Rows;
use crate::graph::{Decay, Event, Graphs, Ties};
use crate::time::{Axis, whole_if_close};

#[derive(Clone, Debug)]
pub struct Records {
    /// In order of time, then code.
    pub events: Rows<Event>,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: Vec<u32>,
    /// Codes are below this.
    pub codes: usize,
    pub axis: Axis,
    /// A unit is a day, or the unit of a numeric time. Models hold durations in units.
    pub ticks_a_unit: f64,
}

/// How to build graphs, in units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub r: f64,
    pub delta: f64,
    pub ties: Ties,
}

impl Records {
    pub fn samples(&self) -> usize {
        self.events.len()
    }

    pub fn patient_count(&self) -> usize {
        self.patients.chunk_by(|a, b| a == b).count()
    }

    pub fn ticks(&self, units: f64) -> f64 {
        if self.axis == Axis::Real { units } else { whole_if_close(units * self.ticks_a_unit) }
    }

    pub fn units_between(&self, earlier: i64, later: i64) -> f64 {
        self.axis.gap(earlier, later) / self.ticks_a_unit
    }

    pub fn graphs(&self, Scale { r, delta, ties }: Scale) -> Graphs {
        Graphs::Histories(
            self.events.clone(),
            Decay { axis: self.axis, r: self.ticks(r), delta: self.ticks(delta), ties },
        )
    }

    pub fn select(&self, samples: &[usize]) -> Self {
        Self {
            events: self.events.select(samples),
            patients: samples.iter().map(|&at| self.patients[at]).collect(),
            ..*self
        }
    }

    /// In another numbering of `codes` codes that keeps their order, without the events that have no number in it.
    pub fn translated(&self, translation: &[Option<u32>], codes: usize) -> Self {
        let translate = |event: &Event| Some(Event { code: translation[event.code as usize]?, ..*event });
        let events = self.events.iter().map(|own| own.iter().filter_map(translate)).collect();
        Self { events, patients: self.patients.clone(), codes, ..*self }
    }

    /// For each code, its number of events.
    pub fn code_uses(&self) -> Vec<u64> {
        let mut uses = vec![0; self.codes];
        self.events.items().iter().for_each(|event| uses[event.code as usize] += 1);
        uses
    }

    /// For each code, the number of patients who have it.
    pub fn code_patients(&self) -> Vec<u64> {
        let mut seen = vec![(0, u32::MAX); self.codes];
        for (events, &patient) in self.events.iter().zip(&self.patients) {
            for event in events {
                let (count, last) = &mut seen[event.code as usize];
                *count += u64::from(std::mem::replace(last, patient) != patient);
            }
        }
        seen.into_iter().map(|(count, _)| count).collect()
    }

    /// The share of a new patient's events that a model of the `known` codes can expect to know. A code that one
    /// patient alone has would have been unknown without them.
    pub fn coverage(&self, known: &[bool]) -> f64 {
        let (uses, patients) = (self.code_uses(), self.code_patients());
        let covered: u64 =
            (0..self.codes).filter(|&code| known[code] && patients[code] > 1).map(|code| uses[code]).sum();
        covered as f64 / self.events.items().len().max(1) as f64
    }
}
