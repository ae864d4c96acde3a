//! Implements `--record`, which saves what a run did as JSON.
//!
//! SQL and error messages are left out, since either can quote a patient's data.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Map, Value, json};

use super::options::CommandLine;
use crate::engine::Counts;
use crate::session::Fault;
use crate::session::script::Statement;
use crate::storage;

pub struct RunRecord {
    /// Without a file, nothing is saved.
    file: Option<PathBuf>,
    started: Instant,
    run: Value,
    statements: Vec<Value>,
}

impl RunRecord {
    /// Starts a record and saves it at once, so that a run that is killed does not leave the previous run's in place.
    pub fn begin(options: &CommandLine) -> Result<Self, Fault> {
        let parameter = |(name, value): &(String, String)| {
            (name.clone(), json!(if may_identify_patient(name) { "withheld" } else { value }))
        };
        let run = json!({
            "versions": { "phenosql": env!("CARGO_PKG_VERSION"), "datafusion": datafusion::DATAFUSION_VERSION },
            "parameters": options.set.iter().map(parameter).collect::<Map<_, _>>(),
            "threads": options.threads,
            "memory_limit": options.memory_limit,
            "started": DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Secs, true),
            "status": "unfinished",
        });
        let record = Self { file: options.record.clone(), started: Instant::now(), run, statements: Vec::new() };
        record.save().map(|()| record)
    }

    pub fn set_script(&mut self, origin: &str, text: &str) {
        let checksum = twox_hash::XxHash64::oneshot(0, text.as_bytes());
        self.run["script"] = json!({ "file": origin, "xxh64": format!("{checksum:016x}") });
    }

    /// Records a statement, whether or not it succeeded.
    pub fn add(&mut self, statement: &Statement, time: Duration, rows_out: Option<usize>, counts: &Counts) {
        let calls = counts.calls.iter().map(|call| {
            let settings = call.settings.iter().map(|(name, value)| format!("{name} => {value}"));
            json!({
                "function": call.function,
                "arguments": settings.collect::<Vec<_>>(),
                "rows_in": call.rows_in,
                "rows_out": call.rows_out,
                "skipped_rows": call.skipped_rows,
                "seconds": call.seconds,
            })
        });
        self.statements.push(json!({
            "line": statement.line,
            "kind": statement.kind(),
            "rows_in": counts.rows_read,
            "rows_out": rows_out,
            "skipped_rows": counts.calls.iter().map(|call| call.skipped_rows).sum::<usize>(),
            "seconds": time.as_secs_f64(),
            "calls": calls.collect::<Vec<_>>(),
        }));
    }

    /// Records how the run ended, and saves the record.
    pub fn end(&mut self, fault: Option<&Fault>) -> Result<(), Fault> {
        self.run["status"] = fault.map_or("ok", |fault| fault.status.name()).into();
        self.run["exit_code"] = fault.map_or(0, |fault| fault.status.code()).into();
        self.run["seconds"] = self.started.elapsed().as_secs_f64().into();
        self.run["statements"] = std::mem::take(&mut self.statements).into();
        self.save()
    }

    fn save(&self) -> Result<(), Fault> {
        let Some(file) = &self.file else { return Ok(()) };
        storage::write_file(file, format!("{:#}\n", self.run).as_bytes())
            .map_err(|error| Fault::from(error).within(&format!("cannot write {}", file.display())))
    }
}

/// Guesses from its name whether a variable identifies a patient, in which case its value is withheld.
fn may_identify_patient(variable: &str) -> bool {
    let name = variable.to_lowercase();
    let stems = ["patient", "person", "subject", "member", "bene", "mrn", "ssn", "nhs", "name", "dob", "birth"];
    let is_id = |word: &str| word.ends_with("id") || word.ends_with("ids");
    name != "patients"
        && (stems.iter().any(|stem| name.contains(stem))
            || name.split(|character: char| !character.is_alphabetic()).any(is_id))
}
