//! Counts the ways in which known patterns occur in a history.
//!
//! Occurrences are never listed. A depth-first walk of the patterns' prefix tree keeps, for each event at which a
//! pattern can end, the number of ways to get there. An extension's numbers are sums of those over a sliding window.

use foldhash::HashMap;

use super::pattern::Patterns;
use super::sequences::Sequences;
use crate::records::Records;

/// The prefix tree (trie) of a set of patterns.
pub struct Tree {
    /// Maps from an [`extension_key`] to the longer pattern. Entry 0 extends the empty pattern, and entry `p + 1`
    /// extends pattern `p`.
    extensions: Vec<HashMap<u32, u32>>,
    max_gap: f64,
}

/// Packs a code, and whether it joins the pattern's last set, into one number.
fn extension_key(code: u32, together: bool) -> u32 {
    2 * code + u32::from(together)
}

impl Tree {
    pub fn new(patterns: &Patterns) -> Self {
        let mut extensions = vec![HashMap::default(); patterns.steps.len() + 1];
        for ((step, _), pattern) in patterns.steps.iter().zip(0..) {
            let parent = step.prefix.map_or(0, |prefix| prefix as usize + 1);
            extensions[parent].insert(extension_key(step.code, step.together), pattern);
        }
        Self { extensions, max_gap: patterns.max_gap }
    }
}

/// An event at which a pattern ends, and the number of ways to reach it.
#[derive(Clone, Copy)]
struct MatchEnd {
    pattern: u32,
    event: u32,
    ways: f64,
}

/// Counts patterns in one sample at a time. Each thread has its own, and its working memory is reused.
pub struct Counter<'a> {
    tree: &'a Tree,
    records: &'a Records,
    /// The current sample's history.
    sequence: Sequences,
    /// A stack of the ends of the patterns that are being extended, with the longest patterns last.
    ends: Vec<MatchEnd>,
    /// Each pattern's occurrences so far. All are zero between samples.
    totals: Vec<f64>,
    /// The patterns met in the current sample. Their totals are filled in at the end.
    counts: Vec<(u32, f64)>,
}

impl<'a> Counter<'a> {
    pub fn new(tree: &'a Tree, records: &'a Records) -> Self {
        Self {
            tree,
            records,
            sequence: Sequences::default(),
            ends: Vec::new(),
            totals: vec![0.0; tree.extensions.len()],
            counts: Vec::new(),
        }
    }

    /// Returns each pattern that the sample has, in order, with the number of ways in which it occurs.
    pub fn count(&mut self, sample: usize) -> &[(u32, f64)] {
        let roots = &self.tree.extensions[0];
        let sequence = &mut self.sequence;
        sequence.codes.clear();
        sequence.contexts.clear();
        sequence.push(self.records, sample, self.tree.max_gap, |code| {
            roots.contains_key(&extension_key(code, false)).then_some(code)
        });
        self.counts.clear();
        (0..self.sequence.codes.len()).for_each(|event| self.record_match(roots, event, false, 1.0));
        self.extend_all(0);
        self.counts.sort_unstable_by_key(|&(pattern, _)| pattern);
        self.counts.iter_mut().for_each(|(pattern, ways)| *ways = std::mem::take(&mut self.totals[*pattern as usize]));
        &self.counts
    }

    /// If `event` completes one of `extensions`, this adds `ways` occurrences of that pattern, and keeps the end for
    /// extending it further.
    #[inline]
    fn record_match(&mut self, extensions: &HashMap<u32, u32>, event: usize, together: bool, ways: f64) {
        let Some(&pattern) = extensions.get(&extension_key(self.sequence.codes[event], together)) else { return };
        if self.totals[pattern as usize] == 0.0 {
            self.counts.push((pattern, 0.0));
        }
        self.totals[pattern as usize] += ways.max(1.0);
        if !self.tree.extensions[pattern as usize + 1].is_empty() {
            self.ends.push(MatchEnd { pattern, event: event as u32, ways });
        }
    }

    /// Extends, recursively, every pattern that has ends in `ends[first..]`, and then pops those ends.
    fn extend_all(&mut self, first: usize) {
        self.ends[first..].sort_unstable_by_key(|end| (end.pattern, end.event));
        let stop = self.ends.len();
        let mut start = first;
        while start < stop {
            let pattern = self.ends[start].pattern;
            let next = start + self.ends[start..stop].iter().take_while(|end| end.pattern == pattern).count();
            self.extend(&self.tree.extensions[pattern as usize + 1], start, next);
            self.extend_all(stop);
            start = next;
        }
        self.ends.truncate(first);
    }

    /// Finds the `extensions` of the one pattern whose ends are `ends[start..stop]`.
    fn extend(&mut self, extensions: &HashMap<u32, u32>, start: usize, stop: usize) {
        let followers =
            |counter: &Self, end: usize| counter.sequence.contexts[counter.ends[end].event as usize].followers();
        // `ways` sums the ends from `oldest` to `end`, which are those that the next event may follow.
        let mut oldest = start;
        let mut ways = 0.0;
        for end in start..stop {
            let MatchEnd { event, ways: ways_to_end, .. } = self.ends[end];
            self.sequence
                .simultaneous_after(event as usize)
                .for_each(|event| self.record_match(extensions, event, true, ways_to_end));
            ways += ways_to_end;
            let mut events = followers(self, end);
            // Events that can also follow the next end are left for its turn.
            if end + 1 < stop {
                events.end = events.end.min(followers(self, end + 1).start);
            }
            for event in events {
                while followers(self, oldest).end <= event {
                    ways -= self.ends[oldest].ways;
                    oldest += 1;
                }
                self.record_match(extensions, event, false, ways);
            }
        }
    }
}
