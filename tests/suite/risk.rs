//! What must hold between `risk_fit`, `risk_predict`, `risk_explain` and `cross_validate`, for every method.

use phenosql_kernels::pipeline::PRESET_NAMES;

use crate::harness::Db;

const OPTIONS: &str = "k => 4, length => 500, gap => 30, max_length => 2, max_iter => 40, covariates => age";

/// Each of 120 patients has two samples, and is in one of three folds. Only fold 1 is held out.
const TABLES: &str = "
    CREATE TABLE events AS SELECT * FROM simulate_ehr(120, labs => true);
    CREATE TABLE cohort AS SELECT * FROM assign_folds((
      SELECT patient_id, index_time, bool_or(code = 'rx:lisinopril' AND time >= index_time) AS label
      FROM events, (VALUES (DATE '2016-07-01'), (DATE '2017-07-01')) t(index_time) GROUP BY 1, 2), 3);
    CREATE TABLE age AS SELECT patient_id, index_time, 'age' AS feature, 40 + patient_id % 41 AS weight FROM cohort;
    CREATE VIEW train AS SELECT * FROM cohort WHERE fold <> 1;
    CREATE VIEW held_out AS SELECT * FROM cohort WHERE fold = 1;
    CREATE VIEW one_split AS SELECT * REPLACE (CASE fold WHEN 1 THEN 1 END AS fold) FROM cohort";

#[test]
fn a_fold_is_a_saved_fit_then_a_prediction_whose_contributions_sum_to_its_score() {
    let db = Db::new();
    db.run(TABLES);
    let scores = |relation: &str| {
        db.text(&format!("SELECT patient_id, index_time, label, score, probability, predicted FROM {relation}"))
    };
    let with_states = ["'edges', values => 'states'".to_owned(), "'auto', values => 'states'".to_owned()];
    for method in PRESET_NAMES.map(|name| format!("'{name}'")).into_iter().chain(with_states) {
        db.run(&format!("COPY (FROM risk_fit(events, train, {method}, {OPTIONS})) TO '{{tmp}}/model.parquet'"));
        db.run("CREATE OR REPLACE TABLE scored AS FROM risk_predict(events, '{tmp}/model.parquet', held_out, age)");
        let validated = format!("cross_validate(events, one_split, {method}, {OPTIONS})");
        assert!(scores(&validated) == scores("scored"), "{method}");

        let explained_samples = db.text(
            "WITH explained AS (
               SELECT patient_id, index_time, sum(contribution) AS total
               FROM risk_explain(events, '{tmp}/model.parquet', held_out, age) GROUP BY 1, 2)
             SELECT count(*) FROM scored JOIN explained USING (patient_id, index_time) WHERE abs(score - total) < 1e-9",
        );
        assert_eq!(explained_samples, "80", "{method}");
    }
}

#[test]
fn no_value_of_another_held_out_sample_or_of_the_future_changes_a_model_or_a_score() {
    let db = Db::new();
    db.run(TABLES).run(
        "CREATE TABLE watched AS SELECT min(patient_id) AS patient_id FROM held_out;
         CREATE VIEW changed AS SELECT * REPLACE (
           CASE WHEN time >= DATE '2017-07-01' OR patient_id IN (SELECT patient_id FROM held_out EXCEPT FROM watched)
                THEN 1000 * numeric_value + 7 ELSE numeric_value END AS numeric_value) FROM events",
    );
    for method in ["'trees'", "'auto'", "'guided'", "'counts', values => 'states'"] {
        let model = |events: &str| db.text(&format!("FROM risk_fit({events}, train, {method}, {OPTIONS})"));
        assert!(model("events") == model("changed"), "{method}");
        let scores = |events: &str| {
            db.text(&format!(
                "SELECT patient_id, index_time, score FROM cross_validate({events}, one_split, {method}, {OPTIONS})
                 WHERE patient_id = (SELECT patient_id FROM watched)"
            ))
        };
        assert!(scores("events") == scores("changed"), "{method}");
    }
}
