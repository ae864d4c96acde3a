//! The integration tests. They are one program, because each separate program would link DataFusion again.
//!
//! A test that is only SQL with its expected rows or errors belongs in `tests/sql`, which `sql_files` runs.

mod battery;
mod classifier;
mod command_line;
mod copy;
mod csv;
mod csv_numbers;
mod determinism;
mod dialect;
mod docs;
mod folders;
mod graph;
mod harness;
mod host;
mod imports;
mod jobs;
mod leaks;
mod object_stores;
mod omop;
mod patterns;
mod planner;
mod real_data;
mod repl;
mod report;
mod risk;
mod robustness;
mod scale;
mod spills;
mod sql_files;
mod stored_models;
mod studies;
mod windows;
