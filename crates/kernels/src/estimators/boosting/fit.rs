//! Boosts one sequence of trees for each fold of the patients, and averages them.
//!
//! The sequences grow side by side, and all stop at the round where their held-out patients have the least loss. Those held-out
//! scores also calibrate the average, so no patient is set aside and no second fit is needed.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::bins::bin_columns;
use super::splits::{Derivatives, SplitRules};
use super::tree::{MAX_DEPTH, TreeGrower, TreeShape};
use crate::classifier::{Calibration, ClassifierFit, Linear, MIN_PATIENTS_TO_TUNE, log_loss, probability};
use crate::estimators::forest::Node;
use crate::estimators::{Estimate, Forest, LinearModel};
use crate::features::FeatureMatrix;
use crate::outcome::Outcome;
use crate::{Control, Extent, Result};

const FOLDS: usize = 4;
/// The held-out loss is looked at after every stage of this many rounds.
const ROUNDS_PER_STAGE: usize = 10;
/// Boosting stops after this many stages without a lower loss.
const PATIENCE: usize = 3;
const MAX_STAGES: usize = 200;
/// With too few patients for folds, there are this many stages.
const UNTUNED_STAGES: usize = 3;

/// One fold's sequence of trees.
struct Booster<'a> {
    grower: TreeGrower<'a>,
    /// The score that it starts from.
    base_score: f64,
    trees: Vec<Vec<Node>>,
    /// The score of every row so far, held out or not.
    scores: Vec<f64>,
}

pub fn fit(matrix: FeatureMatrix, outcome: &Outcome, seed: u64, control: &dyn Control) -> Result<Estimate> {
    let has_folds = outcome.fewest_patients_in_a_class() >= MIN_PATIENTS_TO_TUNE;
    // Without folds, every sample is in one that no booster holds out.
    let fold_of_sample =
        if has_folds { outcome.assign_folds(FOLDS, seed) } else { vec![FOLDS; outcome.sample_count()] };
    // With the rows in order of fold, each fold's held-out rows are one range.
    let mut order: Vec<_> = (0..outcome.sample_count()).collect();
    order.sort_by_key(|&sample| fold_of_sample[sample]);
    let fold_start = |fold: usize| order.partition_point(|&sample| fold_of_sample[sample] < fold);

    let columns = bin_columns(&matrix, &order, control)?;
    let FeatureMatrix { rows, blocks, .. } = matrix;
    control.release(size_of_val(rows.items()));
    drop(rows);
    control.reserve(FOLDS * order.len() * (size_of::<Derivatives>() + 2 * size_of::<f64>()))?;
    let outcome_of_rows = outcome.select(&order);
    let shape = shape_for(outcome, columns.len());
    let new_booster = |fold: usize| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(fold as u64);
        let held_out = fold_start(fold)..fold_start(fold + 1);
        Booster::new(TreeGrower { columns: &columns, shape, held_out, rng }, &outcome_of_rows)
    };
    let mut boosters: Vec<_> = (0..FOLDS).map(new_booster).collect();

    let mut least_loss = f64::INFINITY;
    let mut stages = 0;
    let mut scores_by_fold = Vec::new();
    let mut converged = !has_folds;
    for stage in 1..=if has_folds { MAX_STAGES } else { UNTUNED_STAGES } {
        control.report("round", stage * ROUNDS_PER_STAGE, Extent::Unknown);
        let losses: Vec<_> =
            boosters.par_iter_mut().map(|booster| booster.boost(&outcome_of_rows, control)).collect::<Result<_>>()?;
        let loss: f64 = losses.iter().sum();
        // A stage must earn more than rounding, or a problem that is solved exactly would never stop.
        if loss < least_loss - 1e-5 * order.len() as f64 || !has_folds {
            least_loss = loss;
            stages = stage;
            scores_by_fold = boosters.iter().map(|booster| booster.scores.clone()).collect();
        } else if stage >= stages + PATIENCE {
            converged = true;
            break;
        }
    }

    let mut scores = vec![0.0; order.len()];
    let mut held_out = vec![0.0; order.len()];
    for (row, &sample) in order.iter().enumerate() {
        scores[sample] = scores_by_fold.iter().map(|of_fold| of_fold[row]).sum::<f64>() / FOLDS as f64;
        held_out[sample] = scores_by_fold.get(fold_of_sample[sample]).map_or(0.0, |of_fold| of_fold[row]);
    }
    let calibration = if has_folds { Calibration::fit(&held_out, outcome.targets()) } else { Calibration::IDENTITY };
    scores.iter_mut().chain(&mut held_out).for_each(|score| *score = calibration.apply(*score));

    let column_at = |position: u32| {
        let (block, columns) =
            blocks.iter().find(|(_, columns)| columns.contains(&(position as usize))).expect("blocks cover the matrix");
        (*block, position - columns.start as u32)
    };
    let factor = calibration.slope / FOLDS as f64;
    let mut model = LinearModel { intercept: calibration.offset, ..LinearModel::default() };
    let mut forest = Forest::default();
    for booster in &mut boosters {
        model.intercept += factor * booster.base_score;
        for tree in &mut booster.trees[..stages * ROUNDS_PER_STAGE] {
            // The root's value goes to every sample, so it belongs in the intercept.
            let root_value = tree[0].value;
            model.intercept += factor * root_value;
            tree.iter_mut().for_each(|node| node.value -= root_value);
            forest.add_tree(tree, factor, column_at);
        }
    }
    let report = ClassifierFit {
        linear: Linear::default(),
        c: f64::NAN,
        log_likelihood: outcome.targets().log_likelihood(&scores),
        scores,
        held_out: has_folds.then_some(held_out),
        calibration_slope: calibration.slope,
        iterations: stages * ROUNDS_PER_STAGE,
        converged,
    };
    Ok(Estimate { model, forest, report })
}

