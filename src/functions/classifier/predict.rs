//! `classifier_predict` and `classifier_weights`.

use phenosql_kernels::Rows;
use phenosql_kernels::classifier::Feature;
use phenosql_kernels::cohort::Cohort;
use rayon::prelude::*;

use super::fit::FEATURES_PARAMETER;
use super::model::ClassifierModel;
use crate::engine::{Basis, Function, Job, Result};
use crate::functions::predictions::{PATIENTS_PARAMETER, prediction_fields, score_column};
use crate::relations::columns::{integers, number_field, numbers, text_field, texts};
use crate::relations::coverage::{Known, MIN_COVERAGE, require_some_match, require_usual_features};
use crate::relations::features;
use crate::relations::labels::Population;
use crate::relations::model::MODEL;
use crate::relations::samples::SampleKey;
use crate::relations::vocabulary::Vocabulary;

/// Samples are scored this many at a time, so that their features are never copied whole.
const BATCH_SAMPLES: usize = 512;

pub static PREDICT: Function = Function {
    name: "classifier_predict",
    parameters: &[FEATURES_PARAMETER, MODEL, PATIENTS_PARAMETER, MIN_COVERAGE],
    basis: Basis::PatientAndPopulation,
    plan: |arguments| {
        SampleKey::joining_if_given(arguments, "features", "patients")?;
        let samples = arguments.optional_schema("patients").unwrap_or(arguments.schema("features"));
        Ok(prediction_fields(samples, arguments, &[]))
    },
    run: predict,
};

pub static WEIGHTS: Function = Function {
    name: "classifier_weights",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| Ok(vec![text_field("feature"), number_field("weight")]),
    run: list_weights,
};

fn predict(job: &Job) -> Result<()> {
    let model = ClassifierModel::read(job.input("model"))?;
    let key = SampleKey::joining_if_given(&job.arguments, "features", "patients")?;
    let population = job.optional_input("patients").map(|patients| Population::read(patients, &key)).transpose()?;
    // Labels only pass through, but a metric would be computed from whichever of two contradictory ones was kept.
    population.as_ref().map(Population::labels).transpose()?;
    let given = features::read(job.input("features"), &key)?;
    let rows: Vec<&[Feature]> = match &population {
        Some(population) => {
            let row_of_sample = population.samples.translate(&given.samples);
            row_of_sample.into_iter().map(|row| row.map_or(&[][..], |row| &given.rows[row as usize])).collect()
        }
        None => given.rows.iter().collect(),
    };
    if let featureless_count @ 1.. = rows.iter().filter(|row| row.is_empty()).count() {
        require_some_match(job, "features", featureless_count, rows.len())?;
        job.notify(&format!(
            "samples with no features, which all get one score: {featureless_count} of {}",
            rows.len()
        ));
    }
    check_coverage(job, &model, &given.codes, &rows)?;
    require_usual_features(job, &model.names, &model.prevalence, &given.codes, given.samples.len())?;

    let model_columns = given.codes.translate(&model.names);
    let renumber = |feature: &Feature| Some(Feature { column: model_columns[feature.column as usize]?, ..*feature });
    let predict_batch = |rows: &[&[Feature]]| {
        let known: Rows<_> = rows.iter().map(|row| row.iter().filter_map(renumber)).collect();
        // Scoring takes no account of who the patients are.
        let cohort = Cohort::of_features(known, model.names.len(), vec![0; rows.len()]);
        model.fitted.predict(&cohort, 0..rows.len())
    };
    let batches: Vec<_> = rows.par_chunks(BATCH_SAMPLES).map(predict_batch).collect::<Result<_, _>>()?;
    let scores: Vec<_> = batches.into_iter().flatten().map(|prediction| prediction.score).collect();
    let feature_count =
        |row: &&[Feature]| row.iter().filter_map(renumber).filter(|feature| feature.value != 0.0).count();

    let patients = population.map(|population| population.one_row_each(job)).transpose()?;
    job.emit(rows.len(), |column, range| {
        Ok(match (column, &patients) {
            _ if let Some(values) = score_column(column, &scores[range.clone()]) => values,
            ("n_features", _) => integers(rows[range].iter().map(feature_count)),
            (_, Some(patients)) => patients[column].slice(range.start, range.len()),
            (key, None) => given.samples.column(key, range.map(|sample| sample as u32))?,
        })
    })
}

fn check_coverage(job: &Job, model: &ClassifierModel, names: &Vocabulary, rows: &[&[Feature]]) -> Result<()> {
    let mut nonzero_counts = vec![0; names.len()];
    for feature in rows.iter().copied().flatten() {
        nonzero_counts[feature.column as usize] += u64::from(feature.value != 0.0);
    }
    Known { codes: &model.names, coverage: model.coverage, noun: "feature" }.check(job, names, &nonzero_counts)
}

fn list_weights(job: &Job) -> Result<()> {
    let model = ClassifierModel::read(job.input("model"))?;
    let weights = model.weights();
    let mut lines = vec![("(intercept)".to_owned(), model.fitted.weights.intercept)];
    lines.extend(
        model.names.names().zip(&weights.of_values).map(|(name, weight)| (name.to_owned(), weight.unwrap_or(0.0))),
    );
    let indicators = weights.of_missing.iter().filter(|&(_, &weight)| weight != 0.0);
    lines.extend(indicators.map(|(&column, &weight)| (format!("{} (missing)", model.names.name(column)), weight)));
    job.emit(lines.len(), |column, rows| match column {
        "feature" => Ok(texts(lines[rows].iter().map(|(name, _)| name))),
        _ => Ok(numbers(lines[rows].iter().map(|&(_, weight)| weight))),
    })
}
