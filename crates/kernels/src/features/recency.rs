//! Counts of each code in which an event fades with its age: `ln(1 + Σ exp(-age / time_constant))`.
//!
//! The time constants come from the training events, so they suit a hospital stay as well as a lifetime. They are stored
//! in the part `fades`, shortest first.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::statistics::positive_quantiles;
use crate::stored::{ModelRows, Names};
use crate::{Result, Rows};

const PART: &str = "fades";

#[derive(Clone, Copy, Debug)]
pub enum Recency {
    /// The time constant is the age that the latest sixth of all events are within.
    Short,
    /// The time constant is the median age of all events, unless that is the same as the short one.
    Long,
}

struct FadingCounts {
    recency: Recency,
    time_constant: f64,
}

impl Featurizer for Recency {
    fn block(&self) -> BlockId {
        BlockId { family: 3, variant: *self as u8 }
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    fn fit(&self, training: &Training) -> Result<Option<Fitted>> {
        let cohort = training.cohort;
        let mut time_constants = positive_quantiles(cohort.event_ages(), &[1.0 / 6.0, 0.5][..=*self as usize]);
        time_constants.dedup();
        let transform =
            time_constants.get(*self as usize).map(|&time_constant| FadingCounts { recency: *self, time_constant });
        Ok(transform.map(|transform| Fitted::new(transform, vec![Scaling::Multiply(1.0); cohort.records.codes])))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        // Format 1 has both time constants in one row, and later formats have a row for each.
        let time_constant = model.rows.ragged_part(PART).iter().flat_map(|row| &row.numbers).nth(*self as usize);
        Ok(time_constant.map(|&time_constant| Box::new(FadingCounts { recency: *self, time_constant }) as _))
    }
}

impl Transform for FadingCounts {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        Ok(batch.rows_by_code(|sample, events| {
            let ages = events.iter().map(|event| batch.cohort.age_of(sample, event));
            ages.map(|age| (-age / self.time_constant).exp()).sum::<f64>().ln_1p()
        }))
    }

    fn columns(&self, _: &Names) -> Columns<'_> {
        Columns::Codes
    }

    fn store(&self, rows: &mut ModelRows, _: &Names) {
        rows.add(PART, &(self.recency as u8).to_string(), "", [self.time_constant]);
    }
}
