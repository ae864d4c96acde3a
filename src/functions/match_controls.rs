//! `match_controls`.

use arrow::array::UInt32Array;
use arrow::compute::take;
use arrow::datatypes::Field;
use arrow::row::{RowConverter, SortField};
use phenosql_kernels::matching::match_controls;

use crate::engine::{Arguments, Basis, Function, Job, Kind, Others, Parameter, Result, Shape, Value, fail, plural};
use crate::relations::columns::{INDEX_TIME, LABEL, PATIENT_ID, SAMPLE_WEIGHT, carried_fields, number_field, numbers};
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;
use crate::relations::vocabulary::Interner;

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
        strata(arguments)?;
        Ok([carried_fields(arguments.schema("labels"), &["sample_weight"]), vec![number_field("sample_weight")]]
            .concat())
    },
    run,
};

fn strata(arguments: &Arguments) -> Result<Vec<&Field>> {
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

fn run(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let population = Population::read(job.input("labels"), &SampleKey::of(arguments.schema("labels"))?)?;
    let (labels, rows, fields) = (population.labels()?, population.one_row_each(job)?, strata(arguments)?);
    let converter = RowConverter::new(fields.iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
    let keys = converter
        .convert_columns(&fields.iter().map(|field| rows[field.name().as_str()].clone()).collect::<Vec<_>>())?;
    let mut interner = Interner::default();
    let strata: Vec<_> = keys.iter().map(|key| interner.number(key.data())).collect();

    let labelled = || (0..labels.len()).filter(|&sample| labels[sample].is_some());
    let mut weights = vec![1.0; labels.len()];
    labelled()
        .zip(population.weights(labelled())?.unwrap_or_default())
        .for_each(|(sample, given)| weights[sample] = given);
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
