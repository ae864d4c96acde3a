use crate::harness::Db;

fn reference() -> Db {
    let db = Db::new();
    db.run("CREATE TABLE f AS SELECT * FROM 'tests/reference/features.csv'; CREATE TABLE l AS SELECT * FROM 'tests/reference/labels.csv'");
    db
}

/// Patients with an outcome of 5% that follows a known logistic model of `x` and `rare`.
fn rare_outcome() -> Db {
    let db = Db::new();
    let uniform = |salt| format!("((value * {salt} + value * value * value * 7919) % 10007 / 10007.0)");
    db.run(&format!(
        "CREATE TABLE p AS SELECT *, u < risk AS label FROM (
           SELECT *, 1 / (1 + exp(4.6 - 2.5 * x - 1.5 * rare)) AS risk FROM (
             SELECT value AS patient_id, {} AS x, CAST(value % 11 = 0 AS INT) AS rare, {} AS u FROM range(8000)))",
        uniform(1237),
        uniform(6661)
    ));
    db.run("CREATE TABLE f AS SELECT patient_id, 'x' AS feature, x AS weight FROM p UNION ALL SELECT patient_id, 'rare', 1 FROM p WHERE rare = 1");
    db
}

#[test]
fn weights_equal_those_of_scikit_learn_and_of_a_linear_programme() {
    let db = reference();
    db.run("CREATE TABLE expected AS SELECT * FROM 'tests/reference/weights.csv'");
    for setting in db.rows("SELECT DISTINCT loss, c, l1_ratio FROM expected") {
        let [loss, c, l1_ratio] = &setting[..] else { unreachable!() };
        db.run(&format!("CREATE OR REPLACE TABLE m AS SELECT * FROM classifier_fit(f, l, '{loss}', {c}, {l1_ratio}, standardize => false)"));
        assert_eq!(db.text("SELECT value FROM model_info(m) WHERE key = 'converged'"), "true", "{setting:?}");
        let slope = db.number("SELECT value FROM model_info(m) WHERE key = 'calibration_slope'");
        let worst = db.number(&format!(
            "SELECT max(abs(ours.weight / {slope} - e.weight)) FROM classifier_weights(m) ours JOIN expected e USING (feature)
             WHERE loss = '{loss}' AND c = {c} AND l1_ratio = {l1_ratio}"
        ));
        assert!(worst < if loss == "hinge" { 0.01 } else { 1e-4 }, "{setting:?} is off by {worst}");
    }
}

#[test]
fn a_rare_outcome_is_ranked_and_calibrated_by_either_loss() {
    let db = rare_outcome();
    let best = db.number("SELECT roc_auc(label, risk) FROM p WHERE patient_id >= 6000");
    for options in ["'hinge'", "'logistic'", "'hinge', l1_ratio => 1", "'logistic', l1_ratio => 1", "'hinge', c => 1"] {
        let model = format!("classifier_fit(f, (SELECT * FROM p WHERE patient_id < 6000), {options})");
        db.run(&format!("CREATE OR REPLACE TABLE s AS SELECT * FROM classifier_predict(f, {model}, (SELECT * FROM p WHERE patient_id >= 6000))"));
        assert!(db.number("SELECT roc_auc(label, score) FROM s") > best - 0.01, "{options}");
        assert!(db.number("SELECT avg(abs(probability - risk)) FROM s") < 0.012, "{options}");
        assert_eq!(db.notices(), "");
    }
}

#[test]
fn a_score_is_the_weights_applied_to_the_features_in_their_own_units() {
    let db = reference();
    db.run("CREATE TABLE scaled AS SELECT patient_id, feature, CASE feature WHEN 'x0' THEN 1950 + 1000 * weight ELSE weight / 1e6 END AS weight FROM f");
    db.run("CREATE TABLE m AS SELECT * FROM classifier_fit(scaled, l, 'logistic'); CREATE TABLE s AS SELECT * FROM classifier_predict(scaled, m)");
    let by_hand = "SELECT patient_id, count(*) AS n, sum(x.weight * w.weight) + (SELECT weight FROM classifier_weights(m) WHERE feature = '(intercept)') AS total
                   FROM scaled x JOIN classifier_weights(m) w USING (feature) GROUP BY 1";
    let agree = "abs(score - total) < 1e-9 AND abs(probability - 1 / (1 + exp(-score))) < 1e-12 AND predicted = (probability > 0.5) AND n = n_features";
    assert_eq!(db.text(&format!("SELECT count(*) FROM s JOIN ({by_hand}) USING (patient_id) WHERE {agree}")), "120");
    let unscaled = "classifier_predict(f, classifier_fit(f, l, 'logistic'))";
    assert!(
        db.number(&format!("SELECT max(abs(s.score - u.score)) FROM s JOIN {unscaled} u USING (patient_id)")) < 1e-3
    );
}

