//! The edges of graphs, singly and in the compact form that the kernels read.

use std::ops::Range;

/// A weighted edge from an earlier event's code to a later event's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edge {
    pub source: u32,
    pub target: u32,
    pub weight: f64,
}

/// The edges of several samples, in order of sample, source and target. As in a compressed sparse row matrix, the edges
/// that share a sample and a source are one range of `targets` and `weights`.
#[derive(Debug, Default)]
pub struct Edges {
    pub fans: Vec<Fan>,
    pub targets: Vec<u32>,
    pub weights: Vec<f64>,
}

/// The out-edges of one source code in one sample: an adjacency list.
#[derive(Clone, Debug)]
pub struct Fan {
    pub sample: u32,
    pub source: u32,
    /// The positions of these edges in [`Edges::targets`] and [`Edges::weights`].
    pub edges: Range<usize>,
}

impl Edges {
    /// The target and weight of each edge of `fan`.
    #[inline]
    pub fn targets_and_weights(&self, fan: &Fan) -> impl Iterator<Item = (u32, f64)> {
        let weights = self.weights[fan.edges.clone()].iter().copied();
        self.targets[fan.edges.clone()].iter().copied().zip(weights)
    }

    /// Yields the fans of each of `samples` in turn. A sample with no edges has an empty slice.
    pub fn by_sample(&self, samples: Range<usize>) -> impl Iterator<Item = &[Fan]> {
        let mut rest = self.fans.as_slice();
        samples.map(move |sample| {
            let (fans, later) = rest.split_at(rest.partition_point(|fan| fan.sample as usize <= sample));
            rest = later;
            fans
        })
    }
}
