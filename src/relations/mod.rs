//! Arrow columns to kernel types, and back.

pub mod clock;
pub mod columns;
pub mod coverage;
pub mod events;
pub mod features;
pub mod gather;
pub mod graph;
pub mod hierarchy;
pub mod labels;
pub mod model;
pub mod records;
pub mod samples;
pub mod scorer;
mod spill;
pub mod visits;
pub mod vocabulary;
pub mod window;
