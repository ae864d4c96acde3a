//! A fit of signatures: its arguments, its supervision, and what the user is told of it.

use phenosql_kernels::classifier::{Loss, MIN_PATIENTS_TO_TUNE, require_both_classes};
use phenosql_kernels::records::Scale;
use phenosql_kernels::risk::{GraphGuide, guide_graphs};
use phenosql_kernels::signature::{self, EdgeLimits, Link, Omega, Options, Problem, Report, Signatures, Supervision};

use super::GRAPH_PARAMETER;
use super::model::{KIND, SignatureModel};
use crate::engine::{Arguments, Column, Job, Kind, Others, Parameter, Result, Shape, Value, fail, plural};
use crate::relations::columns::{ID, NUMBER, PATIENT_ID, complete_rows, read_numbers};
use crate::relations::graph::SampleGraphs;
use crate::relations::hierarchy::{HIERARCHY, Hierarchy};
use crate::relations::labels::{LABELS, Population};
use crate::relations::model::{K, Model};
use crate::relations::samples::SampleKey;

const LINKS: Shape = Shape {
    columns: &[PATIENT_ID, Column::required("other_id", &ID), Column::required("weight", &NUMBER)],
    others: Others::Ignored,
};
pub const STRENGTH: Kind = Kind::Number(0.0, 1e6);
/// Those that a risk model passes through.
pub const OPTIONS: [Parameter; 7] = [
    Parameter::optional("sparsity", STRENGTH),
    HIERARCHY,
    Parameter::optional("min_patients", Kind::Integer(1, i64::MAX)),
    Parameter::with_default("max_edges", Kind::Integer(1, 100_000_000), Value::Integer(500_000)),
    Parameter::with_default("max_iter", Kind::Integer(1, 100_000), Value::Integer(200)),
    Parameter::optional("tol", Kind::Number(0.0, 1.0)),
    Parameter::SEED,
];
pub const PARAMETERS: [Parameter; 13] = Parameter::join(&[
    &[
        GRAPH_PARAMETER,
        K,
        Parameter::optional("lambda", STRENGTH),
        Parameter::optional("labels", Kind::Relation(&LABELS)),
        Parameter::optional("links", Kind::Relation(&LINKS)),
        Parameter::optional("regularizer", Kind::Choice(&["similarity", "logistic", "hinge", "guided"])),
    ],
    &OPTIONS,
]);

/// A signature that rests on fewer patients than this is close to a copy of their records.
const FEW_PATIENTS: f64 = 5.0;

/// [`OPTIONS`], with `k` and `lambda` at their first or only values.
pub fn options(arguments: &Arguments) -> Options {
    Options {
        k: arguments.all("k")[0],
        sparsity: arguments.optional("sparsity").unwrap_or(0.0),
        lambda: arguments.all("lambda").first().copied().unwrap_or(0.1),
        limits: EdgeLimits {
            min_patients: arguments.optional("min_patients"),
            max_edges: arguments.count("max_edges"),
        },
        max_iter: arguments.count("max_iter"),
        tol: arguments.optional("tol").unwrap_or(1e-4),
        seed: arguments.seed(),
    }
}

pub struct Plan {
    regularizer: Option<&'static str>,
    pub options: Options,
}

pub struct Fitted {
    pub model: SignatureModel,
    pub report: Report,
    /// The guide's score for each sample, if there is a guide.
    guide_scores: Vec<f64>,
    is_held_out: bool,
}

impl Fitted {
    /// Scores from the guide that have not seen their own sample's label, as its final weights have.
    pub fn held_out_guide_scores(&self) -> Result<Option<&[f64]>> {
        if !self.guide_scores.is_empty() && !self.is_held_out {
            fail!(
                "a class has fewer than {MIN_PATIENTS_TO_TUNE} patients, too few to keep each one's label out of their own \
                 coefficients; leave out `labels`, or use signature_fit and signature_transform"
            );
        }
        Ok(self.model.signatures.guide.as_ref().map(|_| &self.guide_scores[..]))
    }
}

