//! The logarithms of a record's numbers of events, distinct codes and distinct times.
//!
//! Graphs and shares divide the size of a record away, and these columns give it back.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::graph::Event;
use crate::stored::{ModelRows, Names};
use crate::{Result, Rows};

const MEASURES: usize = 3;

#[derive(Debug)]
pub struct RecordSize;

impl Featurizer for RecordSize {
    fn block(&self) -> BlockId {
        BlockId::new(5)
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    fn fit(&self, training: &Training) -> Result<Option<Fitted>> {
        let cell_count = Some(MEASURES * training.cohort.sample_count());
        Ok(Some(Fitted { cell_count, ..Fitted::new(Self, vec![Scaling::Standardize; MEASURES]) }))
    }

    fn load(&self, _: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        Ok(Some(Box::new(Self)))
    }
}

impl Transform for RecordSize {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let mut last_sample_with_code = vec![usize::MAX; batch.cohort.records.codes];
        let row = |(sample, history): (usize, &[Event])| {
            let is_new_code =
                |event: &&Event| std::mem::replace(&mut last_sample_with_code[event.code as usize], sample) != sample;
            let distinct_codes = history.iter().filter(is_new_code).count();
            let distinct_times = history.chunk_by(|a, b| a.time == b.time).count();
            let sizes: [usize; MEASURES] = [history.len(), distinct_codes, distinct_times];
            (0..)
                .zip(sizes)
                .filter(|&(_, size)| size > 0)
                .map(|(column, size)| Feature { column, value: (size as f64).ln_1p() })
        };
        Ok(batch.histories().enumerate().map(row).collect())
    }

    fn columns(&self, _: &Names) -> Columns<'_> {
        Columns::Named(vec!["(record size)".into(); MEASURES])
    }

    fn store(&self, _: &mut ModelRows, _: &Names) {}
}
