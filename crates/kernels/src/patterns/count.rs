//! Counts the ways in which known patterns occur in a history.

use foldhash::HashMap;

use super::Patterns;
use super::sequences::Sequences;
use crate::records::Records;

/// For the empty pattern and then each other, its extensions by [`slot`].
pub struct Tree {
    extensions: Vec<HashMap<u32, u32>>,
    max_gap: f64,
}

fn slot(code: u32, together: bool) -> u32 {
    2 * code + u32::from(together)
}

impl Tree {
    pub fn new(patterns: &Patterns) -> Self {
        let mut extensions = vec![HashMap::default(); patterns.steps.len() + 1];
        for ((step, _), number) in patterns.steps.iter().zip(0..) {
            extensions[step.prefix.map_or(0, |own| own as usize + 1)].insert(slot(step.code, step.together), number);
        }
        Self { extensions, max_gap: patterns.max_gap }
    }
}

/// An event at which a pattern ends, and the number of ways to reach it.
#[derive(Clone, Copy)]
struct End {
    pattern: u32,
    event: u32,
    ways: f64,
}

/// One thread's working memory.
pub struct Counter<'a> {
    tree: &'a Tree,
    records: &'a Records,
    sequence: Sequences,
    /// Of the patterns that are being extended, the longest last.
    ends: Vec<End>,
    totals: Vec<f64>,
    counts: Vec<(u32, f64)>,
}

impl<'a> Counter<'a> {
    pub fn new(tree: &'a Tree, records: &'a Records) -> Self {
        let (sequence, ends, counts) = Default::default();
        Self { tree, records, sequence, ends, totals: vec![0.0; tree.extensions.len()], counts }
    }

    /// Each pattern that the sample has, in order, and the number of ways in which it occurs.
    pub fn count(&mut self, sample: usize) -> &[(u32, f64)] {
        let (roots, sequence) = (&self.tree.extensions[0], &mut self.sequence);
        sequence.codes.clear();
        sequence.spots.clear();
        sequence.push(self.records, sample, self.tree.max_gap, |code| {
            roots.contains_key(&slot(code, false)).then_some(code)
        });
        self.counts.clear();
        (0..self.sequence.codes.len()).for_each(|event| self.reach(roots, event, false, 1.0));
        self.descend(0);
        self.counts.sort_unstable_by_key(|&(pattern, _)| pattern);
        self.counts.iter_mut().for_each(|(pattern, ways)| *ways = std::mem::take(&mut self.totals[*pattern as usize]));
        &self.counts
    }

    #[inline]
    fn reach(&mut self, extensions: &HashMap<u32, u32>, event: usize, together: bool, ways: f64) {
        let Some(&pattern) = extensions.get(&slot(self.sequence.codes[event], together)) else { return };
        if self.totals[pattern as usize] == 0.0 {
            self.counts.push((pattern, 0.0));
        }
        self.totals[pattern as usize] += ways.max(1.0);
        if !self.tree.extensions[pattern as usize + 1].is_empty() {
            self.ends.push(End { pattern, event: event as u32, ways });
        }
    }

    /// Extends the patterns whose ends are those from `first` on.
    fn descend(&mut self, first: usize) {
        self.ends[first..].sort_unstable_by_key(|end| (end.pattern, end.event));
        let (mut start, stop) = (first, self.ends.len());
        while start < stop {
            let pattern = self.ends[start].pattern;
            let next = start + self.ends[start..stop].iter().take_while(|end| end.pattern == pattern).count();
            self.extend(&self.tree.extensions[pattern as usize + 1], start, next);
            self.descend(stop);
            start = next;
        }
        self.ends.truncate(first);
    }

    fn extend(&mut self, extensions: &HashMap<u32, u32>, start: usize, stop: usize) {
        let followers = |own: &Self, end: usize| own.sequence.spots[own.ends[end].event as usize].followers();
        // `ways` sums the ends from `oldest` to `end`, which are those that the next event may follow.
        let (mut oldest, mut ways) = (start, 0.0);
        for end in start..stop {
            let End { event, ways: own_ways, .. } = self.ends[end];
            self.sequence.companions(event as usize).for_each(|event| self.reach(extensions, event, true, own_ways));
            ways += own_ways;
            let mut events = followers(self, end);
            if end + 1 < stop {
                events.end = events.end.min(followers(self, end + 1).start);
            }
            for event in events {
                while followers(self, oldest).end <= event {
                    (ways, oldest) = (ways - self.ends[oldest].ways, oldest + 1);
                }
                self.reach(extensions, event, false, ways);
            }
        }
    }
}