impl Plan {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let regularizer = match (arguments.optional("regularizer"), arguments.has("labels"), arguments.has("links")) {
            (_, true, true) => fail!("give `labels` or `links`, not both"),
            (named, true, false) => named.or(Some("guided")),
            (None | Some("similarity"), false, true) => Some("similarity"),
            (None, false, false) => None,
            (Some(name), false, _) => fail!("`regularizer` => '{name}' needs `labels`"),
        };
        for relation in ["labels", "links"].into_iter().filter(|own| arguments.has(own)) {
            SampleKey::joining_if_given(arguments, "graph", relation)?;
        }
        let mut options = options(arguments);
        if regularizer.is_none() {
            // With no regulariser to weigh, `lambda` is the sparsity.
            options.lambda = 0.0;
            options.sparsity = match (arguments.optional("lambda").unwrap_or(0.0), arguments.optional("sparsity")) {
                (lambda, None) => lambda,
                (lambda, Some(sparsity)) if lambda == 0.0 || lambda == sparsity => sparsity,
                (lambda, Some(sparsity)) => {
                    fail!(
                        "`lambda` is the sparsity here, so {lambda} contradicts `sparsity` => {sparsity}; set `lambda` to 0"
                    )
                }
            };
        }
        Ok(Self { regularizer, options })
    }

    /// For a fit whose own samples are then given coefficients.
    pub fn for_embedding(arguments: &Arguments) -> Result<Self> {
        let plan = Self::new(arguments)?;
        if let Some(name) =
            plan.regularizer.filter(|&name| name != "guided" && arguments.has("labels") && plan.options.lambda > 0.0)
        {
            fail!(
                "'{name}' signatures memorise the labels, so any evaluation of these coefficients would be too good; use \
                 cross_validate(events, labels, '{name}'), or signature_fit on a training set and signature_transform on the rest"
            );
        }
        Ok(plan)
    }

    /// `scale` is that of the graphs, if it is known.
    pub fn fit(&self, job: &Job, input: &SampleGraphs, scale: Option<Scale>) -> Result<Fitted> {
        if input.samples.is_empty() {
            fail!("`graph` is empty, so there is nothing to fit");
        }
        let (graphs, patients, codes) = (&input.graphs, input.samples.patients.as_slice(), input.codes.len());
        let (labels, links) = (read_labels(job, input)?, read_links(job, input)?);
        let parents = Hierarchy::read(job, &input.codes)?.map(|hierarchy| hierarchy.parents(&input.codes).of_code);
        let GraphGuide { scorer: guide, scores, is_held_out } = match self.regularizer {
            Some("guided") if self.options.lambda > 0.0 => {
                guide_graphs(graphs, patients, codes, &labels, self.options.limits, self.options.seed, job)?
            }
            _ => GraphGuide::default(),
        };
        let supervision = match self.regularizer {
            None => Supervision::None,
            Some("guided") => Supervision::Guide { scores: &scores, final_scores: None },
            Some("logistic") => Supervision::Regulariser(Omega::Margin(Loss::Logistic, &labels)),
            Some("hinge") => Supervision::Regulariser(Omega::Margin(Loss::Hinge, &labels)),
            Some(_) => {
                Supervision::Regulariser(if links.is_empty() { Omega::Classes(&labels) } else { Omega::Links(&links) })
            }
        };
        let problem = Problem { graphs, patients, codes, supervision, parents: parents.as_deref() };
        let signature::Fit { signatures, report, .. } = signature::fit(&problem, &self.options, job)?;
        self.judge(job, &signatures, &report)?;
        let model = SignatureModel { codes: input.codes.clone(), signatures, guide, coverage: report.coverage, scale };
        Ok(Fitted { model: model.keeping(&report.known_codes), report, guide_scores: scores, is_held_out })
    }

    pub fn judge(&self, job: &Job, signatures: &Signatures, report: &Report) -> Result<()> {
        if signatures.edges.is_empty() {
            let name = if self.regularizer.is_some() { "sparsity" } else { "lambda" };
            fail!("a sparsity of {} leaves no edge in any signature; lower `{name}`", self.options.sparsity);
        }
        job.count("iterations", report.iterations);
        job.count("edges_kept", report.edges_kept);
        if !report.converged {
            job.notify(&format!(
                "stopped after {} without converging; raise max_iter",
                plural(report.iterations, "iteration")
            ));
        }
        report_doubts(job, signatures);
        Ok(())
    }

    pub fn table(&self, [samples, patients]: [usize; 2], model: &SignatureModel, report: &Report) -> Model {
        let (options, mut table) = (&self.options, Model::new(KIND));
        table.describe(&[
            ("k", &options.k),
            ("regularizer", &self.regularizer.unwrap_or("none")),
            ("lambda", &if self.regularizer.is_some() { options.lambda } else { options.sparsity }),
            ("sparsity", &options.sparsity),
            ("min_patients", &options.limits.min_patients_of(patients)),
            ("max_edges", &options.limits.max_edges),
            ("max_iter", &options.max_iter),
            ("tol", &options.tol),
            ("seed", &options.seed),
            ("samples", &samples),
            ("patients", &patients),
            ("codes", &model.codes.len()),
            ("coverage", &report.coverage),
            ("edges_seen", &report.edges_seen),
            ("edges", &report.edges_kept),
            ("dropped_share", &report.dropped_share),
            ("nonzeros", &model.signatures.weights.iter().filter(|&&weight| weight > 0.0).count()),
            ("iterations", &report.iterations),
            ("converged", &report.converged),
            ("relative_error", &report.relative_error),
        ]);
        if let Some(guide) = &model.signatures.guide {
            table.describe(&[("guide_weights", &"square roots of the edges' weights"), ("guide_scale", &guide.scale)]);
        }
        model.write(&mut table);
        table
    }
}

