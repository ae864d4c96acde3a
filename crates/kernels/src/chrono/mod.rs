//! The chronological model of Goodwin and Harabagiu: latent groups of patients, their trends, and what the next visit
//! will show.
//!
//! A fit has two stages. [`group`] fits a mixture model to the [`Visits`], which gives each sample a *membership*:
//! its probability of belonging to each group. [`Grouping::complete`] then learns what follows what within the groups,
//! and returns the [`Model`] from which a [`Forecaster`] predicts.

mod choose_k;
mod em;
mod features;
mod forecast;
mod gibbs;
mod grouping;
mod groups;
mod model;
mod numeric;
mod regression;
mod sequences;
mod visits;

pub use forecast::{Forecaster, Prediction, Rule};
pub use gibbs::GibbsSampler;
pub use grouping::{Grouping, Options, group};
pub use groups::{Counts, Groups, Priors};
pub use model::Model;
pub use numeric::most_likely;
pub use regression::Regression;
pub use sequences::{Recurrence, Transitions};
pub use visits::{History, HistorySummary, Visits};
