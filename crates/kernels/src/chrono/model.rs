//! The second stage of a fit, which turns the groups into the model that is stored.

use super::grouping::Grouping;
use super::groups::{Counts, Priors};
use super::regression::Regression;
use super::sequences::{Recurrence, Transitions};
use super::visits::Visits;
use crate::{Control, Result};

/// Everything that is stored from a fit.
pub struct Model {
    pub counts: Counts,
    pub priors: Option<Priors>,
    pub transitions: Transitions,
    pub recurrence: Recurrence,
    /// This is `None` if it was not asked for, or if the visits had nothing to learn it from.
    pub regression: Option<Regression>,
}

impl Grouping {
    /// Learns the rest of the model from `visits`, which must be the ones that were grouped. The regression is the
    /// costly part, so it is optional.
    pub fn complete(&self, visits: &Visits, with_regression: bool, seed: u64, control: &dyn Control) -> Result<Model> {
        let recurrence = Recurrence::count(visits, &self.memberships);
        Ok(Model {
            counts: self.counts.clone(),
            priors: self.priors,
            transitions: Transitions::count(visits, &self.memberships, control)?,
            regression: if with_regression { Regression::fit(visits, self, &recurrence, seed, control)? } else { None },
            recurrence,
        })
    }
}
