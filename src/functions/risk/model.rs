//! The rows of a risk model: those of its representation, as in that one's own model, and these.
//!
//! | part | key | numbers |
//! |---|---|---|
//! | `covariate` | its name | the share of training samples that had it |
//! | `usual` | a covariate that is a measurement | its mean |
//! | `parent` | a code, with its parent as the text | |
//! | `activity` | `events` or `staleness` | a bound, and the share of training samples that met it |
//! | `score` | | the classifier's [terms](crate::relations::scorer) |
//! | `fades`, `finer_graphs` | | the guided method's time scales |

use phenosql_kernels::activity::Activity;
use phenosql_kernels::classifier::{Feature, Loss};
use phenosql_kernels::graph::Ties;
use phenosql_kernels::records::Scale;
use phenosql_kernels::risk::{self, Method, Representation, Settings, Views};

use super::input::{Cut, Labelled};
use super::{activity, plan};
use crate::engine::{Job, Result};
use crate::functions::temporal_graph::{ties, ties_name};
use crate::functions::{motif, pattern, signature};
use crate::relations::hierarchy::Hierarchy;
use crate::relations::model::{Model, Row, damaged};
use crate::relations::scorer::{self, Names};
use crate::relations::vocabulary::Vocabulary;
use crate::relations::window::Window;

const KIND: &str = "risk";

pub struct RiskModel {
    pub fitted: risk::Model,
    pub cut: Cut,
    pub codes: Vocabulary,
    pub covariates: Vocabulary,
    pub prevalence: Vec<f64>,
    /// Of its patterns, motifs or signatures.
    pub feature_names: Vocabulary,
    pub coverage: f64,
    pub time: String,
    /// With it, `codes` are parents.
    pub hierarchy: Option<Hierarchy>,
    pub activity: Option<Activity>,
}

pub fn table(cut: Cut, settings: &Settings, training: &Labelled, fit: &risk::Fit) -> Model {
    let (Labelled { input, labels, hierarchy }, mut table) = (training, Model::new(KIND));
    let (codes, covariates) = (&input.codes.subset(&fit.known_codes), &input.covariates.subset(&fit.known_covariates));
    table.describe(&[
        ("method", &settings.method.name()),
        ("time", &input.clock.kind()),
        (
            "loss",
            &if settings.classifier.loss == Loss::Hinge && settings.method != Method::Guided {
                "hinge"
            } else {
                "logistic"
            },
        ),
        ("l1_ratio", &settings.classifier.l1_ratio),
        ("seed", &settings.classifier.seed),
        ("samples", &labels.len()),
        ("patients", &input.cohort.records.patient_count()),
        ("positives", &labels.iter().filter(|&&label| label).count()),
        ("codes", &codes.len()),
        ("covariates", &covariates.len()),
        ("coverage", &input.cohort.records.coverage(&fit.known_codes)),
        ("iterations", &fit.iterations),
        ("converged", &fit.converged),
        ("log_likelihood", &fit.log_likelihood(&input.cohort, labels)),
        ("weighted", &input.cohort.weights.is_some()),
    ]);
    plan::describe(settings, fit).iter().for_each(|(name, value)| table.describe(&[(name, value)]));
    if settings.method.uses_graphs() {
        table.describe(&[("ties", &ties_name(settings.scale.ties))]);
    }
    write_cut(&mut table, cut);
    table.add_codes(codes);
    activity::write(&mut table, &input.cohort);
    if let Some(hierarchy) = hierarchy.as_ref().filter(|_| !settings.method.has_signatures()) {
        hierarchy.write(&mut table, codes);
    }
    for (name, uses) in covariates.names().zip(input.cohort.covariate_uses().into_iter().filter(|&uses| uses > 0)) {
        table.add("covariate", name, "", [uses as f64 / (labels.len() + 1) as f64]);
    }
    fit.model.imputation_means.iter().for_each(|own| table.add("usual", covariates.name(own.column), "", [own.value]));
    let names = Names { codes, covariates };
    scorer::write(&mut table, "score", &fit.model.scorer, names);
    match &fit.model.representation {
        Representation::Counts | Representation::Edges => {}
        Representation::Patterns(patterns) => pattern::write(&mut table, patterns, codes),
        Representation::Motifs(motifs, own) => {
            motif::write(&mut table, motifs, &Vocabulary::new(own.iter().map(|&code| codes.name(code))))
        }
        Representation::Signatures(signatures) => signature::model::write(&mut table, signatures, codes),
        Representation::Guided { views, guide, signatures } => {
            signature::model::write(&mut table, signatures, codes);
            scorer::write(&mut table, "guide", guide, names);
            table.add("fades", "", "", views.fades.iter().copied());
            table.add("finer_graphs", "", "", views.finer_graphs.iter().copied());
        }
    }
    table
}

