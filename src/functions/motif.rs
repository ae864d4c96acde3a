//! `motif_fit`, `motif_transform` and `motif_cells`.

use std::ops::Range;

use arrow::datatypes::DataType;
use phenosql_kernels::features::motifs::{self as stored_motifs, MAX_WIDTH};
use phenosql_kernels::in_waves;
use phenosql_kernels::motifs::{self, Options};
use phenosql_kernels::statistics::{most_used, renumber_kept};

use super::signature::fit::STRENGTH;
use crate::engine::{Arguments, Basis, Duration, Function, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::columns::{field, integers, number_field, numbers, text_field, texts};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events::{self, EVENTS_PARAMETER};
use crate::relations::features;
use crate::relations::model::{self, K, MODEL, Model, ModelKind};
use crate::relations::records::SampleRecords;
use crate::relations::vocabulary::Vocabulary;

pub const WIDTH: Kind = Kind::Integer(1, MAX_WIDTH as i64);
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
    let k = arguments.all("k")[0];
    let width = arguments.count("width");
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
    let input = SampleRecords::read_to_fit(job)?;
    let options = options(&job.arguments, job.arguments.duration("bin"))?;
    let is_common = most_used(&input.records.code_patients(), job.arguments.count("max_codes"));
    let (mut table, codes) = input.model(ModelKind::MOTIF, &is_common);
    let (translation, kept_count) = renumber_kept(&is_common);
    if kept_count < input.codes.len() {
        job.notify(&format!("kept the {kept_count} commonest of {} codes; max_codes sets that", input.codes.len()));
    }
    let motifs::MotifFit { motifs, objectives, converged } =
        motifs::fit(&input.records.translated(&translation, kept_count), &options, job)?;
    if !converged {
        let iterations = plural(objectives.len(), "iteration");
        job.notify(&format!("stopped after {iterations} without converging; raise max_iter"));
    }
    table.describe(&[
        ("k", &options.k),
        ("seed", &options.seed),
        ("iterations", &objectives.len()),
        ("converged", &converged),
        ("divergence", objectives.last().unwrap_or(&0.0)),
    ]);
    stored_motifs::store(&mut table, &motifs, &codes.names().collect::<Vec<_>>());
    table.send(job)
}

fn transform(job: &Job) -> Result<()> {
    let model = Model::read_kind(job.input("model"), ModelKind::MOTIF)?;
    let (motifs, code_names) = stored_motifs::load(&model)?;
    let feature_names = Vocabulary::new(stored_motifs::feature_names(&motifs, &code_names));
    SampleRecords::for_each_part(job, &model, &Vocabulary::new(code_names), |input| {
        let total_activations = |samples: &Range<usize>| {
            let mut rows = Vec::new();
            for (sample, totals) in samples.clone().zip(motifs.transform(&input.records, samples.clone())) {
                rows.extend((0..).zip(totals).map(|(motif, total)| (sample, motif, total)));
            }
            features::batch(job, &input.samples, &feature_names, &rows)
        };
        in_waves(&input.records.events.chunks(4096), job, total_activations, |wave| job.send(wave))
    })
}

fn cells(job: &Job) -> Result<()> {
    let model = Model::read_holding(job.input("model"), ModelKind::MOTIF, stored_motifs::PART)?;
    let (motifs, code_names) = stored_motifs::load(&model)?;
    for (motif, feature_name) in stored_motifs::feature_names(&motifs, &code_names).iter().enumerate() {
        let cells: Vec<_> = stored_motifs::cells_of(&motifs, motif).filter(|cell| cell.weight >= FAINT).collect();
        job.emit(cells.len(), |column, rows| {
            let cells = cells[rows].iter();
            Ok(match column {
                "feature" => texts(cells.map(|_| feature_name)),
                "code" => texts(cells.map(|cell| code_names[cell.code as usize])),
                "lag" => integers(cells.map(|cell| cell.lag)),
                _ => numbers(cells.map(|cell| cell.weight.into())),
            })
        })?;
    }
    Ok(())
}
