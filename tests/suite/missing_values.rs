//! A covariate or feature with no row: a missing measurement, or a count of zero.

use crate::harness::Db;

/// Risk rises with age, with smoking and with admissions. Every patient has one and the same event.
fn study() -> Db {
    let db = Db::new();
    let uniform = |salt: &str| {
        format!(
            "(strpos('0123456789abcdef', substr(md5('{salt}' || value), 1, 1)) * 16 + strpos('0123456789abcdef', substr(md5('{salt}' || value), 2, 1)) - 16.5) / 256"
        )
    };
    db.run(&format!(
        "CREATE TABLE people AS SELECT *, draw < 1 / (1 + exp(1.5 - (age - 65) / 15 - 1.5 * smokes - 0.6 * admissions)) AS label
         FROM (SELECT value AS patient_id, round(40 + 50 * {}) AS age, CAST({} < 0.6 AS INT) AS smokes,
                      floor(-1.2 * ln({})) AS admissions, {} AS draw FROM range(3000));
         CREATE TABLE events AS SELECT patient_id, DATE '2020-01-01' AS time, 'seen' AS code FROM people;
         CREATE TABLE full_rows AS SELECT patient_id, 'age' AS feature, age AS weight FROM people
           UNION ALL SELECT patient_id, 'smokes', smokes FROM people UNION ALL SELECT patient_id, 'admissions', admissions FROM people",
        uniform("age"), uniform("smokes"), uniform("admissions"), uniform("draw")
    ));
    db
}

/// The probabilities of a risk model and of a classifier, each fitted on one filter of the rows and applied to another.
fn predictions(training: &str, scoring: &str) -> [String; 2] {
    let [training, scoring] = [training, scoring].map(|filter| format!("(SELECT * FROM full_rows WHERE {filter})"));
    [
        format!(
            "risk_predict(events, risk_fit(events, people, 'counts', loss => 'logistic', c => 1, covariates => {training}), people, {scoring})"
        ),
        format!(
            "classifier_predict({scoring}, classifier_fit({training}, people, loss => 'logistic', c => 1), people)"
        ),
    ]
}

fn largest_difference(db: &Db, first: &str, second: &str) -> f64 {
    db.number(&format!(
        "SELECT max(abs(a.probability - b.probability)) FROM {first} a JOIN {second} b USING (patient_id)"
    ))
}

#[test]
fn one_missing_age_in_training_does_not_make_a_missing_age_zero() {
    let db = study();
    let lacks_age = "NOT (feature = 'age' AND patient_id % 10 = 3)";
    let complete = predictions("true", lacks_age);
    for (with_gap, complete) in predictions("NOT (feature = 'age' AND patient_id = 0)", lacks_age).iter().zip(&complete)
    {
        assert!(largest_difference(&db, with_gap, complete) < 0.01);
        let [risk, rate] = ["probability", "CAST(label AS INT)"]
            .map(|value| db.number(&format!("SELECT avg({value}) FROM {with_gap} WHERE patient_id % 10 = 3")));
        assert!((risk - rate).abs() < 0.06, "{risk} for {rate}");
    }
}

#[test]
fn samples_that_lack_a_measurement_are_scored_as_such_samples_were_in_training() {
    let db = study();
    db.run("UPDATE people SET label = draw < 0.9 WHERE patient_id % 10 = 3");
    let lacks_age = "NOT (feature = 'age' AND patient_id % 10 = 3)";
    for scored in predictions(lacks_age, lacks_age) {
        let risk = db.number(&format!("SELECT avg(probability) FROM {scored} WHERE patient_id % 10 = 3"));
        assert!((0.86..0.94).contains(&risk), "{risk}");
    }
    let model = format!("classifier_fit((SELECT * FROM full_rows WHERE {lacks_age}), people)");
    assert!(
        db.number(&format!("SELECT weight FROM classifier_weights({model}) WHERE feature = 'age (missing)'")) > 1.0
    );
}

#[test]
fn indicators_and_counts_are_the_same_with_or_without_their_zeros() {
    let db = study();
    for (sparse, dense) in predictions("weight <> 0", "weight <> 0").iter().zip(predictions("true", "true")) {
        assert!(largest_difference(&db, sparse, &dense) < 1e-6);
    }
}

#[test]
fn a_filter_on_a_patient_with_no_covariates_gives_the_unfiltered_row() {
    let db = study();
    let [scored, _] = predictions("true", "patient_id <> 6");
    db.run(&format!("CREATE TABLE everyone AS SELECT * FROM {scored}"));
    let sixth = |from: &str| db.text(&format!("SELECT * FROM {from} WHERE patient_id = 6"));
    assert_eq!(sixth(&scored), sixth("everyone"));
}

#[test]
fn an_age_that_a_join_repeated_is_refused_and_not_doubled() {
    let repeated =
        "(SELECT * FROM full_rows UNION ALL SELECT * FROM full_rows WHERE patient_id = 4 AND feature = 'age')";
    study().fails(
        &format!("SELECT * FROM risk_fit(events, people, 'counts', covariates => {repeated})"),
        "has the covariate 'age' twice",
    );
}
