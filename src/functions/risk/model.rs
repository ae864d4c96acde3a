//! The rows of a risk model. It has [those of its pipeline](pipeline::Model::store), and these, which describe its input.
//!
//! | part | key | numbers |
//! |---|---|---|
//! | `code` | a code that the model knows | |
//! | `covariate` | its name | the share of training samples that had it |
//! | `usual_range` | a covariate that is a measurement | bounds that nearly all its training values are well within |
//! | `variable` | | [a profile of the training values](super::value_profile) |
//! | `state` | | [the cut points of its states](phenosql_kernels::values::states) |
//! | `effect` | | what each reason did in training, from [`Effects`] |
//! | `parent` | a code, with its parent as the text | |
//! | `activity`, `common_code` | | [a profile of the training records](super::activity) |

use std::ops::RangeInclusive;

use phenosql_kernels::classifier::Loss;
use phenosql_kernels::cohort::Cohort;
use phenosql_kernels::features::featurizer::StoredModel;
use phenosql_kernels::pipeline::{self, Effects, Preset, Reasons, RiskFit, Settings, Trained};
use phenosql_kernels::statistics::{central_range, to_significant_digits};
use phenosql_kernels::stored::{Names, Row};
use phenosql_kernels::values::states::States;

use super::activity::TrainingProfile;
use super::cohort_reader::Windowing;
use super::plan::chosen_settings;
use super::training::TrainingSet;
use super::value_profile::ValueProfile;
use crate::engine::{Job, Result};
use crate::functions::classifier::loss_name;
use crate::relations::hierarchy::Hierarchy;
use crate::relations::model::{Model, ModelKind, damaged};
use crate::relations::vocabulary::Vocabulary;
use crate::relations::window::Window;

/// The effects of reasons are measured on about this many of the training samples at most.
const MAX_SAMPLES_FOR_EFFECTS: usize = 5000;

pub struct RiskModel {
    /// The variables whose values the model summarises.
    pub variables: Vocabulary,
    pub states: States,
    /// Covariates that are measurements, each with bounds that its training values were well within.
    pub usual_ranges: Vec<(u32, RangeInclusive<f64>)>,
    /// A model that reads no values has none.
    pub value_profile: Option<ValueProfile>,
    pub fitted: pipeline::Model,
    pub windowing: Windowing,
    pub codes: Vocabulary,
    pub covariates: Vocabulary,
    /// For each covariate, the share of the training samples that had it.
    pub prevalence: Vec<f64>,
    /// The share of a new sample's events that the model can be expected to know.
    pub coverage: f64,
    /// Whether training had calendar or numeric time.
    pub time_kind: String,
    /// If there is one, `codes` are parents, and new events are rolled up before they are scored.
    pub hierarchy: Option<Hierarchy>,
    /// A model in format 1 has none.
    pub profile: Option<TrainingProfile>,
}

impl RiskModel {
    /// Reads the call's model. Its table is given too, for the parts that only explanations need.
    pub fn read(job: &Job) -> Result<(Self, Model)> {
        let table = Model::read_kind(job.input("model"), ModelKind::RISK)?;
        let value_profile = ValueProfile::read(&table)?;
        let variables = value_profile.as_ref().map(ValueProfile::summarised).unwrap_or_default();
        let codes = table.codes()?;
        let covariate_rows = table.part("covariate", 1)?;
        let covariates = Vocabulary::new(covariate_rows.iter().map(|row| &row.key));
        let preset = Preset::named(&table.info::<String>("method")?).ok_or_else(|| damaged("method"))?;
        let names =
            Names { codes: codes.name_table(), covariates: covariates.name_table(), variables: variables.name_table() };
        let usual_range =
            |row: &Row| Ok((names.covariates.number(&row.key, &row.part)?, row.numbers[0]..=row.numbers[1]));
        let model = Self {
            usual_ranges: table.part("usual_range", 2)?.iter().map(usual_range).collect::<Result<_>>()?,
            states: States::load(&table)?,
            value_profile,
            fitted: pipeline::Model::load(preset, &StoredModel { rows: &table, names: &names, control: job })?,
            windowing: read_windowing(&table)?,
            prevalence: covariate_rows.iter().map(|row| row.numbers[0]).collect(),
            coverage: table.info("coverage")?,
            time_kind: table.info("time")?,
            hierarchy: Hierarchy::of_model(&table)?,
            profile: TrainingProfile::read(&table)?,
            codes,
            covariates,
            variables,
        };
        Ok((model, table))
    }

    pub fn names(&self) -> Names<'_> {
        Names {
            codes: self.codes.name_table(),
            covariates: self.covariates.name_table(),
            variables: self.variables.name_table(),
        }
    }
}

