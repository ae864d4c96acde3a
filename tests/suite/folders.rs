//! Which files of a folder are its data, and how they become one table.

use std::process::Command;

use crate::harness::{Db, PHENOSQL, outcome_of};

#[test]
fn delta_iceberg_and_hudi_tables_are_refused_wherever_a_path_can_stand() {
    for (log, data, name) in [
        ("_delta_log/00000000000000000000.json", "site=a", "Delta Lake"),
        ("metadata/v1.metadata.json", "data/site=a", "Iceberg"),
        (".hoodie/hoodie.properties", "site=a", "Hudi"),
    ] {
        let db = Db::new();
        let events = "SELECT 1 AS subject_id, 1 AS person_id, DATE '2020-01-01' AS time, 'a' AS code";
        db.run(&format!(
            "COPY ({events}) TO '{{tmp}}/lake/death/{data}/0.parquet'; CREATE VIEW early AS FROM '{{tmp}}/lake/death'"
        ));
        db.write(&format!("lake/death/{log}"), "{}");
        for sql in [
            "SELECT * FROM '{tmp}/lake/death'",
            "SELECT * FROM '{tmp}/lake'",
            "SELECT * FROM '{tmp}/lake/death/**/*.parquet'",
            &format!("SELECT * FROM '{{tmp}}/lake/death/{data}'"),
            "SELECT * FROM event_counts('{tmp}/lake/death')",
            "SELECT * FROM read_meds('{tmp}/lake/death')",
            "SELECT * FROM read_omop('{tmp}/lake')",
            "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{tmp}/lake/death/'",
            "SELECT * FROM early",
        ] {
            db.fails(sql, name);
        }
    }
}

#[test]
fn files_that_are_set_aside_or_unfinished_are_passed_over() {
    let db = Db::new();
    db.run("COPY (SELECT 1 AS x) TO '{tmp}/d/part-0.parquet'");
    let bytes = std::fs::read(db.folder.path().join("d/part-0.parquet")).unwrap();
    for name in ["_old.parquet", "part-1.parquet._COPYING_", "part-2.parquet.tmp", "part-0.parquet.bak"] {
        db.write(&format!("d/{name}"), &bytes);
    }
    for path in ["d", "d/*", "d/*.parquet", "d/_old.parquet"] {
        assert_eq!(db.text(&format!("SELECT * FROM '{{tmp}}/{path}'")), "1", "{path}");
    }
    db.fails("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{tmp}/d/'", "_old.parquet");
}

#[test]
fn integers_beside_floats_stay_exact_or_are_refused() {
    let db = Db::new();
    db.run("COPY (SELECT 123456789 AS id) TO '{tmp}/d/a.parquet'; COPY (SELECT 2::REAL AS id) TO '{tmp}/d/b.parquet'");
    assert_eq!(db.text("SELECT * FROM '{tmp}/d'"), "123456789.0 | 2.0");
    db.run("COPY (SELECT 9007199254740993 AS id) TO '{tmp}/d/c.parquet'");
    db.fails("SELECT * FROM '{tmp}/d'", "would round its large integers");
}

#[test]
fn a_partition_column_reads_back_with_its_type() {
    let db = Db::new();
    db.run("CREATE TABLE t AS SELECT value AS x, nullif(value, 1) AS month, DATE '2020-01-01' + CAST(value AS INT) AS day, '0' || value AS site FROM range(1, 13)");
    for format in ["PARQUET", "CSV"] {
        db.run(&format!("COPY t TO '{{tmp}}/{format}' STORED AS {format} PARTITIONED BY (month, day, site)"));
        let read = |sql: &str| db.text(&sql.replace('@', &format!("'{{tmp}}/{format}'")));
        assert_eq!(read("SELECT max(month), count(month), max(day) - min(day), max(site) FROM @"), "12 11 11 09");
        assert_eq!(read("SELECT x FROM @ WHERE month > 10 OR month IS NULL"), "1 | 11 | 12");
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
fn meds_has_the_standards_id_and_only_true_births_are_left_out() {
    let db = Db::new();
    db.run(
        "COPY (SELECT 1 AS subject_id, 77 AS patient_id, TIMESTAMP '2020-01-01' AS time, unnest(['MEDS_BIRTH', 'MEDS_BIRTHWEIGHT']) AS code)
         TO '{tmp}/data/0.parquet'",
    );
    assert_eq!(db.text("SELECT patient_id, source_patient_id, code FROM read_meds('{tmp}')"), "1 77 MEDS_BIRTHWEIGHT");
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
