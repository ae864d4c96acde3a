//! `signature_fit`, `signature_transform`, `signature_embed` and `signature_edges`.

pub mod fit;
pub mod model;

use phenosql_kernels::signature::{self, Projection};
use phenosql_kernels::terms::Term;

use super::temporal_graph::read_graphs;
use crate::engine::{Function, Job, Kind, Parameter, Result};
use crate::relations::columns::{number_field, numbers, text_field};
use crate::relations::coverage::{Known, MIN_COVERAGE};
use crate::relations::features;
use crate::relations::graph::{GRAPH, SampleGraphs};
use crate::relations::model::{MODEL, Model};
use fit::Plan;
use model::SignatureModel;

const GRAPH_PARAMETER: Parameter = Parameter::required("graph", Kind::Relation(&GRAPH));

pub static FIT: Function = Function {
    name: "signature_fit",
    parameters: &fit::PARAMETERS,
    by_patient: false,
    plan: |arguments| Plan::new(arguments).map(|_| crate::relations::model::fields()),
    run: |job| {
        let (plan, input) = (Plan::new(&job.arguments)?, read_graphs(job.input("graph"))?);
        let (model, report) = plan.fit(job, &input)?;
        plan.table(&input, &model, &report).send(job)
    },
};

pub static EMBED: Function = Function {
    name: "signature_embed",
    plan: |arguments| Plan::new(arguments).map(|_| features::fields(arguments.schema("graph"))),
    run: |job| {
        let input = read_graphs(job.input("graph"))?;
        let (model, _) = Plan::new(&job.arguments)?.fit(job, &input)?;
        emit_coefficients(job, &input, &model, &project(job, &input, &model)?)
    },
    ..FIT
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

fn project(job: &Job, input: &SampleGraphs, model: &SignatureModel) -> Result<Projection> {
    let scores = model.signatures.guide.as_ref().map(|_| {
        let in_model = input.codes.translate(&model.codes);
        let term =
            |source: u32, target: u32| Some(Term::Edge(0, in_model[source as usize]?, in_model[target as usize]?));
        model.guide.score_graphs(&input.graphs, term, job)
    });
    let (translation, scores) = (model.codes.translate(&input.codes), scores.transpose()?);
    Ok(signature::project(&input.graphs, input.codes.len(), &model.signatures, &translation, scores.as_deref(), job)?)
}

/// Zeros are rows too, so that an average over a feature's rows is its average over samples.
fn emit_coefficients(job: &Job, input: &SampleGraphs, model: &SignatureModel, projection: &Projection) -> Result<()> {
    let (k, names) = (projection.coefficients.ncols(), model::feature_names(&model.signatures, &model.codes));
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
    let table = Model::read_holding(job.input("model"), model::KIND, "share")?;
    let codes = table.codes()?;
    let signatures = model::read(job, &table, &codes)?;
    let names = model::feature_names(&signatures, &codes);
    for (k, (weights, usage)) in signatures.weights.columns().into_iter().zip(&signatures.usage).enumerate() {
        let mut edges: Vec<_> =
            weights.iter().copied().zip(&signatures.edges).filter(|&(weight, _)| weight > 0.0).collect();
        edges.sort_by(|a, b| b.0.total_cmp(&a.0));
        job.emit(edges.len(), |name, rows| {
            let edges = edges[rows].iter();
            match name {
                "feature" => names.column(edges.map(|_| k as u32)),
                "source" => codes.column(edges.map(|(_, ends)| ends.0)),
                "target" => codes.column(edges.map(|(_, ends)| ends.1)),
                "weight" => Ok(numbers(edges.map(|&(weight, _)| weight.into()))),
                "share" => Ok(numbers(edges.map(|_| usage.share))),
                _ => Ok(numbers(edges.map(|_| usage.patients))),
            }
        })?;
    }
    Ok(())
}
