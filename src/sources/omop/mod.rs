//! Reads the event tables of an OMOP extract as one relation.

mod events;
mod open;
mod redating;
mod tables;
mod times;

pub use events::Options;
pub use open::open;
