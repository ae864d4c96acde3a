//! Splits each score into what a reader would call its reasons.
//!
//! A model may see one code as a count, a share and a recent count, or one edge at two time scales. Those are added up, so that
//! each code and each edge has one line.

use std::borrow::Cow;
use std::ops::Range;

use super::model::{Model, layout};
use crate::Result;
use crate::cohort::Cohort;
use crate::estimators::Contribution;
use crate::estimators::stored_weights::Layout;
use crate::features::featurizer::{BlockId, Columns};
use crate::stored::Names;

/// The order of reasons is that of an explanation's lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    /// Whether the reason is that the sample lacks a value for the subject.
    is_for_missing: bool,
    subject: Subject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Code(u32),
    Edge(u32, u32),
    /// A block, and the first of its columns that has the name.
    Named(BlockId, u32),
    Covariate(u32),
}

impl Reason {
    /// The code that the reason is about, or the source and the target of its edge.
    pub fn codes(self) -> [Option<u32>; 2] {
        match self.subject {
            Subject::Code(code) => [Some(code), None],
            Subject::Edge(source, target) => [Some(source), Some(target)],
            Subject::Named(..) | Subject::Covariate(_) => [None, None],
        }
    }
}

pub struct Explainer<'a> {
    model: &'a Model,
    names: &'a Names<'a>,
    layout: Layout<'a>,
}

impl<'a> Explainer<'a> {
    pub fn new(model: &'a Model, names: &'a Names<'a>) -> Self {
        Self { model, names, layout: layout(&model.transforms, names) }
    }

    /// For each of `samples`, the reasons and the log-odds that each adds to the model's intercept.
    pub fn explain(&self, cohort: &Cohort, samples: Range<usize>) -> Result<Vec<Vec<(Reason, f64)>>> {
        let mut explanations = vec![Vec::new(); samples.len()];
        self.model.for_each_contribution(cohort, samples, |position, block, contribution| {
            explanations[position].push((self.reason(block, contribution), contribution.log_odds));
        })?;
        for lines in &mut explanations {
            lines.sort_by_key(|&(reason, _)| reason);
            lines.dedup_by(|(reason, log_odds), (kept_reason, total)| {
                let is_repeat = reason == kept_reason;
                if is_repeat {
                    *total += *log_odds;
                }
                is_repeat
            });
            lines.retain(|&(_, log_odds)| log_odds != 0.0);
        }
        Ok(explanations)
    }

    fn reason(&self, block: BlockId, Contribution { column, is_for_missing, .. }: Contribution) -> Reason {
        let subject = match &self.layout[&block] {
            Columns::Codes => Subject::Code(column),
            Columns::Covariates => Subject::Covariate(column),
            Columns::Edges(edges) => {
                let (source, target) = edges[column as usize];
                Subject::Edge(source, target)
            }
            Columns::Named(names) => {
                let (earlier, name) = (&names[..column as usize], &names[column as usize]);
                Subject::Named(block, column - earlier.iter().rev().take_while(|&other| other == name).count() as u32)
            }
        };
        Reason { is_for_missing, subject }
    }

    pub fn name(&self, reason: Reason) -> Cow<'_, str> {
        let Names { codes, covariates } = self.names;
        let name: Cow<str> = match reason.subject {
            Subject::Code(code) => codes.name(code).into(),
            Subject::Edge(source, target) => format!("{} > {}", codes.name(source), codes.name(target)).into(),
            Subject::Covariate(covariate) => covariates.name(covariate).into(),
            Subject::Named(block, column) => {
                let Columns::Named(names) = &self.layout[&block] else {
                    unreachable!("the reason came from named columns")
                };
                names[column as usize].as_str().into()
            }
        };
        if reason.is_for_missing { format!("{name} (missing)").into() } else { name }
    }
}
