//! The methods that users choose by name. Each is some featurizers and an estimator.

use crate::classifier::Loss;
use crate::features::counts::Counts;
use crate::features::edges::GraphEdges;
use crate::features::featurizer::Featurizer;
use crate::features::motifs::ConvolutionalMotifs;
use crate::features::patterns::FrequentPatterns;
use crate::features::recency::Recency;
use crate::features::record_size::RecordSize;
use crate::features::shares::Shares;
use crate::features::signatures::SignatureMixes;
use crate::features::value_ranks::ValueRanks;
use crate::features::value_summaries::ValueSummaries;

/// A stored model names its preset and is loaded through it, so a released preset must keep its featurizers.
pub const PRESETS: &[Preset] = &[
    Preset::linear("counts", &[&Counts]),
    Preset::linear("patterns", &[&FrequentPatterns]),
    Preset::linear("motifs", &[&ConvolutionalMotifs]),
    Preset::linear("signature", &[&SignatureMixes::Unsupervised]),
    Preset::linear("similarity", &[&SignatureMixes::Similarity]).with_r_and_k_of("signature"),
    Preset::linear("logistic", &[&SignatureMixes::Margin(Loss::Logistic)]).with_r_and_k_of("signature"),
    Preset::linear("hinge", &[&SignatureMixes::Margin(Loss::Hinge)]).with_r_and_k_of("signature"),
    Preset::new("guided", GUIDED),
    Preset::linear("edges", &[&GraphEdges::Main]),
    Preset::new("trees", Estimator::Trees(FOR_TREES)),
    Preset { learns_scale: true, ..Preset::new("auto", AUTO) },
];

const GUIDED: Estimator = Estimator::Blend {
    views: &[
        &[&Counts],
        &[&Shares, &RecordSize],
        &[&Recency::Short],
        &[&Recency::Long],
        &[&RecordSize, &GraphEdges::Main],
        &[&RecordSize, &GraphEdges::Finer],
        &[&ValueRanks],
    ],
    guided_view: &[&SignatureMixes::Guided],
    tree_view: None,
};

const FOR_TREES: View = &[&Counts, &Recency::Short, &Recency::Long, &RecordSize, &ValueSummaries];

const AUTO: Estimator = Estimator::Blend {
    views: &[
        &[&Counts],
        &[&Shares, &RecordSize],
        &[&Recency::Short],
        &[&RecordSize, &GraphEdges::Main],
        &[&ValueRanks],
    ],
    guided_view: &[&SignatureMixes::Guided],
    tree_view: Some(FOR_TREES),
};

pub const PRESET_NAMES: [&str; PRESETS.len()] = {
    let mut names = [""; PRESETS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = PRESETS[index].name;
        index += 1;
    }
    names
};

/// The featurizers whose columns one model is fitted on. The covariates are in every view.
pub type View = &'static [&'static dyn Featurizer];

#[derive(Clone, Copy, Debug)]
pub enum Estimator {
    /// One linear model, with the loss that the user chose.
    Linear(View),
    /// Gradient-boosted trees. They do without a featurizer that has nothing to offer.
    Trees(View),
    /// A logistic model is fitted on each of `views`, and their blend is the guide. Then one more is fitted on `guided_view`,
    /// whose featurizers are given the guide's scores. The model is the blend of them all, and of trees on any `tree_view`.
    Blend { views: &'static [View], guided_view: View, tree_view: Option<View> },
}

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub(super) estimator: Estimator,
    /// The preset on which `r` and `k` are tuned. The paper's supervised signatures take those of the unsupervised ones.
    pub(super) r_and_k_of: &'static str,
    /// Whether it learns `r` and `delta` from the training windows, unless the user gives them.
    pub learns_scale: bool,
}

impl Preset {
    const fn new(name: &'static str, estimator: Estimator) -> Self {
        Self { name, estimator, r_and_k_of: name, learns_scale: false }
    }

    const fn linear(name: &'static str, view: View) -> Self {
        Self::new(name, Estimator::Linear(view))
    }

    const fn with_r_and_k_of(self, name: &'static str) -> Self {
        Self { r_and_k_of: name, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// Each featurizer once, with any that needs the guide after those that make it.
    pub(super) fn featurizers(&self) -> Vec<&'static dyn Featurizer> {
        let mut distinct = Vec::<&dyn Featurizer>::new();
        for featurizer in self.views().concat() {
            if distinct.iter().all(|earlier| earlier.block() != featurizer.block()) {
                distinct.push(featurizer);
            }
        }
        distinct
    }

    fn views(&self) -> Vec<View> {
        match self.estimator {
            Estimator::Linear(view) | Estimator::Trees(view) => vec![view],
            Estimator::Blend { views, guided_view, tree_view } => {
                [views, &[guided_view], tree_view.as_slice()].concat()
            }
        }
    }

    /// Whether one of its featurizers reads this argument of `risk_fit`.
    pub fn uses(&self, option: &str) -> bool {
        self.featurizers().iter().any(|featurizer| featurizer.options().contains(&option))
    }

    /// Whether a hierarchy is for its featurizers to use. Otherwise each code is replaced by its parent beforehand.
    pub fn uses_hierarchy(&self) -> bool {
        self.featurizers().iter().any(|featurizer| featurizer.uses_hierarchy())
    }

    pub fn uses_values(&self) -> bool {
        self.featurizers().iter().any(|featurizer| featurizer.uses_values())
    }

    /// Whether it is one linear model, with the user's loss and a single `c`. Every other estimator has the logistic loss.
    pub fn is_linear(&self) -> bool {
        match self.estimator {
            Estimator::Linear(_) => true,
            Estimator::Trees(_) | Estimator::Blend { .. } => false,
        }
    }

    /// Whether any part of it is a linear model, on which `c` and `l1_ratio` act.
    pub fn has_linear_part(&self) -> bool {
        match self.estimator {
            Estimator::Linear(_) | Estimator::Blend { .. } => true,
            Estimator::Trees(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PRESETS;
    use crate::features::featurizer::Featurizer;
    use crate::features::given::GivenValues;
    use crate::features::signatures::SignatureMixes;

    #[test]
    fn no_two_kinds_of_featurizer_share_a_block() {
        let featurizers: Vec<_> = PRESETS.iter().flat_map(|preset| preset.views().concat()).collect();
        let kind = |featurizer| format!("{featurizer:?}").split('(').next().unwrap().to_owned();
        for first in &featurizers {
            assert!(first.block().family > 0 && first.block().family != GivenValues::BLOCK.family, "{first:?}");
            for second in featurizers.iter().filter(|second| second.block() == first.block()) {
                // The ways of learning signatures all give the same kind of columns.
                let are_signatures = first.block() == SignatureMixes::Guided.block();
                assert!(are_signatures || kind(first) == kind(second), "{first:?} and {second:?}");
            }
        }
    }
}
