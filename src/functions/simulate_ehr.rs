//! `simulate_ehr`.

use std::sync::Arc;

use arrow::array::{Date32Array, Int64Array};
use arrow::datatypes::DataType;
use phenosql_kernels::in_waves;
use phenosql_kernels::simulate::Simulator;

use crate::engine::{Function, Job, Kind, Parameter, Result};
use crate::relations::columns::{field, text_field};
use crate::relations::vocabulary::Vocabulary;

const PATIENTS_A_BATCH: usize = 128;

pub static SIMULATE_EHR: Function = Function {
    name: "simulate_ehr",
    parameters: &[Parameter::required("patients", Kind::Integer(0, 100_000_000)), Parameter::SEED],
    by_patient: false,
    plan: |_| Ok(vec![field("patient_id", DataType::Int64), field("time", DataType::Date32), text_field("code")]),
    run,
};

fn run(job: &Job) -> Result<()> {
    let (simulator, last) = (Simulator::new(job.arguments.seed()), job.arguments.count("patients"));
    let codes = Vocabulary::new(simulator.code_names());
    let make = |&first: &usize| {
        let history = |patient: usize| simulator.history(patient as u64).into_iter().map(move |event| (patient, event));
        let events: Vec<_> = (first..=last).take(PATIENTS_A_BATCH).flat_map(history).collect();
        job.batch(events.len(), |name| match name {
            "patient_id" => {
                Ok(Arc::new(Int64Array::from_iter_values(events.iter().map(|&(patient, _)| patient as i64))))
            }
            "time" => Ok(Arc::new(Date32Array::from_iter_values(events.iter().map(|(_, event)| event.time as i32)))),
            _ => codes.column(events.iter().map(|(_, event)| event.code)),
        })
    };
    in_waves(&(1..=last).step_by(PATIENTS_A_BATCH).collect::<Vec<_>>(), job, make, |wave| job.send(wave))
}
