//! Turns histories into terms.

use std::ops::Range;

use ndarray::ArrayView1;
use rayon::prelude::*;

use super::Cohort;
use crate::classifier::Feature;
use crate::graph::Event;
use crate::missing::lacking;
use crate::motifs::Motifs;
use crate::patterns::{Counter, Patterns, Tree};
use crate::records::{Records, Scale};
use crate::signature::Signatures;
use crate::terms::{Described, Scorer, Term};
use crate::{Control, Result};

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

/// A sample gets the `means` that it lacks, and an indicator for each of those that `is_indicated`.
pub fn covariates(cohort: &Cohort, means: &[Feature], is_indicated: impl Fn(u32) -> bool) -> Described {
    let mut described = Described::default();
    for given in cohort.covariates.iter() {
        let values = given.iter().copied().chain(lacking(given, means)).filter(|feature| feature.value != 0.0);
        let indicated = lacking(given, means).map(|mean| mean.column).filter(|&column| is_indicated(column));
        let terms = values.map(|feature| (Term::Covariate(feature.column), feature.value));
        described.push_row(terms.chain(indicated.map(|column| (Term::Missing(column), 1.0))));
    }
    described
}

/// For each code of each sample, `term` of the code, its events' total `weight`, and the sample's length.
fn by_code(
    records: &Records,
    weight: impl Fn(usize, &Event) -> f64 + Sync,
    term: impl Fn(u32, f64, f64) -> (Term, f64) + Sync,
) -> Described {
    Described::in_parallel(records.samples(), records.events.items().len(), |sample, row| {
        let mut events = records.events[sample].to_vec();
        events.sort_unstable_by_key(|event| (event.code, event.time));
        let total = |same: &[Event]| same.iter().map(|event| weight(sample, event)).sum();
        let terms =
            events.chunk_by(|a, b| a.code == b.code).map(|same| term(same[0].code, total(same), events.len() as f64));
        row.extend(terms.filter(|&(_, value)| value > 1e-4));
    })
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
