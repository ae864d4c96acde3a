//! Reads the event tables of an OMOP extract as one relation, or a single table as it stands.

mod columns;
mod events;
mod one_table;
mod open;
mod redating;
mod tables;
mod times;

pub use events::Options;
pub use one_table::{TABLE_NAMES, open_one};
pub use open::open;
