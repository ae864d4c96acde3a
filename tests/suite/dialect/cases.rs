//! Queries from DuckDB's tests, with the rows that it and PostgreSQL both give.

use std::process::Command;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use phenosql::{Answer, Session};
use serde_json::Value;

use crate::harness::public_data;

/// Removes differences of formatting. A number keeps six digits, midnight becomes a date, and a list loses its quotes
/// and spaces.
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

fn actual_rows(answer: &Answer) -> Vec<Vec<String>> {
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
    let mut answered = 0;
    let mut wrong = Vec::new();
    for line in lines.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let statements = case["setup"].as_array().unwrap().iter().chain([&case["query"]]);
        let script = statements.map(|sql| sql.as_str().unwrap()).collect::<Vec<_>>().join("\n;");
        let Ok(answer) = Session::new().run(&script, &[]).await else { continue };
        let mut actual = actual_rows(&answer);
        let mut expected = expected_rows(&case);
        actual.sort();
        expected.sort();
        answered += 1;
        if actual != expected {
            wrong.push(format!("{}\n{actual:?}\nis not\n{expected:?}", case["query"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    assert!(answered > 0 && answered * 10 >= lines.lines().count() * 9, "{answered} were answered");
}
