//! `classifier_fit`, `classifier_predict` and `classifier_weights`.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema};
use phenosql_kernels::Control;
use phenosql_kernels::classifier::{self, Feature, Loss, MIN_PATIENTS_TO_TUNE, Options, Outcomes, probability};
use phenosql_kernels::missing::{Columns, INDICATOR_FACTOR, Imputation, lacking};

use super::classifier_model::{ClassifierModel, Training};
use crate::engine::{Arguments, Basis, Function, Job, Kind, Others, Parameter, Result, Shape, Value, fail, plural};
use crate::relations::columns::{
    INDEX_TIME, LABEL, PATIENT_ID, carried_fields, field, flags, integers, number_field, numbers, text_field, texts,
};
use crate::relations::coverage::{Known, MIN_COVERAGE, require_some_match, require_usual_features};
use crate::relations::features::{self, FEATURES};
use crate::relations::labels::{LABELS, Population};
use crate::relations::model::{self, MODEL};
use crate::relations::samples::{SampleKey, key_fields};
use crate::relations::vocabulary::Vocabulary;

const FEATURES_PARAMETER: Parameter = Parameter::required("features", Kind::Relation(&FEATURES));
/// All columns are read, since together they decide which of a sample's repeated rows is kept.
const PATIENTS: Shape = Shape { columns: &[PATIENT_ID, INDEX_TIME.optional(), LABEL.optional()], others: Others::Read };

pub const PATIENTS_PARAMETER: Parameter = Parameter::optional("patients", Kind::Relation(&PATIENTS)).listing_patients();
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

pub static PREDICT: Function = Function {
    name: "classifier_predict",
    parameters: &[FEATURES_PARAMETER, MODEL, PATIENTS_PARAMETER, MIN_COVERAGE],
    basis: Basis::PatientAndPopulation,
    plan: |arguments| {
        SampleKey::joining_if_given(arguments, "features", "patients")?;
        Ok(prediction_fields(
            arguments.optional_schema("patients").unwrap_or(arguments.schema("features")),
            arguments,
            &[],
        ))
    },
    run: predict,
};

pub static WEIGHTS: Function = Function {
    name: "classifier_weights",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| Ok(vec![text_field("feature"), number_field("weight")]),
    run: |job| {
        let ClassifierModel { names, linear, missing_weights, .. } = ClassifierModel::read(job.input("model"))?;
        let mut all = vec![("(intercept)".to_owned(), linear.intercept)];
        all.extend(names.names().map(str::to_owned).zip(linear.weights));
        let indicators = names.names().zip(missing_weights).filter(|&(_, weight)| weight != 0.0);
        all.extend(indicators.map(|(name, weight)| (format!("{name} (missing)"), weight)));
        job.emit(all.len(), |name, rows| match name {
            "feature" => Ok(texts(all[rows].iter().map(|own| &own.0))),
            _ => Ok(numbers(all[rows].iter().map(|own| own.1))),
        })
    },
};

pub fn options(arguments: &Arguments) -> Options {
    Options {
        loss: if arguments.choice("loss") == "hinge" { Loss::Hinge } else { Loss::Logistic },
        c: arguments.optional("c"),
        l1_ratio: arguments.number("l1_ratio"),
        hold_out: false,
        seed: arguments.seed(),
    }
}

fn fit(job: &Job) -> Result<()> {
    let (options, standardize) = (options(&job.arguments), job.arguments.flag("standardize"));
    let training = read_training(job)?;
    let Training { features, names, labels, patients, weights, imputation, .. } = &training;
    let mut factors = vec![(!standardize).then_some(1.0); names.len()];
    factors.extend(imputation.indicated.iter().map(|_| Some(if standardize { INDICATOR_FACTOR } else { 1.0 })));
    let outcomes = Outcomes { labels, patients, weights: weights.as_deref() };
    let fit = classifier::fit(features, &factors, outcomes, &options, job)?;
    job.count("iterations", fit.iterations);
    if options.needs_folds() && fit.held_out.is_none() {
        job.notify(&format!(
            "a class has fewer than {MIN_PATIENTS_TO_TUNE} patients, too few to tune or calibrate on folds; c is {}, and \
             the probabilities are not to be trusted",
            fit.c
        ));
    }
    if !fit.converged {
        job.notify(&format!(
            "stopped after {} without converging; a lower c converges sooner",
            plural(fit.iterations, "iteration")
        ));
    }
    super::classifier_model::table(&training, &options, standardize, &fit).send(job)
}

