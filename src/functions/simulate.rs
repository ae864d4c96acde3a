//! `simulate_ehr` and `simulate_visits` generate synthetic records, for examples and tests.
//!
//! Each patient's record depends only on the seed and the patient's id, so batches are generated in parallel.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::in_waves;
use phenosql_kernels::simulate::{LabResult, Simulator, clinic};

use crate::engine::{Basis, Function, Job, Kind, Parameter, Result, Value};
use crate::relations::columns::{field, integers, number_field, optional_numbers, text_field, texts};

const PATIENTS_PER_BATCH: usize = 128;

const PATIENTS: Parameter = Parameter::required("patients", Kind::Integer(0, 100_000_000));

pub static SIMULATE_EHR: Function = Function {
    name: "simulate_ehr",
    parameters: &[
        PATIENTS,
        Parameter::SEED,
        Parameter::with_default("labs", Kind::Flag, Value::Flag(false)).named_only(),
    ],
    basis: Basis::Everyone,
    plan: |arguments| {
        Ok(event_fields().into_iter().chain(arguments.flag("labs").then(|| number_field("numeric_value"))).collect())
    },
    run: simulate_ehr,
};

/// One output row of `simulate_ehr`.
struct EventRow<'a> {
    patient: usize,
    day: i64,
    code: &'a str,
    value: Option<f64>,
}

fn simulate_ehr(job: &Job) -> Result<()> {
    let simulator = Simulator::new(job.arguments.seed());
    let has_labs = job.arguments.flag("labs");
    send_in_batches(job, |patients| {
        let mut rows = Vec::new();
        for patient in patients {
            let start = rows.len();
            let history = simulator.history(patient as u64);
            let code_names = simulator.code_names();
            rows.extend(history.iter().map(|event| EventRow {
                patient,
                day: event.time,
                code: &code_names[event.code as usize],
                value: None,
            }));
            if has_labs {
                let results = simulator.lab_results(patient as u64, &history).into_iter();
                rows.extend(results.map(|LabResult { day, code, value }| EventRow {
                    patient,
                    day,
                    code,
                    value: Some(value),
                }));
                rows[start..].sort_by_key(|row| row.day);
            }
        }
        job.batch(rows.len(), |name| {
            Ok(match name {
                "patient_id" => integers(rows.iter().map(|row| row.patient)),
                "time" => dates(rows.iter().map(|row| row.day)),
                "code" => texts(rows.iter().map(|row| row.code)),
                _ => optional_numbers(rows.iter().map(|row| row.value)),
            })
        })
    })
}

pub static SIMULATE_VISITS: Function = Function {
    name: "simulate_visits",
    parameters: &[PATIENTS, Parameter::SEED],
    plan: |_| Ok([event_fields(), vec![field("planted_group", DataType::Int64)]].concat()),
    run: |job| {
        let seed = job.arguments.seed();
        send_in_batches(job, |patients| {
            let mut rows = Vec::new();
            for patient in patients {
                let (group, notes) = clinic::notes(seed, patient as u64);
                rows.extend(notes.into_iter().map(|(day, code)| VisitRow { patient, day, code, group }));
            }
            let name_of = |code: u32| clinic::OBSERVATIONS[code as usize].0;
            job.batch(rows.len(), |name| match name {
                "patient_id" => Ok(integers(rows.iter().map(|row| row.patient))),
                "time" => Ok(dates(rows.iter().map(|row| row.day))),
                "code" => Ok(Arc::new(rows.iter().map(|row| row.code.map(name_of)).collect::<StringViewArray>())),
                _ => Ok(integers(rows.iter().map(|row| row.group + 1))),
            })
        })
    },
    ..SIMULATE_EHR
};

/// One output row of `simulate_visits`.
struct VisitRow {
    patient: usize,
    day: i64,
    /// This is `None` for a visit at which nothing was observed.
    code: Option<u32>,
    /// The group that the patient was drawn from, counted from 0.
    group: usize,
}

fn event_fields() -> Vec<Field> {
    vec![field("patient_id", DataType::Int64), field("time", DataType::Date32), text_field("code")]
}

fn dates(days: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Date32Array::from_iter_values(days.map(|day| day as i32)))
}

/// Calls `make_batch` on consecutive ranges of patient ids, which start at 1, and sends the batches in order.
fn send_in_batches(job: &Job, make_batch: impl Fn(std::ops::Range<usize>) -> Result<RecordBatch> + Sync) -> Result<()> {
    let end = job.arguments.count("patients") + 1;
    let first_ids: Vec<_> = (1..end).step_by(PATIENTS_PER_BATCH).collect();
    let batch_from = |&first: &usize| make_batch(first..end.min(first + PATIENTS_PER_BATCH));
    in_waves(&first_ids, job, batch_from, |wave| job.send(wave))
}
