//! One test binary, since each would link DataFusion again.

mod arguments;
mod baselines;
mod battery;
mod chrono;
mod classifier;
mod cohorts;
mod command_line;
mod copy;
mod csv;
mod docs;
mod field_reports;
mod graph;
mod harness;
mod jobs;
mod metrics;
mod object_stores;
mod omop;
mod planner;
mod real_data;
mod risk;
mod robustness;
mod scale;
mod signatures;
mod sources;
mod stored_models;
