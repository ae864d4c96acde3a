//! How often each code occurs, as `ln(1 + events)`.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::stored::{ModelRows, Names};
use crate::{Result, Rows};

/// It learns nothing, so it is its own transform.
#[derive(Debug)]
pub struct Counts;

impl Featurizer for Counts {
    fn block(&self) -> BlockId {
        BlockId::new(1)
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    fn fit(&self, training: &Training) -> Result<Option<Fitted>> {
        Ok(Some(Fitted::new(Self, vec![Scaling::Multiply(1.0); training.cohort.records.codes])))
    }

    fn load(&self, _: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        Ok(Some(Box::new(Self)))
    }
}

impl Transform for Counts {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        Ok(batch.rows_by_code(|_, events| (events.len() as f64).ln_1p()))
    }

    fn readable(&self, batch: &Batch) -> Result<Option<Rows<Feature>>> {
        Ok(Some(batch.rows_by_code(|_, events| events.len() as f64)))
    }

    fn columns(&self, _: &Names) -> Columns<'_> {
        Columns::Codes
    }

    fn store(&self, _: &mut ModelRows, _: &Names) {}
}
