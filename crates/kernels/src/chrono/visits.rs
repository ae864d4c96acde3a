//! The input of the chronological model: each sample's history as a series of visits, each a time and a set of codes.

use rayon::prelude::*;

use crate::Rows;

/// The histories of many samples.
#[derive(Clone, Debug)]
pub struct Visits {
    /// Each sample's visit times, in increasing order.
    times: Rows<f64>,
    /// Each visit's distinct codes, in increasing order. The rows line up with the items of `times`.
    codes: Rows<u32>,
    code_count: usize,
    /// Each sample's patient. A patient's samples are adjacent.
    pub patients: Vec<u32>,
}

/// A view of one sample's visits.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub times: &'a [f64],
    codes: &'a Rows<u32>,
    /// The row of `codes` that holds this sample's first visit.
    first_row: usize,
}

/// The sufficient statistics of a history: all that the mixture needs in order to assign it to a group.
#[derive(Clone, Debug, Default)]
pub struct HistorySummary {
    pub visits: usize,
    /// The number of gaps between visits, and their total length. Both are zero if timing is to be ignored.
    pub gaps: usize,
    pub span: f64,
    /// Each code that occurred, with the number of visits that had it.
    pub counts: Vec<(u32, u32)>,
}

impl Visits {
    pub fn new(code_count: usize) -> Self {
        Self { times: Rows::default(), codes: Rows::default(), code_count, patients: Vec::new() }
    }

    /// Adds a visit to the sample that the next `end_sample` closes. Visits must come in order of time, and each visit's
    /// codes in increasing order.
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
        History { times: &self.times[sample], codes: &self.codes, first_row: self.times.start(sample) }
    }

    pub fn histories(&self) -> impl Iterator<Item = History<'_>> {
        (0..self.samples()).map(|sample| self.history(sample))
    }

    pub fn summaries(&self) -> Vec<HistorySummary> {
        (0..self.samples()).into_par_iter().map(|sample| self.history(sample).summary()).collect()
    }

    /// Returns, for each code, how many visits of `samples` have it.
    pub fn code_uses(&self, samples: impl IntoIterator<Item = usize>) -> Vec<u64> {
        let mut uses = vec![0; self.code_count];
        let visits = samples.into_iter().flat_map(|sample| self.history(sample).visits());
        visits.flatten().for_each(|&code| uses[code as usize] += 1);
        uses
    }

    /// Copies the given samples, and renumbers their codes by `translation`, which must keep their order and stay below
    /// `code_count`. Codes that it maps to `None` are dropped, but a visit is kept even if none of its codes is left.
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
    /// Returns the codes of one visit.
    pub fn visit(&self, index: usize) -> &'a [u32] {
        assert!(index < self.times.len());
        &self.codes[self.first_row + index]
    }

    pub fn visits(self) -> impl DoubleEndedIterator<Item = &'a [u32]> {
        (0..self.times.len()).map(move |index| self.visit(index))
    }

    /// Returns the visits before the one at `index`, and the time from the last of them to it.
    pub fn before(self, index: usize) -> (Self, f64) {
        (Self { times: &self.times[..index], ..self }, self.times[index] - self.times[index - 1])
    }

    pub fn summary(self) -> HistorySummary {
        let mut codes: Vec<_> = self.visits().flatten().copied().collect();
        codes.sort_unstable();
        HistorySummary {
            visits: self.times.len(),
            gaps: self.times.len().saturating_sub(1),
            span: self.times.last().map_or(0.0, |last| last - self.times[0]),
            counts: codes.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect(),
        }
    }
}

impl HistorySummary {
    /// Clears the gaps unless `timing` is true, so that they do not affect membership.
    pub(super) fn with_timing(self, timing: bool) -> Self {
        if timing { self } else { Self { gaps: 0, span: 0.0, ..self } }
    }
}
