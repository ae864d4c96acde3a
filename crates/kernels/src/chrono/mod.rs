//! The chronological model: latent groups of patients, their trends, and what the next visit will show.

mod choice;
mod em;
mod features;
mod forecast;
mod gibbs;
mod groups;
mod sequences;
mod visits;

use ndarray::{Array2, Axis};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::{Control, Result};

pub use forecast::{Forecaster, Prediction, Regression, Rule};
pub use gibbs::Sampler;
pub use groups::{Counts, Groups, Priors};
pub use sequences::{Recurrence, Transitions};
pub use visits::{History, Summary, Visits};

#[derive(Clone, Debug)]
pub struct Options {
    /// With several, held-out likelihood chooses.
    pub ks: Vec<usize>,
    /// `None` is the simple model.
    pub priors: Option<Priors>,
    /// Whether the gaps between visits have a say in membership.
    pub timing: bool,
    pub starts: usize,
    /// `None` takes as many as are cheap.
    pub sweeps: Option<usize>,
    pub seed: u64,
}

pub struct Grouping {
    /// In order of falling size, without the groups that came out empty.
    pub counts: Counts,
    /// With their defaults settled.
    pub priors: Option<Priors>,
    /// Samples × groups: what `counts` was summed with.
    memberships: Array2<f64>,
    pub k_tried: usize,
    timing: bool,
    pub log_likelihood: f64,
    /// Of each candidate `k`, if there were several.
    pub held_out: Vec<(usize, f64)>,
    /// Of EM, on all the samples.
    pub iterations: usize,
    pub converged: bool,
    pub sweeps: usize,
}

/// Everything that is kept of a fit.
pub struct Model {
    pub counts: Counts,
    pub priors: Option<Priors>,
    pub transitions: Transitions,
    pub recurrence: Recurrence,
    /// `None` if there was nothing to learn it from.
    pub regression: Option<Regression>,
}

pub fn group(visits: &Visits, options: &Options, control: &dyn Control) -> Result<Grouping> {
    let owned: Vec<_> = visits.summaries().into_iter().map(|own| own.with_timing(options.timing)).collect();
    let summaries: Vec<_> = owned.iter().collect();
    let codes = visits.code_count();
    let priors = options.priors.map(|priors| priors.settled(&summaries, codes));
    let search = em::Search { codes, priors, starts: options.starts, seed: options.seed, control };
    let (k, held_out) = choice::choose_k(&summaries, &visits.patients, &options.ks, &search)?;
    control.reserve(3 * (summaries.len() + codes) * k * size_of::<f64>())?;

    let start = search.best(&summaries, k)?;
    let mut memberships = start.groups.memberships(&summaries);
    let mut sweeps = 0;
    if let Some(priors) = priors.filter(|_| k > 1) {
        // The larger the data, the narrower the posterior, and the fewer sweeps describe it.
        sweeps = options.sweeps.unwrap_or((1_000_000 / summaries.len()).clamp(20, 200));
        let rng = ChaCha8Rng::seed_from_u64(options.seed);
        memberships = gibbs::average_memberships(&summaries, codes, priors, &memberships, sweeps, rng, control)?;
    }
    let sizes = memberships.sum_axis(Axis(0));
    let mut order: Vec<_> = (0..k).collect();
    order.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    order.truncate(sizes.iter().filter(|&&size| size >= 0.5).count().max(1));
    let memberships = memberships.select(Axis(1), &order) + f64::MIN_POSITIVE.sqrt();
    let memberships =
        (&memberships / &memberships.sum_axis(Axis(1)).insert_axis(Axis(1))).as_standard_layout().into_owned();

    let mut counts = Counts::zeros(order.len(), codes);
    summaries.iter().zip(rows(&memberships)).for_each(|(summary, own)| counts.add(summary, own, 1.0));
    let log_likelihood = Groups::new(&counts, priors).log_likelihoods(&summaries).iter().sum();
    let em::Run { iterations, converged, .. } = start;
    Ok(Grouping {
        counts,
        priors,
        memberships,
        k_tried: k,
        timing: options.timing,
        log_likelihood,
        held_out,
        iterations,
        converged,
        sweeps,
    })
}

impl Grouping {
    /// Learns what follows what, on the visits that were grouped. The regression is the costly part.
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

fn rows(matrix: &Array2<f64>) -> std::slice::ChunksExact<'_, f64> {
    matrix.as_slice().expect("the layout is standard").chunks_exact(matrix.ncols())
}

/// The position of the first largest value.
pub fn most_likely(probabilities: &[f64]) -> usize {
    (0..probabilities.len()).rev().max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b])).unwrap_or(0)
}
