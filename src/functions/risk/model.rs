//! The rows of a risk model. It has [those of its pipeline](pipeline::Model::store), and these, which describe its input.
//!
//! | part | key | numbers |
//! |---|---|---|
//! | `code` | a code that the model knows | |
//! | `covariate` | its name | the share of training samples that had it |
//! | `parent` | a code, with its parent as the text | |
//! | `activity`, `common_code` | | [a profile of the training records](super::activity) |

use phenosql_kernels::classifier::Loss;
use phenosql_kernels::features::featurizer::StoredModel;
use phenosql_kernels::pipeline::{self, Preset, RiskFit, Settings, Trained};
use phenosql_kernels::stored::Names;

use super::activity::TrainingProfile;
use super::cohort_reader::Windowing;
use super::plan::chosen_settings;
use super::training::TrainingSet;
use crate::engine::{Job, Result};
use crate::functions::classifier::loss_name;
use crate::relations::hierarchy::Hierarchy;
use crate::relations::model::{Model, ModelKind, damaged};
use crate::relations::vocabulary::Vocabulary;
use crate::relations::window::Window;

pub struct RiskModel {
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
    pub fn read(job: &Job) -> Result<Self> {
        let table = Model::read_kind(job.input("model"), ModelKind::RISK)?;
        let codes = table.codes()?;
        let covariate_rows = table.part("covariate", 1)?;
        let covariates = Vocabulary::new(covariate_rows.iter().map(|row| &row.key));
        let preset = Preset::named(&table.info::<String>("method")?).ok_or_else(|| damaged("method"))?;
        let names = Names { codes: codes.name_table(), covariates: covariates.name_table() };
        Ok(Self {
            fitted: pipeline::Model::load(preset, &StoredModel { rows: &table, names: &names, control: job })?,
            windowing: read_windowing(&table)?,
            prevalence: covariate_rows.iter().map(|row| row.numbers[0]).collect(),
            coverage: table.info("coverage")?,
            time_kind: table.info("time")?,
            hierarchy: Hierarchy::of_model(&table)?,
            profile: TrainingProfile::read(&table)?,
            codes,
            covariates,
        })
    }

    pub fn names(&self) -> Names<'_> {
        Names { codes: self.codes.name_table(), covariates: self.covariates.name_table() }
    }
}

pub fn table(windowing: Windowing, settings: &Settings, training: &TrainingSet, fit: &RiskFit) -> Model {
    let Settings { preset, features, classifier } = settings;
    let TrainingSet { cohort, outcome, .. } = training;
    let Trained { model, report, .. } = &fit.trained;
    let codes = training.codes.subset(&fit.known_codes);
    let covariates = training.covariates.subset(&fit.known_covariates);

    let mut table = Model::new(ModelKind::RISK);
    table.describe(&[
        ("method", &preset.name),
        ("time", &training.clock.kind()),
        ("loss", &loss_name(if preset.is_blend() { Loss::Logistic } else { classifier.loss })),
        ("l1_ratio", &classifier.l1_ratio),
        ("seed", &classifier.seed),
        ("samples", &outcome.sample_count()),
        ("patients", &cohort.records.patient_count()),
        ("positives", &outcome.case_count()),
        ("codes", &codes.len()),
        ("covariates", &covariates.len()),
        ("coverage", &cohort.records.coverage(&fit.known_codes)),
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
    model.store(&mut table, &Names { codes: codes.name_table(), covariates: covariates.name_table() });
    table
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
