//! Temporal signatures: a non-negative factorisation `W ≈ AB` of the samples' graphs.
//!
//! - `W` holds the graphs, with a row for each sample and a column for each edge.
//! - `B ≥ 0` holds the `k` signatures, or bases. Each is itself a graph. It is stored as edges × signatures.
//! - `A` holds the coefficients. Each row is on the simplex: it is non-negative and sums to 1.
//!
//! The objective is `‖W − AB‖² / (2‖W‖²) + sparsity × mean‖Bᵏ‖₁ / mean‖Wⁿ‖₁ + lambda × Ω(A)`, where the regulariser
//! `Ω` is optional and brings in labels. `docs/methods.md` says how this differs from the signature paper.
//!
//! [`fit()`] chooses the edges (`edge_statistics`), builds `W` (`matrix`) and runs the `solver`, which alternates steps
//! in `A` (`simplex`) and in `B` (`bases`). A [`Projector`] finds the coefficients of new graphs, and [`refine`] fits
//! graphs that are spread over a cluster.

mod bases;
mod dense;
mod dual_search;
mod edge_statistics;
mod fit;
mod guide;
mod matrix;
mod model;
mod options;
mod project;
pub mod refine;
mod regulariser;
mod report;
mod scaling;
mod seeding;
mod simplex;
mod solver;
mod usage;

pub use edge_statistics::{KeptEdge, common_edges};
pub use fit::{Problem, SignatureFit, Supervision, fit};
pub use guide::GuideColumn;
pub use model::Signatures;
pub use options::{EdgeLimits, Options};
pub use project::{Projection, Projector};
pub use regulariser::{Link, Omega, RIDGE};
pub use report::Report;
pub use scaling::MAX_WEIGHT;
pub use usage::Usage;
