//! Frequent sequential patterns, by PrefixSpan. A pattern is a series of sets of simultaneous codes.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use rayon::prelude::*;

use crate::graph::Event;
use crate::records::Records;
use crate::time::whole_if_close;
use crate::{Control, Error, Result, Rows};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// In patients.
    pub min_support: usize,
    /// In codes.
    pub max_length: usize,
    /// Between one set and the next, in the records' units.
    pub max_gap: f64,
    pub max_patterns: usize,
}

/// A code added to a shorter pattern: at the same time as its last set, or later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub prefix: Option<u32>,
    pub together: bool,
    pub code: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patterns {
    /// Each pattern's last step, and its patients. A prefix comes before its extensions.
    pub steps: Vec<(Step, usize)>,
    pub max_gap: f64,
}

/// The event at which a pattern ends, and the number of ways to reach it.
#[derive(Clone, Copy)]
struct End {
    sample: u32,
    event: u32,
    ways: f64,
}

/// Histories in which no code repeats at one time.
struct Sequences<'a> {
    records: &'a Records,
    events: Rows<Event>,
    max_gap: f64,
}

impl<'a> Sequences<'a> {
    fn new(records: &'a Records, max_gap: f64) -> Self {
        let mut events = records.events.clone();
        events.merge_neighbours(|kept, next| (kept.time, kept.code) == (next.time, next.code));
        Self { records, events, max_gap: records.ticks(max_gap) }
    }

    /// Visits each way to extend a pattern that has these `ends` in `sample`. The empty pattern has none.
    #[inline]
    fn extend(&self, sample: u32, ends: &[End], mut visit: impl FnMut(bool, u32, End)) {
        let events = &self.events[sample as usize];
        let mut reach = |together, event: usize, ways| {
            visit(together, events[event].code, End { sample, event: event as u32, ways })
        };
        let Some(first) = ends.first() else { return (0..events.len()).for_each(|event| reach(false, event, 1.0)) };
        let time = |end: &End| events[end.event as usize].time;
        for end in ends {
            let later = end.event as usize + 1..events.len();
            later.take_while(|&event| events[event].time == time(end)).for_each(|event| reach(true, event, end.ways));
        }
        let (mut oldest, mut next, mut ways, mut event) = (0, 0, 0.0, first.event as usize + 1);
        while let Some(&Event { time: now, .. }) = events.get(event) {
            while ends.get(next).is_some_and(|end| time(end) < now) {
                (ways, next) = (ways + ends[next].ways, next + 1);
            }
            while oldest < next && !self.records.axis.within(time(&ends[oldest]), now, self.max_gap) {
                (ways, oldest) = (ways - ends[oldest].ways, oldest + 1);
            }
            if oldest < next {
                reach(false, event, ways);
            } else if let Some(upcoming) = ends.get(next) {
                (event, ways) = (event.max(upcoming.event as usize), 0.0);
            } else {
                break;
            }
            event += 1;
        }
    }
}

struct Node {
    together: bool,
    code: u32,
    patients: usize,
    extensions: Vec<Node>,
}

struct Miner<'a> {
    sequences: Sequences<'a>,
    options: Options,
    found: AtomicUsize,
    control: &'a dyn Control,
}

/// `None` if there are more than `max_patterns`.
pub fn mine(records: &Records, options: Options, control: &dyn Control) -> Result<Option<Patterns>> {
    let miner =
        Miner { sequences: Sequences::new(records, options.max_gap), options, found: AtomicUsize::new(0), control };
    let roots =
        miner.extensions(&(0..records.samples() as u32).map(|sample| (sample, &[][..])).collect::<Vec<_>>(), 1)?;
    let mut steps = Vec::new();
    flatten(roots, None, &mut steps);
    Ok((!miner.has_too_many()).then_some(Patterns { steps, max_gap: options.max_gap }))
}

/// `min_support` is a share of the patients if it is under 1, and otherwise a number of them.
pub fn mine_or_advise(
    records: &Records,
    min_support: f64,
    options: Options,
    control: &dyn Control,
) -> Result<Patterns> {
    let patients =
        if min_support < 1.0 { whole_if_close(min_support * records.patient_count() as f64) } else { min_support };
    match mine(records, Options { min_support: (patients.ceil() as usize).max(1), ..options }, control)? {
        Some(found) if !found.steps.is_empty() => Ok(found),
        Some(_) => Err(Error::Invalid(format!("no code is in {} patients; lower min_support", patients.ceil()))),
        None => Err(Error::Invalid(format!(
            "there are more than {} patterns; raise min_support, lower max_length or max_gap, or raise max_patterns",
            options.max_patterns
        ))),
    }
}

