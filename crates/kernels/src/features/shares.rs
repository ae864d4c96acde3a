//! The square root of each code's share of a sample's events. Unlike a count, it does not grow with the record.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::stored::{ModelRows, Names};
use crate::{Result, Rows};

#[derive(Debug)]
pub struct Shares;

impl Featurizer for Shares {
    fn block(&self) -> BlockId {
        BlockId::new(2)
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    /// Each column is scaled by its code's inverse document frequency, as in tf-idf, so that a fit leans on rare codes.
    fn fit(&self, training: &Training) -> Result<Option<Fitted>> {
        let records = &training.cohort.records;
        let patient_count = records.patient_count();
        let rarity =
            |patients_with_code: u64| ((1 + patient_count) as f64 / (1 + patients_with_code) as f64).ln() + 1.0;
        Ok(Some(Fitted::new(Self, records.code_patients().into_iter().map(rarity).map(Scaling::Multiply).collect())))
    }

    fn load(&self, _: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        Ok(Some(Box::new(Self)))
    }
}

impl Transform for Shares {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let histories = &batch.cohort.records.events;
        Ok(batch.rows_by_code(|sample, events| (events.len() as f64 / histories[sample].len() as f64).sqrt()))
    }

    fn columns(&self, _: &Names) -> Columns<'_> {
        Columns::Codes
    }

    fn store(&self, _: &mut ModelRows, _: &Names) {}
}
