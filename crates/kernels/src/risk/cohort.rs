//! All that the pipeline may know of some samples, apart from their labels.

use crate::Rows;
use crate::activity::Record;
use crate::classifier::{Feature, Outcomes};
use crate::folds::pick;
use crate::graph::Event;
use crate::records::Records;
use crate::statistics::ranks_of;

#[derive(Clone, Debug)]
pub struct Cohort {
    pub records: Records,
    /// When each sample's window ends, if it has one.
    pub ends: Option<Vec<i64>>,
    pub covariates: Rows<Feature>,
    pub covariate_count: usize,
    /// Each code's coarser code, in a numbering of their own.
    pub parents: Option<Vec<u32>>,
    /// How much each sample counts in a fit.
    pub weights: Option<Vec<f64>>,
}

impl Cohort {
    pub fn select(&self, samples: &[usize]) -> Self {
        Self {
            records: self.records.select(samples),
            ends: self.ends.as_ref().map(|ends| pick(ends, samples)),
            covariates: self.covariates.select(samples),
            covariate_count: self.covariate_count,
            parents: self.parents.clone(),
            weights: self.weights.as_ref().map(|weights| pick(weights, samples)),
        }
    }

    pub(super) fn outcomes<'a>(&'a self, labels: &'a [bool]) -> Outcomes<'a> {
        Outcomes { labels, patients: &self.records.patients, weights: self.weights.as_deref() }
    }

    /// With each event's code replaced by its parent, of which there are `parent_count`.
    pub fn rolled_up(mut self, parents: &[u32], parent_count: usize) -> Self {
        self.records.events.for_each_row(|events| {
            events.iter_mut().for_each(|event| event.code = parents[event.code as usize]);
            events.sort_unstable_by_key(|event| (event.time, event.code));
        });
        self.records.codes = parent_count;
        Self { parents: None, ..self }
    }

    /// For each sample that has an event.
    pub fn activity(&self) -> Vec<Record> {
        let record = |(sample, events): (usize, &[Event])| {
            let times = [events.first()?.time, events.last()?.time];
            let ages = self.ends.as_ref().map(|ends| times.map(|time| self.records.units_between(time, ends[sample])));
            Some(Record { events: events.len() as f64, ages })
        };
        self.records.events.iter().enumerate().filter_map(record).collect()
    }

    /// Parts that are small enough to describe at once.
    pub fn chunks(&self) -> Vec<Vec<usize>> {
        self.records.events.chunks(4096).into_iter().map(Iterator::collect).collect()
    }

    /// In other numberings that keep the order, without the codes and covariates that have no number there.
    pub fn translated(&self, codes: (&[Option<u32>], usize), covariates: (&[Option<u32>], usize)) -> Self {
        let translate = |own: &Feature| Some(Feature { column: covariates.0[own.column as usize]?, ..*own });
        let parents =
            |all: &Vec<u32>| all.iter().zip(codes.0).filter_map(|(&parent, code)| code.map(|_| parent)).collect();
        Self {
            records: self.records.translated(codes.0, codes.1),
            ends: self.ends.clone(),
            covariates: self.covariates.iter().map(|own| own.iter().filter_map(translate)).collect(),
            covariate_count: covariates.1,
            parents: self.parents.as_ref().map(parents),
            weights: self.weights.clone(),
        }
    }

    pub fn keeping(&self, codes: &[bool], covariates: &[bool]) -> Self {
        let [codes, covariates] = [codes, covariates].map(ranks_of);
        self.translated((&codes.0, codes.1), (&covariates.0, covariates.1))
    }

    /// For each covariate, the number of samples in which it is not zero.
    pub fn covariate_uses(&self) -> Vec<u64> {
        let mut uses = vec![0; self.covariate_count];
        self.covariates.items().iter().for_each(|own| uses[own.column as usize] += u64::from(own.value != 0.0));
        uses
    }
}