/// The labelled samples, with or without features. Nothing is taken from any other sample, not even a feature's name.
fn read_training(job: &Job) -> Result<Training> {
    let key = SampleKey::joining(&job.arguments, "features", "labels")?;
    let population = Population::read(job.input("labels"), &key)?;
    let labelled = population.labelled(job)?;
    let given = features::read(job.input("features"), &key)?;
    let found = population.samples.translate(&given.samples);
    let row = |sample: usize| found[sample].map_or(&[][..], |own| &given.rows[own as usize]);

    // Of each feature: its rows, and those that are not zero.
    let mut uses = vec![(0, 0); given.codes.len()];
    for feature in labelled.iter().flat_map(|&(sample, _)| row(sample)) {
        let (rows, present) = &mut uses[feature.column as usize];
        (*rows, *present) = (*rows + 1, *present + usize::from(feature.value != 0.0));
    }
    let names = given.codes.subset(&uses.iter().map(|&(rows, _)| rows > 0).collect::<Vec<_>>());
    if names.len() == 0 {
        let reason =
            if given.samples.is_empty() { "`features` is empty" } else { "no labelled sample is in `features`" };
        fail!(
            "{reason}, so there is nothing to fit; check that patient_id, and any index_time, match those of `labels`"
        );
    }
    if let bare @ 1.. = labelled.iter().filter(|&&(sample, _)| found[sample].is_none()).count() {
        job.notify(&format!("labelled samples with no features: {bare} of {}", labelled.len()));
    }
    let translation = given.codes.translate(&names);
    let sources: Vec<_> = labelled.iter().map(|&(sample, _)| found[sample].map(|own| own as usize)).collect();
    let uses: Vec<_> = uses.into_iter().filter(|&(rows, _)| rows > 0).map(|(_, present)| present).collect();
    let labels: Vec<_> = labelled.iter().map(|&(_, label)| label).collect();
    let mut features = given.rows;
    let has_every_sample = sources.len() == features.len() && !sources.contains(&None);
    if !has_every_sample || names.len() < given.codes.len() {
        features.keep(&sources, |feature| translated(feature, &translation));
    }
    let imputation = Imputation::learn(features.iter(), &labels, names.len(), Columns::Features);
    let has_zeros = uses.iter().sum::<usize>() < features.items().len();
    if has_zeros || features.iter().any(|row| lacking(row, &imputation.means).next().is_some()) {
        job.reserve(size_of_val(features.items()) + labels.len() * size_of_val(&*imputation.means))?;
        features = features.iter().map(|row| completed(row, &imputation, names.len())).collect();
    }
    Ok(Training {
        features,
        imputation,
        weights: population.weights_to_fit(&labelled)?,
        uses,
        labels,
        patients: labelled.iter().map(|&(sample, _)| population.samples.patients[sample]).collect(),
        names,
    })
}

fn translated(feature: Feature, translation: &[Option<u32>]) -> Option<Feature> {
    Some(Feature { column: translation[feature.column as usize]?, ..feature })
}

/// A training row without its zeros, and with the means that it lacks. Indicators have the columns from `width` on.
fn completed<'a>(row: &'a [Feature], imputation: &'a Imputation, width: usize) -> impl Iterator<Item = Feature> + 'a {
    let means = lacking(row, &imputation.means);
    let indicated = means.clone().filter_map(|mean| imputation.indicated.binary_search(&{ mean.column }).ok());
    let indicators = indicated.map(move |at| Feature { column: (width + at) as u32, value: 1.0 });
    row.iter().copied().chain(means).filter(|feature| feature.value != 0.0).chain(indicators)
}

