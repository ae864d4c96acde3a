//! `sample_weight`, and the matching that makes it.

use crate::harness::Db;

fn study() -> Db {
    let db = Db::new();
    db.run(
        "CREATE TABLE events AS SELECT * FROM simulate_ehr(3000);
         CREATE TABLE cohort AS SELECT patient_id, DATE '2017-01-01' AS index_time, patient_id % 7 AS site,
           bool_or(code = 'dx:heart_failure' AND time >= DATE '2017-01-01') AS label FROM events GROUP BY 1;
         CREATE TABLE matched AS SELECT * FROM match_controls(cohort, ['site'], ratio => 1)",
    );
    db
}

#[test]
fn the_weights_of_a_matched_cohort_add_up_to_each_stratum() {
    let db = study();
    let sizes = db.text("SELECT site, label, count(*) FROM cohort GROUP BY 1, 2");
    let weights = |from: &str| {
        db.text(&format!("SELECT site, label, CAST(round(sum(sample_weight)) AS INT) FROM {from} GROUP BY 1, 2"))
    };
    assert_eq!(weights("matched"), sizes);
    assert_eq!(weights("match_controls(match_controls(cohort, ['site'], ratio => 3), ['site'], ratio => 1)"), sizes);
}

#[test]
fn a_fit_on_a_matched_cohort_keeps_the_whole_cohorts_rate() {
    let db = study();
    let rate = db.number("SELECT avg(CAST(label AS INT)) FROM cohort");
    assert!(rate < 0.2);
    for options in ["'counts'", "'counts', loss => 'logistic'", "'guided', k => 4", "'hinge', k => 4, max_iter => 20"] {
        let risk = db.number(&format!(
            "SELECT avg(probability) FROM risk_predict(events, risk_fit(events, matched, {options}), cohort)"
        ));
        assert!((0.75..1.3).contains(&(risk / rate)), "{options}: {risk} for {rate}");
    }
    let out_of_fold = db.number(
        "SELECT sum(probability * sample_weight) / sum(sample_weight) FROM cross_validate(events, matched, 'counts')",
    );
    assert!((0.75..1.3).contains(&(out_of_fold / rate)), "{out_of_fold} for {rate}");
}

#[test]
fn a_weight_of_two_is_a_repeated_patient() {
    let db = Db::new();
    db.run(
        "CREATE TABLE weighted AS SELECT value AS patient_id, value * 7 % 11 < 3 + value % 5 AS label, 1 + value % 2 AS sample_weight FROM range(60);
         CREATE TABLE repeated AS SELECT patient_id + 100 * value AS patient_id, label FROM weighted, range(2) WHERE value < sample_weight;
         CREATE TABLE features AS SELECT patient_id, 'x' AS feature, patient_id % 5 AS weight FROM repeated",
    );
    // Weights are scaled to a mean of 1, so c makes up for their mean of 1.5.
    let weights = |labels: &str, c: f64| {
        db.text(&format!(
            "SELECT feature, round(weight, 3) FROM classifier_weights(classifier_fit(features, {labels}, loss => 'logistic', c => {c}, standardize => false))"
        ))
    };
    assert_eq!(weights("weighted", 0.15), weights("repeated", 0.1));
    assert_ne!(weights("weighted", 0.15), weights("(SELECT patient_id, label FROM weighted)", 0.15));
    for bad in ["0", "-1", "NULL", "'NaN'::DOUBLE"] {
        let labels = format!(
            "(SELECT patient_id, label, CASE patient_id WHEN 5 THEN {bad} ELSE 1 END AS sample_weight FROM weighted)"
        );
        db.fails(&format!("SELECT * FROM classifier_fit(features, {labels})"), "patient 5 has the sample_weight");
    }
}
