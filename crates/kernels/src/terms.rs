//! Linear models over named features of a history.

use foldhash::{HashMap, HashSet};

use crate::classifier::{self, Feature};
use crate::graph::Graphs;
use crate::{Control, Result, Rows, Scope, in_waves};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    /// `ln(1 + events)` of a code.
    Count(u32),
    /// The square root of a code's share of the events.
    Share(u32),
    /// As `Count`, with events fading at one of the model's time scales.
    Recent(u8, u32),
    /// The square root of an edge's weight, at one of the model's time scales.
    Edge(u8, u32, u32),
    /// One of the measures of the whole record.
    Record(u8),
    /// `ln(1 + occurrences)`.
    Pattern(u32),
    /// `ln(1 + activation)`.
    Motif(u32),
    Signature(u32),
    Covariate(u32),
}

/// Each sample's terms and their values.
pub type Described = Rows<(Term, f64)>;

/// Log-odds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scorer {
    pub weights: HashMap<Term, f64>,
    pub intercept: f64,
}

pub struct Fit {
    pub scorer: Scorer,
    pub report: classifier::Fit,
}

impl Scorer {
    /// On the terms of all of `parts`. `factor` scales a term, or leaves it to be standardised.
    pub fn fit(
        parts: &[&Described],
        labels: &[bool],
        patients: &[u32],
        options: &classifier::Options,
        factor: impl Fn(Term) -> Option<f64>,
        control: &dyn Control,
    ) -> Result<Fit> {
        let control = &Scope::new(control);
        let all = || parts.iter().flat_map(|part| part.items());
        control.reserve(all().count() * size_of::<Feature>())?;
        let mut terms: Vec<_> = all().map(|&(term, _)| term).collect::<HashSet<_>>().into_iter().collect();
        terms.sort_unstable();
        let columns: HashMap<_, _> = terms.iter().copied().zip(0..).collect();
        let feature = |&(term, value): &(Term, f64)| Feature { column: columns[&term], value };
        let features =
            (0..labels.len()).map(|sample| parts.iter().flat_map(move |part| &part[sample]).map(feature)).collect();
        let factors: Vec<_> = terms.iter().map(|&term| factor(term)).collect();
        let report = classifier::fit(&features, &factors, labels, patients, options, control)?;
        let weights = terms.into_iter().zip(report.linear.weights.iter().copied()).collect();
        Ok(Fit { scorer: Self { weights, intercept: report.linear.intercept }, report })
    }

    /// Each known term, and what it adds to the score.
    pub fn contributions(&self, row: &[(Term, f64)]) -> impl Iterator<Item = (Term, f64)> {
        row.iter().filter_map(|&(term, value)| Some((term, value * self.weights.get(&term)?)))
    }

    pub fn score(&self, row: &[(Term, f64)]) -> f64 {
        self.contributions(row).fold(self.intercept, |score, (_, part)| score + part)
    }

    pub fn scores(&self, described: &Described) -> Vec<f64> {
        described.iter().map(|row| self.score(row)).collect()
    }

    /// `term` gives an edge's term, if it can have one.
    pub fn score_graphs(
        &self,
        graphs: &Graphs,
        term: impl Fn(u32, u32) -> Option<Term> + Sync,
        control: &dyn Control,
    ) -> Result<Vec<f64>> {
        let mut scores = Vec::new();
        for_each_part(graphs, term, control, |part| {
            scores.extend(self.scores(part));
            Ok(())
        })?;
        Ok(scores)
    }

    /// Adds `times` another's score to this one's.
    pub fn add(&mut self, other: &Self, times: f64) {
        other.weights.iter().for_each(|(&term, weight)| *self.weights.entry(term).or_default() += times * weight);
        self.intercept += times * other.intercept;
    }
}

/// The edges that `wanted` gives a term to.
pub fn edge_terms(
    graphs: &Graphs,
    wanted: impl Fn(u32, u32) -> Option<Term> + Sync,
    control: &dyn Control,
) -> Result<Described> {
    let mut all = Described::default();
    for_each_part(graphs, wanted, control, |part| {
        all.append(part);
        control.reserve(size_of_val(part.items()))
    })?;
    Ok(all)
}

/// Square roots keep a few heavy edges from drowning the rest.
fn for_each_part(
    graphs: &Graphs,
    wanted: impl Fn(u32, u32) -> Option<Term> + Sync,
    control: &dyn Control,
    mut take: impl FnMut(&Described) -> Result<()>,
) -> Result<()> {
    let make = |samples: &std::ops::Range<usize>| {
        let (edges, mut described) = (graphs.edges(samples.clone())?, Described::default());
        for fans in edges.by_sample(samples.clone()) {
            let own = fans.iter().flat_map(|fan| edges.of(fan).map(|(target, weight)| (fan.source, target, weight)));
            described
                .push_row(own.filter_map(|(source, target, weight)| Some((wanted(source, target)?, weight.sqrt()))));
        }
        Ok(described)
    };
    in_waves(&graphs.chunks(), control, make, |wave| wave.iter().try_for_each(&mut take))
}
