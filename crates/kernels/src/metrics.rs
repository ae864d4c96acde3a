//! Measures of how well scores or predictions match binary labels. Each measure is `None` where it is undefined.

use crate::time::encode_real;

/// The scores of each class, sorted, so that no measure depends on the order of its input.
pub struct Scores {
    positives: Vec<f64>,
    negatives: Vec<f64>,
}

/// One point of the ROC and precision-recall curves.
pub struct CurvePoint {
    pub recall: f64,
    pub false_positive_rate: f64,
    pub precision: f64,
}

impl Scores {
    /// Takes each sample's label and score. No score may be NaN.
    pub fn new(scored: impl Iterator<Item = (bool, f64)>) -> Self {
        let mut classes = [Vec::new(), Vec::new()];
        scored.for_each(|(label, score)| classes[usize::from(label)].push(score));
        let [mut negatives, mut positives] = classes;
        let sort = |scores: &mut [f64]| scores.sort_unstable_by_key(|&score| encode_real(score));
        sort(&mut negatives);
        sort(&mut positives);
        Self { positives, negatives }
    }

    /// Iterates over the distinct scores from the highest down, and gives the numbers of positives and negatives at each.
    fn counts_by_score(&self) -> impl Iterator<Item = (f64, f64)> {
        let (mut positives, mut negatives) = (self.positives.as_slice(), self.negatives.as_slice());
        std::iter::from_fn(move || {
            let highest = positives.last().into_iter().chain(negatives.last()).copied().reduce(f64::max)?;
            let pop_highest = |scores: &mut &[f64]| {
                let tied = scores.iter().rev().take_while(|&&score| score == highest).count();
                *scores = &scores[..scores.len() - tied];
                tied as f64
            };
            Some((pop_highest(&mut positives), pop_highest(&mut negatives)))
        })
    }

    /// Returns the numbers of positives and negatives.
    fn class_sizes(&self) -> (f64, f64) {
        (self.positives.len() as f64, self.negatives.len() as f64)
    }

    pub fn count(&self) -> usize {
        self.positives.len() + self.negatives.len()
    }

    /// Gives a point with each distinct score as the threshold, from the highest down. Both classes must be present.
    pub fn curve(&self) -> impl Iterator<Item = CurvePoint> {
        let (all_positives, all_negatives) = self.class_sizes();
        self.counts_by_score().scan((0.0, 0.0), move |(true_positives, false_positives), (positives, negatives)| {
            *true_positives += positives;
            *false_positives += negatives;
            let precision = *true_positives / (*true_positives + *false_positives);
            Some(CurvePoint {
                recall: *true_positives / all_positives,
                false_positive_rate: *false_positives / all_negatives,
                precision,
            })
        })
    }

    /// Returns the area under the ROC curve: the chance that a positive outranks a negative, with a tie counted as half.
    pub fn roc_auc(&self) -> Option<f64> {
        let mut positives_above = 0.0;
        let mut wins = 0.0;
        for (positives, negatives) in self.counts_by_score() {
            wins += negatives * (positives_above + positives / 2.0);
            positives_above += positives;
        }
        let (positives, negatives) = self.class_sizes();
        ratio(wins, positives * negatives)
    }

    /// Returns DeLong's 95% confidence interval for the AUC, clipped to [0, 1]. It needs two samples of each class.
    pub fn roc_auc_interval(&self) -> Option<(f64, f64)> {
        const NORMAL_97_5: f64 = 1.959_963_984_540_054;
        let auc = self.roc_auc()?;
        let (all_positives, all_negatives) = self.class_sizes();
        let mut positives_above = 0.0;
        let mut negatives_above = 0.0;
        // A sample's placement is the share of the other class that it is ranked correctly against. These sum the squared
        // differences between the placements and their mean, which is the AUC.
        let mut positive_squares = 0.0;
        let mut negative_squares = 0.0;
        for (positives, negatives) in self.counts_by_score() {
            positive_squares += positives * (1.0 - (negatives_above + negatives / 2.0) / all_negatives - auc).powi(2);
            negative_squares += negatives * ((positives_above + positives / 2.0) / all_positives - auc).powi(2);
            positives_above += positives;
            negatives_above += negatives;
        }
        let variance = ratio(positive_squares, all_positives * (all_positives - 1.0))?
            + ratio(negative_squares, all_negatives * (all_negatives - 1.0))?;
        let margin = NORMAL_97_5 * variance.sqrt();
        Some(((auc - margin).max(0.0), (auc + margin).min(1.0)))
    }

    /// Returns the mean of the precision at each threshold, weighted by the recall that it adds.
    pub fn average_precision(&self) -> Option<f64> {
        let mut true_positives = 0.0;
        let mut flagged = 0.0;
        let mut sum = 0.0;
        for (positives, negatives) in self.counts_by_score() {
            true_positives += positives;
            flagged += positives + negatives;
            sum += positives * true_positives / flagged;
        }
        ratio(sum, true_positives)
    }

    /// Returns the mean squared error of the scores, which must be probabilities.
    pub fn brier_score(&self) -> Option<f64> {
        let errors = self.positives.iter().map(|score| 1.0 - score).chain(self.negatives.iter().copied());
        let (positives, negatives) = self.class_sizes();
        ratio(errors.map(|error| error * error).sum(), positives + negatives)
    }
}

/// A confusion matrix: the numbers of true positives, false positives, false negatives and true negatives.
pub struct Confusion(pub [i64; 4]);

impl Confusion {
    pub const COUNTS: [&str; 4] = ["tp", "fp", "fn", "tn"];
    pub const RATES: [&str; 7] = ["accuracy", "ppv", "fnr", "fpr", "tnr", "tpr", "f1"];

    pub fn new(labels_and_predictions: impl Iterator<Item = (bool, bool)>) -> Self {
        let mut counts = [0; 4];
        for (label, predicted) in labels_and_predictions {
            counts[2 * usize::from(!predicted) + usize::from(!label)] += 1;
        }
        Self(counts)
    }

    /// Returns the rates in the order of [`Self::RATES`].
    pub fn rates(&self) -> [Option<f64>; 7] {
        let [tp, fp, fn_, tn] = self.0.map(|count| count as f64);
        [
            ratio(tp + tn, tp + fp + fn_ + tn),
            ratio(tp, tp + fp),
            ratio(fn_, tp + fn_),
            ratio(fp, fp + tn),
            ratio(tn, fp + tn),
            ratio(tp, tp + fn_),
            ratio(2.0 * tp, 2.0 * tp + fp + fn_),
        ]
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
