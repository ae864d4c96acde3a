//! A result depends on its input and seed, but not on the order of rows, their files or the number of threads.
//!
//! The `battery` checks the same for every kind of model, on a small input.

use crate::harness::Db;

#[test]
fn simultaneous_events_give_one_answer_in_each_order() {
    let db = Db::new();
    for order in ["abc", "acb", "bac", "bca", "cab", "cba"] {
        let simultaneous: Vec<_> = order.chars().map(|code| format!("(1, 5, '{code}')")).collect();
        db.table("events", "patient_id, time, code", &format!("{}, (1, 6, 'd')", simultaneous.join(", ")));
        let window = "observation_window(events, (SELECT 1 patient_id, 9 index_time), 9)";
        assert_eq!(db.text(&format!("SELECT count(*) FROM {window}")), "4");
        assert_eq!(db.text("SELECT * FROM event_pairs(events, ['a', 'b', 'c'], ['c', 'd'])"), "1 5 6");
        let tied_edges = "SELECT count(*), count(DISTINCT weight) FROM temporal_graph(events, 1, 9)
                          WHERE source <> target AND target <> 'd'";
        assert_eq!(db.text(tied_edges), "6 1");
        assert_eq!(db.text("SELECT count(*) FROM pattern_list(pattern_fit(events, 1, 2))"), "10");
    }
}

#[test]
fn a_simulated_patient_depends_on_the_seed_alone() {
    let db = Db::new();
    let first_three = db.text("SELECT * FROM simulate_ehr(3, 7)");
    assert_eq!(Db::with_threads(1).text("SELECT * FROM simulate_ehr(500, 7) WHERE patient_id <= 3"), first_three);
    assert_ne!(db.text("SELECT * FROM simulate_ehr(3, 8)"), first_three);
}

/// The input is large enough that the solver first fits a subsample, and then divides its work into several blocks.
#[test]
fn a_large_signature_fit_does_not_depend_on_threads() {
    let checksum = "SELECT text FROM signature_fit(temporal_graph(simulate_ehr(5000), 30, 90), 10) WHERE part = 'seal'";
    assert_eq!(Db::with_threads(1).text(checksum), Db::with_threads(2).text(checksum));
}

#[test]
fn the_same_seed_gives_the_same_split_and_scores_from_any_shards_and_threads() {
    let tables = "
        CREATE TABLE events AS SELECT * FROM simulate_ehr(150);
        CREATE TABLE cohort AS
          SELECT patient_id, unnest([DATE '2017-01-01', DATE '2018-01-01']) AS index_time, patient_id % 3 = 0 AS label
          FROM (SELECT DISTINCT patient_id FROM events)";
    let study =
        |inputs: &str| format!("SELECT * FROM cross_validate({inputs}, ['counts', 'guided'], 3, k => 3, seed => 5)");
    let expected = Db::with_threads(1).run(tables).text(&study("events, cohort"));

    let db = Db::with_threads(3);
    db.run(tables).run(
        "COPY (SELECT *, (time - DATE '1970-01-01') % 7 AS shard FROM events ORDER BY md5(code || time))
           TO '{tmp}/events' STORED AS PARQUET PARTITIONED BY (shard);
         COPY (SELECT * FROM cohort ORDER BY md5(patient_id || '' || index_time)) TO '{tmp}/cohort.csv'",
    );
    assert_eq!(db.text(&study("'{tmp}/events', '{tmp}/cohort.csv'")), expected);
}
