//! Faults that users of other tools for health records have reported. Two more are tested elsewhere: events after the
//! outcome in `risk`, and a birth that counts as an event in `sources`. Empty input to every function is in `robustness`.

use crate::harness::{Db, command, repository, workspace};

fn with_cohort(db: Db) -> Db {
    db.run(
        "CREATE TABLE e AS SELECT * FROM simulate_ehr(150);
            CREATE TABLE c AS SELECT patient_id, unnest([DATE '2017-01-01', DATE '2018-01-01']) AS index_time,
                                     patient_id % 3 = 0 AS label FROM (SELECT DISTINCT patient_id FROM e)",
    );
    db
}

#[test]
fn simultaneous_events_give_one_answer_in_each_order() {
    let db = Db::new();
    for [x, y, z] in ["abc", "acb", "bac", "bca", "cab", "cba"].map(|order| [0, 1, 2].map(|at| &order[at..=at])) {
        db.table("e", "patient_id, time, code", &format!("(1, 5, '{x}'), (1, 5, '{y}'), (1, 5, '{z}'), (1, 6, 'd')"));
        assert_eq!(db.text("SELECT count(*) FROM observation_window(e, (SELECT 1 patient_id, 9 index_time), 9)"), "4");
        assert_eq!(db.text("SELECT * FROM event_pairs(e, ['a', 'b', 'c'], ['c', 'd'])"), "1 5 6");
        let edges = "SELECT count(*), count(DISTINCT weight) FROM temporal_graph(e, 1, 9) WHERE source <> target AND target <> 'd'";
        assert_eq!(db.text(edges), "6 1");
        assert_eq!(db.text("SELECT count(*) FROM pattern_list(pattern_fit(e, 1, 2))"), "10");
    }
}

#[test]
fn one_bad_date_in_ten_is_an_error_with_the_file_row_and_value() {
    let db = Db::new();
    let rows: String = (22..32).map(|day| format!("1,2020-04-{day},a\n")).collect();
    db.write("e.csv", format!("patient_id,time,code\n{rows}"));
    db.fails("SELECT * FROM event_counts('{tmp}/e.csv')", "e.csv, line 11: '2020-04-31' in column time is not a date");
}

#[test]
fn labels_of_one_class_are_an_error_that_says_so() {
    let db = with_cohort(Db::new());
    db.run("CREATE VIEW l AS SELECT patient_id, bool_or(code = 'renamed') AS label FROM e GROUP BY 1");
    for fit in [
        "classifier_fit(event_counts(e), l)",
        "signature_fit(temporal_graph(e, 30, 90), 3, 0.1, l)",
        "risk_fit(e, l, 'guided')",
        "cross_validate(e, l, 'counts')",
    ] {
        db.fails(&format!("SELECT * FROM {fit}"), "both classes");
    }
}

#[test]
fn records_that_end_inside_the_horizon_are_unlabelled_and_counted() {
    let expected = Db::new().text(
        "SELECT count(*) FROM (SELECT 1 FROM 'datasets/events.parquet' GROUP BY patient_id
         HAVING min(time) < DATE '2017-01-01' AND max(time) < DATE '2018-01-01' AND NOT bool_or(code = 'dx:heart_failure'))",
    );
    for study in ["train", "heart_failure", "paper_hospitalisation"] {
        let script = std::fs::read_to_string(repository().join(format!("sql/{study}.sql"))).unwrap();
        let counted = script.find("AS unlabelled").unwrap();
        let cohort = &script[..counted + script[counted..].find(';').unwrap()];
        let printed = command(workspace().path(), &["-c", cohort, "--format", "csv"]).stdout;
        let unlabelled = printed.trim().rsplit(',').next().unwrap();
        assert!(unlabelled.parse::<u32>().unwrap() > 0 && (study != "train" || unlabelled == expected), "{printed}");
    }
}

#[test]
fn a_patient_with_a_hundred_thousand_events_fits_in_a_memory_limit() {
    let sql = "SELECT count(*) AS n FROM signature_embed(temporal_graph(
        (SELECT 1 AS patient_id, value / 100 AS time, value * 7919 % 300 AS code FROM range(100000)), 30, 90), 1)";
    let outcome = command(repository(), &["-c", sql, "--memory-limit", "100M", "--format", "csv"]);
    assert_eq!(outcome.stdout, "n\n1\n", "{}", outcome.stderr);
}

