//! `pattern_fit`, `pattern_transform` and `pattern_list`.

use std::ops::Range;

use arrow::datatypes::DataType;
use phenosql_kernels::features::patterns as stored_patterns;
use phenosql_kernels::in_waves;
use phenosql_kernels::patterns::{self, Counter, Options, Tree};

use crate::engine::{Arguments, Basis, Duration, Function, Job, Kind, Parameter, Result, Value};
use crate::relations::columns::{field, integers, number_field, numbers, text_field, texts};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events::{self, EVENTS_PARAMETER};
use crate::relations::features;
use crate::relations::model::{self, MODEL, Model, ModelKind};
use crate::relations::records::SampleRecords;
use crate::relations::vocabulary::Vocabulary;

/// The options that a risk model shares.
pub const OPTIONS: [Parameter; 3] = [
    Parameter::with_default("max_length", Kind::Integer(1, 20), Value::Integer(3)),
    Parameter::optional("max_gap", Kind::Reach),
    Parameter::optional("max_patterns", Kind::Integer(1, 10_000_000)),
];
const PARAMETERS: [Parameter; 5] =
    Parameter::join(&[&[EVENTS_PARAMETER, Parameter::required("min_support", Kind::Support)], &OPTIONS]);

pub static FIT: Function = Function {
    name: "pattern_fit",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| options(arguments, 1).map(|_| model::fields()),
    run: fit,
};

pub static TRANSFORM: Function = Function {
    name: "pattern_transform",
    parameters: &[EVENTS_PARAMETER, MODEL, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: features::fields_for_events,
    run: transform,
};

pub static LIST: Function = Function {
    name: "pattern_list",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        Ok(vec![
            text_field("feature"),
            text_field("pattern"),
            number_field("support"),
            field("patients", DataType::Int64),
        ])
    },
    run: list,
};

pub fn options(arguments: &Arguments, default_max_patterns: usize) -> Result<Options> {
    let max_gap = arguments.optional("max_gap").unwrap_or(Duration::Unbounded);
    Ok(Options {
        min_support: 1,
        max_length: arguments.count("max_length"),
        max_gap: events::clock(arguments.schema("events"))?.length("max_gap", max_gap)?,
        max_patterns: arguments.optional("max_patterns").unwrap_or(default_max_patterns),
    })
}

fn fit(job: &Job) -> Result<()> {
    let input = SampleRecords::read_to_fit(job)?;
    let options = options(&job.arguments, 100_000)?;
    let min_support = job.arguments.number("min_support");
    let patterns = patterns::mine_or_fail(&input.records, min_support, options, job)?;
    let mut is_in_a_pattern = vec![false; input.codes.len()];
    patterns.steps.iter().for_each(|(step, _)| is_in_a_pattern[step.code as usize] = true);
    let (mut table, _) = input.model(ModelKind::PATTERN, &is_in_a_pattern);
    table.describe(&[
        ("min_support", &min_support),
        ("max_length", &options.max_length),
        ("max_patterns", &options.max_patterns),
    ]);
    // Mining is exact, but every kind of model reports these two facts.
    table.describe(&[("iterations", &1), ("converged", &true)]);
    stored_patterns::store(&mut table, &patterns, &input.codes.name_table());
    table.send(job)
}

fn transform(job: &Job) -> Result<()> {
    let model = Model::read_kind(job.input("model"), ModelKind::PATTERN)?;
    let codes = model.codes()?;
    let code_names = codes.name_table();
    let patterns = stored_patterns::load(&model, &code_names)?;
    let tree = Tree::new(&patterns);
    let feature_names = Vocabulary::new(stored_patterns::feature_names(&patterns, &code_names));
    SampleRecords::for_each_part(job, &model, &codes, |input| {
        let count_patterns = |samples: &Range<usize>| {
            let mut counter = Counter::new(&tree, &input.records);
            let mut rows = Vec::new();
            for sample in samples.clone() {
                rows.extend(counter.count(sample).iter().map(|&(pattern, occurrences)| (sample, pattern, occurrences)));
            }
            features::batch(job, &input.samples, &feature_names, &rows)
        };
        in_waves(&input.records.events.chunks(2048), job, count_patterns, |wave| job.send(wave))
    })
}

fn list(job: &Job) -> Result<()> {
    let model = Model::read_holding(job.input("model"), ModelKind::PATTERN, stored_patterns::PART)?;
    let codes = model.codes()?;
    let code_names = codes.name_table();
    let training_patients: f64 = model.info("patients")?;
    let patterns = stored_patterns::load(&model, &code_names)?;
    let feature_names = stored_patterns::feature_names(&patterns, &code_names);
    let spellings = stored_patterns::spell(&patterns, &code_names);
    job.emit(spellings.len(), |column, rows| {
        let patient_counts = patterns.steps[rows.clone()].iter().map(|&(_, patient_count)| patient_count);
        Ok(match column {
            "feature" => texts(&feature_names[rows]),
            "pattern" => texts(&spellings[rows]),
            "support" => numbers(patient_counts.map(|count| count as f64 / training_patients)),
            _ => integers(patient_counts),
        })
    })
}
