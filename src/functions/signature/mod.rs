//! `signature_fit`, `signature_transform`, `signature_embed` and `signature_edges`.

pub mod fit;
pub mod model;
pub mod parts;

use phenosql_kernels::signature::{Projection, Projector};

use super::temporal_graph::{read_graphs, scale_of};
use crate::engine::{Basis, Function, Job, Kind, Parameter, Result};
use crate::relations::columns::{number_field, numbers, text_field};
use crate::relations::coverage::{Known, MIN_COVERAGE, Usage};
use crate::relations::features;
use crate::relations::gather::Holding;
use crate::relations::graph::{GRAPH, SampleGraphs};
use crate::relations::model::{MODEL, Model};
use crate::relations::samples::Samples;
use fit::{Fitted, Plan};
use model::SignatureModel;

const GRAPH_PARAMETER: Parameter = Parameter::required("graph", Kind::Relation(&GRAPH));

pub static FIT: Function = Function {
    name: "signature_fit",
    parameters: &fit::PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| Plan::new(arguments).map(|_| crate::relations::model::fields()),
    run: |job| {
        let (plan, scale) = (Plan::new(&job.arguments)?, scale_of(&job.input("graph"))?);
        let input = read_graphs(job.input("graph"), Holding::Whole)?.whole();
        let Fitted { model, report, .. } = plan.fit(job, &input, scale)?;
        plan.table([input.samples.len(), input.samples.patient_count()], &model, &report).send(job)
    },
};

pub static EMBED: Function = Function {
    name: "signature_embed",
    plan: |arguments| Plan::for_embedding(arguments).map(|_| features::fields(arguments.schema("graph"))),
    run: |job| {
        let input = read_graphs(job.input("graph"), Holding::Whole)?.whole();
        let fitted = Plan::for_embedding(&job.arguments)?.fit(job, &input, None)?;
        let model = &fitted.model;
        let projector = Projector::new(&model.signatures, &model.codes.translate(&input.codes), input.codes.len());
        let projection = projector.project(&input.graphs, fitted.held_out_guide_scores()?, job)?;
        emit_coefficients(job, model, &[(input.samples, projection)])
    },
    ..FIT
};

pub static TRANSFORM: Function = Function {
    name: "signature_transform",
    parameters: &[GRAPH_PARAMETER, MODEL, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: |arguments| Ok(features::fields(arguments.schema("graph"))),
    run: transform,
};

pub static EDGES: Function = Function {
    name: "signature_edges",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        Ok([["feature", "source", "target"].map(text_field), ["weight", "share", "patients"].map(number_field)]
            .concat())
    },
    run: list_edges,
};

/// Coefficients are small beside graphs, and all are held until the input is known to suit the model.
fn transform(job: &Job) -> Result<()> {
    let model = SignatureModel::read(job.input("model"))?;
    model.require_scale(scale_of(&job.input("graph"))?)?;
    let (mut parts, mut coverage) = (Vec::new(), Usage::default());
    let kept = job.reservation();
    read_graphs(job.input("graph"), Holding::Parts)?.for_each(job, |part| {
        let mut projection = project(job, &part, &model)?;
        kept(projection.coefficients.len() * size_of::<f64>() + part.samples.len() * Samples::BYTES_EACH)?;
        coverage.add(&part.codes, std::mem::take(&mut projection.code_uses));
        parts.push((part.samples, projection));
        Ok(())
    })?;
    Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(
        job,
        &coverage.codes,
        &coverage.uses,
    )?;
    emit_coefficients(job, &model, &parts)
}

fn project(job: &Job, input: &SampleGraphs, model: &SignatureModel) -> Result<Projection> {
    let (translation, codes) = (model.codes.translate(&input.codes), input.codes.len());
    let guide = model.signatures.guide.as_ref();
    let scores = guide.map(|_| model.guide.score_graphs(&input.graphs, &translation, codes, job));
    let projector = Projector::new(&model.signatures, &translation, codes);
    Ok(projector.project(&input.graphs, scores.transpose()?.as_deref(), job)?)
}

/// Zeros are rows too, so that an average over a feature's rows is its average over samples.
fn emit_coefficients(job: &Job, model: &SignatureModel, parts: &[(Samples, Projection)]) -> Result<()> {
    let names = model::feature_names(&model.signatures, &model.codes);
    if let unmatched @ 1.. = parts.iter().map(|(_, own)| own.unmatched).sum::<usize>() {
        let counts = format!("{unmatched} of {}", parts.iter().map(|(samples, _)| samples.len()).sum::<usize>());
        job.notify(&format!(
            "samples with none of the signatures' edges, which get the mix of an empty graph: {counts}"
        ));
    }
    parts.iter().try_for_each(|(samples, Projection { coefficients, .. })| {
        let k = coefficients.ncols();
        job.emit(coefficients.len(), |name, rows| match name {
            "feature" => names.column(rows.map(|row| (row % k) as u32)),
            "weight" => Ok(numbers(rows.map(|row| coefficients[[row / k, row % k]]))),
            key => samples.column(key, rows.map(|row| (row / k) as u32)),
        })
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
