use std::fs;

use crate::harness::Db;

const FAILS_LATE: &str = "(SELECT 1 / (50000 - value) AS x FROM range(100000))";

#[test]
fn a_failed_copy_leaves_the_old_output_and_nothing_else() {
    let db = Db::new();
    db.run("COPY (SELECT 7 AS x) TO '{tmp}/x.parquet'");
    for target in ["x.parquet", "new.parquet", "folder/"] {
        db.fails(&format!("COPY {FAILS_LATE} TO '{{tmp}}/{target}' STORED AS PARQUET"), "Divide by zero");
    }
    assert_eq!(db.text("SELECT * FROM '{tmp}/x.parquet'"), "7");
    assert_eq!(fs::read_dir(db.folder.path()).unwrap().count(), 1);
}

#[test]
fn a_copy_replaces_a_file_even_with_no_rows_or_from_itself() {
    let db = Db::new();
    for file in ["'{tmp}/x.parquet'", "'{tmp}/x.csv'"] {
        db.run(&format!("COPY (SELECT 7 AS x) TO {file}; COPY (SELECT x + 1 AS x FROM {file}) TO {file}"));
        assert_eq!(db.text(&format!("SELECT * FROM {file}")), "8");
        db.run(&format!("COPY (SELECT * FROM {file} WHERE x = 0) TO {file}"));
        assert_eq!(db.text(&format!("SELECT count(x) FROM {file}")), "0");
    }
}

#[test]
fn a_copy_keeps_its_order_and_compresses_as_its_name_says() {
    let db = Db::new();
    db.run("COPY (SELECT * FROM range(30000) ORDER BY value DESC) TO '{tmp}/x.csv'");
    let text = fs::read_to_string(db.folder.path().join("x.csv")).unwrap();
    assert!(text.lines().skip(1).eq((0..30_000).rev().map(|value| value.to_string())));
    assert_eq!(db.text("COPY (SELECT 5 AS x) TO '{tmp}/x.csv.gz' STORED AS CSV; SELECT * FROM '{tmp}/x.csv.gz'"), "5");
}

#[test]
fn a_rerun_replaces_a_folder_even_from_itself_or_with_no_rows() {
    for (target, partitioning) in [("f/", ""), ("f", "PARTITIONED BY (site)")] {
        let db = Db::new();
        let copy = |query: &str| format!("COPY ({query}) TO '{{tmp}}/{target}' STORED AS PARQUET {partitioning}");
        db.run(&copy("SELECT value AS x, 's' || value AS site FROM range(3)"));
        db.run("CREATE VIEW v AS SELECT * FROM '{tmp}/f'").run(&copy("SELECT x + 1 AS x, site FROM v WHERE x > 0"));
        assert_eq!(db.text("SELECT x, site FROM v"), "2 s1 | 3 s2");
        db.fails(&copy(&format!("SELECT x, 's1' AS site FROM {FAILS_LATE}")), "Divide by zero");
        assert_eq!(db.text("SELECT x, site FROM v WHERE site = 's2'"), "3 s2");
        db.run(&copy("SELECT * FROM v WHERE x < 0"));
        assert_eq!(db.text("SELECT count(x), count(site) FROM '{tmp}/f'"), "0 0");
        db.run(&copy("SELECT 1 AS y, 'a' AS site")).fails("SELECT * FROM v", "have changed since its view was made");
        assert_eq!(fs::read_dir(db.folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_folder_with_a_file_that_the_job_did_not_write_is_never_replaced() {
    let db = Db::new();
    let copy = |x, folder| {
        format!("COPY (SELECT {x} AS x, 'a' AS p) TO '{{tmp}}/{folder}' STORED AS PARQUET PARTITIONED BY (p)")
    };
    db.run(&copy(1, "f")).run(&copy(1, "other"));
    let theirs = fs::read_dir(db.folder.path().join("other/p=a")).unwrap().next().unwrap().unwrap().file_name();
    for foreign in ["notes.txt", ".hidden", "p=a/mine.parquet", &format!("p=a/{}", theirs.display())] {
        db.write(&format!("f/{foreign}"), "precious");
        db.is_refused(&copy(2, "f"), &format!("would delete {foreign}"));
        fs::remove_file(db.folder.path().join("f").join(foreign)).unwrap();
    }
    db.is_refused(&copy(2, ""), "would delete");
    db.write("file.parquet", "precious");
    db.is_refused(&copy(2, "file.parquet"), "it is a file");
    assert_eq!(db.text("SELECT x FROM '{tmp}/f'"), "1");
}

#[test]
fn partition_values_come_back_as_they_went_in() {
    let db = Db::new();
    db.table(
        "t",
        "x, name, n",
        "(1, NULL, NULL), (2, '', 0), (3, 'a/b', 1), (4, '..', 1), (5, '50% é=#1', -1), (6, '042', 1)",
    );
    for format in ["PARQUET", "CSV"] {
        db.run(&format!("COPY t TO '{{tmp}}/p' STORED AS {format} PARTITIONED BY (name, n)"));
        assert_eq!(db.text("SELECT x, name, n FROM '{tmp}/p'"), db.text("SELECT * FROM t"));
    }
}

#[cfg(unix)]
#[test]
fn a_replaced_file_stays_as_private_as_it_was() {
    use std::os::unix::fs::PermissionsExt;
    let db = Db::new();
    let path = db.folder.path().join("x.csv");
    db.write("x.csv", "x\n1\n");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    db.run("COPY (SELECT 2 AS x) TO '{tmp}/x.csv'");
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_file_is_sorted_even_by_a_column_that_it_lacks() {
    let db = Db::new();
    db.run("CREATE TABLE t AS SELECT value AS id, value * 7 % 1000 AS risk FROM range(20000)");
    db.run("CREATE VIEW ranked AS SELECT id FROM t ORDER BY risk DESC, id");
    for rows in ["(SELECT id FROM t ORDER BY risk DESC, id)", "ranked", "(SELECT id + 0 FROM ranked WHERE id > 5)"] {
        db.run(&format!("COPY {rows} TO '{{tmp}}/sorted.csv'"));
        let written = fs::read_to_string(db.folder.path().join("sorted.csv")).unwrap();
        let risks: Vec<_> = written.lines().skip(1).map(|id| id.parse::<i64>().unwrap() * 7 % 1000).collect();
        assert!(risks.len() > 19_000 && risks.iter().rev().is_sorted(), "{rows}");
    }
}
