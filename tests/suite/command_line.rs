//! The `phenosql` command: its formats, variables, errors and notices.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::harness::{Db, PHENOSQL, command, repository};

/// Runs the command, which must succeed with nothing on standard error, and returns what it printed.
fn output(arguments: &[&str]) -> String {
    let outcome = command(repository(), arguments);
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
    outcome.stdout
}

#[test]
fn results_print_as_csv_json_or_a_table() {
    let sql = "CREATE TABLE t AS SELECT 'a,\"b' AS s, NULL::INT AS n, [1, 2] AS l;
               SELECT * FROM t; SELECT s FROM t WHERE false;";
    assert_eq!(output(&["-c", sql, "--format", "csv"]), "s,n,l\n\"a,\"\"b\",,\"[1, 2]\"\ns\n");
    assert_eq!(output(&["--format", "json", "-c", sql]), "[{\"s\":\"a,\\\"b\",\"n\":null,\"l\":[1,2]}]\n[]\n");
    let same_names = "SELECT * FROM (SELECT 1 x) a, (SELECT 2 x) b";
    assert_eq!(output(&["--format", "json", "-c", same_names]), "[{\"x\":1,\"x:1\":2}]\n");
    assert!(output(&["-c", sql, "--threads", "1"]).contains("| a,\"b | NULL | [1, 2] |"));
}

#[test]
fn a_variable_is_a_value_and_never_sql() {
    for (value, expected) in [
        ("20", "20"),
        ("-1.5", "-1.5"),
        ("true", "true"),
        ("042", "\"042\""),
        ("250.00", "\"250.00\""),
        ("1e3", "\"1e3\""),
        ("x'; DROP TABLE t; --", "\"x'; DROP TABLE t; --\""),
        ("$v=1", "\"$v=1\""),
    ] {
        let printed =
            output(&["-c", "SELECT $v AS v, '$v' AS s -- $other", "--set", &format!("v={value}"), "--format", "json"]);
        assert_eq!(printed, format!("[{{\"v\":{expected},\"s\":\"$v\"}}]\n"));
    }
    let as_number = "SELECT 'LAB//$v' AS code, value
        FROM model_info(signature_fit(temporal_graph(simulate_ehr(9), 30, 90), 2, $v)) WHERE key = 'lambda'";
    assert_eq!(output(&["-qc", as_number, "--set", "v=0.10", "--format", "csv"]), "code,value\nLAB//$v,0.1\n");
    let as_text = "SELECT code FROM (VALUES ('428'), ('0428'), ('V45')) t(code) WHERE code = CAST($code AS VARCHAR)";
    assert_eq!(output(&["-c", as_text, "--set", "code=428", "--format", "csv"]), "code\n428\n");
}

#[test]
fn variables_serve_as_paths_and_arguments() {
    let folder = TempDir::new().unwrap();
    let job = "\u{feff}COPY (SELECT * FROM simulate_ehr($n)) TO $out;\r\n\
               SELECT count(DISTINCT patient_id) AS n FROM event_counts($out);\r\n\
               SELECT max(patient_id) AS n FROM '$site/e.parquet'";
    fs::write(folder.path().join("job.sql"), job).unwrap();
    let settings = ["--set", "n=3", "--set", "out=St John's/e.parquet", "--set", "site=St John's", "--format", "csv"];
    let outcome = command(folder.path(), &[&["run", "job.sql"], &settings[..]].concat());
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("n\n3\nn\n3\n", ""));
}

