//! Chooses the number of groups, `k`, by cross-validated likelihood and the one-standard-error rule.

use rayon::prelude::*;

use super::em::MultiStartEm;
use super::numeric::most_likely;
use super::visits::HistorySummary;
use crate::statistics::mean_and_spread;
use crate::{Error, Result, folds};

const FOLDS: usize = 5;

/// Returns the smallest candidate that is within a standard error of the best, and each candidate with its held-out
/// log-likelihood. A sole candidate is returned without being scored.
///
/// Past the true number of groups the likelihood is nearly level, so its plain maximum would be a matter of chance.
pub fn choose_k(
    summaries: &[&HistorySummary],
    patients: &[u32],
    candidates: &[usize],
    em: &MultiStartEm,
) -> Result<(usize, Vec<(usize, f64)>)> {
    if let &[k] = candidates {
        return Ok((k, Vec::new()));
    }
    if patients.chunk_by(|a, b| a == b).count() < FOLDS {
        return Err(Error::Invalid(format!("choosing among values of k takes at least {FOLDS} patients; give one k")));
    }
    let fold_of = folds::assign(patients, &vec![None; patients.len()], FOLDS, em.seed);
    let quick_em = MultiStartEm { starts: em.starts.div_ceil(2), ..*em };
    // This gives one value for each sample, in the same order for every `k`.
    let held_out_log_likelihoods = |&k: &usize| {
        let by_fold = (0..FOLDS).into_par_iter().map(|fold| {
            let [train, test] = folds::split(&fold_of, fold).map(|samples| folds::pick(summaries, &samples));
            Ok(quick_em.fit(&train, k)?.groups.log_likelihoods(&test))
        });
        Ok(by_fold.collect::<Result<Vec<_>>>()?.concat())
    };
    let by_candidate = candidates.iter().map(held_out_log_likelihoods).collect::<Result<Vec<_>>>()?;
    let totals: Vec<f64> = by_candidate.iter().map(|by_sample| by_sample.iter().sum()).collect();
    let best_by_sample = &by_candidate[most_likely(&totals)];
    let is_close_to_best = |by_sample: &[f64]| {
        let shortfalls: Vec<_> = best_by_sample.iter().zip(by_sample).map(|(best, value)| best - value).collect();
        let (mean, spread) = mean_and_spread(&shortfalls);
        mean <= spread / (by_sample.len() as f64).sqrt()
    };
    let close = candidates.iter().zip(&by_candidate).filter(|(_, by_sample)| is_close_to_best(by_sample));
    let chosen = close.map(|(&k, _)| k).min().unwrap_or(candidates[0]);
    Ok((chosen, candidates.iter().copied().zip(totals).collect()))
}
