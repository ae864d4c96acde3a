//! A fit of signatures: its arguments, and what the user is told of it.

use phenosql_kernels::classifier::{Loss, MIN_PATIENTS_TO_TUNE};
use phenosql_kernels::features::signatures::warnings;
use phenosql_kernels::graph_guide::{self, GuideFit};
use phenosql_kernels::records::Scale;
use phenosql_kernels::signature::{self, EdgeLimits, Omega, Options, Problem, Report, Signatures, Supervision};

use super::model::SignatureModel;
use super::supervision::{LINKS, read_labels, read_links};
use crate::engine::{Arguments, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::graph::{GRAPH, SampleGraphs};
use crate::relations::hierarchy::{HIERARCHY, Hierarchy};
use crate::relations::labels::LABELS;
use crate::relations::model::{K, Model, ModelKind};
use crate::relations::samples::SampleKey;

pub const GRAPH_PARAMETER: Parameter = Parameter::required("graph", Kind::Relation(&GRAPH));
/// The weight of a penalty.
pub const STRENGTH: Kind = Kind::Number(0.0, 1e6);
/// The options that a risk model shares.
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
        Parameter::optional("regularizer", Kind::Choice(&Regularizer::NAMES)),
    ],
    &OPTIONS,
]);

/// How labels or links steer the signatures. The first three are the paper's.
#[derive(Clone, Copy, PartialEq)]
enum Regularizer {
    Similarity,
    Logistic,
    Hinge,
    Guided,
}

impl Regularizer {
    const ALL: [Self; 4] = [Self::Similarity, Self::Logistic, Self::Hinge, Self::Guided];
    const NAMES: [&str; 4] = ["similarity", "logistic", "hinge", "guided"];

    fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|regularizer| regularizer.name() == name)
    }
}

/// Reads [`OPTIONS`], with `k` and `lambda` at their first or only values.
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

/// The checked arguments of a fit.
pub struct Plan {
    regularizer: Option<Regularizer>,
    pub options: Options,
}

pub struct SignatureFit {
    pub model: SignatureModel,
    pub report: Report,
    /// The guide's score for each sample, if there is a guide.
    guide_scores: Vec<f64>,
    is_out_of_fold: bool,
}

impl SignatureFit {
    /// The guide's scores from folds that did not see the sample's label. The guide that the model keeps has seen it.
    pub fn held_out_guide_scores(&self) -> Result<Option<&[f64]>> {
        if !self.guide_scores.is_empty() && !self.is_out_of_fold {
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
        let chosen = arguments.optional("regularizer").and_then(Regularizer::named);
        let regularizer = match (chosen, arguments.has("labels"), arguments.has("links")) {
            (_, true, true) => fail!("give `labels` or `links`, not both"),
            (_, true, false) => chosen.or(Some(Regularizer::Guided)),
            (None | Some(Regularizer::Similarity), false, true) => Some(Regularizer::Similarity),
            (None, false, false) => None,
            (Some(chosen), false, _) => fail!("`regularizer` => '{}' needs `labels`", chosen.name()),
        };
        for relation in ["labels", "links"].into_iter().filter(|relation| arguments.has(relation)) {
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

    /// For a fit whose training samples are then given coefficients, which must not give their labels away.
    pub fn for_embedding(arguments: &Arguments) -> Result<Self> {
        let plan = Self::new(arguments)?;
        if let Some(regularizer @ (Regularizer::Similarity | Regularizer::Logistic | Regularizer::Hinge)) =
            plan.regularizer
            && arguments.has("labels")
            && plan.options.lambda > 0.0
        {
            let name = regularizer.name();
            fail!(
                "'{name}' signatures memorise the labels, so any evaluation of these coefficients would be too good; use \
                 cross_validate(events, labels, '{name}'), or signature_fit on a training set and signature_transform on the rest"
            );
        }
        Ok(plan)
    }

    /// `scale` is that of the graphs, if it is known.
    pub fn fit(&self, job: &Job, input: &SampleGraphs, scale: Option<Scale>) -> Result<SignatureFit> {
        if input.samples.is_empty() {
            fail!("`graph` is empty, so there is nothing to fit");
        }
        let graphs = &input.graphs;
        let patients = input.samples.patients.as_slice();
        let codes = input.codes.len();
        let labels = read_labels(job, input)?;
        let links = read_links(job, input)?;
        let parents = Hierarchy::read(job, &input.codes)?.map(|hierarchy| hierarchy.parents(&input.codes).of_code);
        let needs_guide = self.regularizer == Some(Regularizer::Guided) && self.options.lambda > 0.0;
        let GuideFit { guide, scores, is_out_of_fold } = if needs_guide {
            graph_guide::fit(graphs, patients, codes, &labels, self.options.limits, self.options.seed, job)?
        } else {
            GuideFit::default()
        };
        let supervision = match self.regularizer {
            None => Supervision::None,
            Some(Regularizer::Guided) => Supervision::Guide { scores: &scores, final_scores: None },
            Some(Regularizer::Logistic) => Supervision::Regulariser(Omega::Margin(Loss::Logistic, &labels)),
            Some(Regularizer::Hinge) => Supervision::Regulariser(Omega::Margin(Loss::Hinge, &labels)),
            Some(Regularizer::Similarity) => {
                Supervision::Regulariser(if links.is_empty() { Omega::Classes(&labels) } else { Omega::Links(&links) })
            }
        };
        let problem = Problem { graphs, patients, codes, supervision, parents: parents.as_deref() };
        let signature::SignatureFit { signatures, report, .. } = signature::fit(&problem, &self.options, job)?;
        self.check_result(job, &signatures, &report)?;
        let model = SignatureModel { codes: input.codes.clone(), signatures, guide, coverage: report.coverage, scale };
        Ok(SignatureFit { model: model.keeping(&report.known_codes), report, guide_scores: scores, is_out_of_fold })
    }

    /// Refuses signatures that are all empty, and tells the user of anything doubtful in the others.
    pub fn check_result(&self, job: &Job, signatures: &Signatures, report: &Report) -> Result<()> {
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
        warnings(signatures).iter().for_each(|warning| job.notify(warning));
        Ok(())
    }

    /// The model as a table. The first argument has the numbers of training samples and patients.
    pub fn table(&self, [samples, patients]: [usize; 2], model: &SignatureModel, report: &Report) -> Model {
        let options = &self.options;
        let mut table = Model::new(ModelKind::SIGNATURE);
        table.describe(&[
            ("k", &options.k),
            ("regularizer", &self.regularizer.map_or("none", Regularizer::name)),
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