pub fn score_fields() -> Vec<Field> {
    vec![number_field("score"), number_field("probability"), field("predicted", DataType::Boolean)]
}

/// The column of that name, if it is one of [`score_fields`].
pub fn score_column(name: &str, scores: &[f64]) -> Option<ArrayRef> {
    let scores = scores.iter().copied();
    match name {
        "score" => Some(numbers(scores)),
        "probability" => Some(numbers(scores.map(probability))),
        "predicted" => Some(flags(scores.map(|score| score > 0.0))),
        _ => None,
    }
}

/// The key of `samples`, the prediction, and the other columns of any `patients`.
pub fn prediction_fields(samples: &Schema, arguments: &Arguments, extra: &[Field]) -> Vec<Field> {
    let mut fields =
        [&key_fields(samples), &score_fields(), &[field("n_features", DataType::Int64)][..], extra].concat();
    if let Some(patients) = arguments.optional_schema("patients") {
        let taken: Vec<_> = fields.iter().map(|own| own.name().as_str()).collect();
        fields.extend(carried_fields(patients, &taken));
    }
    fields
}

fn predict(job: &Job) -> Result<()> {
    let model = ClassifierModel::read(job.input("model"))?;
    let key = SampleKey::joining_if_given(&job.arguments, "features", "patients")?;
    let population = job.optional_input("patients").map(|patients| Population::read(patients, &key)).transpose()?;
    // Labels only pass through, but a metric would be computed from whichever of two contradictory ones was kept.
    population.as_ref().map(Population::labels).transpose()?;
    let given = features::read(job.input("features"), &key)?;
    let rows: Vec<&[Feature]> = match &population {
        Some(population) => {
            let found = population.samples.translate(&given.samples);
            found.into_iter().map(|own| own.map_or(&[][..], |own| &given.rows[own as usize])).collect()
        }
        None => given.rows.iter().collect(),
    };
    if let bare @ 1.. = rows.iter().filter(|row| row.is_empty()).count() {
        require_some_match(job, "features", bare, rows.len())?;
        job.notify(&format!("samples with no features, which all get one score: {bare} of {}", rows.len()));
    }
    check_coverage(job, &model, &given.codes, &rows)?;
    require_usual_features(job, &model.names, &model.prevalence, &given.codes, given.samples.len())?;

    let translation = given.codes.translate(&model.names);
    let known_of = |sample: usize| rows[sample].iter().filter_map(|&feature| translated(feature, &translation));
    let mut known = Vec::new();
    let score = |sample| {
        known.clear();
        known.extend(known_of(sample));
        let means = lacking(&known, &model.imputation_means);
        let for_lacking: f64 = means.clone().map(|mean| model.missing_weights[mean.column as usize]).sum();
        model.linear.score(known.iter().copied().chain(means)) + for_lacking
    };
    let scores: Vec<_> = (0..rows.len()).map(score).collect();
    let carried = population.map(|population| population.one_row_each(job)).transpose()?;
    job.emit(rows.len(), |name, range| {
        Ok(match (name, &carried) {
            _ if let Some(column) = score_column(name, &scores[range.clone()]) => column,
            ("n_features", _) => {
                integers(range.map(|sample| known_of(sample).filter(|feature| feature.value != 0.0).count()))
            }
            (_, Some(patients)) => patients[name].slice(range.start, range.len()),
            (key, None) => given.samples.column(key, range.map(|sample| sample as u32))?,
        })
    })
}

fn check_coverage(job: &Job, model: &ClassifierModel, names: &Vocabulary, rows: &[&[Feature]]) -> Result<()> {
    let mut uses = vec![0; names.len()];
    rows.iter().copied().flatten().for_each(|feature| uses[feature.column as usize] += u64::from(feature.value != 0.0));
    Known { codes: &model.names, coverage: model.coverage, noun: "feature" }.check(job, names, &uses)
}
