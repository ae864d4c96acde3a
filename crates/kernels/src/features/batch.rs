//! The input of a transform: a few samples of a cohort, with what several transforms can share.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use crate::classifier::Feature;
use crate::cohort::Cohort;
use crate::graph::{Edges, Event};
use crate::records::{Records, Scale};
use crate::{Result, Rows};

pub struct Batch<'a> {
    pub cohort: &'a Cohort,
    pub samples: Range<usize>,
    /// For each sample, the log-odds that the model's guide gives it. This is empty if the model has no guide.
    pub guide_scores: Vec<f64>,
    /// Graphs are costly to build, and both edges and signatures need them.
    built_graphs: RefCell<Vec<(Scale, Rc<Edges>)>>,
}

impl<'a> Batch<'a> {
    pub fn new(cohort: &'a Cohort, samples: Range<usize>) -> Self {
        Self { cohort, samples, guide_scores: Vec::new(), built_graphs: RefCell::default() }
    }

    /// Each sample's events, in order of time.
    pub fn histories(&self) -> impl Iterator<Item = &'a [Event]> {
        let events = &self.cohort.records.events;
        self.samples.clone().map(move |sample| &events[sample])
    }

    /// A copy of the batch's records, in which its samples are numbered from zero.
    pub fn records(&self) -> Records {
        self.cohort.records.select(&self.samples.clone().collect::<Vec<_>>())
    }

    /// The temporal graphs of the batch's samples, which are numbered from zero.
    pub fn graphs(&self, scale: Scale) -> Result<Rc<Edges>> {
        if let Some((_, graphs)) = self.built_graphs.borrow().iter().find(|(built_at, _)| *built_at == scale) {
            return Ok(Rc::clone(graphs));
        }
        let graphs = Rc::new(self.records().graphs(scale).edges(0..self.samples.len())?);
        self.built_graphs.borrow_mut().push((scale, Rc::clone(&graphs)));
        Ok(graphs)
    }

    /// Rows with a column for each code. `value` is given a sample and its events of one code, in order of time. A
    /// value within 0.0001 of zero gets no cell.
    pub fn rows_by_code(&self, value: impl Fn(usize, &[Event]) -> f64) -> Rows<Feature> {
        // A long-faded event would otherwise take a cell, and add nothing to any score.
        const NEGLIGIBLE: f64 = 1e-4;
        let mut rows = Rows::with_capacity(self.samples.len(), self.histories().map(<[_]>::len).sum());
        let mut by_code = Vec::new();
        for (sample, history) in self.samples.clone().zip(self.histories()) {
            history.clone_into(&mut by_code);
            by_code.sort_unstable_by_key(|event| (event.code, event.time));
            let groups = by_code.chunk_by(|a, b| a.code == b.code);
            let features = groups.map(|events| Feature { column: events[0].code, value: value(sample, events) });
            rows.push_row(features.filter(|feature| !(-NEGLIGIBLE..=NEGLIGIBLE).contains(&{ feature.value })));
        }
        rows
    }
}
