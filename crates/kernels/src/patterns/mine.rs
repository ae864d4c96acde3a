//! PrefixSpan. A pattern's occurrences are the positions of their last events.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::sequences::{Sequences, Spot};
use super::{Options, Patterns, Step};
use crate::records::Records;
use crate::{Control, Error, Result, Scope};

struct Node {
    /// Twice the code's number among the frequent ones, and one more if it is simultaneous with the prefix's last.
    slot: usize,
    patients: usize,
    extensions: Vec<Node>,
}

struct Miner<'a> {
    sequences: Sequences,
    codes: Vec<u32>,
    options: Options,
    found: AtomicUsize,
    control: &'a dyn Control,
}

/// `None` if there are more than `max_patterns`.
pub fn mine(records: &Records, options: Options, control: &dyn Control) -> Result<Option<Patterns>> {
    let (control, events) = (&Scope::new(control), records.events.items().len());
    if u32::try_from(events).is_err() {
        return Err(Error::Invalid("patterns are mined in at most 4 billion events; take a sample".into()));
    }
    // The sequences, and the occurrences that are in hand at once.
    control.reserve(events * (size_of::<Spot>() + 4 * size_of::<u32>()))?;
    let supports = records.code_patients();
    let codes: Vec<_> =
        (0..records.codes as u32).filter(|&own| supports[own as usize] >= options.min_support as u64).collect();
    let mut numbers = vec![None; records.codes];
    codes.iter().zip(0..).for_each(|(&code, number)| numbers[code as usize] = Some(number));
    let mut sequences = Sequences::default();
    (0..records.samples())
        .for_each(|sample| sequences.push(records, sample, options.max_gap, |code| numbers[code as usize]));

    let mut occurrences = vec![Vec::new(); codes.len()];
    sequences.codes.iter().zip(0..).for_each(|(&code, event)| occurrences[code as usize].push(event));
    let roots = codes.iter().enumerate().map(|(number, &code)| (2 * number, supports[code as usize] as usize));
    let (roots, found) = (roots.collect(), AtomicUsize::new(0));
    let miner = Miner { sequences, codes, options, found, control };
    let mut steps = Vec::new();
    miner.flatten(miner.grow(roots, occurrences, 1)?, None, &mut steps);
    Ok((!miner.has_too_many()).then_some(Patterns { steps, max_gap: options.max_gap }))
}

impl Miner<'_> {
    fn has_too_many(&self) -> bool {
        self.found.load(Ordering::Relaxed) > self.options.max_patterns
    }

    /// Each of `frequent` is the slot and the patients of a pattern of `length` codes.
    fn grow(&self, frequent: Vec<(usize, usize)>, occurrences: Vec<Vec<u32>>, length: usize) -> Result<Vec<Node>> {
        self.found.fetch_add(frequent.len(), Ordering::Relaxed);
        let node = |((slot, patients), ends): (_, Vec<u32>)| {
            let goes_on = length < self.options.max_length && !self.has_too_many();
            Ok(Node { slot, patients, extensions: if goes_on { self.extend(&ends, length + 1)? } else { Vec::new() } })
        };
        frequent.into_par_iter().zip(occurrences).map(node).collect()
    }

    fn extend(&self, ends: &[u32], length: usize) -> Result<Vec<Node>> {
        self.control.checkpoint()?;
        let codes = &self.sequences.codes;
        // Each slot's patients, and the last of them. Later, the slot's place among the frequent.
        let mut slots = vec![(0u32, u32::MAX); 2 * self.codes.len()];
        self.for_each_range(ends, |events, together, patient| {
            for &code in &codes[events] {
                let (patients, last) = &mut slots[2 * code as usize + together];
                *patients += u32::from(std::mem::replace(last, patient) != patient);
            }
        });
        let mut frequent = Vec::new();
        for (slot, (patients, place)) in slots.iter_mut().enumerate() {
            *place = if *patients as usize >= self.options.min_support { frequent.len() as u32 } else { u32::MAX };
            frequent.extend((*place != u32::MAX).then_some((slot, *patients as usize)));
        }
        let is_last = length == self.options.max_length;
        let mut occurrences: Vec<_> =
            frequent.iter().map(|&(_, patients)| Vec::with_capacity(if is_last { 0 } else { 2 * patients })).collect();
        if !is_last && !frequent.is_empty() {
            self.for_each_range(ends, |events, together, _| {
                for (event, &code) in (events.start as u32..).zip(&codes[events]) {
                    if let Some(own) = occurrences.get_mut(slots[2 * code as usize + together].1 as usize) {
                        own.push(event);
                    }
                }
            });
        }
        self.grow(frequent, occurrences, length)
    }

    /// Visits each event that can extend an occurrence, once as a companion (1) and once as a follower (0).
    #[inline]
    fn for_each_range(&self, ends: &[u32], mut visit: impl FnMut(Range<usize>, usize, u32)) {
        let mut covered = 0;
        for &end in ends {
            let spot = self.sequences.spots[end as usize];
            visit(self.sequences.companions(end as usize), 1, spot.patient);
            let Range { start, end } = spot.followers();
            visit(start.max(covered)..end, 0, spot.patient);
            covered = end;
        }
    }

    fn flatten(&self, nodes: Vec<Node>, prefix: Option<u32>, steps: &mut Vec<(Step, usize)>) {
        for Node { slot, patients, extensions } in nodes {
            steps.push((Step { prefix, together: slot % 2 == 1, code: self.codes[slot / 2] }, patients));
            self.flatten(extensions, Some(steps.len() as u32 - 1), steps);
        }
    }
}
