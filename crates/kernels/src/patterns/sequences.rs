//! Histories laid end to end, so that what may follow an event is a range of positions.

use std::ops::Range;

use crate::records::Records;

/// No code repeats at one time.
#[derive(Default)]
pub struct Sequences {
    pub codes: Vec<u32>,
    pub spots: Vec<Spot>,
}

#[derive(Clone, Copy)]
pub struct Spot {
    /// The first event of a later time, and the first that is too late to be a pattern's next set.
    later: u32,
    too_late: u32,
    pub patient: u32,
}

impl Spot {
    #[inline]
    pub fn followers(self) -> Range<usize> {
        self.later as usize..self.too_late as usize
    }
}

impl Sequences {
    /// `number` gives the codes that are wanted, in their order.
    pub fn push(&mut self, records: &Records, sample: usize, max_gap: f64, number: impl Fn(u32) -> Option<u32>) {
        let (max_gap, mut visits) = (records.ticks(max_gap), Vec::new());
        for visit in records.events[sample].chunk_by(|a, b| a.time == b.time) {
            let start = self.codes.len();
            self.codes.extend(visit.chunk_by(|a, b| a.code == b.code).filter_map(|same| number(same[0].code)));
            visits.push((visit[0].time, start as u32..self.codes.len() as u32));
        }
        let mut last = 0;
        for (at, (time, events)) in visits.iter().enumerate() {
            last = last.max(at);
            while visits.get(last + 1).is_some_and(|(next, _)| records.axis.within(*time, *next, max_gap)) {
                last += 1;
            }
            let spot = Spot { later: events.end, too_late: visits[last].1.end, patient: records.patients[sample] };
            self.spots.resize(events.end as usize, spot);
        }
    }

    /// The events at the same time that come after this one.
    #[inline]
    pub fn companions(&self, event: usize) -> Range<usize> {
        event + 1..self.spots[event].later as usize
    }
}
