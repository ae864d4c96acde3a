//! What a scheduler relies on: checks, exit codes, signals, records, and outputs that are whole.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::harness::{Db, PHENOSQL, command, outcome_of, repository, workspace};

/// This job writes a file, a folder and a partitioned folder. Every row holds the number of the run that wrote it.
const JOB: &str = "CREATE VIEW v AS SELECT $run AS run, value % 3 AS part, value FROM range($rows);
    COPY v TO 'out/file.parquet'; COPY v TO 'out/folder/' STORED AS CSV; COPY v TO 'out/parts' PARTITIONED BY (part)";
const OUTPUTS: [&str; 3] = ["file.parquet", "folder", "parts"];

fn start(folder: &Path, sql: &str, run: u32, rows: u32) -> Child {
    let settings = ["--set", &format!("run={run}"), "--set", &format!("rows={rows}")];
    Command::new(PHENOSQL).current_dir(folder).args(["-c", sql]).args(settings).stderr(Stdio::null()).spawn().unwrap()
}

/// Returns the run that wrote each output. An output must have all of that run's rows and no others.
fn writers(db: &Db, rows: u32) -> [u32; 3] {
    OUTPUTS.map(|name| {
        let runs = db.rows(&format!("SELECT run, count(*) FROM '{{tmp}}/out/{name}' GROUP BY 1"));
        assert!(runs.len() == 1 && runs[0][1] == rows.to_string(), "{name}: {runs:?}");
        runs[0][0].parse().unwrap()
    })
}

/// Returns the sorted names in the output folder, with any temporary files among them.
fn listing(db: &Db) -> Vec<String> {
    let entries = fs::read_dir(db.folder.path().join("out")).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn after_a_kill_at_any_moment_each_output_is_the_old_or_the_new_and_the_next_run_clears_up() {
    let db = Db::new();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let rows = 3000;
    let mut previous_writers = [0; 3];
    let mut job_duration = Duration::ZERO;
    let mut kills_with_leftovers = 0;
    let mut kills_between_outputs = 0;
    for run in 0..=100 {
        // The job is timed again now and then, because other tests load the machine unevenly.
        if run % 20 == 0 {
            let started = Instant::now();
            assert!(start(db.folder.path(), JOB, run, rows).wait().unwrap().success());
            job_duration = started.elapsed();
            previous_writers = [run; 3];
            assert_eq!(listing(&db), OUTPUTS);
        }
        let killed_run = 1000 + run;
        let mut child = start(db.folder.path(), JOB, killed_run, rows);
        std::thread::sleep(job_duration.mul_f64(rng.random_range(0.1..1.0)));
        child.kill().unwrap();
        child.wait().unwrap();
        let current_writers = writers(&db, rows);
        assert!(current_writers.iter().zip(previous_writers).all(|(&new, old)| new == old || new == killed_run));
        kills_with_leftovers += usize::from(listing(&db).len() > 3);
        kills_between_outputs += usize::from(current_writers[0] == killed_run && current_writers[2] != killed_run);
        previous_writers = current_writers;
    }
    assert!(kills_with_leftovers > 0 && kills_between_outputs > 0, "no kill came while writing");
}

#[test]
fn runs_at_once_do_not_mix_their_outputs() {
    let db = Db::new();
    for round in 0..4 {
        let children: Vec<_> = (0..3).map(|run| start(db.folder.path(), JOB, 3 * round + run, 10_000)).collect();
        assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
        assert!(writers(&db, 10_000).iter().all(|run| run / 3 == round));
        assert_eq!(listing(&db), OUTPUTS);
    }
}

/// A limit on the size of files fails a write as a full disk does, and needs no privileges.
#[test]
fn when_the_disk_is_full_the_old_outputs_stay() {
    let db = Db::new();
    assert!(start(db.folder.path(), JOB, 1, 100).wait().unwrap().success());
    let (view, copies) = JOB.split_once(';').unwrap();
    for copy in copies.split(';') {
        let limited = ["-c", "ulimit -f 16; exec \"$@\"", "sh", PHENOSQL, "-c", &format!("{view}; {copy}")];
        let settings = ["--set", "run=2", "--set", "rows=100000"];
        let outcome = outcome_of(Command::new("sh").current_dir(&db.folder).args(limited).args(settings));
        assert_eq!(outcome.code, Some(4), "{}", outcome.stderr);
        assert_eq!((writers(&db, 100), listing(&db).len()), ([1; 3], 3));
    }
}

#[test]
fn a_signal_ends_a_job_with_its_code_and_leaves_nothing_behind() {
    for (signal, code) in [("-INT", 130), ("-TERM", 143)] {
        let db = Db::new();
        let mut child = start(db.folder.path(), "COPY (SELECT * FROM simulate_ehr($rows)) TO 'out/x/'", 0, 100_000_000);
        while listing(&db).is_empty() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(20));
        }
        std::thread::sleep(Duration::from_millis(200));
        Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap();
        assert_eq!((child.wait().unwrap().code(), listing(&db).len()), (Some(code), 0));
    }
}

