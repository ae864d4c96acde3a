//! A fitted pipeline: its transforms, and the weights of their columns.

use std::ops::Range;

use rayon::prelude::*;

use super::presets::Preset;
use crate::classifier::Feature;
use crate::cohort::Cohort;
use crate::estimators::stored_weights::{self, Layout};
use crate::estimators::{BlockWeights, Contribution, LinearModel};
use crate::features::Batch;
use crate::features::featurizer::{BlockId, Featurizer, StoredModel, Transform};
use crate::features::given::GivenValues;
use crate::stored::{ModelRows, Names, damaged};
use crate::{Control, Result, in_waves};

pub struct Model {
    /// The given values come first, and any transform that needs the guide's scores comes last.
    pub(super) transforms: Vec<(BlockId, Box<dyn Transform>)>,
    pub weights: LinearModel,
    /// The model whose scores guided transforms take as an input. `weights` has every block that the guide has.
    pub(super) guide: Option<LinearModel>,
}

#[derive(Clone, Copy)]
pub struct Prediction {
    /// The log-odds of the outcome.
    pub score: f64,
    /// How many features contributed to the score.
    pub feature_count: usize,
}

impl Model {
    /// A model of given features alone, as a classifier is.
    pub fn of_given_values(given: GivenValues, intercept: f64, weights: BlockWeights) -> Self {
        let weights = LinearModel { intercept, blocks: [(GivenValues::BLOCK, weights)].into() };
        Self { transforms: vec![(GivenValues::BLOCK, Box::new(given))], weights, guide: None }
    }

    /// The training mean of each covariate that is a measurement, in order of column.
    pub fn imputation_means(&self) -> &[Feature] {
        self.transforms[0].1.imputation_means()
    }

    /// Predicts one of the [`Cohort::batches`] of a cohort, whose codes and covariates have the model's numbers.
    pub fn predict(&self, cohort: &Cohort, samples: Range<usize>) -> Result<Vec<Prediction>> {
        let mut predictions = vec![Prediction { score: self.weights.intercept, feature_count: 0 }; samples.len()];
        self.for_each_contribution(cohort, samples, |position, _, contribution| {
            predictions[position].score += contribution.log_odds;
            predictions[position].feature_count += 1;
        })?;
        Ok(predictions)
    }

    /// The score of every sample of a cohort, whose codes and covariates have the model's numbers.
    pub fn scores(&self, cohort: &Cohort, control: &dyn Control) -> Result<Vec<f64>> {
        let mut scores = Vec::new();
        let predict = |samples: &Range<usize>| self.predict(cohort, samples.clone());
        in_waves(&cohort.batches(), control, predict, |wave| {
            scores.extend(wave.iter().flatten().map(|prediction| prediction.score));
            Ok(())
        })?;
        Ok(scores)
    }

    /// `visit` is given a sample's position among `samples`, a block, and what one feature of that block adds to its score.
    pub(super) fn for_each_contribution(
        &self,
        cohort: &Cohort,
        samples: Range<usize>,
        mut visit: impl FnMut(usize, BlockId, Contribution),
    ) -> Result<()> {
        let mut batch = Batch::new(cohort, samples);
        if let Some(guide) = &self.guide {
            batch.guide_scores = vec![guide.intercept; batch.samples.len()];
        }
        for (id, transform) in &self.transforms {
            // A blend may have dropped the block.
            let Some(weights) = self.weights.blocks.get(id) else { continue };
            let rows = transform.transform(&batch)?;
            let means = transform.imputation_means();
            for (position, row) in rows.iter().enumerate() {
                weights.for_each_contribution(row, means, |contribution| visit(position, *id, contribution));
            }
            if let Some(guide_weights) = self.guide.as_ref().and_then(|guide| guide.blocks.get(id)) {
                batch
                    .guide_scores
                    .iter_mut()
                    .zip(rows.iter())
                    .for_each(|(score, row)| *score += guide_weights.score(row, means));
            }
        }
        Ok(())
    }

    /// Writes each transform's own parts, and the weights as the parts `score` and `guide`.
    pub fn store(&self, rows: &mut ModelRows, names: &Names) {
        let layout = layout(&self.transforms, names);
        stored_weights::store(rows, "score", &self.weights, &layout, names);
        if let Some(guide) = &self.guide {
            stored_weights::store(rows, "guide", guide, &layout, names);
        }
        self.transforms.iter().for_each(|(_, transform)| transform.store(rows, names));
    }

    pub fn load(preset: &Preset, stored: &StoredModel) -> Result<Self> {
        let load =
            |featurizer: &dyn Featurizer| Ok(featurizer.load(stored)?.map(|transform| (featurizer.block(), transform)));
        let loaded: Vec<_> = preset.featurizers().into_par_iter().map(load).collect::<Result<_>>()?;
        let mut transforms = vec![(GivenValues::BLOCK, Box::new(GivenValues::load(stored)?) as _)];
        transforms.extend(loaded.into_iter().flatten());
        let layout = layout(&transforms, stored.names);
        let load_weights = |part| stored_weights::load(stored.rows, part, &layout, stored.names);
        let (weights, guide) = rayon::join(|| load_weights("score"), || load_weights("guide"));
        Ok(Self { weights: weights?.ok_or_else(|| damaged("score"))?, guide: guide?, transforms })
    }
}

pub(super) fn layout<'a>(transforms: &'a [(BlockId, Box<dyn Transform>)], names: &Names) -> Layout<'a> {
    transforms.iter().map(|(id, transform)| (*id, transform.columns(&names.codes))).collect()
}