fn write_cut(table: &mut Model, cut: Cut) {
    match cut {
        Cut::None => table.describe(&[("window", &"none")]),
        Cut::Beforehand => table.describe(&[("window", &"beforehand")]),
        Cut::Own(Window { length, gap, inclusive }) => table.describe(&[
            ("window", &"own"),
            ("length", &length.1),
            ("length_months", &length.0),
            ("gap", &gap.1),
            ("gap_months", &gap.0),
            ("inclusive", &inclusive),
        ]),
    }
}

fn read_cut(table: &Model) -> Result<Cut> {
    Ok(match table.info::<String>("window")?.as_str() {
        "none" => Cut::None,
        "beforehand" => Cut::Beforehand,
        _ => Cut::Own(Window {
            length: (table.info("length_months")?, table.info("length")?),
            gap: (table.info("gap_months")?, table.info("gap")?),
            inclusive: table.info("inclusive")?,
        }),
    })
}

impl RiskModel {
    pub fn read(job: &Job) -> Result<Self> {
        let table = Model::read_kind(job.input("model"), KIND)?;
        let (codes, rows) = (table.codes()?, table.part("covariate", 1)?);
        let covariates = Vocabulary::new(rows.iter().map(|row| &row.key));
        let (names, method) = (Names { codes: &codes, covariates: &covariates }, table.info::<String>("method")?);
        let method = Method::named(&method).ok_or_else(|| damaged("method"))?;
        let (representation, feature_names) = read_representation(job, &table, method, names)?;
        let index = covariates.index();
        let usual = |row: &Row| Some(Feature { column: *index.get(row.key.as_str())?, value: row.numbers[0] });
        let imputation_means =
            table.part("usual", 1)?.iter().map(usual).collect::<Option<_>>().ok_or_else(|| damaged("usual"))?;
        let scale = if method.uses_graphs() {
            Scale { r: table.info("r")?, delta: table.info("delta")?, ties: ties(&table.info::<String>("ties")?) }
        } else {
            Scale { r: 1.0, delta: 0.0, ties: Ties::Split }
        };
        Ok(Self {
            fitted: risk::Model {
                scale,
                representation,
                scorer: scorer::read(&table, "score", names)?,
                imputation_means,
            },
            cut: read_cut(&table)?,
            prevalence: rows.iter().map(|row| row.numbers[0]).collect(),
            coverage: table.info("coverage")?,
            time: table.info("time")?,
            hierarchy: Hierarchy::of_model(&table)?,
            activity: activity::read(&table)?,
            codes,
            covariates: covariates.clone(),
            feature_names,
        })
    }
}

fn read_representation(job: &Job, table: &Model, method: Method, names: Names) -> Result<(Representation, Vocabulary)> {
    Ok(match method {
        Method::Counts => (Representation::Counts, Vocabulary::default()),
        Method::Edges => (Representation::Edges, Vocabulary::default()),
        Method::Patterns => {
            let patterns = pattern::read(table, names.codes)?;
            let feature_names = pattern::feature_names(&patterns, names.codes);
            (Representation::Patterns(patterns), feature_names)
        }
        Method::Motifs => {
            let (motifs, own) = motif::read(table)?;
            let codes =
                own.translate(names.codes).into_iter().collect::<Option<_>>().ok_or_else(|| damaged("motif"))?;
            let feature_names = motif::feature_names(&motifs, &own);
            (Representation::Motifs(motifs, codes), feature_names)
        }
        _ => {
            let signatures = signature::model::read(job, table, names.codes)?;
            let feature_names = signature::model::feature_names(&signatures, names.codes);
            let numbers = |part| table.ragged_part(part).iter().flat_map(|row| row.numbers.clone()).collect();
            let views = Views { fades: numbers("fades"), finer_graphs: numbers("finer_graphs") };
            match method {
                Method::Guided => (
                    Representation::Guided { views, guide: scorer::read(table, "guide", names)?, signatures },
                    feature_names,
                ),
                _ => (Representation::Signatures(signatures), feature_names),
            }
        }
    })
}
