//! Chooses the number of groups by held-out likelihood.

use rayon::prelude::*;

use super::Summary;
use super::em::Search;
use crate::statistics::mean_and_spread;
use crate::{Error, Result, folds};

const FOLDS: usize = 5;

/// The smallest `k` that is within a standard error of the best, and each candidate's held-out log-likelihood.
/// Past the true number the likelihood is nearly level, so the plain maximum would be a matter of chance.
pub fn choose_k(
    summaries: &[&Summary],
    patients: &[u32],
    ks: &[usize],
    search: &Search,
) -> Result<(usize, Vec<(usize, f64)>)> {
    if let &[k] = ks {
        return Ok((k, Vec::new()));
    }
    if patients.chunk_by(|a, b| a == b).count() < FOLDS {
        return Err(Error::Invalid(format!("choosing among values of k takes at least {FOLDS} patients; give one k")));
    }
    let assigned = folds::assign(patients, &vec![None; patients.len()], FOLDS, search.seed);
    let quick = Search { starts: search.starts.div_ceil(2), ..*search };
    let held_out = |&k: &usize| {
        let each_fold = (0..FOLDS).into_par_iter().map(|fold| {
            let [train, test] = folds::split(&assigned, fold).map(|own| folds::pick(summaries, &own));
            Ok(quick.best(&train, k)?.groups.log_likelihoods(&test))
        });
        Ok(each_fold.collect::<Result<Vec<_>>>()?.concat())
    };
    let fits = ks.iter().map(held_out).collect::<Result<Vec<_>>>()?;
    let totals: Vec<f64> = fits.iter().map(|own| own.iter().sum()).collect();
    let best = &fits[super::most_likely(&totals)];
    let close_to_best = |own: &[f64]| {
        let (mean, spread) = mean_and_spread(&best.iter().zip(own).map(|(best, own)| best - own).collect::<Vec<_>>());
        mean <= spread / (own.len() as f64).sqrt()
    };
    let chosen = ks.iter().zip(&fits).filter(|(_, own)| close_to_best(own)).map(|(&k, _)| k).min();
    Ok((chosen.unwrap_or(ks[0]), ks.iter().copied().zip(totals).collect()))
}
