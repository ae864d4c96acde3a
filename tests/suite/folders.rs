//! Folders that must be refused, or that have very many files. The other tests are in `tests/sql/folders.slt`.

use std::process::Command;

use crate::harness::{Db, PHENOSQL, outcome_of};

#[test]
fn delta_iceberg_and_hudi_tables_are_refused_wherever_a_path_can_stand() {
    for (log_file, data_folder, table_format) in [
        ("_delta_log/00000000000000000000.json", "site=a", "Delta Lake"),
        ("metadata/v1.metadata.json", "data/site=a", "Iceberg"),
        (".hoodie/hoodie.properties", "site=a", "Hudi"),
    ] {
        let db = Db::new();
        let events = "SELECT 1 AS subject_id, 1 AS person_id, DATE '2020-01-01' AS time, 'a' AS code";
        db.run(&format!(
            "COPY ({events}) TO '{{tmp}}/lake/death/{data_folder}/0.parquet';
             CREATE VIEW made_before_the_log AS FROM '{{tmp}}/lake/death'"
        ));
        db.write(&format!("lake/death/{log_file}"), "{}");
        for sql in [
            "SELECT * FROM '{tmp}/lake/death'",
            "SELECT * FROM '{tmp}/lake'",
            "SELECT * FROM '{tmp}/lake/death/**/*.parquet'",
            &format!("SELECT * FROM '{{tmp}}/lake/death/{data_folder}'"),
            "SELECT * FROM event_counts('{tmp}/lake/death')",
            "SELECT * FROM read_meds('{tmp}/lake/death')",
            "SELECT * FROM read_omop('{tmp}/lake')",
            "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{tmp}/lake/death/'",
            "SELECT * FROM made_before_the_log",
        ] {
            db.fails(sql, table_format);
        }
    }
}

#[test]
fn more_files_than_a_process_may_open_are_read() {
    let db = Db::new();
    db.run("COPY (SELECT 1 AS x) TO '{tmp}/one.parquet'");
    let bytes = std::fs::read(db.folder.path().join("one.parquet")).unwrap();
    for part in 0..400 {
        db.write(&format!("d/part={part}/0.parquet"), &bytes);
    }
    let script = "ulimit -n 64 && exec \"$0\" --threads 2 --format csv -c \"SELECT sum(x * part) AS total FROM 'd'\"";
    let outcome = outcome_of(Command::new("sh").args(["-c", script, PHENOSQL]).current_dir(&db.folder));
    assert_eq!(outcome.stdout, "total\n79800\n", "{}", outcome.stderr);
}

#[test]
fn a_backup_is_passed_over_and_a_copy_is_named_with_its_original() {
    let db = Db::new();
    db.run("COPY (SELECT 1 AS x) TO '{tmp}/d/a.parquet'");
    let bytes = std::fs::read(db.folder.path().join("d/a.parquet")).unwrap();
    for name in ["a.bak.parquet", "a.tmp.parquet", "a.OLD.parquet", "a.part.1.parquet", "b (1).parquet"] {
        db.write(&format!("d/{name}"), &bytes);
    }
    for (path, rows) in [("d", "3"), ("d/*.parquet", "3"), ("d/a.bak.parquet", "1"), ("d/*.bak.parquet", "1")] {
        assert_eq!(db.text(&format!("SELECT count(*) FROM '{{tmp}}/{path}'")), rows, "{path}");
    }
    for (folder, copy) in ["a (1)", "a - Copy", "a - Copy (2)", "a copy 2", "Copy of a", "a_old"].iter().enumerate() {
        db.write(&format!("{folder}/a.parquet"), &bytes);
        db.write(&format!("{folder}/{copy}.parquet"), &bytes);
        for sql in [
            format!("SELECT * FROM '{{tmp}}/{folder}'"),
            format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{{tmp}}/{folder}/'"),
        ] {
            db.fails(&sql, &format!("{copy}.parquet looks like a copy of"));
            db.fails(&sql, "/a.parquet, so their rows would count twice");
        }
    }
}
