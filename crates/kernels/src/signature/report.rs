//! What a fit tells the user about its data and its convergence.

/// Diagnostics of a fit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// For each code, whether a kept edge touches it.
    pub known_codes: Vec<bool>,
    /// The share of all edges' endpoints that are known codes.
    pub coverage: f64,
    /// The number of distinct edges in the graphs.
    pub edges_seen: usize,
    /// The number of distinct edges that are within the [`EdgeLimits`](super::EdgeLimits).
    pub edges_kept: usize,
    /// The share of `‖W‖²` on edges that were not kept.
    pub dropped_share: f64,
    /// `‖W − AB‖² / ‖W‖²` over the kept edges.
    pub relative_error: f64,
    /// The objective after each pass, leaving out the passes of the warm start, which minimise something else.
    pub objectives: Vec<f64>,
    pub iterations: usize,
    pub converged: bool,
}
