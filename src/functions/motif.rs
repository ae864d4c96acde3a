//! `motif_fit`, `motif_transform` and `motif_cells`.
//!
//! A model's `motif` rows have a code as `key`, and its cells as numbers: for each lag, longest first, each motif's.

use std::ops::Range;

use arrow::datatypes::DataType;
use phenosql_kernels::in_waves;
use phenosql_kernels::motifs::{self, Motifs, Options};
use phenosql_kernels::statistics::{most_used, ranks_of};

use super::signature::fit::STRENGTH;
use crate::engine::{Arguments, Basis, Duration, Function, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::columns::{field, integers, number_field, numbers, text_field};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events::{self, EVENTS_PARAMETER};
use crate::relations::features;
use crate::relations::model::{self, K, MODEL, Model, damaged};
use crate::relations::records::SampleRecords;
use crate::relations::vocabulary::Vocabulary;

const KIND: &str = "motif";
pub const WIDTH: Kind = Kind::Integer(1, 1000);
/// Cells below this share of a motif's norm are not listed.
const FAINT: f32 = 1e-4;

pub static FIT: Function = Function {
    name: "motif_fit",
    parameters: &[
        EVENTS_PARAMETER,
        K,
        Parameter::required("width", WIDTH),
        Parameter::with_default("bin", Kind::Scale, Value::Duration(Duration::Number(1.0))),
        Parameter::optional("sparsity", STRENGTH),
        Parameter::with_default("max_codes", Kind::Integer(1, 100_000), Value::Integer(1000)),
        Parameter::with_default("max_iter", Kind::Integer(1, 100_000), Value::Integer(200)),
        Parameter::optional("tol", Kind::Number(0.0, 1.0)),
        Parameter::SEED,
    ],
    basis: Basis::Everyone,
    plan: |arguments| options(arguments, arguments.duration("bin")).map(|_| model::fields()),
    run: fit,
};

pub static TRANSFORM: Function = Function {
    name: "motif_transform",
    parameters: &[EVENTS_PARAMETER, MODEL, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: features::fields_for_events,
    run: transform,
};

pub static CELLS: Function = Function {
    name: "motif_cells",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        Ok(vec![text_field("feature"), text_field("code"), field("lag", DataType::Int64), number_field("weight")])
    },
    run: cells,
};

pub fn options(arguments: &Arguments, bin: Duration) -> Result<Options> {
    let (k, width) = (arguments.all("k")[0], arguments.count("width"));
    if k * width > 20_000 {
        fail!("`k` × `width` is {}, past the limit of 20000; widen `bin` instead", k * width);
    }
    Ok(Options {
        k,
        width,
        bin: events::clock(arguments.schema("events"))?.finite_length("bin", bin)?,
        sparsity: arguments.optional("sparsity").unwrap_or(0.1),
        max_iter: arguments.count("max_iter"),
        tol: arguments.optional("tol").unwrap_or(1e-3),
        seed: arguments.seed(),
    })
}

fn fit(job: &Job) -> Result<()> {
    let (input, options) = (SampleRecords::read_to_fit(job)?, options(&job.arguments, job.arguments.duration("bin"))?);
    let known = most_used(&input.records.code_patients(), job.arguments.count("max_codes"));
    let ((mut table, codes), (translation, count)) = (input.model(KIND, &known), ranks_of(&known));
    if count < input.codes.len() {
        job.notify(&format!("kept the {count} commonest of {} codes; max_codes sets that", input.codes.len()));
    }
    let motifs::Fit { motifs, objectives, converged } =
        motifs::fit(&input.records.translated(&translation, count), &options, job)?;
    if !converged {
        job.notify(&format!(
            "stopped after {} without converging; raise max_iter",
            plural(objectives.len(), "iteration")
        ));
    }
    table.describe(&[
        ("k", &options.k),
        ("seed", &options.seed),
        ("iterations", &objectives.len()),
        ("converged", &converged),
    ]);
    table.describe(&[("divergence", &objectives.last().unwrap_or(&0.0))]);
    write(&mut table, &motifs, &codes);
    table.send(job)
}

pub fn write(model: &mut Model, motifs: &Motifs, codes: &Vocabulary) {
    model.describe(&[("width", &motifs.width), ("bin", &motifs.bin), ("motif_sparsity", &motifs.sparsity)]);
    for (code, cells) in codes.names().zip(motifs.cells.chunks(motifs.width * motifs.k)) {
        model.add("motif", code, "", cells.iter().map(|&cell| cell.into()));
    }
}

/// The motifs, and their codes.
pub fn read(model: &Model) -> Result<(Motifs, Vocabulary)> {
    let (k, width) = (
        model.k()?,
        Some(model.info("width")?).filter(|width| (1..=1000).contains(width)).ok_or_else(|| damaged("width"))?,
    );
    let rows = model.part("motif", k * width)?;
    let cells = rows.iter().flat_map(|row| &row.numbers).map(|&cell| cell as f32).collect();
    let motifs = Motifs { k, width, bin: model.info("bin")?, sparsity: model.info("motif_sparsity")?, cells };
    Ok((motifs, Vocabulary::new(rows.iter().map(|row| &row.key))))
}

/// A motif's cells, as code, lag and weight.
fn cells_of(motifs: &Motifs, motif: usize) -> impl Iterator<Item = (u32, usize, f32)> {
    let own = motifs.cells.iter().skip(motif).step_by(motifs.k).enumerate();
    own.map(|(at, &weight)| ((at / motifs.width) as u32, motifs.width - 1 - at % motifs.width, weight))
}

pub fn feature_names(motifs: &Motifs, codes: &Vocabulary) -> Vocabulary {
    let heaviest = (0..motifs.k).filter_map(|motif| cells_of(motifs, motif).max_by(|a, b| a.2.total_cmp(&b.2)));
    features::numbered("motif", motifs.k, heaviest.map(|cell| codes.name(cell.0)))
}

fn transform(job: &Job) -> Result<()> {
    let model = Model::read_kind(job.input("model"), KIND)?;
    let (motifs, codes) = read(&model)?;
    let names = feature_names(&motifs, &codes);
    SampleRecords::for_each_part(job, &model, &codes, |input| {
        let make = |samples: &Range<usize>| {
            let totals = samples.clone().zip(motifs.transform(&input.records, samples.clone()));
            let rows =
                totals.flat_map(|(sample, own)| (0..).zip(own).map(move |(motif, total)| (sample, motif, total)));
            features::batch(job, &input.samples, &names, &rows.collect::<Vec<_>>())
        };
        in_waves(&input.records.events.chunks(4096), job, make, |wave| job.send(wave))
    })
}

fn cells(job: &Job) -> Result<()> {
    let (motifs, codes) = read(&Model::read_holding(job.input("model"), KIND, "motif")?)?;
    let names = feature_names(&motifs, &codes);
    (0..motifs.k).try_for_each(|motif| {
        let cells: Vec<_> = cells_of(&motifs, motif).filter(|cell| cell.2 >= FAINT).collect();
        job.emit(cells.len(), |name, rows| match name {
            "feature" => names.column(rows.map(|_| motif as u32)),
            "code" => codes.column(cells[rows].iter().map(|cell| cell.0)),
            "lag" => Ok(integers(cells[rows].iter().map(|cell| cell.1))),
            _ => Ok(numbers(cells[rows].iter().map(|cell| cell.2.into()))),
        })
    })
}
