//! Looks up a value for each edge of a graph.

use foldhash::HashMap;

use super::{Edge, Edges, Fan};

/// One small table for each source, since a fan's lookups then share a few cache lines.
pub struct EdgeMap<T>(Vec<HashMap<u32, T>>);

impl<T: Copy> EdgeMap<T> {
    /// Sources are below `codes`.
    pub fn new(codes: usize, edges: impl Iterator<Item = (T, (u32, u32))>) -> Self {
        let mut sources = vec![HashMap::default(); codes];
        for (value, (source, target)) in edges {
            sources[source as usize].insert(target, value);
        }
        Self(sources)
    }

    /// Visits each listed edge of `fans`.
    #[inline]
    pub fn for_each(&self, edges: &Edges, fans: &[Fan], mut visit: impl FnMut(T, Edge)) {
        for fan in fans {
            let targets = &self.0[fan.source as usize];
            if !targets.is_empty() {
                for (target, weight) in edges.of(fan) {
                    if let Some(&value) = targets.get(&target) {
                        visit(value, Edge { source: fan.source, target, weight });
                    }
                }
            }
        }
    }

    /// Replaces `found` with the value and weight of each listed edge of `fans`.
    #[inline]
    pub fn find(&self, edges: &Edges, fans: &[Fan], found: &mut Vec<(T, f64)>) {
        found.clear();
        self.for_each(edges, fans, |value, edge| found.push((value, edge.weight)));
    }
}
