//! `read_meds`: the events of a data set in the Medical Event Data Standard.

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;

use crate::engine::{Basis, Function, Job, Kind, Opener, Others, Parameter, Result, Shape, plural};
use crate::relations::columns::{PATIENT_ID, carried_fields, complete_rows, read_texts};
use crate::relations::events::{CODE_COLUMN, TIME_COLUMN};
use crate::sources::open_meds;

const SHARDS: Shape = Shape { columns: &[PATIENT_ID, TIME_COLUMN, CODE_COLUMN], others: Others::Carried };
const OPEN: Opener = |session, folder, _| Box::pin(async { Ok(open_meds(session, folder).await?) });
const REQUIRED: [&str; 3] = ["patient_id", "time", "code"];

pub static READ_MEDS: Function = Function {
    name: "read_meds",
    parameters: &[Parameter::required("folder", Kind::Path(&SHARDS, OPEN))],
    basis: Basis::Patient,
    plan: |arguments| Ok(carried_fields(arguments.schema("folder"), &[])),
    run,
};

/// Births and static rows are facts about a patient. As events they would stretch and dilute every history.
fn run(job: &Job) -> Result<()> {
    let (mut skipped, mut births) = (0, 0);
    job.input("folder").for_each(|batch| {
        let (batch, incomplete) = complete_rows(batch, &REQUIRED)?;
        let is_birth = |code: &str| code == "MEDS_BIRTH" || code.starts_with("MEDS_BIRTH//");
        let is_event = BooleanArray::from_unary(&read_texts(&batch["code"])?, |code| !is_birth(code));
        let events = filter_record_batch(&batch, &is_event)?;
        skipped += incomplete;
        births += batch.num_rows() - events.num_rows();
        job.send([job.batch(events.num_rows(), |name| Ok(events[name].clone()))?])
    })?;
    job.count("skipped_rows", skipped + births);
    if skipped + births > 0 {
        let (births, others) = (plural(births, "birth"), plural(skipped, "row"));
        job.notify(&format!("left out {births}, and {others} with a null time (static), subject_id or code"));
    }
    Ok(())
}
