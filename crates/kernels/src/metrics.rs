//! Measures of a prediction. Each is `None` where it is undefined.

/// The scores of each class, sorted, so that no measure depends on the order of its input.
pub struct Scores {
    positives: Vec<f64>,
    negatives: Vec<f64>,
}

pub struct Rates {
    pub recall: f64,
    pub false_positive_rate: f64,
    pub precision: f64,
}

impl Scores {
    /// No score may be NaN.
    pub fn new(scored: impl Iterator<Item = (bool, f64)>) -> Self {
        let mut classes = [Vec::new(), Vec::new()];
        scored.for_each(|(label, score)| classes[usize::from(label)].push(score));
        let [mut negatives, mut positives] = classes;
        let sort = |scores: &mut [f64]| scores.sort_unstable_by_key(|&score| crate::time::encode_real(score));
        sort(&mut negatives);
        sort(&mut positives);
        Self { positives, negatives }
    }

    /// The positives and negatives at each distinct score, from the highest down.
    fn thresholds(&self) -> impl Iterator<Item = (f64, f64)> {
        let (mut positives, mut negatives) = (self.positives.as_slice(), self.negatives.as_slice());
        std::iter::from_fn(move || {
            let top = positives.last().into_iter().chain(negatives.last()).copied().reduce(f64::max)?;
            let take = |scores: &mut &[f64]| {
                let tied = scores.iter().rev().take_while(|&&score| score == top).count();
                *scores = &scores[..scores.len() - tied];
                tied as f64
            };
            Some((take(&mut positives), take(&mut negatives)))
        })
    }

    fn sizes(&self) -> (f64, f64) {
        (self.positives.len() as f64, self.negatives.len() as f64)
    }

    pub fn count(&self) -> usize {
        self.positives.len() + self.negatives.len()
    }

    /// At each distinct score, from the highest down. It needs both classes.
    pub fn curve(&self) -> impl Iterator<Item = Rates> {
        let (all_positives, all_negatives) = self.sizes();
        self.thresholds().scan((0.0, 0.0), move |(hits, alarms), (positives, negatives)| {
            (*hits, *alarms) = (*hits + positives, *alarms + negatives);
            let precision = *hits / (*hits + *alarms);
            Some(Rates { recall: *hits / all_positives, false_positive_rate: *alarms / all_negatives, precision })
        })
    }

    /// The chance that a positive outranks a negative, with a tie as half.
    pub fn roc_auc(&self) -> Option<f64> {
        let (mut above, mut wins) = (0.0, 0.0);
        for (positives, negatives) in self.thresholds() {
            wins += negatives * (above + positives / 2.0);
            above += positives;
        }
        let (positives, negatives) = self.sizes();
        ratio(wins, positives * negatives)
    }

    /// DeLong's 95% interval, cut to [0, 1]. It needs two samples of each class.
    pub fn roc_auc_interval(&self) -> Option<(f64, f64)> {
        const NORMAL_97_5: f64 = 1.959_963_984_540_054;
        let auc = self.roc_auc()?;
        let (m, n) = self.sizes();
        let (mut positives_above, mut negatives_above) = (0.0, 0.0);
        let (mut positive_squares, mut negative_squares) = (0.0, 0.0);
        for (positives, negatives) in self.thresholds() {
            positive_squares += positives * (1.0 - (negatives_above + negatives / 2.0) / n - auc).powi(2);
            negative_squares += negatives * ((positives_above + positives / 2.0) / m - auc).powi(2);
            positives_above += positives;
            negatives_above += negatives;
        }
        let variance = ratio(positive_squares, m * (m - 1.0))? + ratio(negative_squares, n * (n - 1.0))?;
        let margin = NORMAL_97_5 * variance.sqrt();
        Some(((auc - margin).max(0.0), (auc + margin).min(1.0)))
    }

    /// The precision at each threshold, weighted by the recall that it adds.
    pub fn average_precision(&self) -> Option<f64> {
        let (mut hits, mut flagged, mut sum) = (0.0, 0.0, 0.0);
        for (positives, negatives) in self.thresholds() {
            hits += positives;
            flagged += positives + negatives;
            sum += positives * hits / flagged;
        }
        ratio(sum, hits)
    }

    pub fn brier_score(&self) -> Option<f64> {
        let errors = self.positives.iter().map(|p| 1.0 - p).chain(self.negatives.iter().copied());
        let (positives, negatives) = self.sizes();
        ratio(errors.map(|error| error * error).sum(), positives + negatives)
    }
}

/// The counts tp, fp, fn and tn.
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

    /// In the order of [`Self::RATES`].
    pub fn rates(&self) -> [Option<f64>; 7] {
        let [tp, fp, missed, tn] = self.0.map(|count| count as f64);
        [
            ratio(tp + tn, tp + fp + missed + tn),
            ratio(tp, tp + fp),
            ratio(missed, tp + missed),
            ratio(fp, fp + tn),
            ratio(tn, fp + tn),
            ratio(tp, tp + missed),
            ratio(2.0 * tp, 2.0 * tp + fp + missed),
        ]
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
