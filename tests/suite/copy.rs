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
fn a_copy_keeps_its_order_and_never_adds_to_a_folder() {
    let db = Db::new();
    db.run("COPY (SELECT * FROM range(30000) ORDER BY value DESC) TO '{tmp}/x.csv'");
    let text = fs::read_to_string(db.folder.path().join("x.csv")).unwrap();
    assert!(text.lines().skip(1).eq((0..30_000).rev().map(|value| value.to_string())));
    assert_eq!(db.text("COPY (SELECT 5 AS x) TO '{tmp}/x.csv.gz' STORED AS CSV; SELECT * FROM '{tmp}/x.csv.gz'"), "5");
    let copy = "COPY (SELECT 1 AS x) TO '{tmp}/folder/' STORED AS PARQUET";
    db.run(copy).fails(copy, "is not empty");
    assert_eq!(db.text("SELECT * FROM '{tmp}/folder'"), "1");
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
