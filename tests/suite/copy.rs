//! What `COPY` does on disk. Its other tests are in `tests/sql/copy.slt`.

use std::fs;

use crate::harness::Db;

#[test]
fn a_folder_with_a_file_that_the_job_did_not_write_is_never_replaced() {
    let db = Db::new();
    let copy = |x, folder| {
        format!("COPY (SELECT {x} AS x, 'a' AS p) TO '{{tmp}}/{folder}' STORED AS PARQUET PARTITIONED BY (p)")
    };
    db.run(&copy(1, "f")).run(&copy(1, "other"));
    // A file that phenosql wrote for another folder is also foreign to this one.
    let other_output = fs::read_dir(db.folder.path().join("other/p=a")).unwrap().next().unwrap().unwrap().file_name();
    for foreign in ["notes.txt", ".hidden", "p=a/mine.parquet", &format!("p=a/{}", other_output.display())] {
        db.write(&format!("f/{foreign}"), "precious");
        db.is_refused(&copy(2, "f"), &format!("would delete {foreign}"));
        fs::remove_file(db.folder.path().join("f").join(foreign)).unwrap();
    }
    db.is_refused(&copy(2, ""), "would delete");
    db.write("file.parquet", "precious");
    db.is_refused(&copy(2, "file.parquet"), "it is a file");
    assert_eq!(db.text("SELECT x FROM '{tmp}/f'"), "1");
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
    for source in ["(SELECT id FROM t ORDER BY risk DESC, id)", "ranked", "(SELECT id + 0 FROM ranked WHERE id > 5)"] {
        db.run(&format!("COPY {source} TO '{{tmp}}/sorted.csv'"));
        let written = fs::read_to_string(db.folder.path().join("sorted.csv")).unwrap();
        let risks: Vec<_> = written.lines().skip(1).map(|id| id.parse::<i64>().unwrap() * 7 % 1000).collect();
        assert!(risks.len() > 19_000 && risks.iter().rev().is_sorted(), "{source}");
    }
}
