//! A fitted pipeline: its transforms, and the weights and trees that turn their columns into a score.

use std::ops::Range;

use rayon::prelude::*;

use super::presets::Preset;
use crate::classifier::Feature;
use crate::cohort::Cohort;
use crate::estimators::stored_columns::Layout;
use crate::estimators::{BlockWeights, Forest, LinearModel, stored_weights};
use crate::features::Batch;
use crate::features::featurizer::{BlockId, Featurizer, StoredModel, Transform};
use crate::features::given::GivenValues;
use crate::stored::{ModelRows, Names, damaged};
use crate::{Control, Result, Rows, in_waves};

pub struct Model {
    /// The given values come first. A transform that needs the guide's scores comes after those that make them.
    pub(super) transforms: Vec<(BlockId, Box<dyn Transform>)>,
    pub weights: LinearModel,
    pub forest: Forest,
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

/// What one transform has made of a batch.
pub(super) struct BlockRows<'a> {
    id: BlockId,
    rows: Rows<Feature>,
    weights: Option<&'a BlockWeights>,
    means: &'a [Feature],
}

impl Model {
    /// A model of given features alone, as a classifier is.
    pub fn of_given_values(given: GivenValues, intercept: f64, weights: BlockWeights) -> Self {
        let weights = LinearModel { intercept, blocks: [(GivenValues::BLOCK, weights)].into() };
        Self {
            transforms: vec![(GivenValues::BLOCK, Box::new(given))],
            weights,
            forest: Forest::default(),
            guide: None,
        }
    }

    /// The training mean of each covariate that is a measurement, in order of column.
    pub fn imputation_means(&self) -> &[Feature] {
        self.transforms[0].1.imputation_means()
    }

    /// Predicts one of the [`Cohort::batches`] of a cohort, whose codes and covariates have the model's numbers.
    pub fn predict(&self, cohort: &Cohort, samples: Range<usize>) -> Result<Vec<Prediction>> {
        let mut predictions = vec![Prediction { score: self.weights.intercept, feature_count: 0 }; samples.len()];
        let blocks = self.transform(&mut Batch::new(cohort, samples))?;
        let absent_inputs = self.absent_inputs();
        for (position, prediction) in predictions.iter_mut().enumerate() {
            self.for_each_linear_term(&blocks, position, |_, _, log_odds| {
                prediction.score += log_odds;
                prediction.feature_count += 1;
            });
            let (inputs, input_count) = self.tree_inputs(&blocks, position, &absent_inputs);
            prediction.score += self.forest.score(&inputs);
            prediction.feature_count += input_count;
        }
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

    /// Makes the rows of each block that the score depends on. A blend may have dropped the others.
    pub(super) fn transform(&self, batch: &mut Batch) -> Result<Vec<BlockRows<'_>>> {
        if let Some(guide) = &self.guide {
            batch.guide_scores = vec![guide.intercept; batch.samples.len()];
        }
        let mut blocks = Vec::new();
        for (id, transform) in &self.transforms {
            let weights = self.weights.blocks.get(id);
            if weights.is_none() && !self.forest.uses(*id) {
                continue;
            }
            let rows = transform.transform(batch)?;
            let means = transform.imputation_means();
            if let Some(guide_weights) = self.guide.as_ref().and_then(|guide| guide.blocks.get(id)) {
                batch
                    .guide_scores
                    .iter_mut()
                    .zip(rows.iter())
                    .for_each(|(score, row)| *score += guide_weights.score(row, means));
            }
            blocks.push(BlockRows { id: *id, rows, weights, means });
        }
        Ok(blocks)
    }

    /// Gives `visit` the block, the column and the log-odds of each linear term of the sample at `position` in a batch.
    pub(super) fn for_each_linear_term(
        &self,
        blocks: &[BlockRows],
        position: usize,
        mut visit: impl FnMut(BlockId, u32, f64),
    ) {
        for BlockRows { id, rows, weights, means } in blocks {
            if let Some(weights) = weights {
                weights.for_each_contribution(&rows[position], means, |column, log_odds| visit(*id, column, log_odds));
            }
        }
    }

    /// The inputs of the trees for a sample that has no cells.
    pub(super) fn absent_inputs(&self) -> Vec<f64> {
        let absent_value = |block| {
            self.transforms.iter().find(|(id, _)| *id == block).map_or(0.0, |(_, transform)| transform.absent_value())
        };
        self.forest.inputs().iter().map(|&(block, _)| absent_value(block)).collect()
    }

    /// The inputs of the trees for the sample at `position` in a batch, and how many of them it has a cell for.
    pub(super) fn tree_inputs(
        &self,
        blocks: &[BlockRows],
        position: usize,
        absent_inputs: &[f64],
    ) -> (Vec<f64>, usize) {
        let mut inputs = absent_inputs.to_vec();
        let used = blocks.iter().filter(|block| self.forest.uses(block.id));
        let cell_count = used.map(|block| self.forest.set_inputs(block.id, &block.rows[position], &mut inputs)).sum();
        (inputs, cell_count)
    }

    /// Writes each transform's own parts, the trees, and the weights as the parts `score` and `guide`.
    pub fn store(&self, rows: &mut ModelRows, names: &Names) {
        let layout = layout(&self.transforms, names);
        stored_weights::store(rows, "score", &self.weights, &layout);
        if let Some(guide) = &self.guide {
            stored_weights::store(rows, "guide", guide, &layout);
        }
        self.forest.store(rows, &layout);
        self.transforms.iter().for_each(|(_, transform)| transform.store(rows, names));
    }

    pub fn load(preset: &Preset, stored: &StoredModel) -> Result<Self> {
        let load =
            |featurizer: &dyn Featurizer| Ok(featurizer.load(stored)?.map(|transform| (featurizer.block(), transform)));
        let loaded: Vec<_> = preset.featurizers().into_par_iter().map(load).collect::<Result<_>>()?;
        let mut transforms = vec![(GivenValues::BLOCK, Box::new(GivenValues::load(stored)?) as _)];
        transforms.extend(loaded.into_iter().flatten());
        let layout = layout(&transforms, stored.names);
        let load_weights = |part| stored_weights::load(stored.rows, part, &layout);
        let (weights, guide) = rayon::join(|| load_weights("score"), || load_weights("guide"));
        let forest = Forest::load(stored.rows, &layout)?;
        Ok(Self { weights: weights?.ok_or_else(|| damaged("score"))?, forest, guide: guide?, transforms })
    }
}

pub(super) fn layout<'a>(transforms: &'a [(BlockId, Box<dyn Transform>)], names: &'a Names<'a>) -> Layout<'a> {
    Layout { blocks: transforms.iter().map(|(id, transform)| (*id, transform.columns(names))).collect(), names }
}
