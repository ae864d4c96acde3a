//! Temporal graphs, which summarise a history of events as weighted edges between its codes.
//!
//! For a history of `L` events, Equation 1 of the signature paper gives the edge from code `i` to code `j` the weight
//!
//! ```text
//! W[i, j] = (1 / L) × Σ exp(−gap / r)
//! ```
//!
//! summed over the pairs of an event of `i` and an event of `j` at most `delta` later. Each event also pairs with
//! itself. [`Graphs`] stands for the graphs of many samples, and yields their [`Edges`] a range of samples at a time.

mod decay;
mod edge_map;
mod edges;
mod event;
mod gaps;
mod graphs;
mod sweep;

pub use decay::{Decay, Ties};
pub(crate) use edge_map::EdgeMap;
pub use edges::{Edge, Edges, Fan};
pub use event::Event;
pub use gaps::Gaps;
pub use graphs::Graphs;
pub use sweep::MAX_EDGES_PER_SAMPLE;
