//! Generates synthetic health records: four years of events from [`Simulator`], and a few visits from [`clinic`].
//!
//! Each patient has a separate random stream, so any range of patients can be generated without the others.

mod catalogue;
pub mod clinic;
mod labs;
mod patient;
mod simulator;
mod vocabulary;

pub use labs::LabResult;
pub use simulator::Simulator;