#[test]
fn a_failure_stops_the_job_and_gives_its_file_and_line() {
    let folder = TempDir::new().unwrap();
    for (third_line, printed, expected) in [
        ("SELECT * FROM\nsimulate_ehr(-1);", "a\n1\n", "error: job.sql:3: simulate_ehr: `patients` must be"),
        ("SELEC 2;", "", "error: job.sql:3: Expected: an SQL statement"),
        ("COPY (SELECT 1) TO '$day.csv';", "", "error: job.sql:3: $day has no value"),
        ("SELECT $k;", "", "error: job.sql:3: $k has no value; pass --set k="),
    ] {
        fs::write(folder.path().join("job.sql"), format!("SELECT 1 AS a; -- one; two\n\n{third_line}\nSELECT 3;"))
            .unwrap();
        let outcome = command(folder.path(), &["run", "job.sql", "--format", "csv"]);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(2), printed));
        assert!(outcome.stderr.starts_with(expected), "{}", outcome.stderr);
    }
    assert!(command(folder.path(), &["run", "absent.sql"]).stderr.contains("cannot read absent.sql"));
    assert_eq!(command(folder.path(), &["-c", "SELECT 1", "--threads", "0"]).code, Some(2));
}

#[test]
fn notices_go_to_standard_error_unless_quiet() {
    let sql = "SELECT * FROM event_counts((SELECT 1 AS patient_id, 1 AS time, NULL AS code))";
    assert!(command(repository(), &["-c", sql]).stderr.starts_with("notice: event_counts: skipped 1 row"));
    assert_eq!(output(&["-c", sql, "--quiet", "--format", "json"]), "[]\n");
}

#[test]
fn exhausted_memory_is_an_error_with_advice() {
    let limited = command(
        repository(),
        &["-c", "SELECT count(*) FROM pattern_fit(simulate_ehr(5000), 0.5)", "--memory-limit", "1mb"],
    );
    assert!(limited.stderr.contains("raise the memory limit"), "{}", limited.stderr);
}

#[test]
fn a_closed_pipe_is_quiet_and_the_job_goes_on() {
    let folder = TempDir::new().unwrap();
    let mut child = Command::new(PHENOSQL)
        .args(["--format", "csv", "-c", "SELECT * FROM simulate_ehr(1000000); COPY (SELECT 1) TO 'x.csv'"])
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let outcome = child.wait_with_output().unwrap();
    assert!(outcome.status.success() && outcome.stderr.is_empty() && folder.path().join("x.csv").exists());
}

#[test]
fn short_forms_select_everything() {
    let folder = TempDir::new().unwrap();
    let sql = "COPY (SELECT 1 AS a) TO 'a.csv'; COPY (FROM 'a.csv') TO 'b.csv'; FROM 'b.csv'; DESCRIBE 'b.csv'";
    let printed = command(folder.path(), &["--format", "csv", "-c", sql]).stdout;
    assert!(printed.starts_with("a\n1\ncolumn_name,") && printed.contains("a,Int64"), "{printed}");
}

#[test]
fn a_column_is_found_in_any_case_and_printed_under_its_tables_name_for_it() {
    let db = Db::new();
    db.write("DEATH.CSV", "PERSON_ID,DEATH_DATE\n5,2020-01-01\n");
    let sql = r#"CREATE TABLE t AS SELECT 6 AS "Age";
                 SELECT d."PERSON_ID", AGE FROM 'DEATH.CSV' d, t WHERE "Person_Id" < age"#;
    assert_eq!(command(db.folder.path(), &["-c", sql, "--format", "csv"]).stdout, "person_id,Age\n5,6\n");
}

#[test]
fn a_script_is_never_overwritten_by_its_record_or_report() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("job.sql"), "SELECT 1").unwrap();
    for option in ["--record", "--report"] {
        assert_eq!(command(folder.path(), &["run", "job.sql", option, "./job.sql"]).code, Some(2));
    }
}

#[test]
fn a_record_hides_variables_that_are_named_like_identifiers() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("job.sql"), "SELECT 1").unwrap();
    let arguments =
        ["run", "job.sql", "--record=r.json", "--set=personId=secret", "--set=mrn1=secret", "--set=ssn=secret"];
    assert_eq!(command(folder.path(), &arguments).code, Some(0));
    assert!(!fs::read_to_string(folder.path().join("r.json")).unwrap().contains("secret"));
}
