//! `assign_folds` adds a cross-validation fold to each row of a list of patients.
//!
//! All of a patient's samples get the same fold, and the folds are stratified by `label` if there is one.

use arrow::datatypes::DataType;
use phenosql_kernels::folds;

use crate::engine::{Basis, Function, Job, Kind, Others, Parameter, Result, Shape, Value, plural};
use crate::relations::columns::{INDEX_TIME, LABEL, PATIENT_ID, carried_fields, field, integers};
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;

const PATIENTS: Shape =
    Shape { columns: &[PATIENT_ID, INDEX_TIME.optional(), LABEL.optional()], others: Others::Carried };

pub const FOLDS: Parameter = Parameter::with_default("folds", Kind::Integer(2, 1_000_000), Value::Integer(10));

pub static ASSIGN_FOLDS: Function = Function {
    name: "assign_folds",
    parameters: &[Parameter::required("patients", Kind::Relation(&PATIENTS)), FOLDS, Parameter::SEED],
    basis: Basis::Everyone,
    plan: |arguments| {
        Ok([carried_fields(arguments.schema("patients"), &["fold"]), vec![field("fold", DataType::Int64)]].concat())
    },
    run,
};

fn run(job: &Job) -> Result<()> {
    let population = Population::read(job.input("patients"), &SampleKey::of(job.arguments.schema("patients"))?)?;
    let fold_count = job.arguments.count("folds");
    let patient_count = population.samples.patient_count();
    if (1..fold_count).contains(&patient_count) {
        job.notify(&format!(
            "with only {}, some of the {fold_count} folds are empty",
            plural(patient_count, "patient")
        ));
    }
    let fold_of_sample =
        folds::assign(&population.samples.patients, &population.labels()?, fold_count, job.arguments.seed());
    job.emit(population.rows.num_rows(), |name, rows| match name {
        "fold" => Ok(integers(population.sample_of_row[rows].iter().map(|&sample| fold_of_sample[sample as usize]))),
        carried => Ok(population.rows[carried].slice(rows.start, rows.len())),
    })
}
