//! One test binary, since each would link DataFusion again.

mod arguments;
mod baselines;
mod battery;
mod chrono;
mod classifier;
mod cohorts;
mod command_line;
mod copy;
mod docs;
mod graph;
mod harness;
mod metrics;
mod planner;
mod real_data;
mod risk;
mod signatures;
mod sources;
mod stored_models;