impl Miner<'_> {
    fn has_too_many(&self) -> bool {
        self.found.load(Ordering::Relaxed) > self.options.max_patterns
    }

    /// The frequent patterns of `length` codes that extend one with these ends.
    fn extensions(&self, ends: &[(u32, &[End])], length: usize) -> Result<Vec<Node>> {
        self.control.checkpoint()?;
        if self.has_too_many() {
            return Ok(Vec::new());
        }
        let (records, slot) = (self.sequences.records, |together, code| 2 * code as usize + usize::from(together));
        let mut supports = vec![(0, u32::MAX); 2 * records.codes];
        for &(sample, own) in ends {
            let patient = records.patients[sample as usize];
            self.sequences.extend(sample, own, |together, code, _| {
                let (patients, last) = &mut supports[slot(together, code)];
                *patients += usize::from(std::mem::replace(last, patient) != patient);
            });
        }
        let frequent: Vec<_> = (0..supports.len()).filter(|&at| supports[at].0 >= self.options.min_support).collect();
        self.found.fetch_add(frequent.len(), Ordering::Relaxed);
        let mut projections = vec![Vec::new(); frequent.len()];
        if length < self.options.max_length && !frequent.is_empty() {
            let mut positions = vec![None; supports.len()];
            frequent.iter().enumerate().for_each(|(position, &at)| positions[at] = Some(position));
            for &(sample, own) in ends {
                self.sequences.extend(sample, own, |together, code, end| {
                    if let Some(position) = positions[slot(together, code)] {
                        projections[position].push(end);
                    }
                });
            }
        }
        let grow = |(at, ends): (usize, Vec<End>)| {
            let by_sample: Vec<_> =
                ends.chunk_by(|a, b| a.sample == b.sample).map(|own| (own[0].sample, own)).collect();
            let extensions = if ends.is_empty() { Vec::new() } else { self.extensions(&by_sample, length + 1)? };
            Ok(Node { together: at % 2 == 1, code: (at / 2) as u32, patients: supports[at].0, extensions })
        };
        frequent.into_par_iter().zip(projections).map(grow).collect()
    }
}

fn flatten(nodes: Vec<Node>, prefix: Option<u32>, steps: &mut Vec<(Step, usize)>) {
    for Node { together, code, patients, extensions } in nodes {
        steps.push((Step { prefix, together, code }, patients));
        flatten(extensions, Some(steps.len() as u32 - 1), steps);
    }
}

pub struct Counter<'a> {
    sequences: Sequences<'a>,
    numbers: HashMap<Step, u32>,
    is_prefix: Vec<bool>,
}

impl<'a> Counter<'a> {
    pub fn new(patterns: &Patterns, records: &'a Records) -> Self {
        let mut is_prefix = vec![false; patterns.steps.len()];
        patterns.steps.iter().filter_map(|(step, _)| step.prefix).for_each(|prefix| is_prefix[prefix as usize] = true);
        let numbers = patterns.steps.iter().map(|&(step, _)| step).zip(0..).collect();
        Self { sequences: Sequences::new(records, patterns.max_gap), numbers, is_prefix }
    }

    /// Each pattern that the sample has, in order, and the number of ways in which it occurs.
    pub fn count(&self, sample: usize) -> Vec<(u32, f64)> {
        let mut counts = Vec::new();
        self.descend(sample as u32, None, &[], &mut counts);
        counts
    }

    fn descend(&self, sample: u32, prefix: Option<u32>, ends: &[End], counts: &mut Vec<(u32, f64)>) {
        let mut found = Vec::new();
        self.sequences.extend(sample, ends, |together, code, end| {
            found.extend(self.numbers.get(&Step { prefix, together, code }).map(|&pattern| (pattern, end)));
        });
        found.sort_unstable_by_key(|&(pattern, end)| (pattern, end.event));
        for own in found.chunk_by(|a, b| a.0 == b.0) {
            let pattern = own[0].0;
            counts.push((pattern, own.iter().map(|(_, end)| end.ways).sum()));
            if self.is_prefix[pattern as usize] {
                self.descend(sample, Some(pattern), &own.iter().map(|&(_, end)| end).collect::<Vec<_>>(), counts);
            }
        }
    }
}
