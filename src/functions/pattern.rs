//! `pattern_fit`, `pattern_transform` and `pattern_list`.
//!
//! A model's `pattern` rows have the pattern's number as `key` and its last code as `text`. Their numbers are the
//! pattern that it extends, or -1, whether the code is simultaneous with that one's last, and its patients.

use std::ops::Range;

use arrow::datatypes::DataType;
use phenosql_kernels::in_waves;
use phenosql_kernels::patterns::{self, Counter, Options, Patterns, Step, Tree};

use crate::engine::{Arguments, Basis, Duration, Function, Job, Kind, Parameter, Result, Value};
use crate::relations::columns::{field, integers, number_field, numbers, text_field, texts};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events::{self, EVENTS_PARAMETER};
use crate::relations::features;
use crate::relations::model::{self, MODEL, Model, damaged};
use crate::relations::records::SampleRecords;
use crate::relations::vocabulary::Vocabulary;

const KIND: &str = "pattern";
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

pub fn options(arguments: &Arguments, usual_max_patterns: usize) -> Result<Options> {
    let max_gap = arguments.optional("max_gap").unwrap_or(Duration::Unbounded);
    Ok(Options {
        min_support: 1,
        max_length: arguments.count("max_length"),
        max_gap: events::clock(arguments.schema("events"))?.length("max_gap", max_gap)?,
        max_patterns: arguments.optional("max_patterns").unwrap_or(usual_max_patterns),
    })
}

fn fit(job: &Job) -> Result<()> {
    let (input, options) = (SampleRecords::read_to_fit(job)?, options(&job.arguments, 100_000)?);
    let min_support = job.arguments.number("min_support");
    let found = patterns::mine_or_advise(&input.records, min_support, options, job)?;
    let mut known = vec![false; input.codes.len()];
    found.steps.iter().for_each(|(step, _)| known[step.code as usize] = true);
    let (mut table, _) = input.model(KIND, &known);
    table.describe(&[
        ("min_support", &min_support),
        ("max_length", &options.max_length),
        ("max_patterns", &options.max_patterns),
    ]);
    table.describe(&[("iterations", &1), ("converged", &true)]);
    write(&mut table, &found, &input.codes);
    table.send(job)
}

pub fn write(model: &mut Model, patterns: &Patterns, codes: &Vocabulary) {
    model.describe(&[("max_gap", &patterns.max_gap), ("patterns", &patterns.steps.len())]);
    for (number, &(Step { prefix, together, code }, patients)) in patterns.steps.iter().enumerate() {
        let numbers = [prefix.map_or(-1.0, f64::from), f64::from(together), patients as f64];
        model.add("pattern", &format!("{number:08}"), codes.name(code), numbers);
    }
}

pub fn read(model: &Model, codes: &Vocabulary) -> Result<Patterns> {
    let index = codes.index();
    let steps = model.part("pattern", 3)?.iter().enumerate().map(|(number, row)| {
        let code = index
            .get(row.text.as_str())
            .filter(|_| row.numbers[0] < number as f64)
            .ok_or_else(|| damaged("pattern"))?;
        let prefix = (row.numbers[0] >= 0.0).then_some(row.numbers[0] as u32);
        Ok((Step { prefix, together: row.numbers[1] == 1.0, code: *code }, row.numbers[2] as usize))
    });
    Ok(Patterns { steps: steps.collect::<Result<_>>()?, max_gap: model.info("max_gap")? })
}

/// Such as `a + b > c`: `a` and `b` at one time, and later `c`.
fn spell(patterns: &Patterns, codes: &Vocabulary) -> Vec<String> {
    let mut spelled: Vec<String> = Vec::new();
    for &(Step { prefix, together, code }, _) in &patterns.steps {
        let start = prefix.map(|prefix| format!("{} {} ", spelled[prefix as usize], if together { '+' } else { '>' }));
        let name = codes.name(code);
        let is_ambiguous = name.starts_with('"') || name.split(' ').any(|word| word == ">" || word == "+");
        spelled.push(start.unwrap_or_default() + &if is_ambiguous { format!("{name:?}") } else { name.to_owned() });
    }
    spelled
}

pub fn feature_names(patterns: &Patterns, codes: &Vocabulary) -> Vocabulary {
    Vocabulary::new(spell(patterns, codes).iter().map(|pattern| format!("pattern:{pattern}")))
}

fn transform(job: &Job) -> Result<()> {
    let model = Model::read_kind(job.input("model"), KIND)?;
    let codes = model.codes()?;
    let patterns = read(&model, &codes)?;
    let (tree, names) = (Tree::new(&patterns), feature_names(&patterns, &codes));
    SampleRecords::for_each_part(job, &model, &codes, |input| {
        let make = |samples: &Range<usize>| {
            let (mut counter, mut rows) = (Counter::new(&tree, &input.records), Vec::new());
            for sample in samples.clone() {
                rows.extend(counter.count(sample).iter().map(|&(pattern, ways)| (sample, pattern, ways)));
            }
            features::batch(job, &input.samples, &names, &rows)
        };
        in_waves(&input.records.events.chunks(2048), job, make, |wave| job.send(wave))
    })
}

fn list(job: &Job) -> Result<()> {
    let model = Model::read_holding(job.input("model"), KIND, "pattern")?;
    let (codes, everyone) = (model.codes()?, model.info::<f64>("patients")?);
    let patterns = read(&model, &codes)?;
    let (names, spelled) = (feature_names(&patterns, &codes), spell(&patterns, &codes));
    job.emit(spelled.len(), |name, rows| match name {
        "feature" => names.column(rows.map(|row| row as u32)),
        "pattern" => Ok(texts(&spelled[rows])),
        "support" => Ok(numbers(patterns.steps[rows].iter().map(|&(_, patients)| patients as f64 / everyone))),
        _ => Ok(integers(patterns.steps[rows].iter().map(|&(_, patients)| patients))),
    })
}
