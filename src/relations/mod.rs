//! Converts between the relations that SQL sees, which are Arrow columns, and the compact types of the kernels.
//!
//! [`columns`] declares what a relation's columns may be. [`clock`], [`vocabulary`] and [`samples`] turn times, codes
//! and patients into integers. [`gather`] groups a relation's rows by sample, and [`events`], [`features`] and
//! [`graph`] use it to read one kind of relation each. [`model`] is the table in which every model is stored.

mod arrays;
pub mod clock;
pub mod columns;
pub mod covariates;
pub mod coverage;
pub mod events;
pub mod features;
pub mod gather;
pub mod graph;
pub mod hierarchy;
mod item;
pub mod labels;
pub mod model;
pub mod ranges;
pub mod records;
pub mod samples;
mod spill;
pub mod values;
pub mod visits;
pub mod vocabulary;
pub mod window;
