//! Histories as visits, each a time and a set of codes.

use rayon::prelude::*;

use crate::Rows;

#[derive(Clone, Debug)]
pub struct Visits {
    /// Each sample's visit times, rising.
    times: Rows<f64>,
    /// Each visit's distinct codes, rising.
    codes: Rows<u32>,
    code_count: usize,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct History<'a> {
    pub times: &'a [f64],
    codes: &'a Rows<u32>,
    first: usize,
}

/// All that a history says about its group.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub visits: usize,
    /// The gaps between visits, and their total length. Both are zero if timing is to be ignored.
    pub gaps: usize,
    pub span: f64,
    /// A code, and the number of visits that had it.
    pub counts: Vec<(u32, u32)>,
}

impl Visits {
    pub fn new(code_count: usize) -> Self {
        Self { times: Rows::default(), codes: Rows::default(), code_count, patients: Vec::new() }
    }

    /// Adds to the sample that the next `end_sample` closes. Times rise, and so do a visit's codes.
    pub fn push_visit(&mut self, time: f64, codes: impl IntoIterator<Item = u32>) {
        self.times.push(time);
        self.codes.push_row(codes);
    }

    pub fn end_sample(&mut self, patient: u32) {
        self.times.end_row();
        self.patients.push(patient);
    }

    pub fn samples(&self) -> usize {
        self.times.len()
    }

    pub fn visit_count(&self) -> usize {
        self.codes.len()
    }

    pub fn code_count(&self) -> usize {
        self.code_count
    }

    pub fn history(&self, sample: usize) -> History<'_> {
        History { times: &self.times[sample], codes: &self.codes, first: self.times.start(sample) }
    }

    pub fn histories(&self) -> impl Iterator<Item = History<'_>> {
        (0..self.samples()).map(|sample| self.history(sample))
    }

    pub fn summaries(&self) -> Vec<Summary> {
        (0..self.samples()).into_par_iter().map(|sample| self.history(sample).summary()).collect()
    }

    /// For each code, the number of visits of `samples` that have it.
    pub fn code_uses(&self, samples: impl IntoIterator<Item = usize>) -> Vec<u64> {
        let mut uses = vec![0; self.code_count];
        let visits = samples.into_iter().flat_map(|sample| self.history(sample).visits());
        visits.flatten().for_each(|&code| uses[code as usize] += 1);
        uses
    }

    /// Some samples, in another numbering of `code_count` codes that keeps their order. A visit stays a visit
    /// though none of its codes is left.
    pub fn select(
        &self,
        samples: impl IntoIterator<Item = usize>,
        translation: &[Option<u32>],
        code_count: usize,
    ) -> Self {
        let mut selected = Self::new(code_count);
        for sample in samples {
            for visit in self.history(sample).visits() {
                selected.codes.push_row(visit.iter().filter_map(|&code| translation[code as usize]));
            }
            selected.times.push_row(self.times[sample].iter().copied());
            selected.patients.push(self.patients[sample]);
        }
        selected
    }
}

impl<'a> History<'a> {
    pub fn visit(&self, at: usize) -> &'a [u32] {
        assert!(at < self.times.len());
        &self.codes[self.first + at]
    }

    pub fn visits(self) -> impl DoubleEndedIterator<Item = &'a [u32]> {
        (0..self.times.len()).map(move |at| self.visit(at))
    }

    /// The visits before the one at `at`, and the time from the last of them to it.
    pub fn before(self, at: usize) -> (Self, f64) {
        (Self { times: &self.times[..at], ..self }, self.times[at] - self.times[at - 1])
    }

    pub fn summary(self) -> Summary {
        let mut all: Vec<_> = self.visits().flatten().copied().collect();
        all.sort_unstable();
        Summary {
            visits: self.times.len(),
            gaps: self.times.len().saturating_sub(1),
            span: self.times.last().map_or(0.0, |last| last - self.times[0]),
            counts: all.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect(),
        }
    }
}

impl Summary {
    pub(super) fn with_timing(self, timing: bool) -> Self {
        if timing { self } else { Self { gaps: 0, span: 0.0, ..self } }
    }
}