/// More cases support deeper trees and a closer search for thresholds.
fn shape_for(outcome: &Outcome, column_count: usize) -> TreeShape {
    let sample_count = outcome.sample_count() as f64;
    let minority = outcome.case_count().min(outcome.sample_count() - outcome.case_count()) as f64;
    let label_variance = minority / sample_count * (1.0 - minority / sample_count);
    TreeShape {
        depth: ((minority.log2() / 2.0 - 0.5).round() as usize).clamp(3, MAX_DEPTH),
        columns_per_level: (column_count / 12).max(12).min(column_count),
        learning_rate: (0.08 * (minority / 500.0).powf(0.2)).clamp(0.05, 0.2),
        rules: SplitRules {
            ridge: 5.0,
            min_hessian: (10.0 * label_variance).max(0.2),
            thresholds: 1 + (minority / 1000.0) as usize,
        },
    }
}

impl<'a> Booster<'a> {
    fn new(grower: TreeGrower<'a>, outcome: &Outcome) -> Self {
        let mut class_weights = [0.0; 2];
        for row in (0..outcome.sample_count()).filter(|row| !grower.held_out.contains(row)) {
            class_weights[usize::from(outcome.labels[row])] += outcome.targets().weight(row);
        }
        let base_score = (class_weights[1] / class_weights[0]).ln();
        Self { grower, base_score, trees: Vec::new(), scores: vec![base_score; outcome.sample_count()] }
    }

    /// Adds one stage of trees, and returns the loss of the held-out rows.
    fn boost(&mut self, outcome: &Outcome, control: &dyn Control) -> Result<f64> {
        let targets = outcome.targets();
        for _ in 0..ROUNDS_PER_STAGE {
            control.checkpoint()?;
            let derivatives_at = |(row, &score): (usize, &f64)| {
                let chance = probability(score);
                let weight = targets.weight(row);
                Derivatives {
                    gradient: weight * (chance - f64::from(targets.labels[row])),
                    hessian: weight * chance * (1.0 - chance),
                }
            };
            let derivatives: Vec<_> = self.scores.iter().enumerate().map(derivatives_at).collect();
            self.trees.push(self.grower.grow(&derivatives, &mut self.scores));
        }
        let held_out = self.grower.held_out.clone();
        Ok(held_out.map(|row| targets.weight(row) * log_loss(self.scores[row], targets.labels[row])).sum())
    }
}
