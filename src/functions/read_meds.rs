//! `read_meds` reads the events of a data set in the Medical Event Data Standard (MEDS).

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

/// Passes on all rows but births and static rows, which have no time. Those are facts about a patient rather than
/// events, and a birth would stretch every history back to the start of the patient's life.
fn run(job: &Job) -> Result<()> {
    let mut skipped = 0;
    let mut births = 0;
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
        let births = plural(births, "birth");
        let others = plural(skipped, "row");
        job.notify(&format!("left out {births}, and {others} with a null time (static), subject_id or code"));
    }
    Ok(())
}
