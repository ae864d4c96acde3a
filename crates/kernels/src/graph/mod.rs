//! Temporal graphs: Equation 1 of the signature paper.

mod edge_map;
mod gaps;
mod sweep;

use std::ops::Range;

use crate::time::Axis;
use crate::{Control, Result, Rows, in_waves};

pub(crate) use edge_map::EdgeMap;
pub use gaps::Gaps;
pub use sweep::MAX_EDGES_PER_SAMPLE;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub struct Event {
    pub time: i64,
    pub code: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Edge {
    pub source: u32,
    pub target: u32,
    pub weight: f64,
}

/// What each direction gets from two simultaneous events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    Split,
    Both,
    None,
}

impl Ties {
    pub fn share(self) -> f64 {
        match self {
            Self::Split => 0.5,
            Self::Both => 1.0,
            Self::None => 0.0,
        }
    }
}

/// A pair of events `gap` apart weighs `exp(-gap / r)`, up to a gap of `delta`.
#[derive(Clone, Copy, Debug)]
pub struct Decay {
    pub axis: Axis,
    pub r: f64,
    pub delta: f64,
    pub ties: Ties,
}

/// One graph for each sample.
pub enum Graphs {
    /// Events in time order. Graphs are larger than their events, so they are made anew on each reading.
    Histories(Rows<Event>, Decay),
    /// Distinct edges in order of source, then target.
    Stored(Rows<Edge>),
}

impl Graphs {
    /// Each sample's events may be in any order.
    pub fn of_events(mut histories: Rows<Event>, decay: Decay) -> Self {
        // The order within one time changes nothing: simultaneous events add the same sums to cells of their own.
        histories.for_each_row(|events| events.sort_unstable_by_key(|event| event.time));
        Self::Histories(histories, decay)
    }

    /// Each sample's edges may be in any order, and those with the same ends add up.
    pub fn of_edges(mut edges: Rows<Edge>) -> Self {
        edges.for_each_row(|own| own.sort_unstable_by_key(|edge| (edge.source, edge.target, edge.weight.to_bits())));
        edges.merge_neighbours(|kept, edge| {
            let same = (kept.source, kept.target) == (edge.source, edge.target);
            kept.weight += if same { edge.weight } else { 0.0 };
            same
        });
        Self::Stored(edges)
    }

    /// The graphs between the codes' parents.
    pub fn rolled_up(&self, parents: &[u32], control: &dyn Control) -> Result<Self> {
        let mut all = Rows::default();
        let make = |samples: &Range<usize>| {
            let edges = &self.edges(samples.clone())?;
            let coarse = |fan: &Fan| {
                let source = parents[fan.source as usize];
                edges
                    .of(fan)
                    .map(move |(target, weight)| Edge { source, target: parents[target as usize], weight })
                    .collect::<Vec<_>>()
            };
            Ok(Self::of_edges(edges.by_sample(samples.clone()).map(|fans| fans.iter().flat_map(coarse)).collect()))
        };
        in_waves(&self.chunks(), control, make, |wave| {
            for part in wave {
                if let Self::Stored(rows) = part {
                    control.reserve(size_of_val(rows.items()))?;
                    all.append(&rows);
                }
            }
            Ok(())
        })?;
        Ok(Self::Stored(all))
    }

    /// For each of `edges`, which are those of `samples`. Stored graphs have lost their events, and give none.
    pub fn gaps(&self, samples: Range<usize>, edges: &Edges) -> Vec<Gaps> {
        let mut all = Vec::new();
        if let Self::Histories(events, decay) = self {
            for (sample, fans) in samples.clone().zip(edges.by_sample(samples)) {
                gaps::append(&events[sample], decay, edges, fans, &mut all);
            }
        }
        all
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

    pub fn edges(&self, samples: Range<usize>) -> Result<Edges> {
        let mut all = Edges::default();
        match self {
            Self::Histories(events, decay) => sweep::append_graphs(events, samples, decay, &mut all)?,
            Self::Stored(edges) => {
                for sample in samples {
                    for fan in edges[sample].chunk_by(|a, b| a.source == b.source) {
                        let edges = all.targets.len()..all.targets.len() + fan.len();
                        all.fans.push(Fan { sample: sample as u32, source: fan[0].source, edges });
                        all.targets.extend(fan.iter().map(|edge| edge.target));
                        all.weights.extend(fan.iter().map(|edge| edge.weight));
                    }
                }
            }
        }
        Ok(all)
    }
}

/// The edges of several samples, in order of sample, source and target.
#[derive(Debug, Default)]
pub struct Edges {
    pub fans: Vec<Fan>,
    pub targets: Vec<u32>,
    pub weights: Vec<f64>,
}

/// The edges that leave one code in one sample.
#[derive(Clone, Debug)]
pub struct Fan {
    pub sample: u32,
    pub source: u32,
    pub edges: Range<usize>,
}

impl Edges {
    /// A fan's targets and weights.
    #[inline]
    pub fn of(&self, fan: &Fan) -> impl Iterator<Item = (u32, f64)> {
        let weights = self.weights[fan.edges.clone()].iter().copied();
        self.targets[fan.edges.clone()].iter().copied().zip(weights)
    }

    /// The fans of each of `samples`, which may be none.
    pub fn by_sample(&self, samples: Range<usize>) -> impl Iterator<Item = &[Fan]> {
        let mut rest = self.fans.as_slice();
        samples.map(move |sample| {
            let (own, later) = rest.split_at(rest.partition_point(|fan| fan.sample as usize <= sample));
            rest = later;
            own
        })
    }
}
