//! Numeric values on events, such as lab results and vital signs.
//!
//! A *variable* is what a value measures: a code, together with its unit if the events have units. Values of one code in
//! two units are thus never mixed.

mod measurement;
pub mod recoding;
pub mod states;
pub mod summaries;

pub use measurement::{Measurement, variable_patients};