#[test]
fn the_population_is_the_labels_and_nothing_else_shapes_the_model() {
    let db = reference();
    let model = db.text("SELECT * FROM classifier_fit(f, l)");
    db.run("INSERT INTO f VALUES (900, 'x0', 1e6), (901, 'other', 1); INSERT INTO l VALUES (901, NULL)");
    assert_eq!(db.text("SELECT * FROM classifier_fit(f, (SELECT * FROM l UNION ALL SELECT * FROM l))"), model);
    db.told("left out 1 sample with a null label");
    for spelling in ["label = 1", "2 * label - 1", "CAST(label AS DOUBLE)"] {
        assert_eq!(db.text(&format!("SELECT * FROM classifier_fit(f, (SELECT CAST(patient_id AS INT) patient_id, {spelling} AS label FROM l))")), model);
    }

    db.run(
        "INSERT INTO l SELECT value, 1 FROM range(1000, 1040); CREATE TABLE m AS SELECT * FROM classifier_fit(f, l)",
    );
    assert_eq!(db.text("SELECT value FROM model_info(m) WHERE key = 'samples'"), "160");
    db.table("p", "patient_id, ward, score", "(5000, 'b', 1), (5000, 'b', 1), (5001, 'c', 1), (5001, 'a', 1)");
    let intercept = db.text("SELECT weight FROM classifier_weights(m) WHERE feature = '(intercept)'");
    let scored = db.text("SELECT patient_id, ward, n_features, score FROM classifier_predict(f, m, p)");
    assert_eq!(scored, format!("5000 b 0 {intercept} | 5001 a 0 {intercept}"));
    db.told("which all get one score: 2 of 2");
}

#[test]
fn samples_join_on_index_time_whatever_its_type() {
    let db = Db::new();
    db.table(
        "f",
        "patient_id, index_time, feature, weight",
        "(1, DATE '2020-01-01', 'x', 1), (1, DATE '2021-01-01', 'x', 5)",
    );
    db.table(
        "l",
        "patient_id, index_time, label",
        "(1, TIMESTAMP '2020-01-01', false), (1, TIMESTAMP '2021-01-01', true)",
    );
    let sql = "SELECT index_time, predicted FROM classifier_predict(f, classifier_fit(f, l), l)";
    assert_eq!(db.text(sql), "2020-01-01T00:00:00 false | 2021-01-01T00:00:00 true");
    db.told("too few to tune or calibrate");
}

#[test]
fn bad_labels_and_features_are_errors() {
    let db = reference();
    for (labels, expected) in [
        (
            "SELECT * FROM l UNION ALL SELECT 3, 1 - label FROM l WHERE patient_id = 3",
            "patient 3 is labelled both true and false",
        ),
        ("SELECT patient_id, false AS label FROM l", "every label is false"),
        ("SELECT patient_id, label + 1 AS label FROM l", "label has the value 2"),
        ("SELECT patient_id, patient_id % 3 - 1 AS label FROM l", "both 0 and -1"),
        ("SELECT patient_id + 500 AS patient_id, label FROM l", "no labelled sample is in `features`"),
        ("SELECT patient_id, NULL AS label FROM l", "`labels` is empty, or has only nulls"),
    ] {
        db.fails(&format!("SELECT * FROM classifier_fit(f, ({labels}))"), expected);
    }
    db.fails(
        "SELECT * FROM classifier_fit((SELECT * FROM f UNION ALL SELECT 7, 'bmi', 'NaN'::DOUBLE), l)",
        "feature 'bmi' of patient 7 is NaN",
    );
}

#[test]
fn features_that_went_missing_are_noticed() {
    let db = reference();
    db.fails(
        "SELECT * FROM classifier_predict((SELECT * FROM f WHERE feature <> 'x0'), classifier_fit(f, l))",
        "had the feature 'x0'",
    );
    db.run("SELECT * FROM classifier_fit((SELECT * FROM f WHERE patient_id < 20), l)")
        .told("with no features: 100 of 120");
}
