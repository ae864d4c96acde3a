//! Turns histories into terms.

use std::ops::Range;

use ndarray::ArrayView1;
use rayon::prelude::*;

use super::{Cohort, Model};
use crate::graph::Event;
use crate::motifs::Motifs;
use crate::patterns::{Counter, Patterns, Tree};
use crate::records::{Records, Scale};
use crate::signature::{Projector, Signatures};
use crate::terms::{Described, Scorer, Term, edge_terms};
use crate::{Control, Result, Scope};

pub enum Representation {
    Counts,
    Edges,
    Patterns(Patterns),
    /// With the model's code for each of the motifs' codes.
    Motifs(Motifs, Vec<u32>),
    Signatures(Signatures),
    Guided {
        views: Views,
        guide: Scorer,
        signatures: Signatures,
    },
}

/// The time scales at which the guided method looks at a history, in units.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Views {
    /// Of recency.
    pub fades: Vec<f64>,
    /// The `r` of each graph after the first. Its `delta` is three times that.
    pub finer_graphs: Vec<f64>,
}

impl Views {
    pub fn scales(&self, first: Scale) -> Vec<Scale> {
        let finer = self.finer_graphs.iter().map(|&r| Scale { r, delta: 3.0 * r, ..first });
        std::iter::once(first).chain(finer).collect()
    }
}

/// A model, with the tables that are the same for every cohort.
pub struct Explainer<'a> {
    model: &'a Model,
    tree: Option<Tree>,
    projector: Option<Projector<'a>>,
}

impl<'a> Explainer<'a> {
    pub fn new(model: &'a Model, codes: usize) -> Self {
        let same: Vec<_> = (0..codes as u32).map(Some).collect();
        let (tree, projector) = match &model.representation {
            Representation::Patterns(own) => (Some(Tree::new(own)), None),
            Representation::Signatures(signatures) | Representation::Guided { signatures, .. } => {
                (None, Some(Projector::new(signatures, &same, codes)))
            }
            _ => (None, None),
        };
        Self { model, tree, projector }
    }

    /// Each sample's terms, with what each adds to the intercept.
    pub fn explain(&self, cohort: &Cohort, control: &dyn Control) -> Result<Vec<Vec<(Term, f64)>>> {
        let described = self.describe(&cohort.completed(&self.model.usual_covariates), &Scope::new(control))?;
        Ok(described.iter().map(|row| self.model.scorer.contributions(row).collect()).collect())
    }

    /// The terms of a history and its covariates. Of edges, only those that the model knows.
    fn describe(&self, cohort: &Cohort, control: &dyn Control) -> Result<Described> {
        let (records, Model { scale, representation, scorer, .. }) = (&cohort.records, self.model);
        let edges = |number: u8, scale| {
            let known = |source, target| {
                Some(Term::Edge(number, source, target)).filter(|term| scorer.weights.contains_key(term))
            };
            edge_terms(&records.graphs(scale), known, control)
        };
        let (mut parts, mut guide_scores) = (vec![covariates(cohort)], None);
        match representation {
            Representation::Counts => parts.push(counts(records)),
            Representation::Edges => parts.push(edges(0, *scale)?),
            Representation::Motifs(own, codes) => parts.push(motifs(records, own, codes, control)?),
            Representation::Patterns(_) | Representation::Signatures(_) => {}
            Representation::Guided { views, guide, .. } => {
                parts.extend([whole_record(cohort), counts(records), shares(records)]);
                parts.extend((0..).zip(&views.fades).map(|(number, &fade)| recency(cohort, number, fade)));
                for (number, scale) in (0..).zip(views.scales(*scale)) {
                    parts.push(edges(number, scale)?);
                }
                guide_scores = Some(guide.scores(&joined(&parts)));
            }
        }
        if let Some(tree) = &self.tree {
            parts.push(patterns(records, tree, control)?);
        }
        if let Some(projector) = &self.projector {
            let projection = projector.project(&records.graphs(*scale), guide_scores.as_deref(), control)?;
            let rows = projection.coefficients.rows().into_iter().zip(records.events.iter());
            parts.push(mixes(records, rows.filter(|(_, events)| !events.is_empty()).map(|(row, _)| row)));
        }
        Ok(joined(&parts))
    }
}

fn joined(parts: &[Described]) -> Described {
    (0..parts[0].len()).map(|sample| parts.iter().flat_map(move |part| &part[sample]).copied()).collect()
}

pub fn covariates(cohort: &Cohort) -> Described {
    let rows = cohort.covariates.iter().map(|own| own.iter().filter(|feature| feature.value != 0.0));
    rows.map(|own| own.map(|feature| (Term::Covariate(feature.column), feature.value))).collect()
}

