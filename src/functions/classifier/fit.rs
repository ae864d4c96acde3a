//! `classifier_fit`.

use phenosql_kernels::Rows;
use phenosql_kernels::classifier::{Feature, Loss, MIN_PATIENTS_TO_TUNE, Options};
use phenosql_kernels::features::featurizer::Scaling;
use phenosql_kernels::outcome::Outcome;
use phenosql_kernels::pipeline::{self, Trained};

use super::model::ClassifierModel;
use crate::engine::{Arguments, Basis, Function, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::features::{self, FEATURES};
use crate::relations::labels::{LABELS, Population};
use crate::relations::model;
use crate::relations::samples::SampleKey;
use crate::relations::vocabulary::Vocabulary;

pub const FEATURES_PARAMETER: Parameter = Parameter::required("features", Kind::Relation(&FEATURES));
pub const LOSS: Parameter =
    Parameter::with_default("loss", Kind::Choice(&["hinge", "logistic"]), Value::Choice("hinge"));
pub const C: Parameter = Parameter::optional("c", Kind::Number(1e-9, 1e9));
pub const L1_RATIO: Parameter = Parameter::with_default("l1_ratio", Kind::Number(0.0, 1.0), Value::Number(0.0));

pub static FIT: Function = Function {
    name: "classifier_fit",
    parameters: &[
        FEATURES_PARAMETER,
        Parameter::required("labels", Kind::Relation(&LABELS)),
        LOSS,
        C,
        L1_RATIO,
        Parameter::with_default("standardize", Kind::Flag, Value::Flag(true)).named_only(),
        Parameter::SEED.named_only(),
    ],
    basis: Basis::Everyone,
    plan: |arguments| SampleKey::joining(arguments, "features", "labels").map(|_| model::fields()),
    run: fit,
};

pub fn options(arguments: &Arguments) -> Options {
    Options {
        loss: if arguments.choice("loss") == loss_name(Loss::Hinge) { Loss::Hinge } else { Loss::Logistic },
        c: arguments.optional("c"),
        l1_ratio: arguments.number("l1_ratio"),
        hold_out: false,
        seed: arguments.seed(),
    }
}

pub fn loss_name(loss: Loss) -> &'static str {
    match loss {
        Loss::Hinge => "hinge",
        Loss::Logistic => "logistic",
    }
}

fn fit(job: &Job) -> Result<()> {
    let options = options(&job.arguments);
    let standardize = job.arguments.flag("standardize");
    let scaling = if standardize { Scaling::Standardize } else { Scaling::Multiply(1.0) };
    let TrainingSet { names, features, nonzero_counts, outcome } = TrainingSet::read(job)?;
    let Trained { model, report, .. } =
        pipeline::train_on_features(features, names.len(), scaling, &outcome, &options, job)?;

    job.count("iterations", report.iterations);
    if options.needs_folds() && report.held_out.is_none() {
        job.notify(&format!(
            "a class has fewer than {MIN_PATIENTS_TO_TUNE} patients, too few to tune or calibrate on folds; c is {}, and \
             the probabilities are not to be trusted",
            report.c
        ));
    }
    if !report.converged {
        let iterations = plural(report.iterations, "iteration");
        job.notify(&format!("stopped after {iterations} without converging; a lower c converges sooner"));
    }

    // A feature that only one sample has would have been unknown without that sample, as a new sample's may be.
    let singleton_count = nonzero_counts.iter().filter(|&&count| count == 1).count();
    let coverage = 1.0 - singleton_count as f64 / nonzero_counts.iter().sum::<usize>().max(1) as f64;
    let prevalence = nonzero_counts.iter().map(|&count| count as f64 / (outcome.sample_count() + 1) as f64).collect();
    let feature_count = names.len();
    let mut table = ClassifierModel { names, fitted: model, prevalence, coverage }.table();
    table.describe(&[
        ("loss", &loss_name(options.loss)),
        ("c", &report.c),
        ("c_tuned", &(options.c.is_none() && report.held_out.is_some())),
        ("l1_ratio", &options.l1_ratio),
        ("standardize", &standardize),
        ("seed", &options.seed),
        ("samples", &outcome.sample_count()),
        ("patients", &outcome.patients.chunk_by(|a, b| a == b).count()),
        ("positives", &outcome.case_count()),
        ("features", &feature_count),
        ("nonzeros", &report.linear.weights.iter().filter(|&&weight| weight != 0.0).count()),
        ("calibration_slope", &report.calibration_slope),
        ("iterations", &report.iterations),
        ("converged", &report.converged),
        ("log_likelihood", &report.log_likelihood),
        ("weighted", &outcome.weights.is_some()),
    ]);
    table.send(job)
}

/// The labelled samples, with or without features. Nothing is taken from any other sample, not even a feature's name.
struct TrainingSet {
    names: Vocabulary,
    features: Rows<Feature>,
    /// For each feature, the number of samples in which it is not zero.
    nonzero_counts: Vec<usize>,
    outcome: Outcome,
}

impl TrainingSet {
    fn read(job: &Job) -> Result<Self> {
        let key = SampleKey::joining(&job.arguments, "features", "labels")?;
        let population = Population::read(job.input("labels"), &key)?;
        let labelled = population.labelled(job)?;
        let given = features::read(job.input("features"), &key)?;
        let row_of_sample = population.samples.translate(&given.samples);
        let source_rows: Vec<_> =
            labelled.iter().map(|&(sample, _)| row_of_sample[sample].map(|row| row as usize)).collect();

        // A feature has a count once a labelled sample has a row for it, even a row of zero.
        let mut nonzero_counts = vec![None; given.codes.len()];
        for feature in source_rows.iter().flatten().flat_map(|&row| &given.rows[row]) {
            *nonzero_counts[feature.column as usize].get_or_insert(0) += usize::from(feature.value != 0.0);
        }
        let names = given.codes.subset(&nonzero_counts.iter().map(Option::is_some).collect::<Vec<_>>());
        if names.len() == 0 {
            let cause =
                if given.samples.is_empty() { "`features` is empty" } else { "no labelled sample is in `features`" };
            fail!(
                "{cause}, so there is nothing to fit; check that patient_id, and any index_time, match those of `labels`"
            );
        }
        let featureless_count = source_rows.iter().filter(|row| row.is_none()).count();
        if featureless_count > 0 {
            job.notify(&format!("labelled samples with no features: {featureless_count} of {}", labelled.len()));
        }

        let mut features = given.rows;
        if featureless_count > 0 || source_rows.len() != features.len() || names.len() < given.codes.len() {
            let new_columns = given.codes.translate(&names);
            features.keep(&source_rows, |feature| {
                Some(Feature { column: new_columns[feature.column as usize]?, ..feature })
            });
        }
        let outcome = Outcome {
            labels: labelled.iter().map(|&(_, label)| label).collect(),
            patients: labelled.iter().map(|&(sample, _)| population.samples.patients[sample]).collect(),
            weights: population.weights_to_fit(&labelled)?,
        };
        Ok(Self { names, features, nonzero_counts: nonzero_counts.into_iter().flatten().collect(), outcome })
    }
}
