//! Reads CSV as people save it, and gives a column a type only where nothing is lost. DataFusion's inference would read
//! `042` as 42.
//!
//! A file is read twice. The [`survey`] gathers [`statistics`] of each column, from which [`typing`] chooses its type.
//! Then the scan in [`table`] converts the cells.

mod cells;
mod column_names;
mod dates;
mod header;
mod mixed;
mod numbers;
mod open;
mod options;
mod rows;
mod statistics;
mod survey;
mod table;
mod totals;
mod typing;
mod values;

pub use dates::is_date;
pub use mixed::RefuseTextOrder;
pub use numbers::DecimalMark;
pub use open::{partition_type, table, width_if_headerless};
pub use options::{Declared, Options};
pub use survey::Surveys;