/// For each code of each sample, `term` of the code, its events' total `weight`, and the sample's length.
fn by_code(
    records: &Records,
    weight: impl Fn(usize, &Event) -> f64,
    term: impl Fn(u32, f64, f64) -> (Term, f64),
) -> Described {
    let (mut described, mut events) = (Described::default(), Vec::new());
    for (sample, own) in records.events.iter().enumerate() {
        own.clone_into(&mut events);
        events.sort_unstable_by_key(|event| (event.code, event.time));
        let total = |same: &[Event]| same.iter().map(|event| weight(sample, event)).sum();
        let terms =
            events.chunk_by(|a, b| a.code == b.code).map(|same| term(same[0].code, total(same), own.len() as f64));
        described.push_row(terms.filter(|&(_, value)| value > 1e-4));
    }
    described
}

pub fn counts(records: &Records) -> Described {
    by_code(records, |_, _| 1.0, |code, count, _| (Term::Count(code), count.ln_1p()))
}

pub fn shares(records: &Records) -> Described {
    by_code(records, |_, _| 1.0, |code, count, length| (Term::Share(code), (count / length).sqrt()))
}

/// How long before the end of its window, or of its history, a sample's event was.
pub fn age(cohort: &Cohort, sample: usize, event: &Event) -> f64 {
    let last = || cohort.records.events[sample].last().map_or(event.time, |last| last.time);
    cohort.records.units_between(event.time, cohort.ends.as_ref().map_or_else(last, |ends| ends[sample]))
}

pub fn recency(cohort: &Cohort, number: u8, fade: f64) -> Described {
    let weight = |sample, event: &Event| (-age(cohort, sample, event) / fade).exp();
    by_code(&cohort.records, weight, |code, total, _| (Term::Recent(number, code), total.ln_1p()))
}

/// The logs of a record's events, distinct codes and distinct times, which a graph divides away.
pub fn whole_record(cohort: &Cohort) -> Described {
    let measures = |events: &[Event]| {
        let mut codes: Vec<_> = events.iter().map(|event| event.code).collect();
        codes.sort_unstable();
        codes.dedup();
        let sizes = [events.len(), codes.len(), events.chunk_by(|a, b| a.time == b.time).count()];
        (0..)
            .zip(sizes)
            .filter(|&(_, size)| size > 0)
            .map(|(number, size)| (Term::Record(number), (size as f64).ln_1p()))
    };
    cohort.records.events.iter().map(measures).collect()
}

fn in_parallel(
    records: &Records,
    control: &dyn Control,
    rows: impl Fn(Range<usize>) -> Described + Sync,
) -> Result<Described> {
    let parts = records.events.chunks(4096).into_par_iter().map(|samples| {
        control.checkpoint()?;
        let part = rows(samples);
        control.reserve(2 * size_of_val(part.items())).map(|()| part)
    });
    let mut all = Described::default();
    parts.collect::<Result<Vec<_>>>()?.iter().for_each(|part| all.append(part));
    Ok(all)
}

pub fn patterns(records: &Records, tree: &Tree, control: &dyn Control) -> Result<Described> {
    in_parallel(records, control, |samples| {
        let (mut counter, mut described) = (Counter::new(tree, records), Described::default());
        for sample in samples {
            described.push_row(counter.count(sample).iter().map(|&(own, ways)| (Term::Pattern(own), ways.ln_1p())));
        }
        described
    })
}

pub fn motifs(records: &Records, motifs: &Motifs, codes: &[u32], control: &dyn Control) -> Result<Described> {
    let mut translation = vec![None; records.codes];
    codes.iter().zip(0..).for_each(|(&code, own)| translation[code as usize] = Some(own));
    let known = records.translated(&translation, codes.len());
    let terms = |totals: Vec<f64>| {
        (0..).zip(totals).filter(|&(_, total)| total > 0.0).map(|(own, total)| (Term::Motif(own), total.ln_1p()))
    };
    in_parallel(&known, control, |samples| motifs.transform(&known, samples).into_iter().map(terms).collect())
}

/// A sample with no events has no mix, and no row in `coefficients`.
pub fn mixes<'a>(records: &Records, coefficients: impl IntoIterator<Item = ArrayView1<'a, f64>>) -> Described {
    let mut coefficients = coefficients.into_iter();
    let rows = records.events.iter().map(|events| {
        let own = if events.is_empty() { None } else { coefficients.next() };
        (0..)
            .zip(own.into_iter().flatten())
            .filter(|&(_, &share)| share > 0.0)
            .map(|(k, &share)| (Term::Signature(k), share))
    });
    rows.collect()
}
