//! Splits each score into what a reader would call its reasons.
//!
//! A model may see one code as a count, a share and a recent count, in its linear part and in its trees. Those are added up, so
//! that each code, edge, covariate and summary is one reason.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::model::{Model, layout};
use crate::Result;
use crate::cohort::Cohort;
use crate::estimators::stored_columns::Layout;
use crate::features::Batch;
use crate::features::featurizer::{BlockId, Columns};
use crate::stored::Names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Code(u32),
    /// The source and the target.
    Edge(u32, u32),
    Covariate,
    /// A summary of a variable's values.
    Summary,
    /// A signature, a pattern, a motif or the size of the record.
    Other,
}

pub struct Reason {
    pub name: String,
    pub subject: Subject,
    /// Its weight, if the model has it only as one column of the linear part.
    pub sole_weight: Option<f64>,
}

/// What one reason adds to one sample's score.
#[derive(Clone, Copy)]
pub struct Term {
    /// The position of the reason among [`Reasons::all`].
    pub reason: u32,
    pub log_odds: f64,
    /// The count of a code, or the value of a covariate or a summary, which is NaN if it is missing. Other reasons have none.
    pub value: Option<f64>,
}

pub struct Reasons<'a> {
    model: &'a Model,
    /// The reasons that the model's scores depend on.
    pub all: Vec<Reason>,
    reason_of_column: BTreeMap<BlockId, Vec<Option<u32>>>,
}

impl Subject {
    /// The value that a sample has if it has nothing on record.
    pub fn absent_value(self) -> Option<f64> {
        match self {
            Self::Code(_) | Self::Covariate => Some(0.0),
            Self::Summary => Some(f64::NAN),
            Self::Edge(..) | Self::Other => None,
        }
    }
}

impl<'a> Reasons<'a> {
    pub fn new(model: &'a Model, names: &Names) -> Self {
        let layout = layout(&model.transforms, names);
        let linear_columns = model.weights.blocks.iter().flat_map(|(&block, weights)| {
            let weighted =
                (0..).zip(&weights.of_values).filter(|(_, weight)| weight.is_some_and(|weight| weight != 0.0));
            let indicated =
                weights.of_missing.keys().filter(|&&column| weights.of_values[column as usize].unwrap_or(0.0) == 0.0);
            weighted
                .map(move |(column, &weight)| (block, column, weight))
                .chain(indicated.map(move |&column| (block, column, None)))
        });
        let tree_columns = model.forest.inputs().iter().map(|&(block, column)| (block, column, None));

        let mut all = Vec::<Reason>::new();
        let mut numbers = HashMap::default();
        for (block, column, sole_weight) in linear_columns.chain(tree_columns) {
            let (subject, name) = describe(&layout, block, column);
            let number = *numbers.entry((subject, name.clone())).or_insert(all.len() as u32);
            match all.get_mut(number as usize) {
                Some(earlier) => earlier.sole_weight = None,
                None => all.push(Reason { name, subject, sole_weight }),
            }
        }
        // A column that the model does not use may still show the value of a reason that it does.
        let reasons_of = |block| {
            (0..layout.width(block) as u32)
                .map(|column| numbers.get(&describe(&layout, block, column)).copied())
                .collect()
        };
        Self { model, reason_of_column: layout.blocks.keys().map(|&block| (block, reasons_of(block))).collect(), all }
    }

    /// The terms of each of `samples`, in order of reason. With the model's intercept, they add up to the sample's score.
    pub fn terms(&self, cohort: &Cohort, samples: Range<usize>) -> Result<Vec<Vec<Term>>> {
        let model = self.model;
        let mut batch = Batch::new(cohort, samples);
        let blocks = model.transform(&mut batch)?;
        let mut readable_blocks = Vec::new();
        for (id, transform) in &model.transforms {
            readable_blocks.extend(transform.readable(&batch)?.map(|rows| (&self.reason_of_column[id], rows)));
        }
        let absent_inputs = model.absent_inputs();
        let terms_of = |position: usize| {
            let mut terms = Vec::new();
            let mut add = |block: BlockId, column: u32, log_odds: f64| {
                terms.extend(self.reason_of_column[&block][column as usize].map(|reason| Term {
                    reason,
                    log_odds,
                    value: None,
                }));
            };
            model.for_each_linear_term(&blocks, position, &mut add);
            let contributions = model.forest.contributions(&model.tree_inputs(&blocks, position, &absent_inputs).0);
            for (&(block, column), log_odds) in
                model.forest.inputs().iter().zip(contributions).filter(|&(_, log_odds)| log_odds != 0.0)
            {
                add(block, column, log_odds);
            }
            for (reason_of_column, rows) in &readable_blocks {
                let shown = rows[position]
                    .iter()
                    .filter_map(|cell| Some((reason_of_column[cell.column as usize]?, cell.value)));
                terms.extend(shown.map(|(reason, value)| Term { reason, log_odds: 0.0, value: Some(value) }));
            }
            self.merged(terms)
        };
        Ok((0..batch.samples.len()).map(terms_of).collect())
    }

    /// Adds up the terms that have the same reason.
    fn merged(&self, mut terms: Vec<Term>) -> Vec<Term> {
        terms.sort_by_key(|term| term.reason);
        let merge = |group: &[Term]| Term {
            reason: group[0].reason,
            log_odds: group.iter().map(|term| term.log_odds).sum(),
            value: group
                .iter()
                .find_map(|term| term.value)
                .or(self.all[group[0].reason as usize].subject.absent_value()),
        };
        terms.chunk_by(|a, b| a.reason == b.reason).map(merge).collect()
    }
}

fn describe(layout: &Layout, block: BlockId, column: u32) -> (Subject, String) {
    let Names { codes, covariates, .. } = layout.names;
    match &layout.blocks[&block] {
        Columns::Codes => (Subject::Code(column), codes.name(column).into()),
        Columns::Covariates => (Subject::Covariate, covariates.name(column).into()),
        Columns::Edges(edges) => {
            let (source, target) = edges[column as usize];
            (Subject::Edge(source, target), format!("{} > {}", codes.name(source), codes.name(target)))
        }
        Columns::Named(names) => (Subject::Other, names[column as usize].clone()),
        Columns::Summaries(names) => (Subject::Summary, names[column as usize].clone()),
    }
}
