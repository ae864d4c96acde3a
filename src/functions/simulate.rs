//! `simulate_ehr` and `simulate_visits` generate synthetic records, for examples and tests.
//!
//! Each patient's record depends only on the seed and the patient's id, so batches are generated in parallel.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::in_waves;
use phenosql_kernels::simulate::{Simulator, clinic};

use crate::engine::{Basis, Function, Job, Kind, Parameter, Result};
use crate::relations::columns::{field, integers, text_field};
use crate::relations::vocabulary::Vocabulary;

const PATIENTS_PER_BATCH: usize = 128;

pub static SIMULATE_EHR: Function = Function {
    name: "simulate_ehr",
    parameters: &[Parameter::required("patients", Kind::Integer(0, 100_000_000)), Parameter::SEED],
    basis: Basis::Everyone,
    plan: |_| Ok(event_fields()),
    run: |job| {
        let simulator = Simulator::new(job.arguments.seed());
        let codes = Vocabulary::new(simulator.code_names());
        send_in_batches(job, |patients| {
            let history =
                |patient: usize| simulator.history(patient as u64).into_iter().map(move |event| (patient, event));
            let events: Vec<_> = patients.flat_map(history).collect();
            job.batch(events.len(), |name| match name {
                "patient_id" => Ok(integers(events.iter().map(|&(patient, _)| patient))),
                "time" => Ok(dates(events.iter().map(|(_, event)| event.time))),
                _ => codes.column(events.iter().map(|(_, event)| event.code)),
            })
        })
    },
};

pub static SIMULATE_VISITS: Function = Function {
    name: "simulate_visits",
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
