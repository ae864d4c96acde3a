//! `match_controls` draws a case-control sample: the cases, and `ratio` controls for each from the same stratum.
//!
//! A stratum is one combination of values of the `strata` columns. The output has a new `sample_weight`.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Field;
use arrow::row::{RowConverter, SortField};
use phenosql_kernels::matching::match_controls;

use crate::engine::{Arguments, Basis, Function, Job, Kind, Others, Parameter, Result, Shape, Value, fail, plural};
use crate::relations::columns::{INDEX_TIME, LABEL, PATIENT_ID, SAMPLE_WEIGHT, carried_fields, number_field, numbers};
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;
use crate::relations::vocabulary::Interner;

/// Labels with all their other columns, since any of them may define the strata.
const LABELS_IN_FULL: Shape =
    Shape { columns: &[PATIENT_ID, INDEX_TIME.optional(), LABEL, SAMPLE_WEIGHT], others: Others::Read };

pub static MATCH_CONTROLS: Function = Function {
    name: "match_controls",
    parameters: &[
        Parameter::required("labels", Kind::Relation(&LABELS_IN_FULL)),
        Parameter::required("strata", Kind::Text).or_list(),
        Parameter::with_default("ratio", Kind::Number(1e-6, 1e6), Value::Number(4.0)),
        Parameter::SEED,
    ],
    basis: Basis::Everyone,
    plan: |arguments| {
        strata_fields(arguments)?;
        Ok([carried_fields(arguments.schema("labels"), &["sample_weight"]), vec![number_field("sample_weight")]]
            .concat())
    },
    run,
};

/// Finds the columns of `labels` that `strata` names.
fn strata_fields(arguments: &Arguments) -> Result<Vec<&Field>> {
    let fields = arguments.schema("labels").fields();
    let find = |name: String| match fields.iter().find(|field| field.name().eq_ignore_ascii_case(&name)) {
        Some(field) => Ok(field.as_ref()),
        None => {
            let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
            fail!("`strata` has '{name}', but `labels` has only {}", names.join(", "))
        }
    };
    arguments.texts("strata").into_iter().map(find).collect()
}

/// Gives each row the number of its stratum. Rows that agree in all of `fields` get the same number.
fn number_strata(rows: &RecordBatch, fields: &[&Field]) -> Result<Vec<u32>> {
    let converter = RowConverter::new(fields.iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
    let columns: Vec<_> = fields.iter().map(|field| rows[field.name().as_str()].clone()).collect();
    let keys = converter.convert_columns(&columns)?;
    let mut interner = Interner::default();
    Ok(keys.iter().map(|key| interner.number(key.data())).collect())
}

fn run(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let population = Population::read(job.input("labels"), &SampleKey::of(arguments.schema("labels"))?)?;
    let labels = population.labels()?;
    let rows = population.one_row_each(job)?;
    let strata = number_strata(&rows, &strata_fields(arguments)?)?;

    let labelled = || (0..labels.len()).filter(|&sample| labels[sample].is_some());
    let mut weights = vec![1.0; labels.len()];
    for (sample, weight) in labelled().zip(population.weights(labelled())?.unwrap_or_default()) {
        weights[sample] = weight;
    }
    let matched = match_controls(&labels, &weights, &strata, arguments.number("ratio"), arguments.seed());
    if let unlabelled @ 1.. = labels.iter().filter(|label| label.is_none()).count() {
        job.notify(&format!("left out {} with a null label", plural(unlabelled, "sample")));
    }
    if matched.short_strata > 0 {
        let missing = plural(matched.missing_controls, "control");
        job.notify(&format!("strata that are short of controls: {}, by {missing} in all", matched.short_strata));
    }
    job.emit(matched.samples.len(), |name, range| {
        let drawn = matched.samples[range].iter();
        Ok(match name {
            "sample_weight" => numbers(drawn.map(|&(_, weight)| weight)),
            _ => take(&rows[name], &UInt32Array::from_iter_values(drawn.map(|&(sample, _)| sample as u32)), None)?,
        })
    })
}