#[test]
fn two_index_dates_are_two_samples_in_one_fold() {
    let db = with_cohort(Db::new());
    for call in ["assign_folds(c, 3)", "cross_validate(e, c, 'counts', 3)"] {
        let by_patient =
            format!("SELECT count(DISTINCT index_time) n, count(DISTINCT fold) folds FROM {call} GROUP BY patient_id");
        assert_eq!(db.text(&format!("SELECT count(*), min(n), max(folds) FROM ({by_patient})")), "150 2 1");
    }
}

#[test]
fn the_same_seed_gives_the_same_split_and_scores_from_any_shards_and_threads() {
    let study = "SELECT * FROM cross_validate(e, c, ['counts', 'guided'], 3, k => 3, seed => 5)";
    let db = with_cohort(Db::with_threads(3));
    db.run("COPY (SELECT *, (time - DATE '1970-01-01') % 7 AS shard FROM e ORDER BY md5(code || time)) TO '{tmp}/e' STORED AS PARQUET PARTITIONED BY (shard);
            COPY (SELECT * FROM c ORDER BY md5(patient_id || '' || index_time)) TO '{tmp}/c.csv'");
    assert_eq!(
        db.text(&study.replace("e, c,", "'{tmp}/e', '{tmp}/c.csv',")),
        with_cohort(Db::with_threads(1)).text(study)
    );
}

#[test]
fn leading_zeros_last_from_csv_to_output() {
    let db = Db::new();
    db.write("e.csv", "patient_id,time,code\n007,1,0039\n007,2,39\n7,1,39\n");
    db.run("COPY (SELECT * FROM event_counts('{tmp}/e.csv') ORDER BY 1, 2) TO '{tmp}/out.csv'");
    let written = std::fs::read_to_string(db.folder.path().join("out.csv")).unwrap();
    assert_eq!(written, "patient_id,feature,weight\n007,0039,1.0\n007,39,1.0\n7,39,1.0\n");
}

#[test]
fn upper_case_headers_are_found_by_readers_and_by_plain_sql() {
    let db = Db::new();
    db.write("DEATH.CSV", "PERSON_ID,DEATH_DATE\n5,2020-01-01\n");
    db.run("COPY (SELECT 5 AS \"PERSON_ID\") TO '{tmp}/p.parquet'");
    assert_eq!(db.text("SELECT patient_id FROM read_omop('{tmp}')"), "5");
    for from in ["'{tmp}/DEATH.CSV'", "read_csv('{tmp}/DEATH.CSV')", "'{tmp}/p.parquet'"] {
        assert_eq!(db.text(&format!("SELECT person_id, Person_ID + 1 FROM {from}")), "5 6");
    }
    let sql = "CREATE TABLE t AS SELECT 6 AS \"Age\"; SELECT d.\"PERSON_ID\", AGE FROM 'DEATH.CSV' d, t WHERE \"Person_Id\" < age";
    assert_eq!(command(db.folder.path(), &["-c", sql, "--format", "csv"]).stdout, "person_id,Age\n5,6\n");
}

#[test]
fn a_patients_coefficients_are_the_same_alone_in_a_batch_and_from_embed() {
    let db = with_cohort(Db::new());
    db.run("CREATE TABLE g AS SELECT * FROM temporal_graph(e, 30, 90); CREATE TABLE m AS SELECT * FROM signature_fit(g, 4, 0.1)");
    let of = |call| db.text(&format!("SELECT * FROM {call} WHERE patient_id = 9"));
    assert_eq!(of("signature_transform(g, m)").split(" | ").count(), 4);
    assert_eq!(of("signature_transform(g, m)"), of("signature_embed(g, 4, 0.1)"));
    assert_eq!(of("signature_transform(g, m)"), of("signature_transform((SELECT * FROM g WHERE patient_id = 9), m)"));
}

#[test]
fn a_gap_limit_counts_from_the_latest_occurrence() {
    let db = Db::new();
    db.table("e", "patient_id, time, code", "(1, 0, 'a'), (1, 10, 'a'), (1, 20, 'a'), (1, 22, 'b')");
    let patterns = |gap| db.text(&format!("SELECT pattern FROM pattern_list(pattern_fit(e, 1, 2, max_gap => {gap}))"));
    assert_eq!([1, 2, 10].map(|gap| patterns(gap).split(" | ").count()), [2, 3, 4]);
}
