//! Explains a score as a baseline, plus how each reason makes the sample differ from the average training sample.

use super::effects::Effects;
use super::reasons::{Reasons, Term};

/// Lacking a code or an edge gets a line of its own if it moves the log-odds by at least this much.
const NOTABLE_ABSENCE: f64 = 0.01;

pub struct Explanation {
    pub baseline: f64,
    /// The largest comes first.
    pub lines: Vec<Line>,
    /// What the baseline and the lines leave of the score.
    pub remainder: f64,
}

pub struct Line {
    /// Its log-odds are measured from the reason's mean in training.
    pub term: Term,
    /// Whether the sample has nothing on record for the reason.
    pub is_absent: bool,
}

pub struct Explainer<'a> {
    reasons: &'a Reasons<'a>,
    intercept: f64,
    effects: Option<&'a Effects>,
    /// The reasons that are listed even for a sample that has no term for them.
    notable_absences: Vec<u32>,
}

impl<'a> Explainer<'a> {
    /// Without `effects`, nothing is centred, and the baseline is the model's intercept.
    pub fn new(reasons: &'a Reasons<'a>, intercept: f64, effects: Option<&'a Effects>) -> Self {
        let numbered_effects = (0..).zip(effects.iter().flat_map(|effects| &effects.of_reasons));
        let notable_absences = numbered_effects
            .filter(|(_, effect)| effect.mean.abs() >= NOTABLE_ABSENCE)
            .map(|(reason, _)| reason)
            .collect();
        Self { reasons, intercept, effects, notable_absences }
    }

    /// Explains the sample that has `terms`, in at most `max_lines` lines.
    pub fn explain(&self, terms: &[Term], max_lines: usize) -> Explanation {
        let mut lines: Vec<_> = terms.iter().map(|&term| Line { term, is_absent: false }).collect();
        for &reason in self
            .notable_absences
            .iter()
            .filter(|reason| terms.binary_search_by_key(*reason, |term| term.reason).is_err())
        {
            let value = self.reasons.all[reason as usize].subject.absent_value();
            lines.push(Line { term: Term { reason, log_odds: 0.0, value }, is_absent: true });
        }
        if let Some(effects) = self.effects {
            lines
                .iter_mut()
                .for_each(|Line { term, .. }| term.log_odds -= effects.of_reasons[term.reason as usize].mean);
        }
        lines.retain(|line| line.term.log_odds != 0.0);
        lines.sort_by(|a, b| b.term.log_odds.abs().total_cmp(&a.term.log_odds.abs()));
        lines.truncate(max_lines);

        let baseline = self.effects.map_or(self.intercept, |effects| effects.baseline);
        let score = self.intercept + terms.iter().map(|term| term.log_odds).sum::<f64>();
        let remainder = score - baseline - lines.iter().map(|line| line.term.log_odds).sum::<f64>();
        Explanation { baseline, lines, remainder }
    }
}
