//! The rows of a classifier model.
//!
//! | part | key | numbers |
//! |---|---|---|
//! | `weight` | a feature | its weight, in log-odds for one of its own units, and the share of samples that had it |
//! | `missing` | a feature that is a measurement | its mean, and the log-odds that lacking it adds to having that mean |
//! | `intercept` | | the log-odds of a sample whose features are all zero |

use phenosql_kernels::Rows;
use phenosql_kernels::classifier::{Feature, Fit, Linear, Loss, Options};
use phenosql_kernels::missing::Imputation;

use crate::engine::{Input, Result};
use crate::relations::model::{Model, damaged};
use crate::relations::vocabulary::Vocabulary;

const KIND: &str = "classifier";

pub struct Training {
    pub names: Vocabulary,
    /// With the means that they lacked. Each of the imputation's indicators has a column after those of `names`.
    pub features: Rows<Feature>,
    pub imputation: Imputation,
    pub weights: Option<Vec<f64>>,
    /// How many samples have each feature.
    pub uses: Vec<usize>,
    pub labels: Vec<bool>,
    pub patients: Vec<u32>,
}

pub struct ClassifierModel {
    pub names: Vocabulary,
    pub linear: Linear,
    /// The chance that a sample has each feature.
    pub prevalence: Vec<f64>,
    pub coverage: f64,
    /// The mean of each feature that is a measurement, in order.
    pub imputation_means: Vec<Feature>,
    /// For each feature, the weight of lacking it.
    pub missing_weights: Vec<f64>,
}

impl ClassifierModel {
    pub fn read(input: Input) -> Result<Self> {
        let model = Model::read_kind(input, KIND)?;
        let rows = model.part("weight", 2)?;
        let [intercept] = model.part("intercept", 1)? else { return Err(damaged("intercept")) };
        let (mut imputation_means, mut missing_weights) = (Vec::new(), vec![0.0; rows.len()]);
        for missing in model.part("missing", 2)? {
            let column = rows.binary_search_by(|row| row.key.cmp(&missing.key)).map_err(|_| damaged("missing"))?;
            imputation_means.push(Feature { column: column as u32, value: missing.numbers[0] });
            missing_weights[column] = missing.numbers[1];
        }
        Ok(Self {
            imputation_means,
            missing_weights,
            names: Vocabulary::new(rows.iter().map(|row| &row.key)),
            linear: Linear {
                weights: rows.iter().map(|row| row.numbers[0]).collect(),
                intercept: intercept.numbers[0],
            },
            prevalence: rows.iter().map(|row| row.numbers[1]).collect(),
            coverage: model.info("coverage")?,
        })
    }
}

pub fn table(training: &Training, options: &Options, standardize: bool, fit: &Fit) -> Model {
    // A feature that one sample alone has would have been unknown without it, as a new sample's may be.
    let lone = training.uses.iter().filter(|&&count| count == 1).count();
    let coverage = 1.0 - lone as f64 / training.uses.iter().sum::<usize>().max(1) as f64;
    let mut table = Model::new(KIND);
    table.describe(&[
        ("loss", &if options.loss == Loss::Hinge { "hinge" } else { "logistic" }),
        ("c", &fit.c),
        ("c_tuned", &(options.c.is_none() && fit.held_out.is_some())),
        ("l1_ratio", &options.l1_ratio),
        ("standardize", &standardize),
        ("seed", &options.seed),
        ("samples", &training.labels.len()),
        ("patients", &training.patients.chunk_by(|a, b| a == b).count()),
        ("positives", &training.labels.iter().filter(|&&label| label).count()),
        ("features", &training.names.len()),
        ("nonzeros", &fit.linear.weights.iter().filter(|&&weight| weight != 0.0).count()),
        ("coverage", &coverage),
        ("calibration_slope", &fit.calibration_slope),
        ("iterations", &fit.iterations),
        ("converged", &fit.converged),
        ("log_likelihood", &fit.log_likelihood),
        ("weighted", &training.weights.is_some()),
    ]);
    table.add("intercept", "", "", [fit.linear.intercept]);
    for ((name, &weight), &count) in training.names.names().zip(&fit.linear.weights).zip(&training.uses) {
        table.add("weight", name, "", [weight, count as f64 / (training.labels.len() + 1) as f64]);
    }
    let Imputation { means, indicated } = &training.imputation;
    for &Feature { column, value } in means {
        let weight = indicated.binary_search(&column).map_or(0.0, |at| fit.linear.weights[training.names.len() + at]);
        table.add("missing", training.names.name(column), "", [value, weight]);
    }
    table
}
