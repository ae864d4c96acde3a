//! The steps of a fit without labels whose graphs are in parts, on a cluster. SQL cannot call them.
//!
//! `census` and `pass` run on each part, and give sums in a model's layout. `start` and `step` add those up, and give
//! a model. Until it is finished, that has every kept edge, and a part `unfinished`.

use std::collections::BTreeSet;

use ndarray::Array2;
use phenosql_kernels::signature::refine::{self, EdgeCount, Standing, Sums};
use phenosql_kernels::signature::{Report, Signatures};

use super::fit::{OPTIONS, Plan, STRENGTH};
use super::model::{KIND, SignatureModel};
use super::{GRAPH_PARAMETER, read_graphs};
use crate::engine::{Basis, Function, Job, Kind, Parameter, Result};
use crate::relations::gather::Holding;
use crate::relations::model::{K, MODEL, Model, SHAPE, damaged, fields};
use crate::relations::vocabulary::Vocabulary;

const ON_SUMS: [Parameter; 11] = Parameter::join(&[
    &[Parameter::required("sums", Kind::Relation(&SHAPE)), MODEL, K, Parameter::optional("lambda", STRENGTH)],
    &OPTIONS,
]);

const fn declared(name: &'static str, parameters: &'static [Parameter], run: fn(&Job) -> Result<()>) -> Function {
    Function { name, parameters, plan: |_| Ok(fields()), run, basis: Basis::Everyone }
}

pub static STEPS: [&Function; 4] = [
    &declared("signature_fit census", &[GRAPH_PARAMETER], census),
    &declared("signature_fit start", &ON_SUMS, start),
    &declared("signature_fit pass", &[GRAPH_PARAMETER, MODEL], pass),
    &declared("signature_fit step", &ON_SUMS, step),
];

fn census(job: &Job) -> Result<()> {
    let (input, mut sums) = (read_graphs(job.input("graph"), Holding::Whole)?.whole(), Model::new("sums"));
    sums.add("total", "", "", [input.samples.len() as f64, input.samples.patient_count() as f64]);
    for EdgeCount { ends, sums: own } in
        refine::count_edges(&input.graphs, &input.samples.patients, input.codes.len(), job)?
    {
        sums.add("edge", input.codes.name(ends.0), input.codes.name(ends.1), own);
    }
    sums.send(job)
}

/// From the census, and a fit of some of the parts.
fn start(job: &Job) -> Result<()> {
    let (plan, sums, pilot) =
        (Plan::new(&job.arguments)?, Model::sum(job.input("sums"))?, SignatureModel::read(job.input("model"))?);
    let (edges, totals) = (sums.part("edge", 4)?, only(&sums, "total", 2)?);
    let names: BTreeSet<_> = edges.iter().flat_map(|row| [&row.key, &row.text]).collect();
    let (codes, sizes) = (Vocabulary::new(names), [totals[0] as usize, totals[1] as usize]);
    let index = codes.index();
    let counts = edges.iter().map(|row| EdgeCount {
        ends: (index[&*row.key], index[&*row.text]),
        sums: std::array::from_fn(|at| row.numbers[at]),
    });
    let (signatures, report, standing) =
        refine::start(counts, codes.len(), sizes, &pilot.signatures, &pilot.codes.translate(&codes), &plan.options)?;
    let model = SignatureModel { codes, signatures, coverage: report.coverage, ..pilot }.keeping(&report.known_codes);
    unfinished(plan.table(sizes, &model, &report), standing).send(job)
}

fn pass(job: &Job) -> Result<()> {
    let (model, mut table) = (SignatureModel::read(job.input("model"))?, Model::new("sums"));
    let input = read_graphs(job.input("graph"), Holding::Whole)?.whole();
    let (translation, patients) = (model.codes.translate(&input.codes), &input.samples.patients);
    let Sums { pulls, gram, patient_squares } =
        refine::pass(&model.signatures, &translation, &input.graphs, patients, input.codes.len(), job)?;
    table.add("gram", "", "", gram);
    table.add("patient_squares", "", "", patient_squares);
    for (&(source, target), pull) in model.signatures.edges.iter().zip(pulls.rows()) {
        if pull.iter().any(|&own| own > 0.0) {
            table.add("pull", model.codes.name(source), model.codes.name(target), pull.iter().copied());
        }
    }
    table.send(job)
}

fn step(job: &Job) -> Result<()> {
    let (plan, table) = (Plan::new(&job.arguments)?, Model::read_kind(job.input("model"), KIND)?);
    let (mut model, sizes) = (SignatureModel::of(job, &table)?, [table.info("samples")?, table.info("patients")?]);
    let sums = read_sums(&Model::sum(job.input("sums"))?, &model.signatures, &model.codes)?;
    let numbers = only(&table, "unfinished", 3)?;
    let mut standing = Standing { squares: numbers[0], penalty: numbers[1], objective: numbers[2] };
    let mut report = Report {
        coverage: model.coverage,
        edges_seen: table.info("edges_seen")?,
        edges_kept: table.info("edges")?,
        dropped_share: table.info("dropped_share")?,
        iterations: table.info("iterations")?,
        ..Report::default()
    };
    if refine::step(&mut model.signatures, &sums, &mut standing, &mut report, &plan.options) {
        return unfinished(plan.table(sizes, &model, &report), standing).send(job);
    }
    plan.judge(job, &model.signatures, &report)?;
    plan.table(sizes, &model, &report).send(job)
}

fn read_sums(table: &Model, signatures: &Signatures, codes: &Vocabulary) -> Result<Sums> {
    let (k, index) = (signatures.usage.len(), codes.index());
    let mut pulls = Array2::zeros(signatures.weights.dim());
    for row in table.part("pull", k)? {
        let edge =
            signatures.edges.binary_search(&(index[&*row.key], index[&*row.text])).map_err(|_| damaged("pull"))?;
        pulls.row_mut(edge).assign(&ndarray::aview1(&row.numbers));
    }
    let gram = Array2::from_shape_vec((k, k), only(table, "gram", k * k)?.to_vec()).map_err(|_| damaged("gram"))?;
    Ok(Sums { pulls, gram, patient_squares: only(table, "patient_squares", k)?.to_vec() })
}

fn unfinished(mut table: Model, Standing { squares, penalty, objective }: Standing) -> Model {
    table.add("unfinished", "", "", [squares, penalty, objective]);
    table
}

fn only<'a>(table: &'a Model, part: &str, numbers: usize) -> Result<&'a [f64]> {
    Ok(&table.part(part, numbers)?.first().ok_or_else(|| damaged(part))?.numbers)
}
