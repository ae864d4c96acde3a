//! The form of the histories that mining and counting share. They are laid end to end, so that the events that can
//! extend a pattern are ranges of positions.

use std::ops::Range;

use crate::records::Records;

/// The events of one or more histories, with an entry in each list for each event. A code that repeats at one time is
/// one event.
#[derive(Default)]
pub struct Sequences {
    pub codes: Vec<u32>,
    pub contexts: Vec<EventContext>,
}

/// What may follow an event, and whose event it is.
#[derive(Clone, Copy)]
pub struct EventContext {
    /// The position of the first event at a later time.
    first_later: u32,
    /// The position of the first event that is more than `max_gap` later, or of the end of the history.
    first_too_late: u32,
    pub patient: u32,
}

impl EventContext {
    /// The positions of the events that can begin a pattern's next set after this event.
    #[inline]
    pub fn followers(self) -> Range<usize> {
        self.first_later as usize..self.first_too_late as usize
    }
}

impl Sequences {
    /// Appends a sample's history. `renumber` gives each code a new number, keeping their order, or `None` to leave it
    /// out.
    pub fn push(&mut self, records: &Records, sample: usize, max_gap: f64, renumber: impl Fn(u32) -> Option<u32>) {
        let max_gap = records.ticks(max_gap);
        let mut visits = Vec::new();
        for visit in records.events[sample].chunk_by(|a, b| a.time == b.time) {
            let start = self.codes.len();
            self.codes.extend(visit.chunk_by(|a, b| a.code == b.code).filter_map(|repeats| renumber(repeats[0].code)));
            visits.push((visit[0].time, start as u32..self.codes.len() as u32));
        }
        let mut last_in_reach = 0;
        for (index, (time, events)) in visits.iter().enumerate() {
            last_in_reach = last_in_reach.max(index);
            while visits.get(last_in_reach + 1).is_some_and(|(next, _)| records.axis.within(*time, *next, max_gap)) {
                last_in_reach += 1;
            }
            let context = EventContext {
                first_later: events.end,
                first_too_late: visits[last_in_reach].1.end,
                patient: records.patients[sample],
            };
            self.contexts.resize(events.end as usize, context);
        }
    }

    /// The positions after `event` that have the same time. These events can join a pattern's last set.
    #[inline]
    pub fn simultaneous_after(&self, event: usize) -> Range<usize> {
        event + 1..self.contexts[event].first_later as usize
    }
}
