//! Finds an edge's position in a list of edges.

use foldhash::HashMap;

use crate::graph::{Edges, Fan};

/// One small table for each source, since a fan's lookups then share a few cache lines.
pub struct EdgeMap(Vec<HashMap<u32, u32>>);

impl EdgeMap {
    pub fn new(codes: usize, edges: impl Iterator<Item = (usize, (u32, u32))>) -> Self {
        let mut sources = vec![HashMap::default(); codes];
        for (position, (source, target)) in edges {
            sources[source as usize].insert(target, position as u32);
        }
        Self(sources)
    }

    /// Replaces `found` with the position and weight of each listed edge of `fans`.
    #[inline]
    pub fn find(&self, edges: &Edges, fans: &[Fan], found: &mut Vec<(u32, f64)>) {
        found.clear();
        for fan in fans {
            let targets = &self.0[fan.source as usize];
            if !targets.is_empty() {
                found.extend(edges.of(fan).filter_map(|(target, weight)| Some((*targets.get(&target)?, weight))));
            }
        }
    }
}
