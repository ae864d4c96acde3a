use crate::harness::Db;

#[test]
fn meds_leaves_out_births_and_static_rows_and_reads_nested_shards() {
    let db = Db::new();
    let first = "(1, NULL, 'GENDER//F', NULL), (1, TIMESTAMP '1950-01-01', 'MEDS_BIRTH', NULL), (1, TIMESTAMP '2020-01-01', 'a', 1.5),
                 (1, TIMESTAMP '2020-06-01', 'b', NULL), (1, TIMESTAMP '2021-01-01', 'c', NULL), (1, TIMESTAMP '2022-01-01', 'MEDS_DEATH', NULL)";
    db.table("a", "subject_id, time, code, numeric_value", first);
    db.table(
        "b",
        "subject_id, time, code",
        "(2, TIMESTAMP '1960-01-01', 'MEDS_BIRTH//X'), (2, TIMESTAMP '2020-01-01', 'a')",
    );
    db.run("COPY a TO '{tmp}/m [1]/data/train/0.parquet'; COPY b TO '{tmp}/m [1]/data/held_out/deep/0.parquet'");
    db.run("COPY (SELECT 'a' AS code) TO '{tmp}/m [1]/metadata/codes.parquet'");
    let weights = db.text("SELECT DISTINCT patient_id, weight FROM temporal_graph(read_meds('{tmp}/m [1]'), 30, 90)");
    assert_eq!(weights, "1 0.25 | 2 1.0");
    db.told("left out 2 births, and 1 row with a null time");
    assert_eq!(
        db.text("SELECT patient_id, numeric_value FROM read_meds('{tmp}/m [1]') WHERE code = 'a'"),
        "1 1.5 | 2 NULL"
    );
    assert_eq!(db.text("SELECT count(*) FROM read_meds('{tmp}/m [1]/data/held_out')"), "1");
    db.is_refused("SELECT * FROM read_meds('{tmp}/m [1]/metadata')", "has no column patient_id");
    db.is_refused("SELECT * FROM read_meds('{tmp}/absent')", "no Parquet or CSV file found");
}

#[test]
fn a_folder_includes_its_subfolders_and_partition_columns() {
    let db = Db::new();
    db.run("COPY (SELECT 1 AS x) TO '{tmp}/d/a.parquet'; COPY (SELECT 2 AS x) TO '{tmp}/d/sub/b.parquet'");
    assert_eq!(db.text("SELECT * FROM '{tmp}/d'"), "1 | 2");
    assert_eq!(db.text("SELECT * FROM '{tmp}/d/*.parquet'"), "1");
    assert_eq!(db.text("SELECT * FROM '{tmp}/d/*/*.parquet'"), "2");
    db.run("COPY (SELECT * FROM (VALUES (1, '01'), (2, '02')) t(x, site)) TO '{tmp}/p' STORED AS PARQUET PARTITIONED BY (site)");
    assert_eq!(db.text("SELECT x, site FROM '{tmp}/p'"), "1 01 | 2 02");
    db.write("bad.parquet", "not Parquet at all");
    db.is_refused("SELECT * FROM event_counts('{tmp}/bad.parquet')", "event_counts: cannot read");
}

#[test]
fn csv_is_typed_only_where_nothing_is_lost() {
    let db = Db::new();
    let late = "1,1,1,1,1.5,2020-01-02,true\n".repeat(20_000);
    db.write("a.csv", format!("id,code,zeros,money,kg,day,flag\n{late}2,39,0039,250.00,60,,FALSE\n"));
    let last = db.text("SELECT code || '', zeros, money, kg, day, flag FROM '{tmp}/a.csv' WHERE id = 2");
    assert_eq!(last, "39 0039 250.0 60.0 NULL false");
    let types = "SELECT DISTINCT arrow_typeof(id), arrow_typeof(code), arrow_typeof(day) FROM '{tmp}/a.csv'";
    assert_eq!(db.text(types), "Int64 Utf8 Date32");
    db.write("b.csv", "CODE,ID\n7,3\n");
    assert_eq!(db.text("SELECT id, code || '' FROM '{tmp}/*.csv' WHERE id > 1"), "2 39 | 3 7");
}

