//! Checks that the input to a model resembles what the model was trained on.
//!
//! A model ignores codes that it has never seen, so an input from another vocabulary would get plausible but
//! meaningless scores. The *coverage* of an input is the share of it that the model knows. `min_coverage => 0` turns
//! off every refusal here.

use super::vocabulary::Vocabulary;
use crate::engine::{Job, Kind, Parameter, Result, Value, fail, plural};

/// The least coverage to accept, as a fraction of the coverage of the training input.
pub const MIN_COVERAGE: Parameter =
    Parameter::with_default("min_coverage", Kind::Number(0.0, 1.0), Value::Number(0.5)).named_only();

/// How often an input uses each of its codes, summed over its parts.
#[derive(Default)]
pub struct Usage {
    pub codes: Vocabulary,
    pub uses: Vec<u64>,
}

impl Usage {
    /// Adds the counts of one part. Every part of an input has the same `codes`.
    pub fn add(&mut self, codes: &Vocabulary, mut uses: Vec<u64>) {
        uses.iter_mut().zip(&self.uses).for_each(|(count, earlier)| *count += earlier);
        self.codes = codes.clone();
        self.uses = uses;
    }
}

/// The codes or features that a model knows.
pub struct Known<'a> {
    pub codes: &'a Vocabulary,
    /// The share of the training input that `codes` covered.
    pub coverage: f64,
    /// What a message calls one of them: "code" or "feature".
    pub noun: &'static str,
}

impl Known<'_> {
    /// Tells the user about unknown codes, and refuses an input that has too many. `uses` says how often the input
    /// uses each of its codes.
    pub fn check(&self, job: &Job, input: &Vocabulary, uses: &[u64]) -> Result<()> {
        let noun = self.noun;
        let translation = input.translate(self.codes);
        let unknown = || (0..input.len()).filter(|&code| translation[code].is_none() && uses[code] > 0);
        let Some(commonest_unknown) = unknown().rev().max_by_key(|&code| uses[code]) else { return Ok(()) };
        let unknown_uses: u64 = unknown().map(|code| uses[code]).sum();
        let coverage = 1.0 - unknown_uses as f64 / uses.iter().sum::<u64>() as f64;
        let min_coverage = job.arguments.number("min_coverage");
        if min_coverage > 0.0 && (coverage < min_coverage * self.coverage || coverage == 0.0) {
            fail!(
                "the model knows {:.1}% of this input, against {:.1}% in training, so its {noun}s are probably from \
                 another vocabulary (it has '{}', the model has '{}'); map them, or lower min_coverage",
                100.0 * coverage,
                100.0 * self.coverage,
                input.name(commonest_unknown as u32),
                self.codes.names().next().unwrap_or_default(),
            );
        }
        job.count("unseen_codes", unknown().count());
        let count = plural(unknown().count(), noun);
        job.notify(&format!(
            "ignored {count} that the model does not know ({:.2}% of the input), such as '{}'",
            100.0 * (1.0 - coverage),
            input.name(commonest_unknown as u32)
        ));
        Ok(())
    }
}

/// Whether chance could not explain why no sample has something that a share `prevalence` of the training samples had.
pub fn is_absence_unlikely(prevalence: f64, sample_count: usize) -> bool {
    prevalence > 0.5 && (1.0 - prevalence).powf(sample_count as f64) < 1e-9
}

/// Whether so many of `count` values are far outside those of training that their unit must have changed.
pub fn is_in_another_unit(unusual_count: usize, count: usize, min_coverage: f64) -> bool {
    count >= FEWEST_TO_REFUSE && ((count - unusual_count) as f64) < min_coverage / 2.0 * count as f64
}

/// Fails if a feature that most training samples had is missing from all of these samples.
///
/// An absent feature counts as zero, so a forgotten arm of a `UNION ALL` would otherwise go unnoticed. `prevalence` is
/// the share of the training samples that had each `known` feature.
pub fn require_usual_features(
    job: &Job,
    known: &Vocabulary,
    prevalence: &[f64],
    input: &Vocabulary,
    sample_count: usize,
) -> Result<()> {
    let translation = known.translate(input);
    let missing = (0..known.len())
        .find(|&feature| translation[feature].is_none() && is_absence_unlikely(prevalence[feature], sample_count));
    if let Some(feature) = missing.filter(|_| job.arguments.number("min_coverage") > 0.0) {
        fail!(
            "{:.0}% of the training samples had the feature '{}', and none of these has; add it, or set min_coverage => 0",
            100.0 * prevalence[feature],
            known.name(feature as u32)
        );
    }
    Ok(())
}

/// Fails if no sample has a row of `relation`. A few samples may well have nothing on record, but if a whole population
/// has nothing, the relation is empty or its keys do not match. `unmatched` counts the samples that have no row.
pub fn require_some_match(job: &Job, relation: &str, unmatched: usize, samples: usize) -> Result<()> {
    if unmatched == samples
        && samples >= FEWEST_TO_REFUSE
        && job.arguments.optional::<f64>("min_coverage").is_some_and(|min_coverage| min_coverage > 0.0)
    {
        fail!(
            "none of the {samples} samples has a row of `{relation}`; check that it has rows and that patient_id and index_time fit it, or set min_coverage => 0"
        );
    }
    Ok(())
}

/// A population smaller than this is never refused for having no rows, so that one new patient can be scored.
pub const FEWEST_TO_REFUSE: usize = 20;
