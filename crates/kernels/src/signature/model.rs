//! The signatures that a fit learns and a model stores.

use ndarray::Array2;

use super::guide::GuideColumn;
use super::usage::Usage;

/// Fitted signatures, with the most used first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signatures {
    /// The source and target of each edge on which some signature has weight, sorted by source and then target.
    pub edges: Vec<(u32, u32)>,
    /// Each edge's weight in each signature, as edges × signatures. The paper calls these the bases `B`.
    pub weights: Array2<f32>,
    /// A guided fit treats the risk score from a supervised model, the guide, as one more edge. This is that edge.
    pub guide: Option<GuideColumn>,
    /// How much each signature is used in training.
    pub usage: Vec<Usage>,
}

impl Signatures {
    /// Drops the edges that have no weight, sorts the rest, and sorts the signatures by falling share. It also returns
    /// the former position of each signature.
    pub(super) fn pruned_and_sorted(&self) -> (Self, Vec<usize>) {
        let mut order: Vec<_> = (0..self.usage.len()).collect();
        order.sort_by(|&a, &b| self.usage[b].share.total_cmp(&self.usage[a].share));
        let has_weight = |&edge: &usize| self.weights.row(edge).iter().any(|&weight| weight > 0.0);
        let mut used_edges: Vec<_> = (0..self.edges.len()).filter(has_weight).collect();
        used_edges.sort_unstable_by_key(|&edge| self.edges[edge]);

        let weight_at = |(row, column): (usize, usize)| self.weights[[used_edges[row], order[column]]];
        let sort_guide = |guide: &GuideColumn| GuideColumn {
            weights: order.iter().map(|&signature| guide.weights[signature]).collect(),
            ..*guide
        };
        let sorted = Self {
            edges: used_edges.iter().map(|&edge| self.edges[edge]).collect(),
            weights: Array2::from_shape_fn((used_edges.len(), order.len()), weight_at),
            guide: self.guide.as_ref().map(sort_guide),
            usage: order.iter().map(|&signature| self.usage[signature]).collect(),
        };
        (sorted, order)
    }
}
