//! Linear models over named features of a history.

use std::ops::Range;

use foldhash::HashMap;

use crate::classifier::{self, Feature, Outcomes};
use crate::graph::{Edge, EdgeMap, Graphs};
use crate::signature::KeptEdge;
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
    /// 1 for a sample that lacks a covariate, and has its mean instead.
    Missing(u32),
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

/// Samples' terms as numbered columns, to fit on.
pub struct Table {
    pub terms: Vec<Term>,
    pub rows: Rows<Feature>,
}

impl Table {
    /// `view` is twice the size of the table that it becomes, so it is not kept for the fit.
    pub fn new(covariates: &Described, view: Vec<Described>, control: &dyn Control) -> Result<Self> {
        let (samples, parts) = (covariates.len(), Vec::from_iter(std::iter::once(covariates).chain(&view)));
        let cells = parts.iter().map(|part| part.items().len()).sum();
        let passing = Scope::new(control);
        passing.reserve(cells * size_of::<(Term, f64)>())?;
        control.reserve(cells * size_of::<Feature>())?;
        let (mut terms, mut columns, mut rows) = (Vec::new(), HashMap::default(), Rows::with_capacity(samples, cells));
        for sample in 0..samples {
            for &(term, value) in parts.iter().flat_map(|part| &part[sample]) {
                let column = *columns.entry(term).or_insert(terms.len() as u32);
                terms.extend((column as usize == terms.len()).then_some(term));
                rows.push(Feature { column, value });
            }
            rows.end_row();
        }
        Ok(Self { terms, rows })
    }

    /// Adds the `kept` edges of the graphs at scale `number`, whose codes are below `codes`.
    pub fn with_edges(
        mut self,
        graphs: &Graphs,
        number: u8,
        kept: &[KeptEdge],
        codes: usize,
        control: &dyn Control,
    ) -> Result<Self> {
        let columns = EdgeMap::new(codes, (self.terms.len() as u32..).zip(kept.iter().map(|edge| edge.ends)));
        self.terms.extend(kept.iter().map(|edge| Term::Edge(number, edge.ends.0, edge.ends.1)));
        let cells = self.rows.items().len() + kept.iter().map(|edge| edge.samples).sum::<usize>();
        control.reserve(cells * size_of::<Feature>())?;
        let make = |samples: &Range<usize>| {
            let (edges, mut part) = (graphs.edges(samples.clone())?, Rows::default());
            for (sample, fans) in samples.clone().zip(edges.by_sample(samples.clone())) {
                columns.for_each(&edges, fans, |column, edge| {
                    if edge.weight > 0.0 {
                        part.push(Feature { column, value: edge_value(edge) });
                    }
                });
                part.push_row(self.rows[sample].iter().copied());
            }
            Result::<_>::Ok(part)
        };
        let mut rows = Rows::with_capacity(graphs.samples(), cells);
        in_waves(&graphs.chunks(), control, make, |wave| {
            wave.iter().for_each(|part| rows.append(part));
            Ok(())
        })?;
        Ok(Self { rows, ..self })
    }
}

/// Square roots keep a few heavy edges from drowning the rest.
pub(crate) fn edge_value(edge: Edge) -> f64 {
    edge.weight.sqrt()
}

impl Scorer {
    /// `factor` scales a term, or leaves it to be standardised.
    pub fn fit(
        table: &Table,
        outcomes: Outcomes,
        options: &classifier::Options,
        factor: impl Fn(Term) -> Option<f64>,
        control: &dyn Control,
    ) -> Result<Fit> {
        let factors: Vec<_> = table.terms.iter().map(|&term| factor(term)).collect();
        let report = classifier::fit(&table.rows, &factors, outcomes, options, control)?;
        let weights = table.terms.iter().copied().zip(report.linear.weights.iter().copied()).collect();
        Ok(Fit { scorer: Self { weights, intercept: report.linear.intercept }, report })
    }

    /// Each known term, and what it adds to the score.
    pub fn contributions(&self, row: &[(Term, f64)]) -> impl Iterator<Item = (Term, f64)> {
        row.iter().filter_map(|&(term, value)| Some((term, value * self.weights.get(&term)?)))
    }

    /// The weights and ends of the edges at scale `number`.
    pub(crate) fn edges(&self, number: u8) -> impl Iterator<Item = (f64, (u32, u32))> {
        self.weights.iter().filter_map(move |(&term, &weight)| match term {
            Term::Edge(scale, source, target) if scale == number => Some((weight, (source, target))),
            _ => None,
        })
    }

    /// `translation` gives the graphs' number for each of this scorer's codes. The graphs' codes are below `codes`.
    pub fn score_graphs(
        &self,
        graphs: &Graphs,
        translation: &[Option<u32>],
        codes: usize,
        control: &dyn Control,
    ) -> Result<Vec<f64>> {
        let translate = |(weight, (source, target)): (f64, (u32, u32))| {
            Some((weight, (translation[source as usize]?, translation[target as usize]?)))
        };
        let weights = EdgeMap::new(codes, self.edges(0).filter_map(translate));
        let make = |samples: &Range<usize>| {
            let (edges, mut scores) = (graphs.edges(samples.clone())?, vec![self.intercept; samples.len()]);
            for (score, fans) in scores.iter_mut().zip(edges.by_sample(samples.clone())) {
                weights.for_each(&edges, fans, |weight, edge| *score += edge_value(edge) * weight);
            }
            Result::<_>::Ok(scores)
        };
        let mut scores = Vec::new();
        in_waves(&graphs.chunks(), control, make, |wave| {
            scores.extend(wave.concat());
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
