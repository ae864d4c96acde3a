//! Mines frequent sequential patterns by PrefixSpan.
//!
//! Patterns grow depth first, one code at a time. A pattern's occurrences are kept as the positions of their last
//! events, and only the events that can follow those are scanned for its frequent extensions.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::pattern::{Patterns, Step};
use super::sequences::{EventContext, Sequences};
use crate::records::Records;
use crate::time::whole_if_close;
use crate::{Control, Error, Result, Scope};

/// The limits on which patterns are mined.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A pattern must occur in at least this many patients.
    pub min_support: usize,
    /// The most codes that a pattern may have.
    pub max_length: usize,
    /// The longest time between one set of codes and the next, in the records' units.
    pub max_gap: f64,
    /// Mining gives up if there are more patterns than this.
    pub max_patterns: usize,
}

/// A frequent way to add one code to a pattern.
#[derive(Clone, Copy)]
struct Extension {
    /// Twice the code's rank among the frequent codes, plus one if it joins the pattern's last set.
    key: usize,
    /// The number of patients who have the extended pattern.
    support: usize,
}

/// A pattern in the tree of results.
struct Node {
    extension: Extension,
    children: Vec<Node>,
}

/// The state of one search, which all its threads share.
struct Miner<'a> {
    /// The histories, with only the frequent codes, each replaced by its rank.
    sequences: Sequences,
    /// The frequent codes, by rank.
    codes: Vec<u32>,
    options: Options,
    /// The number of patterns that all threads have found so far.
    pattern_count: AtomicUsize,
    control: &'a dyn Control,
}

/// Finds every pattern that `options` allow, or returns `None` if there are more than `max_patterns`.
pub fn mine(records: &Records, options: Options, control: &dyn Control) -> Result<Option<Patterns>> {
    let control = &Scope::new(control);
    let events = records.events.items().len();
    if u32::try_from(events).is_err() {
        return Err(Error::Invalid("patterns are mined in at most 4 billion events; take a sample".into()));
    }
    // This covers the sequences, and the lists of occurrences that exist at one time.
    control.reserve(events * (size_of::<EventContext>() + 4 * size_of::<u32>()))?;
    let supports = records.code_patients();
    let codes: Vec<_> =
        (0..records.codes as u32).filter(|&code| supports[code as usize] >= options.min_support as u64).collect();
    let mut rank_of_code = vec![None; records.codes];
    codes.iter().zip(0..).for_each(|(&code, rank)| rank_of_code[code as usize] = Some(rank));
    let mut sequences = Sequences::default();
    (0..records.samples())
        .for_each(|sample| sequences.push(records, sample, options.max_gap, |code| rank_of_code[code as usize]));

    let mut occurrences = vec![Vec::new(); codes.len()];
    sequences.codes.iter().zip(0..).for_each(|(&code, event)| occurrences[code as usize].push(event));
    let roots = codes
        .iter()
        .enumerate()
        .map(|(rank, &code)| Extension { key: 2 * rank, support: supports[code as usize] as usize })
        .collect();
    let miner = Miner { sequences, codes, options, pattern_count: AtomicUsize::new(0), control };
    let mut steps = Vec::new();
    miner.flatten(miner.grow(roots, occurrences, 1)?, None, &mut steps);
    Ok((!miner.has_too_many()).then_some(Patterns { steps, max_gap: options.max_gap }))
}

/// Mines patterns, or fails with advice on the options if there are none or too many.
///
/// `min_support` overrides that of `options`. It is a share of the patients if it is under 1, and otherwise a number of
/// them.
pub fn mine_or_fail(records: &Records, min_support: f64, options: Options, control: &dyn Control) -> Result<Patterns> {
    let patients =
        if min_support < 1.0 { whole_if_close(min_support * records.patient_count() as f64) } else { min_support };
    match mine(records, Options { min_support: (patients.ceil() as usize).max(1), ..options }, control)? {
        Some(patterns) if !patterns.steps.is_empty() => Ok(patterns),
        Some(_) => Err(Error::Invalid(format!("no code is in {} patients; lower min_support", patients.ceil()))),
        None => Err(Error::Invalid(format!(
            "there are more than {} patterns; raise min_support, lower max_length or max_gap, or raise max_patterns",
            options.max_patterns
        ))),
    }
}

