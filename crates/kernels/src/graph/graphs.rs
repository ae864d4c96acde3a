//! The graphs of many samples, which are either stored or built from events when they are read.

use std::ops::Range;

use super::decay::Decay;
use super::edges::{Edge, Edges, Fan};
use super::event::Event;
use super::gaps::{self, Gaps};
use super::sweep;
use crate::{Control, Result, Rows, in_waves};

/// One graph for each sample.
pub enum Graphs {
    /// Each sample's events, in time order. Graphs are larger than their events, so they are built again on each
    /// reading.
    Histories(Rows<Event>, Decay),
    /// Each sample's distinct edges, in order of source and then target.
    Stored(Rows<Edge>),
}

impl Graphs {
    /// Makes graphs from histories. Each sample's events may be in any order.
    pub fn of_events(mut histories: Rows<Event>, decay: Decay) -> Self {
        // The order within one time changes nothing: simultaneous events add the same sums to cells of their own.
        histories.for_each_row(|events| events.sort_unstable_by_key(|event| event.time));
        Self::Histories(histories, decay)
    }

    /// Makes graphs from their edges. Each sample's edges may be in any order, and those with the same ends add up.
    pub fn of_edges(mut edges: Rows<Edge>) -> Self {
        edges.for_each_row(|row| row.sort_unstable_by_key(|edge| (edge.source, edge.target, edge.weight.to_bits())));
        edges.merge_neighbours(|kept, edge| {
            let same_ends = (kept.source, kept.target) == (edge.source, edge.target);
            kept.weight += if same_ends { edge.weight } else { 0.0 };
            same_ends
        });
        Self::Stored(edges)
    }

    /// Replaces each code by its entry in `parents`, and adds up the edges that then coincide.
    pub fn rolled_up(&self, parents: &[u32], control: &dyn Control) -> Result<Self> {
        let mut parent_edges = Rows::default();
        let roll_up_chunk = |samples: &Range<usize>| {
            let edges = &self.edges(samples.clone())?;
            let roll_up_fan = |fan: &Fan| {
                let source = parents[fan.source as usize];
                edges
                    .targets_and_weights(fan)
                    .map(move |(target, weight)| Edge { source, target: parents[target as usize], weight })
                    .collect::<Vec<_>>()
            };
            Ok(Self::of_edges(edges.by_sample(samples.clone()).map(|fans| fans.iter().flat_map(roll_up_fan)).collect()))
        };
        in_waves(&self.chunks(), control, roll_up_chunk, |wave| {
            for part in wave {
                if let Self::Stored(rows) = part {
                    control.reserve(size_of_val(rows.items()))?;
                    parent_edges.append(&rows);
                }
            }
            Ok(())
        })?;
        Ok(Self::Stored(parent_edges))
    }

    /// The gap statistics of each of `edges`, which must be those of `samples`. Stored graphs have no events, so they
    /// give an empty list.
    pub fn gaps(&self, samples: Range<usize>, edges: &Edges) -> Vec<Gaps> {
        let mut edge_gaps = Vec::new();
        if let Self::Histories(events, decay) = self {
            for (sample, fans) in samples.clone().zip(edges.by_sample(samples)) {
                gaps::append(&events[sample], decay, edges, fans, &mut edge_gaps);
            }
        }
        edge_gaps
    }

    pub fn samples(&self) -> usize {
        match self {
            Self::Histories(events, _) => events.len(),
            Self::Stored(edges) => edges.len(),
        }
    }

    /// Ranges of samples whose edges fit a processor's cache, for records of the usual density.
    pub fn chunks(&self) -> Vec<Range<usize>> {
        match self {
            Self::Histories(events, _) => events.chunks(4096),
            Self::Stored(edges) => edges.chunks(32_768),
        }
    }

    /// Builds or copies the edges of `samples`. It fails if a history's graph has more edges than
    /// [`MAX_EDGES_PER_SAMPLE`](super::MAX_EDGES_PER_SAMPLE).
    pub fn edges(&self, samples: Range<usize>) -> Result<Edges> {
        let mut out = Edges::default();
        match self {
            Self::Histories(events, decay) => sweep::append_graphs(events, samples, decay, &mut out)?,
            Self::Stored(stored) => {
                for sample in samples {
                    for same_source in stored[sample].chunk_by(|a, b| a.source == b.source) {
                        let edges = out.targets.len()..out.targets.len() + same_source.len();
                        out.fans.push(Fan { sample: sample as u32, source: same_source[0].source, edges });
                        out.targets.extend(same_source.iter().map(|edge| edge.target));
                        out.weights.extend(same_source.iter().map(|edge| edge.weight));
                    }
                }
            }
        }
        Ok(out)
    }
}
