//! Frequent sequential patterns. A pattern is a series of sets of simultaneous codes.

mod count;
mod mine;
mod sequences;

use crate::records::Records;
use crate::time::whole_if_close;
use crate::{Control, Error, Result};

pub use count::{Counter, Tree};
pub use mine::mine;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// In patients.
    pub min_support: usize,
    /// In codes.
    pub max_length: usize,
    /// Between one set and the next, in the records' units.
    pub max_gap: f64,
    pub max_patterns: usize,
}

/// A code added to a shorter pattern: at the same time as its last set, or later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub prefix: Option<u32>,
    pub together: bool,
    pub code: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patterns {
    /// Each pattern's last step, and its patients. A prefix comes before its extensions.
    pub steps: Vec<(Step, usize)>,
    pub max_gap: f64,
}

/// `min_support` is a share of the patients if it is under 1, and otherwise a number of them.
pub fn mine_or_advise(
    records: &Records,
    min_support: f64,
    options: Options,
    control: &dyn Control,
) -> Result<Patterns> {
    let patients =
        if min_support < 1.0 { whole_if_close(min_support * records.patient_count() as f64) } else { min_support };
    match mine(records, Options { min_support: (patients.ceil() as usize).max(1), ..options }, control)? {
        Some(found) if !found.steps.is_empty() => Ok(found),
        Some(_) => Err(Error::Invalid(format!("no code is in {} patients; lower min_support", patients.ceil()))),
        None => Err(Error::Invalid(format!(
            "there are more than {} patterns; raise min_support, lower max_length or max_gap, or raise max_patterns",
            options.max_patterns
        ))),
    }
}
