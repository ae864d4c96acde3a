//! Runs the steps of a fit whose graphs are in parts. [`super::part_plans`] explains them.

use std::collections::BTreeSet;

use ndarray::Array2;
use phenosql_kernels::signature::refine::{self, EdgeCount, Progress, Sums};
use phenosql_kernels::signature::{Report, Signatures};

use super::fit::{GRAPH_PARAMETER, OPTIONS, Plan, STRENGTH};
use super::model::SignatureModel;
use crate::engine::{Basis, Function, Job, Kind, Parameter, Result};
use crate::functions::temporal_graph::read_graphs;
use crate::relations::gather::Holding;
use crate::relations::model::{K, MODEL, Model, ModelKind, SHAPE, damaged, fields};
use crate::relations::vocabulary::Vocabulary;

/// The row of the edge counts that holds the numbers of samples and of patients, in that order.
pub const TOTAL: &str = "total";
/// The row that a model has only while another pass is due. It holds the terms of the objective.
pub const UNFINISHED: &str = "unfinished";

const REDUCE_PARAMETERS: [Parameter; 11] = Parameter::join(&[
    &[Parameter::required("sums", Kind::Relation(&SHAPE)), MODEL, K, Parameter::optional("lambda", STRENGTH)],
    &OPTIONS,
]);

pub static COUNT_EDGES: Function = declare("signature_fit census", &[GRAPH_PARAMETER], count_edges);
pub static START: Function = declare("signature_fit start", &REDUCE_PARAMETERS, start);
pub static PASS: Function = declare("signature_fit pass", &[GRAPH_PARAMETER, MODEL], pass);
pub static STEP: Function = declare("signature_fit step", &REDUCE_PARAMETERS, step);
pub static STEPS: [&Function; 4] = [&COUNT_EDGES, &START, &PASS, &STEP];

const fn declare(name: &'static str, parameters: &'static [Parameter], run: fn(&Job) -> Result<()>) -> Function {
    Function { name, parameters, plan: |_| Ok(fields()), run, basis: Basis::Everyone }
}

fn count_edges(job: &Job) -> Result<()> {
    let input = read_graphs(job.input("graph"), Holding::Whole)?.whole();
    let mut table = Model::new(ModelKind::SUMS);
    table.add(TOTAL, "", "", [input.samples.len() as f64, input.samples.patient_count() as f64]);
    let counts = refine::count_edges(&input.graphs, &input.samples.patients, input.codes.len(), job)?;
    for EdgeCount { ends: (source, target), sums } in counts {
        table.add("edge", input.codes.name(source), input.codes.name(target), sums);
    }
    table.send(job)
}

fn start(job: &Job) -> Result<()> {
    let plan = Plan::new(&job.arguments)?;
    let sums = Model::sum(job.input("sums"))?;
    let pilot = SignatureModel::read(job.input("model"))?;
    let edges = sums.part("edge", 4)?;
    let totals = single_row(&sums, TOTAL, 2)?;
    let samples_and_patients = [totals[0] as usize, totals[1] as usize];

    let codes = Vocabulary::new(edges.iter().flat_map(|row| [&row.key, &row.text]).collect::<BTreeSet<_>>());
    let code_numbers = codes.index();
    let counts = edges.iter().map(|row| EdgeCount {
        ends: (code_numbers[&*row.key], code_numbers[&*row.text]),
        sums: std::array::from_fn(|position| row.numbers[position]),
    });
    let translation = pilot.codes.translate(&codes);
    let (signatures, report, progress) =
        refine::start(counts, codes.len(), samples_and_patients, &pilot.signatures, &translation, &plan.options)?;
    let model = SignatureModel { codes, signatures, coverage: report.coverage, ..pilot }.keeping(&report.known_codes);
    mark_unfinished(plan.table(samples_and_patients, &model, &report), progress).send(job)
}

fn pass(job: &Job) -> Result<()> {
    let model = SignatureModel::read(job.input("model"))?;
    let input = read_graphs(job.input("graph"), Holding::Whole)?.whole();
    let translation = model.codes.translate(&input.codes);
    let Sums { products, gram, patient_squares } =
        refine::pass(&model.signatures, &translation, &input.graphs, &input.samples.patients, input.codes.len(), job)?;
    let mut table = Model::new(ModelKind::SUMS);
    table.add("gram", "", "", gram);
    table.add("patient_squares", "", "", patient_squares);
    for (&(source, target), of_edge) in model.signatures.edges.iter().zip(products.rows()) {
        if of_edge.iter().any(|&product| product > 0.0) {
            table.add("product", model.codes.name(source), model.codes.name(target), of_edge.iter().copied());
        }
    }
    table.send(job)
}

fn step(job: &Job) -> Result<()> {
    let plan = Plan::new(&job.arguments)?;
    let table = Model::read_kind(job.input("model"), ModelKind::SIGNATURE)?;
    let mut model = SignatureModel::of(job, &table)?;
    let samples_and_patients = [table.info("samples")?, table.info("patients")?];
    let sums = read_sums(&Model::sum(job.input("sums"))?, &model.signatures, &model.codes)?;
    let terms = single_row(&table, UNFINISHED, 3)?;
    let mut progress = Progress { squared_norm: terms[0], penalty: terms[1], objective: terms[2] };
    let mut report = Report {
        coverage: model.coverage,
        edges_seen: table.info("edges_seen")?,
        edges_kept: table.info("edges")?,
        dropped_share: table.info("dropped_share")?,
        iterations: table.info("iterations")?,
        ..Report::default()
    };
    let needs_another_pass = refine::step(&mut model.signatures, &sums, &mut progress, &mut report, &plan.options);
    if needs_another_pass {
        return mark_unfinished(plan.table(samples_and_patients, &model, &report), progress).send(job);
    }
    plan.check_result(job, &model.signatures, &report)?;
    plan.table(samples_and_patients, &model, &report).send(job)
}

/// Reads the statistics that [`pass`] wrote, once they have been added up over the parts.
fn read_sums(table: &Model, signatures: &Signatures, codes: &Vocabulary) -> Result<Sums> {
    let k = signatures.usage.len();
    let code_numbers = codes.index();
    let mut products = Array2::zeros(signatures.weights.dim());
    for row in table.part("product", k)? {
        let ends = (code_numbers[&*row.key], code_numbers[&*row.text]);
        let edge = signatures.edges.binary_search(&ends).map_err(|_| damaged("product"))?;
        products.row_mut(edge).assign(&ndarray::aview1(&row.numbers));
    }
    let gram =
        Array2::from_shape_vec((k, k), single_row(table, "gram", k * k)?.to_vec()).map_err(|_| damaged("gram"))?;
    Ok(Sums { products, gram, patient_squares: single_row(table, "patient_squares", k)?.to_vec() })
}

fn mark_unfinished(mut table: Model, Progress { squared_norm, penalty, objective }: Progress) -> Model {
    table.add(UNFINISHED, "", "", [squared_norm, penalty, objective]);
    table
}

/// The `length` numbers of a part of `table` that has one row.
fn single_row<'a>(table: &'a Model, part: &str, length: usize) -> Result<&'a [f64]> {
    Ok(&table.part(part, length)?.first().ok_or_else(|| damaged(part))?.numbers)
}