#[test]
fn exit_codes_tell_a_bad_script_from_bad_data_and_from_exhausted_memory() {
    let db = Db::new();
    db.write("bad.csv", "patient_id,time,code\n1,2020-01-01,a\n1,never,b\n");
    db.write("bad.parquet", "PAR1 and no more");
    for (sql, code) in [
        ("SELEC 1", 2),
        ("SELECT 1 SELECT 2", 2),
        ("SELECT nothing FROM 'bad.csv'", 2),
        ("SELECT * FROM read_csv('bad.csv', delimiter => 'ab')", 2),
        ("SELECT * FROM event_counts('bad.csv')", 3),
        ("SELECT * FROM event_counts('bad.parquet')", 3),
        ("SELECT * FROM 'absent.parquet'", 3),
        ("SELECT * FROM signature_fit(temporal_graph(simulate_ehr(0), 30, 90), 2)", 3),
        ("SELECT * FROM signature_fit(temporal_graph(simulate_ehr(9000), 30, 90), 200)", 4),
        ("COPY (SELECT 1) TO 'bad.csv/x.csv'", 1),
    ] {
        let outcome = command(db.folder.path(), &["-c", sql, "--memory-limit", "4M"]);
        assert_eq!(outcome.code, Some(code), "{sql}: {}", outcome.stderr);
    }
}

#[test]
fn a_check_plans_the_whole_script_and_does_no_work() {
    let folder = workspace();
    let script = "CREATE TABLE e AS SELECT * FROM simulate_ehr(100000000);
        COPY (SELECT * FROM signature_fit(temporal_graph(e, 30, 90), 20)) TO 'out/model.parquet';
        COPY e TO 'out/e' PARTITIONED BY (code);
        SELECT * FROM signature_transform(temporal_graph('out/e/*/*.parquet', 30, 90), './out/model.parquet');\n";
    let check = |sql: &str| command(folder.path(), &["--check", "-c", sql]);
    let outcome = check(script);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(0), ""));
    for (last_statement, code) in
        [("SELECT cod FROM e", 2), ("SELECT * FROM signature_edges('out/e')", 2), ("SELECT * FROM 'x.csv'", 3)]
    {
        let outcome = check(&format!("{script}{last_statement}"));
        assert!(outcome.code == Some(code) && outcome.stderr.starts_with("error: -c:5:"), "{}", outcome.stderr);
    }
    for study in ["heart_failure", "paper_heart_failure", "paper_hospitalisation", "train"] {
        let outcome = check(&fs::read_to_string(repository().join(format!("sql/{study}.sql"))).unwrap());
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    }
    assert!(!folder.path().join("out").exists());
}

#[test]
fn a_run_record_has_counts_and_no_patient_data() {
    let db = Db::new();
    db.write("e.csv", "patient_id,time,code\nP77,1,secret\nP77,2,secret\nP77,,secret\nP78,1,secret\n");
    let sql = "CREATE TABLE g AS SELECT * FROM temporal_graph('e.csv', $r, 9);
        COPY g TO 'g.parquet';
        SELECT * FROM 'g.parquet' WHERE patient_id >= $patient;
        SELECT CAST(source AS INT) FROM g";
    let outcome =
        command(db.folder.path(), &["-c", sql, "--record", "run.json", "--set", "r=3", "--set", "patient=P77"]);
    let text = fs::read_to_string(db.folder.path().join("run.json")).unwrap();
    assert!(outcome.stderr.contains("secret") && !text.contains("secret") && !text.contains("P77"), "{text}");
    let record: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(json!([record["status"], record["exit_code"], record["parameters"]["r"]]), json!(["bad data", 3, "3"]));
    assert_eq!(record["versions"]["phenosql"], env!("CARGO_PKG_VERSION"));
    let counts = |step: &Value| json!([step["line"], step["rows_in"], step["rows_out"], step["skipped_rows"]]);
    let statements: Vec<_> = record["statements"].as_array().unwrap().iter().map(counts).collect();
    assert_eq!(json!(statements), json!([[1, 4, 2, 1], [2, 0, 2, 0], [3, 2, 2, 0], [4, 0, null, 0]]));
    assert_eq!(counts(&record["statements"][0]["calls"][0]), json!([null, 4, 2, 1]));
}
