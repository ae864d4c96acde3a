//! Queries from DuckDB's tests, with the rows that it and PostgreSQL both give.

use std::process::Command;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use phenosql::{Answer, Session};
use serde_json::Value;

use crate::harness::public_data;

/// A number has six digits, midnight is a date, and a list has no quotes or spaces.
fn normalised(cell: &str) -> String {
    match cell.parse::<f64>() {
        Ok(number) => format!("{:.5e}", number + 0.0),
        Err(_) if cell.starts_with('[') => cell.replace(['"', ' '], ""),
        Err(_) if cell.starts_with(|first: char| first.is_ascii_digit()) && cell.contains(':') => {
            let spaced = cell.replace('T', " ");
            if cell.contains('.') { spaced.trim_end_matches('0') } else { spaced.trim_end_matches(" 00:00:00") }.into()
        }
        Err(_) => cell.into(),
    }
}

fn found_rows(answer: &Answer) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("null");
    let mut rows = Vec::new();
    for batch in &answer.batches {
        let columns: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        rows.extend(
            (0..batch.num_rows())
                .map(|row| columns.iter().map(|column| normalised(&column.value(row).to_string())).collect()),
        );
    }
    rows
}

fn expected_rows(case: &Value) -> Vec<Vec<String>> {
    let text = |cell: &Value| normalised(&cell.as_str().map_or(cell.to_string(), String::from));
    case["rows"].as_array().unwrap().iter().map(|row| row.as_array().unwrap().iter().map(text).collect()).collect()
}

#[tokio::test]
async fn no_case_is_wrong_and_nine_in_ten_are_answered() {
    let Some(file) = public_data("sql-cases/cases.jsonl.gz") else { return };
    let lines = String::from_utf8(Command::new("gzip").args(["-dc", &file]).output().unwrap().stdout).unwrap();
    let (mut answered, mut wrong) = (0, Vec::new());
    for line in lines.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let statements = case["setup"].as_array().unwrap().iter().chain([&case["query"]]);
        let script = statements.map(|sql| sql.as_str().unwrap()).collect::<Vec<_>>().join("\n;");
        let Ok(answer) = Session::new().run(&script, &[]).await else { continue };
        let (mut found, mut expected) = (found_rows(&answer), expected_rows(&case));
        found.sort();
        expected.sort();
        answered += 1;
        if found != expected {
            wrong.push(format!("{}\n{found:?}\nis not\n{expected:?}", case["query"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    assert!(answered > 0 && answered * 10 >= lines.lines().count() * 9, "{answered} were answered");
}
