//! What a model does about codes that it has never seen.

use super::vocabulary::Vocabulary;
use crate::engine::{Job, Kind, Parameter, Result, Value, fail, plural};

pub const MIN_COVERAGE: Parameter =
    Parameter::with_default("min_coverage", Kind::Number(0.0, 1.0), Value::Number(0.5)).named_only();

/// How often an input has each of its codes, summed over its parts.
#[derive(Default)]
pub struct Usage {
    pub codes: Vocabulary,
    pub uses: Vec<u64>,
}

impl Usage {
    pub fn add(&mut self, codes: &Vocabulary, mut uses: Vec<u64>) {
        uses.iter_mut().zip(&self.uses).for_each(|(own, earlier)| *own += earlier);
        (self.codes, self.uses) = (codes.clone(), uses);
    }
}

pub struct Known<'a> {
    pub codes: &'a Vocabulary,
    /// The share of the training input that they covered.
    pub coverage: f64,
    pub noun: &'static str,
}

impl Known<'_> {
    /// Counts the unknown codes, and refuses an input that has too many. `uses` says how often it has each code.
    pub fn check(&self, job: &Job, input: &Vocabulary, uses: &[u64]) -> Result<()> {
        let (noun, translation) = (self.noun, input.translate(self.codes));
        let unknown = || (0..input.len()).filter(|&code| translation[code].is_none() && uses[code] > 0);
        let Some(commonest) = unknown().rev().max_by_key(|&code| uses[code]) else { return Ok(()) };
        let coverage = 1.0 - unknown().map(|code| uses[code]).sum::<u64>() as f64 / uses.iter().sum::<u64>() as f64;
        let ratio = job.arguments.number("min_coverage");
        if ratio > 0.0 && (coverage < ratio * self.coverage || coverage == 0.0) {
            fail!(
                "the model knows {:.1}% of this input, against {:.1}% in training, so its {noun}s are probably from \
                 another vocabulary (it has '{}', the model has '{}'); map them, or lower min_coverage",
                100.0 * coverage,
                100.0 * self.coverage,
                input.name(commonest as u32),
                self.codes.names().next().unwrap_or_default(),
            );
        }
        job.count("unseen_codes", unknown().count());
        let count = plural(unknown().count(), noun);
        job.notify(&format!(
            "ignored {count} that the model does not know ({:.2}% of the input)",
            100.0 * (1.0 - coverage)
        ));
        Ok(())
    }
}

/// An absent feature counts as zero. If most samples had it and now none has, its arm of a `UNION ALL` was forgotten.
pub fn require_usual_features(
    job: &Job,
    known: &Vocabulary,
    prevalence: &[f64],
    given: &Vocabulary,
    samples: usize,
) -> Result<()> {
    let present = known.translate(given);
    let beyond_chance = |share: f64| share > 0.5 && (1.0 - share).powf(samples as f64) < 1e-9;
    let missing = (0..present.len()).find(|&at| present[at].is_none() && beyond_chance(prevalence[at]));
    if let Some(at) = missing.filter(|_| job.arguments.number("min_coverage") > 0.0) {
        fail!(
            "{:.0}% of the training samples had the feature '{}', and none of these has; add it, or set min_coverage => 0",
            100.0 * prevalence[at],
            known.name(at as u32)
        );
    }
    Ok(())
}

/// A few samples may well have nothing on record. If a whole population has, the input is empty or does not fit it.
pub fn require_some_match(job: &Job, relation: &str, bare: usize, samples: usize) -> Result<()> {
    if bare == samples
        && samples >= FEWEST_TO_REFUSE
        && job.arguments.optional::<f64>("min_coverage").is_some_and(|ratio| ratio > 0.0)
    {
        fail!(
            "none of the {samples} samples has a row of `{relation}`; check that it has rows and that patient_id and index_time fit it, or set min_coverage => 0"
        );
    }
    Ok(())
}

/// Fewer samples than this may all lack rows, so that one new patient can be scored.
pub const FEWEST_TO_REFUSE: usize = 20;
