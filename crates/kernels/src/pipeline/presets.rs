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
];

const GUIDED: Estimator = Estimator::Blend {
    views: &[
        &[&Counts],
        &[&Shares, &RecordSize],
        &[&Recency::Short],
        &[&Recency::Long],
        &[&RecordSize, &GraphEdges::Main],
        &[&RecordSize, &GraphEdges::Finer],
    ],
    guided_view: &[&SignatureMixes::Guided],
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

/// The featurizers whose columns one linear model is fitted on. The covariates are in every view.
pub type View = &'static [&'static dyn Featurizer];

#[derive(Clone, Copy, Debug)]
pub enum Estimator {
    /// One linear model, with the loss that the user chose.
    Linear(View),
    /// A logistic model is fitted on each of `views`, and their blend is the guide. Then one more is fitted on `guided_view`,
    /// whose featurizers are given the guide's scores. The model is the blend of them all.
    Blend { views: &'static [View], guided_view: View },
}

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub(super) estimator: Estimator,
    /// The preset on which `r` and `k` are tuned. The paper's supervised signatures take those of the unsupervised ones.
    pub(super) r_and_k_of: &'static str,
}

impl Preset {
    const fn new(name: &'static str, estimator: Estimator) -> Self {
        Self { name, estimator, r_and_k_of: name }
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

    /// Each featurizer once, in the order in which they are fitted.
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
            Estimator::Linear(view) => vec![view],
            Estimator::Blend { views, guided_view } => [views, &[guided_view]].concat(),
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

    /// Whether it is a blend, whose members are all logistic and each have their own `c`.
    pub fn is_blend(&self) -> bool {
        match self.estimator {
            Estimator::Linear(_) => false,
            Estimator::Blend { .. } => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PRESETS;
    use crate::features::given::GivenValues;

    #[test]
    fn no_two_featurizers_of_a_preset_share_a_block() {
        for preset in PRESETS {
            let featurizers = preset.views().concat();
            for first in &featurizers {
                assert!(first.block().family > 0 && first.block().family != GivenValues::BLOCK.family, "{first:?}");
                for second in featurizers.iter().filter(|second| second.block() == first.block()) {
                    assert_eq!(format!("{first:?}"), format!("{second:?}"));
                }
            }
        }
    }
}
