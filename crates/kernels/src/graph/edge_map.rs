//! A map from edges to values, such as a model's weights or a matrix's columns, for looking up whole graphs.

use foldhash::HashMap;

use super::edges::{Edge, Edges, Fan};

/// A value for each of some edges.
///
/// There is one small hash table for each source code, so the lookups of one [`Fan`] share a few cache lines.
pub struct EdgeMap<T>(Vec<HashMap<u32, T>>);

impl<T: Copy> EdgeMap<T> {
    /// Each of `edges` is a value with its source and target. Every source must be below `codes`.
    pub fn new(codes: usize, edges: impl Iterator<Item = (T, (u32, u32))>) -> Self {
        let mut by_source = vec![HashMap::default(); codes];
        for (value, (source, target)) in edges {
            by_source[source as usize].insert(target, value);
        }
        Self(by_source)
    }

    /// Visits each edge of `fans` that is in the map, with its value.
    #[inline]
    pub fn for_each(&self, edges: &Edges, fans: &[Fan], mut visit: impl FnMut(T, Edge)) {
        for fan in fans {
            let by_target = &self.0[fan.source as usize];
            if !by_target.is_empty() {
                for (target, weight) in edges.targets_and_weights(fan) {
                    if let Some(&value) = by_target.get(&target) {
                        visit(value, Edge { source: fan.source, target, weight });
                    }
                }
            }
        }
    }

    /// Replaces the contents of `matches` with the value and weight of each edge of `fans` that is in the map.
    #[inline]
    pub fn look_up_all(&self, edges: &Edges, fans: &[Fan], matches: &mut Vec<(T, f64)>) {
        matches.clear();
        self.for_each(edges, fans, |value, edge| matches.push((value, edge.weight)));
    }
}