pub fn table(
    job: &Job,
    windowing: Windowing,
    settings: &Settings,
    training: &TrainingSet,
    states: &States,
    fit: &RiskFit,
) -> Result<Model> {
    let Settings { preset, features, classifier } = settings;
    let TrainingSet { cohort, outcome, .. } = training;
    let Trained { model, report, .. } = &fit.trained;
    let codes = training.codes.subset(&fit.known_codes);
    let covariates = training.covariates.subset(&fit.known_covariates);
    let variables = training.variables.subset(&fit.known_variables);

    let mut table = Model::new(ModelKind::RISK);
    table.describe(&[
        ("method", &preset.name),
        ("time", &training.clock.kind()),
        ("loss", &loss_name(if preset.is_linear() { classifier.loss } else { Loss::Logistic })),
        ("l1_ratio", &classifier.l1_ratio),
        ("seed", &classifier.seed),
        ("samples", &outcome.sample_count()),
        ("patients", &cohort.records.patient_count()),
        ("positives", &outcome.case_count()),
        ("codes", &codes.len()),
        ("covariates", &covariates.len()),
        ("coverage", &cohort.records.coverage(&fit.known_codes)),
        ("variables", &variables.len()),
        ("trees", &model.forest.tree_count()),
        ("iterations", &report.iterations),
        ("converged", &report.converged),
        ("log_likelihood", &outcome.targets().log_likelihood(&report.scores)),
        ("weighted", &outcome.weights.is_some()),
    ]);
    chosen_settings(settings, fit).iter().for_each(|(option, value)| table.describe(&[(option, value)]));
    if preset.uses("ties") {
        table.describe(&[("ties", &features.scale.ties.name())]);
    }
    write_windowing(&mut table, windowing);
    table.add_codes(&codes);
    TrainingProfile::learn(cohort, &training.codes).write(&mut table);
    if let Some(hierarchy) = training.roll_up_for(preset) {
        hierarchy.write(&mut table, &codes);
    }
    let sample_counts = cohort.covariate_uses().into_iter().filter(|&count| count > 0);
    for (name, count) in covariates.names().zip(sample_counts) {
        table.add("covariate", name, "", [count as f64 / (outcome.sample_count() + 1) as f64]);
    }
    ValueProfile::write(&mut table, training, &fit.known_variables);
    states.store(&mut table);
    let names =
        Names { codes: codes.name_table(), covariates: covariates.name_table(), variables: variables.name_table() };
    model.store(&mut table, &names);

    let sample_count = cohort.sample_count();
    let some_samples: Vec<_> = (0..sample_count).step_by(sample_count.div_ceil(MAX_SAMPLES_FOR_EFFECTS)).collect();
    let mean_score = report.scores.iter().sum::<f64>() / sample_count as f64;
    let some_samples = fit.renumbered(&cohort.select(&some_samples));
    write_usual_ranges(&mut table, &some_samples, model, &covariates);
    let reasons = Reasons::new(model, &names);
    Effects::measure(&reasons, &some_samples, mean_score, job)?.store(&mut table, &reasons);
    Ok(table)
}

/// A range spans the 1st to the 99th percentile, widened by a quarter on each side. It is rounded, so it shows no one's value.
fn write_usual_ranges(table: &mut Model, cohort: &Cohort, model: &pipeline::Model, covariates: &Vocabulary) {
    let mut by_covariate = vec![Vec::new(); covariates.len()];
    cohort.covariates.items().iter().for_each(|feature| by_covariate[feature.column as usize].push(feature.value));
    for covariate in model.imputation_means().iter().map(|mean| mean.column) {
        if let Some([low, high]) = central_range(&mut by_covariate[covariate as usize], 1) {
            let margin = (high - low) / 4.0;
            let bounds = [low - margin, high + margin].map(|bound| to_significant_digits(bound, 5));
            table.add("usual_range", covariates.name(covariate), "", bounds);
        }
    }
}

fn write_windowing(table: &mut Model, windowing: Windowing) {
    match windowing {
        Windowing::None => table.describe(&[("window", &"none")]),
        Windowing::Beforehand => table.describe(&[("window", &"beforehand")]),
        Windowing::ByModel(Window { length: (length_months, length), gap: (gap_months, gap), inclusive }) => table
            .describe(&[
                ("window", &"own"),
                ("length", &length),
                ("length_months", &length_months),
                ("gap", &gap),
                ("gap_months", &gap_months),
                ("inclusive", &inclusive),
            ]),
    }
}

fn read_windowing(table: &Model) -> Result<Windowing> {
    Ok(match table.info::<String>("window")?.as_str() {
        "none" => Windowing::None,
        "beforehand" => Windowing::Beforehand,
        "own" => Windowing::ByModel(Window {
            length: (table.info("length_months")?, table.info("length")?),
            gap: (table.info("gap_months")?, table.info("gap")?),
            inclusive: table.info("inclusive")?,
        }),
        _ => return Err(damaged("window")),
    })
}
