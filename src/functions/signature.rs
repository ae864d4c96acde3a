//! `signature_fit`, `signature_transform`, `signature_embed` and `signature_edges`.

use phenosql_kernels::signature::{self, Options, Projection};

use super::signature_model::{self, SignatureModel};
use super::temporal_graph::read_graphs;
use crate::engine::{Arguments, Function, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::columns::{number_field, numbers, text_field};
use crate::relations::coverage::{Known, MIN_COVERAGE};
use crate::relations::features;
use crate::relations::graph::{GRAPH, SampleGraphs};
use crate::relations::model::{self, MODEL};

const GRAPH_PARAMETER: Parameter = Parameter::required("graph", Kind::Relation(&GRAPH));
const FIT_PARAMETERS: &[Parameter] = &[
    GRAPH_PARAMETER,
    Parameter::required("k", Kind::Integer(1, signature_model::MAX_K as i64)),
    Parameter::with_default("lambda", Kind::Number(0.0, 1e6), Value::Number(0.0)),
    Parameter::optional("sparsity", Kind::Number(0.0, 1e6)).named_only(),
    Parameter::optional("min_patients", Kind::Integer(1, i64::MAX)).named_only(),
    Parameter::with_default("max_edges", Kind::Integer(1, 100_000_000), Value::Integer(500_000)).named_only(),
    Parameter::with_default("max_iter", Kind::Integer(1, 100_000), Value::Integer(200)).named_only(),
    Parameter::with_default("tol", Kind::Number(0.0, 1.0), Value::Number(1e-4)).named_only(),
    Parameter::SEED.named_only(),
];

/// A signature that rests on fewer patients than this is close to a copy of their records.
const FEW_PATIENTS: f64 = 5.0;

pub static FIT: Function = Function {
    name: "signature_fit",
    parameters: FIT_PARAMETERS,
    by_patient: false,
    plan: |arguments| sparsity(arguments).map(|_| model::fields()),
    run: |job| {
        let input = read_graphs(job.input("graph"))?;
        let (options, fit) = fit(job, &input)?;
        signature_model::table(&input, &options, fit).send(job)
    },
};

pub static EMBED: Function = Function {
    name: "signature_embed",
    parameters: FIT_PARAMETERS,
    by_patient: false,
    plan: |arguments| sparsity(arguments).map(|_| features::fields(arguments.schema("graph"))),
    run: |job| {
        let input = read_graphs(job.input("graph"))?;
        let model = SignatureModel::fitted(&input.codes, fit(job, &input)?.1);
        emit_coefficients(job, &input, &model, &project(job, &input, &model)?)
    },
};

pub static TRANSFORM: Function = Function {
    name: "signature_transform",
    parameters: &[GRAPH_PARAMETER, MODEL, MIN_COVERAGE],
    // Coverage is a check on the whole input, and a filter on the output must not be able to trip it.
    by_patient: false,
    plan: |arguments| Ok(features::fields(arguments.schema("graph"))),
    run: |job| {
        let model = SignatureModel::read(job.input("model"))?;
        let input = read_graphs(job.input("graph"))?;
        let projection = project(job, &input, &model)?;
        Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(
            job,
            &input.codes,
            &projection.code_uses,
        )?;
        emit_coefficients(job, &input, &model, &projection)
    },
};

pub static EDGES: Function = Function {
    name: "signature_edges",
    parameters: &[MODEL],
    by_patient: false,
    plan: |_| {
        Ok([["feature", "source", "target"].map(text_field), ["weight", "share", "patients"].map(number_field)]
            .concat())
    },
    run: list_edges,
};

/// With no regulariser to weigh, `lambda` is the sparsity.
fn sparsity(arguments: &Arguments) -> Result<f64> {
    match (arguments.number("lambda"), arguments.optional("sparsity")) {
        (lambda, None) => Ok(lambda),
        (lambda, Some(sparsity)) if lambda == 0.0 || lambda == sparsity => Ok(sparsity),
        (lambda, Some(sparsity)) => {
            fail!("`lambda` is the sparsity here, so {lambda} contradicts `sparsity` => {sparsity}; set `lambda` to 0")
        }
    }
}

fn fit(job: &Job, input: &SampleGraphs) -> Result<(Options, signature::Fit)> {
    if input.samples.is_empty() {
        fail!("`graph` is empty, so there is nothing to fit");
    }
    let arguments = &job.arguments;
    let default_min_patients = if input.samples.patient_count() < 50 { 1 } else { 5 };
    let options = Options {
        k: arguments.count("k"),
        sparsity: sparsity(arguments)?,
        min_patients: arguments.optional("min_patients").unwrap_or(default_min_patients),
        max_edges: arguments.count("max_edges"),
        max_iter: arguments.count("max_iter"),
        tol: arguments.number("tol"),
        seed: arguments.seed(),
    };
    let fit = signature::fit(&input.graphs, &input.samples.patients, input.codes.len(), &options, job)?;
    if fit.signatures.edges.is_empty() {
        fail!("a sparsity of {} leaves no edge in any signature; lower `lambda`", options.sparsity);
    }
    job.count("iterations", fit.iterations);
    job.count("edges_kept", fit.edges_kept);
    report_doubts(job, &fit);
    Ok((options, fit))
}

fn report_doubts(job: &Job, fit: &signature::Fit) {
    let k = fit.usage.len();
    if !fit.converged {
        job.notify(&format!(
            "stopped after {} without converging; raise max_iter",
            plural(fit.iterations, "iteration")
        ));
    }
    let empty: Vec<_> =
        fit.signatures.weights.columns().into_iter().map(|own| own.iter().all(|&weight| weight == 0.0)).collect();
    if let count @ 1.. = empty.iter().filter(|&&empty| empty).count() {
        let share: f64 = fit.usage.iter().zip(&empty).filter(|&(_, &empty)| empty).map(|(usage, _)| usage.share).sum();
        job.notify(&format!(
            "signatures with no edges, which signature_edges does not list: {count} of {k}, with a share of {share:.2}"
        ));
    }
    let thin = fit.usage.iter().zip(&empty).filter(|&(usage, &empty)| !empty && usage.patients < FEW_PATIENTS);
    if let count @ 1.. = thin.count() {
        job.notify(&format!(
            "signatures that rest on fewer than {FEW_PATIENTS} patients, and may show their records: {count} of {k}"
        ));
    }
}

fn project(job: &Job, input: &SampleGraphs, model: &SignatureModel) -> Result<Projection> {
    let translation = model.codes.translate(&input.codes);
    Ok(signature::project(&input.graphs, input.codes.len(), &model.signatures, &translation, job)?)
}

/// Zeros are rows too, so that an average over a feature's rows is its average over samples.
fn emit_coefficients(job: &Job, input: &SampleGraphs, model: &SignatureModel, projection: &Projection) -> Result<()> {
    let k = projection.coefficients.ncols();
    let names = model.feature_names();
    if projection.unmatched > 0 {
        let counts = format!("{} of {}", projection.unmatched, input.samples.len());
        job.notify(&format!(
            "samples with none of the signatures' edges, which get the mix of an empty graph: {counts}"
        ));
    }
    job.emit(projection.coefficients.len(), |name, rows| match name {
        "feature" => names.column(rows.map(|row| (row % k) as u32)),
        "weight" => Ok(numbers(rows.map(|row| projection.coefficients[[row / k, row % k]]))),
        key => input.samples.column(key, rows.map(|row| (row / k) as u32)),
    })
}

fn list_edges(job: &Job) -> Result<()> {
    let model = SignatureModel::read(job.input("model"))?;
    let (ends, names) = (&model.signatures.edges, model.feature_names());
    for (k, (weights, usage)) in model.signatures.weights.columns().into_iter().zip(&model.usage).enumerate() {
        let mut edges: Vec<_> = weights.iter().copied().zip(ends).filter(|&(weight, _)| weight > 0.0).collect();
        edges.sort_by(|a, b| b.0.total_cmp(&a.0));
        job.emit(edges.len(), |name, rows| {
            let edges = edges[rows].iter();
            match name {
                "feature" => names.column(edges.map(|_| k as u32)),
                "source" => model.codes.column(edges.map(|(_, ends)| ends.0)),
                "target" => model.codes.column(edges.map(|(_, ends)| ends.1)),
                "weight" => Ok(numbers(edges.map(|&(weight, _)| weight.into()))),
                "share" => Ok(numbers(edges.map(|_| usage.share))),
                _ => Ok(numbers(edges.map(|_| usage.patients))),
            }
        })?;
    }
    Ok(())
}
