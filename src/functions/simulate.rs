//! `simulate_ehr` and `simulate_visits`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::in_waves;
use phenosql_kernels::simulate::{Simulator, clinic};

use crate::engine::{Basis, Function, Job, Kind, Parameter, Result};
use crate::relations::columns::{field, integers, text_field};
use crate::relations::vocabulary::Vocabulary;

const PATIENTS_A_BATCH: usize = 128;

pub static SIMULATE_EHR: Function = Function {
    name: "simulate_ehr",
    parameters: &[Parameter::required("patients", Kind::Integer(0, 100_000_000)), Parameter::SEED],
    basis: Basis::Everyone,
    plan: |_| Ok(event_fields()),
    run: |job| {
        let simulator = Simulator::new(job.arguments.seed());
        let codes = Vocabulary::new(simulator.code_names());
        stream(job, |patients| {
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
        stream(job, |patients| {
            let mut rows = Vec::new();
            for patient in patients {
                let (group, notes) = clinic::notes(seed, patient as u64);
                rows.extend(notes.into_iter().map(|(day, code)| (patient, day, code, group)));
            }
            let name_of = |code: u32| clinic::OBSERVATIONS[code as usize].0;
            job.batch(rows.len(), |name| match name {
                "patient_id" => Ok(integers(rows.iter().map(|row| row.0))),
                "time" => Ok(dates(rows.iter().map(|row| row.1))),
                "code" => Ok(Arc::new(rows.iter().map(|row| row.2.map(name_of)).collect::<StringViewArray>())),
                _ => Ok(integers(rows.iter().map(|row| row.3 + 1))),
            })
        })
    },
    ..SIMULATE_EHR
};

fn event_fields() -> Vec<Field> {
    vec![field("patient_id", DataType::Int64), field("time", DataType::Date32), text_field("code")]
}

fn dates(days: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Date32Array::from_iter_values(days.map(|day| day as i32)))
}

fn stream(job: &Job, batch: impl Fn(std::ops::Range<usize>) -> Result<RecordBatch> + Sync) -> Result<()> {
    let end = job.arguments.count("patients") + 1;
    let make = |&first: &usize| batch(first..end.min(first + PATIENTS_A_BATCH));
    in_waves(&(1..end).step_by(PATIENTS_A_BATCH).collect::<Vec<_>>(), job, make, |wave| job.send(wave))
}
