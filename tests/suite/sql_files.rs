//! Runs the sqllogictest files in `tests/sql`, whose `README.md` explains the format.
//!
//! The `sqllogictest` crate parses the files. Its runner is not used, because it ignores the labels that make two
//! queries agree, and it cannot tell an error in planning from one in execution.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use sqllogictest::{DefaultColumnType, ExpectedError, QueryExpect, Record, SortMode, StatementExpect};

use crate::harness::{Db, outcome_of, repository};

/// Declares one test for each file, so that the files run in parallel.
macro_rules! topics {
    ($($topic:ident,)*) => {
        const TOPICS: &[&str] = &[$(stringify!($topic)),*];
        $(
            #[test]
            fn $topic() {
                run_file(stringify!($topic));
            }
        )*
    };
}

topics! {
    arguments,
    chrono,
    classifiers,
    copy,
    covariates,
    cross_validation,
    csv,
    csv_numbers,
    dates,
    expressions,
    folders,
    folds,
    graphs,
    icd_codes,
    joins,
    matching,
    meds,
    metrics,
    missing_values,
    motifs,
    omop,
    patterns,
    queries,
    refusals,
    relations,
    risk,
    sampling,
    signatures,
    simulation,
    states,
    subqueries,
    trees,
    values,
    weights,
    windows,
}

#[test]
fn every_file_is_listed() {
    let mut topics_on_disk = Vec::new();
    for entry in fs::read_dir(repository().join("tests/sql")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        topics_on_disk.extend(name.strip_suffix(".slt").map(String::from));
    }
    topics_on_disk.sort();
    assert_eq!(topics_on_disk, TOPICS, "list each file in `topics!`, in alphabetical order");
}

/// The outcome of one record. An error describes how the record's expectation was not met.
type Verdict = Result<(), String>;

/// Runs every record of a file, and then reports all those that failed.
fn run_file(topic: &str) {
    let path = repository().join(format!("tests/sql/{topic}.slt"));
    let records = sqllogictest::parse_file::<DefaultColumnType>(path).unwrap_or_else(|error| panic!("{error}"));
    let mut subtest = Subtest::new();
    let mut failures = Vec::new();
    for record in records {
        let (location, verdict) = match record {
            Record::Comment(_) | Record::Newline => continue,
            Record::Subtest { loc, .. } => (loc, std::mem::replace(&mut subtest, Subtest::new()).finish()),
            Record::Statement { loc, sql, expected, .. } => (loc, subtest.statement(&sql, expected)),
            Record::Query { loc, sql, expected, .. } => (loc, subtest.query(&sql, expected)),
            Record::System { loc, command, stdout, .. } => (loc, subtest.shell(&command, stdout)),
            unsupported => panic!("{topic}.slt has a kind of record that is not supported: {unsupported}"),
        };
        failures.extend(verdict.err().map(|failure| format!("{location}: {failure}")));
    }
    failures.extend(subtest.finish().err());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// The part of a file from one `subtest` line to the next, which has a session and a scratch folder to itself.
struct Subtest {
    db: Db,
    labels: HashMap<String, LabelledRows>,
}

/// The rows of the first query with a label, which later queries with that label must also give.
struct LabelledRows {
    rows: Vec<String>,
    was_compared: bool,
}

impl Subtest {
    fn new() -> Self {
        Self { db: Db::new(), labels: HashMap::new() }
    }

    fn statement(&self, sql: &str, expected: StatementExpect) -> Verdict {
        match expected {
            StatementExpect::Ok => self.db.try_run(sql).map(drop).map_err(|error| error.to_string()),
            StatementExpect::Error(expected) => check_error(self.db.try_plan(sql).err(), expected),
            StatementExpect::Count(_) => Err("`statement count` is not supported; use `query`".into()),
        }
    }

    fn query(&mut self, sql: &str, expected: QueryExpect<DefaultColumnType>) -> Verdict {
        let (sort_mode, label, mut expected_rows) = match expected {
            QueryExpect::Error(expected) => return check_error(self.db.try_run(sql).err(), expected),
            QueryExpect::Results { sort_mode, label, results, .. } => (sort_mode, label, results),
        };
        if sql == "SHOW NOTICES" {
            return check_notices(&self.db.notices(), &expected_rows);
        }
        let cells = self.db.try_rows(sql).map_err(|error| error.to_string())?;
        let mut rows: Vec<_> = cells.iter().map(|row| row.join(" ")).collect();
        if sort_mode != Some(SortMode::NoSort) {
            rows.sort();
            expected_rows.sort();
        }
        let Some(label) = label else { return check_rows(&rows, &expected_rows) };
        if rows.is_empty() || !expected_rows.is_empty() {
            return Err("a labelled query must give some rows, and must not list them".into());
        }
        if let Some(first) = self.labels.get_mut(&label) {
            first.was_compared = true;
            return check_rows(&rows, &first.rows);
        }
        self.labels.insert(label, LabelledRows { rows, was_compared: false });
        Ok(())
    }

    fn shell(&self, script: &str, expected_output: Option<String>) -> Verdict {
        let outcome = outcome_of(Command::new("sh").args(["-ec", script]).current_dir(&self.db.folder));
        if outcome.code != Some(0) {
            return Err(outcome.stderr);
        }
        match expected_output {
            Some(expected) if outcome.stdout != format!("{expected}\n") => {
                Err(format!("expected:\n{expected}\ngot:\n{}", outcome.stdout))
            }
            _ => Ok(()),
        }
    }

    /// A label that only one query has checks nothing, so it is probably misspelt.
    fn finish(self) -> Verdict {
        match self.labels.iter().find(|(_, first)| !first.was_compared) {
            Some((label, _)) => Err(format!("only one query has the label {label}")),
            None => Ok(()),
        }
    }
}

fn check_rows(rows: &[String], expected: &[String]) -> Verdict {
    if rows == expected {
        return Ok(());
    }
    let first_difference = rows.iter().zip(expected).take_while(|(row, expected_row)| row == expected_row).count();
    let excerpt = |rows: &[String]| rows[first_difference..rows.len().min(first_difference + 10)].join("\n");
    Err(format!("from row {}, expected:\n{}\ngot:\n{}", first_difference + 1, excerpt(expected), excerpt(rows)))
}

fn check_error(error: Option<impl ToString>, expected: ExpectedError) -> Verdict {
    let ExpectedError::Multiline(expected) = expected else {
        return Err("write the error's text under `----`".into());
    };
    if expected.is_empty() || expected.contains('\n') {
        return Err("an error's text is one line, followed by two empty lines".into());
    }
    match error.map(|error| error.to_string()) {
        Some(message) if message.contains(&expected) => Ok(()),
        Some(message) => Err(format!("expected: {expected}\ngot: {message}")),
        None => Err(format!("expected: {expected}\ngot no error")),
    }
}

fn check_notices(notices: &str, expected: &[String]) -> Verdict {
    let holds = |line: &String| match line.strip_prefix("not: ") {
        Some(unwanted) => !notices.contains(unwanted),
        None => notices.contains(line),
    };
    let is_met = if expected.is_empty() { notices.is_empty() } else { expected.iter().all(holds) };
    if is_met { Ok(()) } else { Err(format!("expected the notices:\n{}\ngot:\n{notices}", expected.join("\n"))) }
}
