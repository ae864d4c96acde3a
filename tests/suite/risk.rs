//! What must hold between `risk_fit`, `risk_predict`, `risk_explain` and `cross_validate`, for every method.

use crate::harness::Db;

const METHODS: [&str; 9] =
    ["counts", "patterns", "motifs", "signature", "similarity", "logistic", "hinge", "guided", "edges"];
const OPTIONS: &str = "k => 4, length => 500, gap => 30, max_length => 2, max_iter => 40, covariates => age";

/// Each of 120 patients has two samples, and is in one of three folds. Only fold 1 is held out.
const TABLES: &str = "
    CREATE TABLE events AS SELECT * FROM simulate_ehr(120);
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
    for method in METHODS {
        db.run(&format!("COPY (FROM risk_fit(events, train, '{method}', {OPTIONS})) TO '{{tmp}}/model.parquet'"));
        db.run("CREATE OR REPLACE TABLE scored AS FROM risk_predict(events, '{tmp}/model.parquet', held_out, age)");
        let validated = format!("cross_validate(events, one_split, '{method}', {OPTIONS})");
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
