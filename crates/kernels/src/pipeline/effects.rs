//! What each reason did to the scores of the training samples. This centres explanations, and ranks the reasons.
//!
//! The part `effect` has a row for each reason, with its name as the key, its kind as the text, and the fields of [`Effect`]. The
//! fact `mean_score` is the baseline.

use std::ops::Range;

use super::reasons::{Reason, Reasons, Subject, Term};
use crate::cohort::Cohort;
use crate::stored::ModelRows;
use crate::{Control, Result, in_waves};

const PART: &str = "effect";

#[derive(Clone, Copy, Default)]
pub struct Effect {
    /// The mean of the reason's contribution to the training scores.
    pub mean: f64,
    /// The standard deviation of that contribution.
    pub importance: f64,
    /// The least-squares slope of the contribution on a covariate or a summary, or else on having the reason at all. It is
    /// NaN if that never varied.
    pub slope: f64,
}

pub struct Effects {
    /// The mean score of the training samples.
    pub baseline: f64,
    /// There is one for each of [`Reasons::all`].
    pub of_reasons: Vec<Effect>,
}

/// Sums over the samples that have a term for one reason. `x` is what the slope is on, and only samples with an `x` count for it.
#[derive(Clone, Copy, Default)]
struct Sums {
    terms: f64,
    log_odds: f64,
    log_odds_squares: f64,
    with_x: f64,
    x: f64,
    x_squares: f64,
    log_odds_with_x: f64,
    products: f64,
}

impl Effects {
    /// `cohort` has some or all of the training samples, in the model's numbering.
    pub fn measure(reasons: &Reasons, cohort: &Cohort, baseline: f64, control: &dyn Control) -> Result<Self> {
        let mut sums = vec![Sums::default(); reasons.all.len()];
        let terms_of = |samples: &Range<usize>| reasons.terms(cohort, samples.clone());
        in_waves(&cohort.batches(), control, terms_of, |wave| {
            for term in wave.iter().flatten().flatten() {
                sums[term.reason as usize].add(term, reasons.all[term.reason as usize].subject);
            }
            Ok(())
        })?;
        let effect = |(sums, reason): (&Sums, &Reason)| sums.effect(reason.subject, cohort.sample_count() as f64);
        Ok(Self { baseline, of_reasons: sums.iter().zip(&reasons.all).map(effect).collect() })
    }

    pub fn store(&self, rows: &mut ModelRows, reasons: &Reasons) {
        rows.describe(&[("mean_score", &self.baseline)]);
        for (reason, effect) in reasons.all.iter().zip(&self.of_reasons) {
            rows.add(PART, &reason.name, kind_of(reason), [effect.mean, effect.importance, effect.slope]);
        }
    }

    /// Gives `None` for a model in format 1, which knows nothing of its training scores.
    pub fn load(rows: &ModelRows, reasons: &Reasons) -> Result<Option<Self>> {
        let Ok(baseline) = rows.info("mean_score") else { return Ok(None) };
        let stored = rows.part(PART, 3)?;
        let effect_of = |reason: &Reason| {
            let position = stored
                .binary_search_by(|row| (row.key.as_str(), row.text.as_str()).cmp(&(&reason.name, kind_of(reason))));
            let numbers = position.map(|position| &stored[position].numbers);
            numbers.map_or(Effect::default(), |numbers| Effect {
                mean: numbers[0],
                importance: numbers[1],
                slope: numbers[2],
            })
        };
        Ok(Some(Self { baseline, of_reasons: reasons.all.iter().map(effect_of).collect() }))
    }
}

/// Tells apart reasons that have the same name, such as a code and a covariate.
fn kind_of(reason: &Reason) -> &'static str {
    match reason.subject {
        Subject::Code(_) => "code",
        Subject::Edge(..) => "edge",
        Subject::Covariate => "covariate",
        Subject::Summary => "summary",
        Subject::Other => "other",
    }
}

impl Sums {
    fn add(&mut self, &Term { log_odds, value, .. }: &Term, subject: Subject) {
        self.terms += 1.0;
        self.log_odds += log_odds;
        self.log_odds_squares += log_odds * log_odds;
        let x = match subject {
            Subject::Covariate | Subject::Summary => value.unwrap_or(f64::NAN),
            Subject::Code(_) | Subject::Edge(..) | Subject::Other => f64::from(value != Some(0.0)),
        };
        if !x.is_nan() {
            self.with_x += 1.0;
            self.x += x;
            self.x_squares += x * x;
            self.log_odds_with_x += log_odds;
            self.products += x * log_odds;
        }
    }

    fn effect(&self, subject: Subject, sample_count: f64) -> Effect {
        let mean = self.log_odds / sample_count;
        // A sample with no term has a contribution of zero. Its `x` is zero too, except that a summary is then missing.
        let count = if subject == Subject::Summary { self.with_x } else { self.with_x + sample_count - self.terms };
        let x_variation = self.x_squares - self.x * self.x / count;
        let covariation = self.products - self.x * self.log_odds_with_x / count;
        Effect {
            mean,
            importance: (self.log_odds_squares / sample_count - mean * mean).max(0.0).sqrt(),
            slope: if x_variation > 1e-12 * self.x_squares { covariation / x_variation } else { f64::NAN },
        }
    }
}
