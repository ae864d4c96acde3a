//! The rows of a classifier model.
//!
//! | part | key | numbers |
//! |---|---|---|
//! | `weight` | a feature | its weight, in log-odds for one unit of the feature, and the share of samples that had it |
//! | `missing` | a feature that is a measurement | its mean, and the log-odds that lacking it adds to having that mean |
//! | `intercept` | | the log-odds of a sample whose features are all zero |

use phenosql_kernels::classifier::Feature;
use phenosql_kernels::estimators::BlockWeights;
use phenosql_kernels::features::given::GivenValues;
use phenosql_kernels::pipeline;

use crate::engine::{Input, Result};
use crate::relations::model::{Model, ModelKind, damaged};
use crate::relations::vocabulary::Vocabulary;

pub struct ClassifierModel {
    /// The name of each feature.
    pub names: Vocabulary,
    pub fitted: pipeline::Model,
    /// For each feature, the share of the training samples that had it.
    pub prevalence: Vec<f64>,
    /// The share of a new sample's features that the model can be expected to know.
    pub coverage: f64,
}

impl ClassifierModel {
    pub fn read(input: Input) -> Result<Self> {
        let table = Model::read_kind(input, ModelKind::CLASSIFIER)?;
        let weight_rows = table.part("weight", 2)?;
        let [intercept] = table.part("intercept", 1)? else { return Err(damaged("intercept")) };
        let of_values = weight_rows.iter().map(|row| Some(row.numbers[0])).collect();
        let mut weights = BlockWeights { of_values, ..BlockWeights::default() };
        let mut measurement_means = Vec::new();
        for missing in table.part("missing", 2)? {
            let column =
                weight_rows.binary_search_by(|row| row.key.cmp(&missing.key)).map_err(|_| damaged("missing"))? as u32;
            measurement_means.push(Feature { column, value: missing.numbers[0] });
            weights.of_missing.insert(column, missing.numbers[1]);
        }
        let given = GivenValues { measurement_means, limits: Default::default() };
        Ok(Self {
            names: Vocabulary::new(weight_rows.iter().map(|row| &row.key)),
            fitted: pipeline::Model::of_given_values(given, intercept.numbers[0], weights),
            prevalence: weight_rows.iter().map(|row| row.numbers[1]).collect(),
            coverage: table.info("coverage")?,
        })
    }

    pub fn weights(&self) -> &BlockWeights {
        &self.fitted.weights.blocks[&GivenValues::BLOCK]
    }

    pub fn table(&self) -> Model {
        let weights = self.weights();
        let mut table = Model::new(ModelKind::CLASSIFIER);
        table.describe(&[("coverage", &self.coverage)]);
        table.add("intercept", "", "", [self.fitted.weights.intercept]);
        for ((name, weight), &prevalence) in self.names.names().zip(&weights.of_values).zip(&self.prevalence) {
            table.add("weight", name, "", [weight.unwrap_or(0.0), prevalence]);
        }
        for &Feature { column, value: mean } in self.fitted.imputation_means() {
            table.add(
                "missing",
                self.names.name(column),
                "",
                [mean, weights.of_missing.get(&column).copied().unwrap_or(0.0)],
            );
        }
        table
    }
}