impl Miner<'_> {
    fn has_too_many(&self) -> bool {
        self.pattern_count.load(Ordering::Relaxed) > self.options.max_patterns
    }

    /// Grows a subtree from each of `frequent`, which make patterns of `length` codes with the given `occurrences`.
    fn grow(&self, frequent: Vec<Extension>, occurrences: Vec<Vec<u32>>, length: usize) -> Result<Vec<Node>> {
        self.pattern_count.fetch_add(frequent.len(), Ordering::Relaxed);
        let subtree = |(extension, ends): (Extension, Vec<u32>)| {
            let should_extend = length < self.options.max_length && !self.has_too_many();
            let children = if should_extend { self.extend(&ends, length + 1)? } else { Vec::new() };
            Ok(Node { extension, children })
        };
        frequent.into_par_iter().zip(occurrences).map(subtree).collect()
    }

    /// Grows the frequent extensions, to `length` codes, of the pattern whose occurrences end at `ends`.
    fn extend(&self, ends: &[u32], length: usize) -> Result<Vec<Node>> {
        self.control.checkpoint()?;
        let codes = &self.sequences.codes;
        // For each key, this holds its support and the last patient counted.
        let mut by_key = vec![(0u32, u32::MAX); 2 * self.codes.len()];
        self.for_each_range(ends, |events, together, patient| {
            for &code in &codes[events] {
                let (support, last_patient) = &mut by_key[2 * code as usize + together];
                *support += u32::from(std::mem::replace(last_patient, patient) != patient);
            }
        });
        // From here on, the second number is the key's position in `frequent`, or `u32::MAX` if it is not there.
        let mut frequent = Vec::new();
        for (key, (support, position)) in by_key.iter_mut().enumerate() {
            let support = *support as usize;
            if support >= self.options.min_support {
                *position = frequent.len() as u32;
                frequent.push(Extension { key, support });
            } else {
                *position = u32::MAX;
            }
        }
        // Patterns of the greatest length are never extended, so their occurrences are not needed.
        let is_longest = length == self.options.max_length;
        let new_list = |extension: &Extension| Vec::with_capacity(if is_longest { 0 } else { 2 * extension.support });
        let mut occurrences: Vec<_> = frequent.iter().map(new_list).collect();
        if !is_longest && !frequent.is_empty() {
            self.for_each_range(ends, |events, together, _| {
                for (event, &code) in (events.start as u32..).zip(&codes[events]) {
                    let (_, position) = by_key[2 * code as usize + together];
                    if let Some(extension_ends) = occurrences.get_mut(position as usize) {
                        extension_ends.push(event);
                    }
                }
            });
        }
        self.grow(frequent, occurrences, length)
    }

    /// Visits the ranges of events that can extend the occurrences at `ends`. `visit` gets a range, then 1 if its
    /// events would join the pattern's last set or 0 if they would follow it, and then the patient.
    #[inline]
    fn for_each_range(&self, ends: &[u32], mut visit: impl FnMut(Range<usize>, usize, u32)) {
        // The followers of successive ends overlap, and those before `covered` have been visited already.
        let mut covered = 0;
        for &end in ends {
            let context = self.sequences.contexts[end as usize];
            visit(self.sequences.simultaneous_after(end as usize), 1, context.patient);
            let Range { start, end } = context.followers();
            visit(start.max(covered)..end, 0, context.patient);
            covered = end;
        }
    }

    /// Appends the patterns of a subtree to `steps`, each before its extensions.
    fn flatten(&self, nodes: Vec<Node>, prefix: Option<u32>, steps: &mut Vec<(Step, usize)>) {
        for Node { extension: Extension { key, support }, children } in nodes {
            steps.push((Step { prefix, together: key % 2 == 1, code: self.codes[key / 2] }, support));
            self.flatten(children, Some(steps.len() as u32 - 1), steps);
        }
    }
}
