//! Fits a preset's featurizers and its estimator on one set of samples.

use super::model::Model;
use super::presets::{Estimator, Preset, View};
use crate::classifier::{self, Feature, Loss, Options};
use crate::cohort::Cohort;
use crate::estimators::{Estimate, LinearModel, blend, boosting, linear};
use crate::features::FeatureMatrix;
use crate::features::featurizer::{BlockId, FeatureSettings, Featurizer, Fitted, GuideScores, Scaling, Training};
use crate::features::given::{GivenValues, MostColumns};
use crate::outcome::Outcome;
use crate::{Control, Extent, Result, Rows, Scope};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub preset: &'static Preset,
    pub features: FeatureSettings,
    pub classifier: Options,
}

pub struct Trained {
    pub model: Model,
    /// The solver's account of the last fit. Its `converged` covers the featurizers too.
    pub report: classifier::ClassifierFit,
    /// Whether a featurizer learned from the labels, which makes the estimator's own folds too optimistic.
    pub(super) has_seen_labels: bool,
    pub warnings: Vec<String>,
}

/// The cohort has only codes and covariates that some of its samples have.
pub(super) fn train(cohort: &Cohort, outcome: &Outcome, settings: &Settings, control: &dyn Control) -> Result<Trained> {
    let training = Training { cohort, outcome, settings: &settings.features, guide: None, control };
    let covariates = GivenValues::fit(cohort, outcome, MostColumns::Measurements, Scaling::Standardize);
    let mut blocks = FittedBlocks(vec![(GivenValues::BLOCK, covariates)]);
    match settings.preset.estimator {
        Estimator::Linear(view) => {
            let estimate = blocks.fit_view(view, &training, &settings.classifier)?;
            Ok(blocks.into_trained(estimate.expect("a preset's only view has columns for any samples"), None))
        }
        Estimator::Trees(view) => {
            let estimate = blocks.fit_trees(view, &training, settings.classifier.seed)?;
            Ok(blocks.into_trained(estimate, None))
        }
        Estimator::Blend { views, guided_view, tree_view } => {
            let options = Options { loss: Loss::Logistic, hold_out: true, ..settings.classifier };
            let extent = Extent::Exactly(views.len() + 1);
            let mut members = Vec::new();
            for (done, view) in views.iter().enumerate() {
                control.report("view", done, extent);
                members.extend(blocks.fit_view(view, &training, &options)?);
            }
            let guide = blend::fit(&members, outcome, control)?;
            let scores =
                GuideScores { out_of_fold: &guide.out_of_fold_scores, of_final_model: &guide.estimate.report.scores };
            control.report("view", views.len(), extent);
            members.extend(blocks.fit_view(guided_view, &Training { guide: Some(scores), ..training }, &options)?);
            members.extend(tree_view.map(|view| blocks.fit_trees(view, &training, options.seed)).transpose()?);

            let mut estimate = blend::fit(&members, outcome, control)?.estimate;
            // A block that the last blend drops must still be computed for the guide.
            estimate.model.add(&guide.estimate.model, 0.0);
            Ok(blocks.into_trained(estimate, Some(guide.estimate.model)))
        }
    }
}

/// The pipeline on features that the user computed, as `classifier_fit` has them.
pub fn train_on_features(
    features: Rows<Feature>,
    feature_count: usize,
    scaling: Scaling,
    outcome: &Outcome,
    options: &Options,
    control: &dyn Control,
) -> Result<Trained> {
    let cohort = Cohort::of_features(features, feature_count, outcome.patients.clone());
    let given = GivenValues::fit(&cohort, outcome, MostColumns::Counts, scaling);
    let matrix = if GivenValues::would_be_unchanged(&cohort.covariates, given.transform.imputation_means()) {
        FeatureMatrix::of_one_block(cohort.covariates, GivenValues::BLOCK, &given)
    } else {
        let matrix = FeatureMatrix::build(&cohort, &[(GivenValues::BLOCK, &given)], control)?;
        // The caller reserved memory for the features, and the solver needs the room.
        control.release(size_of_val(cohort.covariates.items()));
        drop(cohort);
        matrix
    };
    let estimate = linear::fit(matrix, outcome, options, control)?;
    Ok(FittedBlocks(vec![(GivenValues::BLOCK, given)]).into_trained(estimate, None))
}

/// The transforms that have been fitted so far. The given values are the first.
struct FittedBlocks(Vec<(BlockId, Fitted)>);

impl FittedBlocks {
    /// Fits a linear model on the given values and on the view's featurizers, and first fits those that are new. There is no
    /// model if one of them has nothing to offer.
    fn fit_view(&mut self, view: View, training: &Training, options: &Options) -> Result<Option<Estimate>> {
        let control = &Scope::new(training.control);
        let mut positions = vec![0];
        for &featurizer in view {
            let Some(position) = self.fit_once(featurizer, &Training { control, ..*training })? else {
                return Ok(None);
            };
            positions.push(position);
        }
        let blocks = self.at(&positions);
        let matrix = FeatureMatrix::build(training.cohort, &blocks, control)?;
        let mut estimate = linear::fit(matrix, training.outcome, options, control)?;

        // The training scores must be those that the saved model gives, and its guide is the final one.
        for (id, fitted) in blocks {
            if let (Some(fitted_rows), Some(final_rows)) = (&fitted.training_rows, &fitted.final_training_rows) {
                let weights = &estimate.model.blocks[&id];
                for (sample, score) in estimate.report.scores.iter_mut().enumerate() {
                    *score += weights.score(&final_rows[sample], &[]) - weights.score(&fitted_rows[sample], &[]);
                }
            }
        }
        Ok(Some(estimate))
    }

    /// Fits trees on the given values and on those of the view's featurizers that have something to offer.
    fn fit_trees(&mut self, view: View, training: &Training, seed: u64) -> Result<Estimate> {
        let control = &Scope::new(training.control);
        let mut positions = vec![0];
        for &featurizer in view {
            positions.extend(self.fit_once(featurizer, &Training { control, ..*training })?);
        }
        boosting::fit(
            FeatureMatrix::build(training.cohort, &self.at(&positions), control)?,
            training.outcome,
            seed,
            control,
        )
    }

    /// Fits a featurizer unless an earlier view has, and gives its position. It has none if it has nothing to offer.
    fn fit_once(&mut self, featurizer: &dyn Featurizer, training: &Training) -> Result<Option<usize>> {
        let find = |blocks: &Self| blocks.0.iter().position(|(id, _)| *id == featurizer.block());
        if find(self).is_none() {
            self.0.extend(featurizer.fit(training)?.map(|fitted| (featurizer.block(), fitted)));
        }
        Ok(find(self))
    }

    fn at(&self, positions: &[usize]) -> Vec<(BlockId, &Fitted)> {
        positions.iter().map(|&position| (self.0[position].0, &self.0[position].1)).collect()
    }

    fn into_trained(
        self,
        Estimate { model: weights, forest, mut report }: Estimate,
        guide: Option<LinearModel>,
    ) -> Trained {
        let mut transforms = Vec::new();
        let mut warnings = Vec::new();
        let mut has_seen_labels = false;
        for (id, fitted) in self.0 {
            transforms.push((id, fitted.transform));
            warnings.extend(fitted.warnings);
            has_seen_labels |= fitted.has_seen_labels;
            report.converged &= fitted.converged;
        }
        Trained { model: Model { transforms, weights, forest, guide }, report, has_seen_labels, warnings }
    }
}