/// For each sample of the graph.
fn read_labels(job: &Job, input: &SampleGraphs) -> Result<Vec<Option<bool>>> {
    let Some(relation) = job.optional_input("labels") else { return Ok(Vec::new()) };
    let key = SampleKey::joining(&job.arguments, "graph", "labels")?;
    let population = Population::read(relation, &key)?;
    let (given, found) = (population.labels()?, key.find(&input.samples.batch()?, &population.samples)?);
    let labels: Vec<_> = found.into_iter().map(|own| given[own? as usize]).collect();
    if labels.iter().all(Option::is_none) {
        fail!("no sample of `graph` has a label; check that patient_id, and any index_time, match those of `labels`");
    }
    require_both_classes(labels.iter().copied().flatten())?;
    Ok(labels)
}

fn read_links(job: &Job, input: &SampleGraphs) -> Result<Vec<Link>> {
    const COLUMNS: [&str; 3] = ["patient_id", "other_id", "weight"];
    let Some(relation) = job.optional_input("links") else { return Ok(Vec::new()) };
    let (rows, skipped) = complete_rows(relation.collect()?, &COLUMNS)?;
    job.report_skipped("links", skipped, &COLUMNS);
    let weights = read_numbers(&rows["weight"])?;
    if let Some(odd) = weights.iter().find(|weight| !(0.0..=signature::MAX_WEIGHT).contains(*weight)) {
        fail!("a link has the weight {odd}; it must be 0 or more");
    }
    let key = SampleKey::joining(&job.arguments, "graph", "links")?;
    let samples = key.group(&input.samples.batch()?)?.0;
    let ends =
        |column| key.find(&arrow::array::RecordBatch::try_from_iter([("patient_id", rows[column].clone())])?, &samples);
    let link = |((a, b), &weight): ((Option<u32>, Option<u32>), &f64)| {
        Some(Link { samples: [a? as usize, b? as usize], weight })
    };
    let mut links: Vec<_> =
        ends("patient_id")?.into_iter().zip(ends("other_id")?).zip(&weights).filter_map(link).collect();
    if links.iter().all(|link| link.weight == 0.0) {
        fail!("no link with weight joins two patients of `graph`");
    }
    if let strays @ 1.. = rows.num_rows() - links.len() {
        job.notify(&format!("ignored {} to a patient who is not in `graph`", plural(strays, "link")));
    }
    links.sort_unstable_by_key(|link| (link.samples, link.weight.to_bits()));
    Ok(links)
}

pub fn report_doubts(job: &Job, signatures: &Signatures) {
    let k = signatures.usage.len();
    let is_empty = signatures.weights.columns().into_iter().map(|own| own.iter().all(|&weight| weight == 0.0));
    let (empty, others): (Vec<_>, Vec<_>) = is_empty.zip(&signatures.usage).partition(|&(is_empty, _)| is_empty);
    if !empty.is_empty() {
        let (count, share) = (empty.len(), empty.iter().map(|(_, usage)| usage.share).sum::<f64>());
        job.notify(&format!(
            "signatures with no edges, which signature_edges does not list: {count} of {k}, with a share of {share:.2}"
        ));
    }
    if let count @ 1.. = others.iter().filter(|(_, usage)| usage.patients < FEW_PATIENTS).count() {
        job.notify(&format!(
            "signatures that rest on fewer than {FEW_PATIENTS} patients, and may show their records: {count} of {k}"
        ));
    }
}
