//! What a model knows of the input that it was fitted on.

use crate::harness::Db;

fn study() -> Db {
    let db = Db::new();
    db.run(
        "CREATE TABLE events AS SELECT * FROM simulate_ehr(500);
         CREATE TABLE cohort AS SELECT patient_id, DATE '2017-01-01' AS index_time,
           bool_or(code = 'rx:lisinopril' AND time >= DATE '2017-01-01') AS label
         FROM events GROUP BY 1 HAVING min(time) < DATE '2016-01-01' AND max(time) > DATE '2017-06-01'",
    );
    db
}

#[test]
fn a_signature_model_refuses_graphs_of_another_scale() {
    let db = study();
    db.run("CREATE VIEW graphs AS SELECT * FROM temporal_graph(events, 30, 90) WHERE patient_id < 200");
    db.run("CREATE TABLE model AS SELECT * FROM signature_fit(graphs, 4)");
    assert_eq!(
        db.text("SELECT * FROM model_info(model) WHERE key IN ('r', 'delta', 'ties')"),
        "delta 90 | r 30 | ties split"
    );
    let transform =
        |options: &str| format!("SELECT * FROM signature_transform(temporal_graph(events, {options}), model)");
    assert!(db.text(&transform("INTERVAL '720 hours', 90")) == db.text(&transform("30, 90")));
    for options in ["1, 3", "30, 91", "30, 90, ties => 'none'"] {
        db.fails(&transform(options), "fitted on graphs with r => 30, delta => 90, ties => 'split'");
    }
}

#[test]
fn a_risk_model_refuses_a_feed_that_has_stopped_or_thinned_and_scores_one_quiet_patient() {
    let db = study();
    db.run("CREATE TABLE model AS SELECT * FROM risk_fit(events, cohort, 'counts', length => 730)");
    let scores = |filter: &str, options: &str| {
        let tonight = "(SELECT patient_id, DATE '2017-05-01' AS index_time FROM cohort)";
        format!("SELECT * FROM risk_predict((SELECT * FROM events WHERE {filter}), model, {tonight}{options})")
    };
    let everyone = db.rows("SELECT * FROM cohort").len();
    let stopped = "time < DATE '2016-08-01'";
    assert_eq!(db.rows(&scores("time < DATE '2017-04-28'", "")).len(), everyone);
    db.fails(&scores(stopped, ""), "far staler than in training");
    db.fails(&scores("md5(code || time) < '2' OR time > DATE '2017-03-01'", ""), "far thinner than in training");
    assert_eq!(db.rows(&scores(stopped, ", min_coverage => 0")).len(), everyone);
    let quiet = db.text("SELECT min(patient_id) FROM cohort");
    assert_eq!(db.rows(&format!("{} WHERE patient_id = {quiet}", scores(stopped, ""))).len(), 1);
}

#[test]
fn a_hierarchy_rolls_codes_up_in_training_and_in_scoring() {
    let db = study();
    db.run(
        "CREATE TABLE chapters AS SELECT DISTINCT code, left(code, 4) AS parent FROM events;
         CREATE TABLE by_hand AS SELECT patient_id, time, left(code, 4) AS code FROM events",
    );
    for method in ["'counts'", "'edges'", "'patterns', max_length => 2"] {
        let scores = |events: &str, options: &str| {
            db.text(&format!(
                "SELECT * FROM risk_predict({events}, risk_fit({events}, cohort, {method}{options}), cohort)"
            ))
        };
        assert!(scores("events", ", hierarchy => chapters") == scores("by_hand", ""), "{method}");
    }
    let out_of_fold = |arguments: &str| db.text(&format!("SELECT patient_id, score FROM cross_validate({arguments})"));
    assert!(out_of_fold("events, cohort, 'counts', hierarchy => chapters") == out_of_fold("by_hand, cohort, 'counts'"));
}

#[test]
fn an_option_that_the_method_does_not_use_gets_a_notice() {
    let db = study();
    db.run("SELECT * FROM risk_fit(events, cohort, 'counts', k => 5, width => 3, c => 1)");
    db.told("ignored `k`, `width`, which 'counts' does not use");
    db.run("SELECT * FROM cross_validate(events, cohort, ['counts', 'signature'], 2, k => 3)");
    assert!(!db.notices().contains("does not use"));
}

#[test]
fn the_log_likelihood_is_that_of_the_saved_model() {
    let db = study();
    for method in ["'counts'", "'hinge', k => 4, max_iter => 20", "'guided', k => 4"] {
        db.run(&format!("CREATE OR REPLACE TABLE model AS SELECT * FROM risk_fit(events, cohort, {method})"));
        let stated = db.number("SELECT value FROM model_info(model) WHERE key = 'log_likelihood'");
        let found = db
            .number("SELECT sum(ln(if(label, probability, 1 - probability))) FROM risk_predict(events, model, cohort)");
        assert!((stated / found - 1.0).abs() < 1e-3, "{method}: {stated} for {found}");
    }
}
