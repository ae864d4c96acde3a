//! The first stage of a fit, which finds the latent groups and each sample's membership of them.

use ndarray::{Array2, Axis};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::choose_k::choose_k;
use super::em::{EmRun, MultiStartEm};
use super::gibbs;
use super::groups::{Counts, Groups, Priors};
use super::numeric::rows;
use super::visits::Visits;
use crate::{Control, Result};

/// How to find the groups.
#[derive(Clone, Debug)]
pub struct Options {
    /// The candidates for the number of groups. If there are several, cross-validation chooses one.
    pub ks: Vec<usize>,
    /// The priors of the Bayesian model. `None` fits the simple model, by maximum likelihood.
    pub priors: Option<Priors>,
    /// Whether the gaps between visits affect membership.
    pub timing: bool,
    /// The number of random starts for expectation-maximisation (EM).
    pub starts: usize,
    /// The number of sweeps of the Gibbs sampler. `None` chooses it from the number of samples.
    pub sweeps: Option<usize>,
    pub seed: u64,
}

/// The groups that [`group`] found, with diagnostics of the fit.
pub struct Grouping {
    /// The groups' totals, largest group first. Groups that came out empty are left out.
    pub counts: Counts,
    /// The priors, with their defaults filled in from the data.
    pub priors: Option<Priors>,
    /// The weights with which `counts` was summed, with a row for each sample and a column for each group.
    pub(super) memberships: Array2<f64>,
    /// The number of groups that were fitted, including any that came out empty.
    pub k_tried: usize,
    /// Whether the gaps between visits affected membership.
    pub(super) timing: bool,
    pub log_likelihood: f64,
    /// Each candidate `k` with its held-out log-likelihood, if there were several candidates.
    pub held_out: Vec<(usize, f64)>,
    /// The number of iterations in the final run of EM.
    pub iterations: usize,
    pub converged: bool,
    /// The number of Gibbs sweeps, which is zero if the sampler did not run.
    pub sweeps: usize,
}

/// Finds latent groups among the samples, by EM and then, if there are priors, by Gibbs sampling.
pub fn group(visits: &Visits, options: &Options, control: &dyn Control) -> Result<Grouping> {
    let all_summaries: Vec<_> =
        visits.summaries().into_iter().map(|summary| summary.with_timing(options.timing)).collect();
    // The solvers take references, so that they can pick folds and subsamples without copying.
    let summaries: Vec<_> = all_summaries.iter().collect();
    let code_count = visits.code_count();
    let priors = options.priors.map(|priors| priors.with_defaults(&summaries, code_count));
    let em = MultiStartEm { code_count, priors, starts: options.starts, seed: options.seed, control };
    let (k, held_out) = choose_k(&summaries, &visits.patients, &options.ks, &em)?;
    control.reserve(3 * (summaries.len() + code_count) * k * size_of::<f64>())?;

    let EmRun { groups, iterations, converged, .. } = em.fit(&summaries, k)?;
    let mut memberships = groups.memberships(&summaries);
    let mut sweeps = 0;
    if let Some(priors) = priors.filter(|_| k > 1) {
        // The larger the data, the narrower the posterior, and the fewer sweeps describe it.
        sweeps = options.sweeps.unwrap_or((1_000_000 / summaries.len()).clamp(20, 200));
        let rng = ChaCha8Rng::seed_from_u64(options.seed);
        memberships = gibbs::average_memberships(&summaries, code_count, priors, &memberships, sweeps, rng, control)?;
    }
    let memberships = sort_and_drop_empty_groups(&memberships);

    let mut counts = Counts::zeros(memberships.ncols(), code_count);
    for (summary, membership) in summaries.iter().zip(rows(&memberships)) {
        counts.add(summary, membership, 1.0);
    }
    let log_likelihood = Groups::new(&counts, priors).log_likelihoods(&summaries).iter().sum();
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

/// Puts the largest group first, drops groups with under half a member, and rescales each row to sum to 1.
fn sort_and_drop_empty_groups(memberships: &Array2<f64>) -> Array2<f64> {
    let sizes = memberships.sum_axis(Axis(0));
    let mut order: Vec<_> = (0..memberships.ncols()).collect();
    order.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    order.truncate(sizes.iter().filter(|&&size| size >= 0.5).count().max(1));
    // The tiny addition keeps every row's sum above zero.
    let kept = memberships.select(Axis(1), &order) + f64::MIN_POSITIVE.sqrt();
    (&kept / &kept.sum_axis(Axis(1)).insert_axis(Axis(1))).as_standard_layout().into_owned()
}
