//! `signature_fit`, `signature_transform`, `signature_embed` and `signature_edges`.

mod calls;
pub mod fit;
mod model;
mod part_plans;
mod part_steps;
mod supervision;

pub use calls::{EDGES, EMBED, FIT, TRANSFORM};
pub use part_plans::FitInParts;
