//! `read_meds` reads the events, or the facts about patients, of a data set in the Medical Event Data Standard (MEDS).

use arrow::array::{Array, BooleanArray, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::Field;

use crate::engine::{
    Arguments, Basis, Function, Job, Kind, Opener, Others, Parameter, Result, Shape, Value, fail, plural,
};
use crate::relations::columns::{
    PATIENT_ID, carried_fields, complete_rows, field, number_field, read_texts, text_field,
};
use crate::relations::events::{CODE_COLUMN, TIME_COLUMN};
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;
use crate::sources::{open_meds, open_meds_facts};

const SHARDS: Shape = Shape { columns: &[PATIENT_ID, TIME_COLUMN, CODE_COLUMN], others: Others::Carried };
const OPEN: Opener = |session, folder, arguments| match is_static(arguments) {
    true => Box::pin(async { Ok(open_meds_facts(session, folder).await?) }),
    false => Box::pin(async { Ok(open_meds(session, folder).await?) }),
};
const REQUIRED: [&str; 3] = ["patient_id", "time", "code"];

pub static READ_MEDS: Function = Function {
    name: "read_meds",
    parameters: &[
        Parameter::required("folder", Kind::Path(&SHARDS, OPEN)),
        Parameter::with_default("table", Kind::Choice(&["events", "static"]), Value::Choice("events")),
    ],
    basis: Basis::Patient,
    plan,
    run: |job| if is_static(&job.arguments) { send_facts(job) } else { send_events(job) },
};

fn is_static(arguments: &Arguments) -> bool {
    arguments.choice("table") == "static"
}

fn is_birth(code: &str) -> bool {
    code == "MEDS_BIRTH" || code.starts_with("MEDS_BIRTH//")
}

fn plan(arguments: &Arguments) -> Result<Vec<Field>> {
    let shards = arguments.schema("folder");
    if !is_static(arguments) {
        return Ok(carried_fields(shards, &[]));
    }
    let typed_like = |name, column| shards.field_with_name(column).map(|found| field(name, found.data_type().clone()));
    Ok(vec![
        typed_like("patient_id", "patient_id")?,
        text_field("feature"),
        number_field("weight"),
        typed_like("birth_time", "time")?,
    ])
}

/// Sends each static row, with its patient's birth beside it. A patient who has only a birth gets a row with no feature.
fn send_facts(job: &Job) -> Result<()> {
    let key = SampleKey::of(job.arguments.schema("folder"))?;
    let Population { rows, samples, sample_of_row } = Population::read(job.input("folder"), &key)?;
    let codes = read_texts(&rows["code"])?;
    let times = &rows["time"];
    let is_fact = |row: usize| times.is_null(row) && codes.is_valid(row) && !is_birth(codes.value(row));
    let mut birth_rows = vec![None; samples.len()];
    let mut has_fact = vec![false; samples.len()];
    for (row, &sample) in sample_of_row.iter().enumerate() {
        has_fact[sample as usize] |= is_fact(row);
        if times.is_valid(row) && codes.is_valid(row) && is_birth(codes.value(row)) {
            let earlier: u32 = *birth_rows[sample as usize].get_or_insert(row as u32);
            if *times.slice(earlier as usize, 1) != *times.slice(row, 1) {
                fail!("{} has two different births", samples.describe(sample as usize));
            }
        }
    }
    let sample_at = |row: usize| sample_of_row[row] as usize;
    let is_lone_birth = |row: usize| !has_fact[sample_at(row)] && birth_rows[sample_at(row)] == Some(row as u32);
    let kept: Vec<_> = (0..rows.num_rows()).filter(|&row| is_fact(row) || is_lone_birth(row)).collect();
    job.emit(kept.len(), |column, range| {
        let kept = kept[range].iter().copied();
        let fact_rows: UInt32Array = kept.clone().map(|row| is_fact(row).then_some(row as u32)).collect();
        Ok(match column {
            "feature" => take(&codes, &fact_rows, None)?,
            "weight" => take(&rows["weight"], &fact_rows, None)?,
            "birth_time" => take(times, &kept.map(|row| birth_rows[sample_at(row)]).collect::<UInt32Array>(), None)?,
            _ => take(&rows["patient_id"], &UInt32Array::from_iter_values(kept.map(|row| row as u32)), None)?,
        })
    })
}

/// Passes on all rows but births and static rows, which have no time. Those are facts about a patient rather than
/// events, and a birth would stretch every history back to the start of the patient's life.
fn send_events(job: &Job) -> Result<()> {
    let mut skipped = 0;
    let mut births = 0;
    job.input("folder").for_each(|batch| {
        let (batch, incomplete) = complete_rows(batch, &REQUIRED)?;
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