#[test]
fn shards_from_different_tools_are_one_table() {
    let db = Db::new();
    let other = "SELECT 2::INT AS \"PATIENT_ID\", arrow_cast('b', 'Dictionary(Int8, LargeUtf8)') AS \"CODE\", DATE '2020-01-01' AS \"TIME\"";
    db.run("COPY (SELECT 1 AS patient_id, TIMESTAMP '2020-01-01' AS time, 'a' AS code) TO '{tmp}/d/y=1/a.parquet'");
    for name in ["y=2/b.pq", "y=2/.b.parquet", "_temporary/0/b.parquet"] {
        db.run(&format!("COPY ({other}) TO '{{tmp}}/d/{name}' STORED AS PARQUET"));
    }
    db.write("d/README", "notes");
    assert_eq!(db.text("SELECT * FROM event_counts('{tmp}/d')"), "1 a 1.0 | 2 b 1.0");
    assert_eq!(db.text("SELECT patient_id FROM '{tmp}/d/*/*' WHERE y = '2'"), "2");
    db.run("COPY (SELECT 'x' AS patient_id) TO '{tmp}/d/y=3/c.parquet'");
    db.is_refused("SELECT * FROM '{tmp}/d'", "y=3/c.parquet; read them apart");
}

#[test]
fn a_simulated_patient_depends_on_the_seed_alone_and_a_million_stream() {
    let db = Db::new();
    let few = db.text("SELECT * FROM simulate_ehr(3, 7)");
    assert_eq!(Db::with_threads(1).text("SELECT * FROM simulate_ehr(500, 7) WHERE patient_id <= 3"), few);
    assert_ne!(db.text("SELECT * FROM simulate_ehr(3, 8)"), few);
    assert_eq!(db.rows("SELECT * FROM simulate_ehr(100000000) LIMIT 5").len(), 5);
}

#[test]
fn the_bundled_data_sets_are_what_their_sql_makes() {
    let script = std::fs::read_to_string("datasets/regenerate.sql").unwrap();
    for (file, call) in [("events", "simulate_ehr(20000, seed => 1)"), ("visits", "simulate_visits(296, seed => 1)")] {
        assert!(script.contains(call));
        let summary = |from| {
            Db::new().text(&format!(
                "SELECT count(*), sum(patient_id * (time - DATE '1970-01-01')), count(DISTINCT code) FROM {from}"
            ))
        };
        assert_eq!(summary(format!("'datasets/{file}.parquet'")), summary(call.into()));
    }
}

#[test]
fn order_carries_signal_in_each_simulated_pathway() {
    let db = Db::new();
    db.run("CREATE TABLE e AS SELECT * FROM simulate_ehr(4000) WHERE code NOT LIKE '%other%'");
    for (first, second, outcome) in [
        ("dx:fatigue", "dx:weight_gain", "dx:heart_failure"),
        ("dx:cough", "dx:bronchitis", "dx:copd"),
        ("rx:prednisone", "dx:pneumonia", "visit:hospitalisation"),
    ] {
        let auc = db.number(&format!(
            "SELECT roc_auc(label, lead) FROM (
               SELECT patient_id, sum(CASE source WHEN '{first}' THEN weight ELSE -weight END) AS lead
               FROM temporal_graph((SELECT * FROM e WHERE code IN ('{first}', '{second}')), 30, 90) WHERE source <> target GROUP BY 1
             ) g JOIN (SELECT patient_id, bool_or(code = '{outcome}') AS label FROM e GROUP BY 1) l USING (patient_id)"
        ));
        assert!(auc > 0.65, "{outcome}: {auc}");
    }
}

#[test]
fn nan_among_equal_numbers_stays_nan() {
    let db = Db::new();
    db.run("COPY (SELECT * FROM (VALUES (1, 10.0), (2, 'NaN'::double)) t(id, v)) TO '{tmp}/nan.parquet'");
    assert_eq!(db.text("SELECT id FROM '{tmp}/nan.parquet' WHERE isnan(v)"), "2");
}
