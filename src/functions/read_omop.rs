//! `read_omop` reads the events, or one table, of an extract in the OMOP Common Data Model.
//!
//! [`crate::sources::omop`] combines the extract's tables into one relation. This file drops its incomplete rows, and
//! tells the user what was dropped or redated.

use arrow::compute::kernels::cmp::neq;
use foldhash::HashMap;

use super::read_csv::DATE_FORMAT;
use crate::engine::{Basis, Column, Function, Job, Kind, Opener, Others, Parameter, Result, Shape, Value, plural};
use crate::relations::columns::{MOMENT, PATIENT_ID, TEXT, carried_fields, complete_rows, read_texts};
use crate::relations::events::{CODE_COLUMN, TIME_COLUMN};
use crate::sources::omop;

/// The events have all these columns, and a single table has only the first.
const EVENTS: Shape = Shape {
    columns: &[
        PATIENT_ID,
        TIME_COLUMN.optional(),
        CODE_COLUMN.optional(),
        Column::required("domain", &TEXT).optional(),
        Column::required("original_time", &MOMENT).optional(),
    ],
    others: Others::Carried,
};
const OPEN: Opener = |session, folder, arguments| {
    let options = omop::Options {
        source_codes: arguments.choice("codes") == "source",
        redate: arguments.flag("redate"),
        date_format: arguments.texts("date_format").pop(),
    };
    match arguments.optional("table") {
        Some(name) => Box::pin(async move { Ok(omop::open_one(session, folder, name, options).await?) }),
        None => Box::pin(async { Ok(omop::open(session, folder, options).await?) }),
    }
};

pub static READ_OMOP: Function = Function {
    name: "read_omop",
    parameters: &[
        Parameter::required("folder", Kind::Path(&EVENTS, OPEN)),
        Parameter::with_default("codes", Kind::Choice(&["concept", "source"]), Value::Choice("concept")),
        DATE_FORMAT,
        Parameter::with_default("redate", Kind::Flag, Value::Flag(true)).named_only(),
        Parameter::optional("table", Kind::Choice(omop::TABLE_NAMES)).named_only(),
    ],
    basis: Basis::Patient,
    plan: |arguments| Ok(carried_fields(arguments.schema("folder"), &[])),
    run: |job| if job.arguments.has("table") { send_table(job) } else { send_events(job) },
};

fn send_table(job: &Job) -> Result<()> {
    job.input("folder").for_each(|batch| job.send([job.batch(batch.num_rows(), |name| Ok(batch[name].clone()))?]))
}

fn send_events(job: &Job) -> Result<()> {
    let has_source_codes = job.arguments.choice("codes") == "source";
    let mut skipped = 0;
    let mut redated = 0;
    // This holds each source code's domain, or `None` once the code has been seen in two.
    let mut domain_of_code = HashMap::<String, Option<String>>::default();
    job.input("folder").for_each(|batch| {
        let (events, incomplete) = complete_rows(batch, &["patient_id", "time", "code"])?;
        skipped += incomplete;
        redated += neq(&events["time"], &events["original_time"])?.true_count();
        if has_source_codes {
            let codes = read_texts(&events["code"])?;
            let domains = read_texts(&events["domain"])?;
            for (code, domain) in codes.iter().flatten().zip(domains.iter().flatten()) {
                match domain_of_code.get_mut(code) {
                    Some(earlier) if earlier.as_deref() != Some(domain) => *earlier = None,
                    Some(_) => {}
                    None => {
                        domain_of_code.insert(code.into(), Some(domain.into()));
                    }
                }
            }
        }
        job.send([job.batch(events.num_rows(), |name| Ok(events[name].clone()))?])
    })?;
    job.count("skipped_rows", skipped);
    if skipped > 0 {
        let code = if has_source_codes { "source value" } else { "mapped concept" };
        job.notify(&format!("left out {} with no person, date or {code}", plural(skipped, "row")));
    }
    if redated > 0 {
        let rows = plural(redated, "row");
        job.notify(&format!(
            "moved {rows} to the end of their visits, when they were coded; redate => false keeps the extract's dates"
        ));
    }
    if let ambiguous @ 1.. = domain_of_code.values().filter(|domain| domain.is_none()).count() {
        let codes = plural(ambiguous, "source code");
        job.notify(&format!("found {codes} in more than one domain; domain || ':' || code keeps them apart"));
    }
    Ok(())
}
