//! A linear model over terms, as rows of a model. A row's `key` and `text` are the codes or covariate that its term
//! names, and its numbers are the term's family, its number in that family, and its weight.

use phenosql_kernels::terms::{Scorer, Term};

use super::model::{Model, damaged};
use super::vocabulary::Vocabulary;
use crate::engine::Result;

const INTERCEPT: u32 = 0;

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub codes: &'a Vocabulary,
    pub covariates: &'a Vocabulary,
}

pub fn write(model: &mut Model, part: &str, scorer: &Scorer, names: Names) {
    let code = |code| names.codes.name(code);
    let mut terms: Vec<_> = scorer.weights.iter().collect();
    terms.sort_unstable_by_key(|&(term, _)| term);
    model.add(part, "", "", [INTERCEPT.into(), 0.0, scorer.intercept]);
    for (&term, &weight) in terms {
        let (family, number, key, text) = match term {
            Term::Count(own) => (1, 0, code(own), ""),
            Term::Share(own) => (2, 0, code(own), ""),
            Term::Recent(scale, own) => (3, scale.into(), code(own), ""),
            Term::Edge(scale, source, target) => (4, scale.into(), code(source), code(target)),
            Term::Record(number) => (5, number.into(), "", ""),
            Term::Pattern(number) => (6, number, "", ""),
            Term::Motif(number) => (7, number, "", ""),
            Term::Signature(number) => (8, number, "", ""),
            Term::Covariate(own) => (9, 0, names.covariates.name(own), ""),
            Term::Missing(own) => (10, 0, names.covariates.name(own), ""),
        };
        model.add(part, key, text, [f64::from(family), f64::from(number), weight]);
    }
}

pub fn read(model: &Model, part: &str, names: Names) -> Result<Scorer> {
    let (codes, covariates) = (names.codes.index(), names.covariates.index());
    let code = |name: &str| codes.get(name).copied().ok_or_else(|| damaged(part));
    let covariate = |name: &str| covariates.get(name).copied().ok_or_else(|| damaged(part));
    let mut scorer = Scorer::default();
    for row in model.part(part, 3)? {
        let (number, weight) = (row.numbers[1] as u32, row.numbers[2]);
        let term = match row.numbers[0] as u32 {
            INTERCEPT => {
                scorer.intercept = weight;
                continue;
            }
            1 => Term::Count(code(&row.key)?),
            2 => Term::Share(code(&row.key)?),
            3 => Term::Recent(number as u8, code(&row.key)?),
            4 => Term::Edge(number as u8, code(&row.key)?, code(&row.text)?),
            5 => Term::Record(number as u8),
            6 => Term::Pattern(number),
            7 => Term::Motif(number),
            8 => Term::Signature(number),
            9 => Term::Covariate(covariate(&row.key)?),
            10 => Term::Missing(covariate(&row.key)?),
            _ => return Err(damaged(part)),
        };
        scorer.weights.insert(term, weight);
    }
    Ok(scorer)
}
