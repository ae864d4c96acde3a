//! The declarations of the signature functions, and what each does with a model.

use phenosql_kernels::features::signatures as stored_signatures;
use phenosql_kernels::signature::{Projection, Projector};

use super::fit::{self, GRAPH_PARAMETER, Plan, SignatureFit};
use super::model::SignatureModel;
use crate::engine::{Basis, Function, Job, Result};
use crate::functions::temporal_graph::{read_graphs, scale_of};
use crate::relations::columns::{number_field, numbers, text_field};
use crate::relations::coverage::{Known, MIN_COVERAGE, Usage};
use crate::relations::features;
use crate::relations::gather::Holding;
use crate::relations::graph::SampleGraphs;
use crate::relations::model::{self, MODEL, Model, ModelKind};
use crate::relations::samples::Samples;
use crate::relations::vocabulary::Vocabulary;

pub static FIT: Function = Function {
    name: "signature_fit",
    parameters: &fit::PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| Plan::new(arguments).map(|_| model::fields()),
    run: |job| {
        let plan = Plan::new(&job.arguments)?;
        let scale = scale_of(&job.input("graph"))?;
        let input = read_graphs(job.input("graph"), Holding::Whole)?.whole();
        let SignatureFit { model, report, .. } = plan.fit(job, &input, scale)?;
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

/// No coefficient is sent until the whole input is known to suit the model. They take far less memory than graphs.
fn transform(job: &Job) -> Result<()> {
    let model = SignatureModel::read(job.input("model"))?;
    model.require_scale(scale_of(&job.input("graph"))?)?;
    let mut parts = Vec::new();
    let mut usage = Usage::default();
    let reserve = job.reservation();
    read_graphs(job.input("graph"), Holding::Parts)?.for_each(job, |part| {
        let mut projection = project(job, &part, &model)?;
        reserve(projection.coefficients.len() * size_of::<f64>() + part.samples.len() * Samples::BYTES_EACH)?;
        usage.add(&part.codes, std::mem::take(&mut projection.code_uses));
        parts.push((part.samples, projection));
        Ok(())
    })?;
    Known { codes: &model.codes, coverage: model.coverage, noun: "code" }.check(job, &usage.codes, &usage.uses)?;
    emit_coefficients(job, &model, &parts)
}

fn project(job: &Job, input: &SampleGraphs, model: &SignatureModel) -> Result<Projection> {
    let translation = model.codes.translate(&input.codes);
    let code_count = input.codes.len();
    let guide = model.signatures.guide.as_ref().map(|_| model.guide.renumbered(&translation));
    let guide_scores = guide.map(|guide| guide.scores(&input.graphs, code_count, job)).transpose()?;
    let projector = Projector::new(&model.signatures, &translation, code_count);
    Ok(projector.project(&input.graphs, guide_scores.as_deref(), job)?)
}

/// Zeros are rows too, so that an average over a feature's rows is its average over samples.
fn emit_coefficients(job: &Job, model: &SignatureModel, parts: &[(Samples, Projection)]) -> Result<()> {
    let names = Vocabulary::new(stored_signatures::feature_names(&model.signatures, &model.codes.name_table()));
    if let unmatched @ 1.. = parts.iter().map(|(_, projection)| projection.unmatched).sum::<usize>() {
        let counts = format!("{unmatched} of {}", parts.iter().map(|(samples, _)| samples.len()).sum::<usize>());
        job.notify(&format!(
            "samples with none of the signatures' edges, which get the mix of an empty graph: {counts}"
        ));
    }
    parts.iter().try_for_each(|(samples, Projection { coefficients, .. })| {
        let k = coefficients.ncols();
        job.emit(coefficients.len(), |column, rows| match column {
            "feature" => names.column(rows.map(|row| (row % k) as u32)),
            "weight" => Ok(numbers(rows.map(|row| coefficients[[row / k, row % k]]))),
            key => samples.column(key, rows.map(|row| (row / k) as u32)),
        })
    })
}

fn list_edges(job: &Job) -> Result<()> {
    let table = Model::read_holding(job.input("model"), ModelKind::SIGNATURE, stored_signatures::SHARE_PART)?;
    let codes = table.codes()?;
    let code_names = codes.name_table();
    let signatures = stored_signatures::load(&table, &code_names, job)?;
    let names = Vocabulary::new(stored_signatures::feature_names(&signatures, &code_names));
    for (signature, (weights, usage)) in (0..).zip(signatures.weights.columns().into_iter().zip(&signatures.usage)) {
        let mut edges: Vec<_> =
            weights.iter().copied().zip(&signatures.edges).filter(|&(weight, _)| weight > 0.0).collect();
        edges.sort_by(|a, b| b.0.total_cmp(&a.0));
        job.emit(edges.len(), |column, rows| {
            let edges = edges[rows].iter();
            match column {
                "feature" => names.column(edges.map(|_| signature)),
                "source" => codes.column(edges.map(|&(_, &(source, _))| source)),
                "target" => codes.column(edges.map(|&(_, &(_, target))| target)),
                "weight" => Ok(numbers(edges.map(|&(weight, _)| weight.into()))),
                "share" => Ok(numbers(edges.map(|_| usage.share))),
                _ => Ok(numbers(edges.map(|_| usage.patients))),
            }
        })?;
    }
    Ok(())
}
