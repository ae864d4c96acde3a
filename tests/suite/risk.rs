use std::fs;

use crate::harness::{Db, command, repository, workspace};

const METHODS: [&str; 9] =
    ["counts", "patterns", "motifs", "signature", "similarity", "logistic", "hinge", "guided", "edges"];
const OPTIONS: &str = "k => 4, length => 500, gap => 30, max_length => 2, max_iter => 40, covariates => age";

fn all_methods() -> String {
    format!("['{}']", METHODS.join("', '"))
}

/// Two samples for each patient, in three folds.
fn study(patients: usize) -> Db {
    let db = Db::new();
    db.run(&format!("CREATE TABLE events AS SELECT * FROM simulate_ehr({patients})"));
    db.run(
        "CREATE TABLE cohort AS SELECT * FROM assign_folds((
              SELECT patient_id, index_time, bool_or(code = 'rx:lisinopril' AND time >= index_time) AS label
              FROM events, (VALUES (DATE '2016-07-01'), (DATE '2017-07-01')) t(index_time) GROUP BY 1, 2), 3)",
    );
    db.run("CREATE TABLE age AS SELECT patient_id, index_time, 'age' AS feature, 40 + patient_id % 41 AS weight FROM cohort");
    db
}

#[test]
fn a_folds_scores_know_nothing_of_its_labels_or_of_the_future() {
    let db = study(120);
    let scores = |events, labels| {
        let call = format!("cross_validate({events}, {labels}, {}, lambda => [0.1, 1], {OPTIONS})", all_methods());
        db.text(&format!("SELECT method, patient_id, index_time, score, params FROM {call} WHERE fold = 0"))
    };
    db.run("UPDATE cohort SET fold = NULL WHERE fold > 0");
    let expected = scores("events", "cohort");
    assert!(METHODS.iter().all(|method| expected.contains(method)));
    assert!(scores("events", "(SELECT * REPLACE (label <> (fold IS NOT NULL) AS label) FROM cohort)") == expected);
    let later =
        "(SELECT * FROM events UNION ALL SELECT patient_id, DATE '2017-06-01', CAST(label AS VARCHAR) FROM cohort)";
    assert!(scores(later, "cohort") == expected);
}

#[test]
fn shuffled_labels_give_chance_and_the_base_rate() {
    let db = study(400);
    db.run("CREATE TABLE noise AS SELECT patient_id, index_time, md5(concat(patient_id, index_time)) < '5' AS label FROM cohort");
    let figures = "roc_auc(label, score), brier_score(label, probability) / var_pop(CAST(label AS INT))";
    for row in db.rows(&format!(
        "SELECT method, {figures} FROM cross_validate(events, noise, {}, 3, {OPTIONS}) GROUP BY 1",
        all_methods()
    )) {
        assert!((0.43..0.57).contains(&row[1].parse().unwrap()) && row[2].parse::<f64>().unwrap() < 1.02, "{row:?}");
    }
}

#[test]
fn a_fold_is_a_saved_fit_then_a_prediction_whose_contributions_sum_to_its_score() {
    let db = study(120);
    db.run("CREATE VIEW held_out AS SELECT * FROM cohort WHERE fold = 1");
    for method in METHODS {
        db.run(&format!("COPY (SELECT * FROM risk_fit(events, (SELECT * FROM cohort WHERE fold <> 1), '{method}', {OPTIONS})) TO '{{tmp}}/m.parquet'"));
        let applied = "(events, '{tmp}/m.parquet', held_out, age)";
        db.run(&format!("CREATE OR REPLACE TABLE scored AS SELECT * FROM risk_predict{applied}"));
        let split = "(SELECT * REPLACE (CASE fold WHEN 1 THEN 1 END AS fold) FROM cohort)";
        let columns = "SELECT patient_id, index_time, label, score, probability, predicted";
        assert!(
            db.text(&format!("{columns} FROM cross_validate(events, {split}, '{method}', {OPTIONS})"))
                == db.text(&format!("{columns} FROM scored")),
            "{method}"
        );
        let sums = format!(
            "SELECT patient_id, index_time, sum(contribution) AS total FROM risk_explain{applied} GROUP BY 1, 2"
        );
        assert_eq!(db.text(&format!("SELECT count(*) FROM scored JOIN ({sums}) e USING (patient_id, index_time) WHERE abs(score - total) < 1e-9")), "80");
    }
}

#[test]
fn where_only_order_matters_guided_signatures_find_it_and_counts_do_not() {
    let db = Db::new();
    let digit = |salt: &str| {
        format!(
            "ascii(md5(concat_ws(' ', {salt}, p.value, n.value))) * 131 + ascii(reverse(md5(concat_ws(' ', {salt}, p.value, n.value))))"
        )
    };
    db.run(&format!(
        "CREATE TABLE pairs AS SELECT p.value AS patient_id, p.value % 4 = 0 AS label, n.value AS pair, ({}) % 330 AS day, ({}) % 40 AS noise,
                (md5(concat_ws(' ', p.value, n.value)) < 'd') = (p.value % 4 = 0) AS forward FROM range(1200) p, range(12) n",
        digit("1"),
        digit("2")
    ));
    db.run("CREATE TABLE e AS SELECT patient_id, day + 5 * CAST(forward = side AS INT) AS time, concat(side, pair) AS code FROM pairs, (VALUES (true), (false)) s(side) WHERE pair < 4
            UNION ALL SELECT patient_id, day, concat('n', noise) FROM pairs WHERE pair >= 4");
    let auc = |method| {
        db.number(&format!("SELECT roc_auc(label, score) FROM cross_validate(e, pairs, '{method}', 3, 30, 90)"))
    };
    assert!(auc("guided") >= 0.93 && (0.45..0.55).contains(&auc("counts")));
    let mixes = "signature_embed(temporal_graph(e, 30, 90), 20, 0.1, (SELECT * FROM pairs WHERE patient_id < 800))";
    db.run(&format!("CREATE TABLE mixes AS SELECT * FROM {mixes}"));
    let model = "classifier_fit(mixes, (SELECT * FROM pairs WHERE patient_id < 800))";
    assert!(db.number(&format!("SELECT roc_auc(label, score) FROM classifier_predict(mixes, {model}, (SELECT * FROM pairs WHERE patient_id >= 800))")) >= 0.93);
    let tuned = "SELECT value FROM model_info(risk_fit(e, pairs, 'edges', r => [0.2, 30], delta => 90, tune_samples => 400)) WHERE key = 'r'";
    assert_eq!(db.text(tuned), "30");
}

#[test]
fn a_model_holds_its_window_and_refuses_what_it_cannot_honour() {
    let db = study(120);
    db.run("CREATE VIEW history AS SELECT * FROM observation_window(events, cohort, INTERVAL '1 year', 30)");
    db.run(
        "CREATE TABLE own AS SELECT * FROM risk_fit(events, cohort, 'counts', length => INTERVAL '1 year', gap => 30)",
    );
    db.run("CREATE TABLE given AS SELECT * FROM risk_fit(history, cohort, 'counts')");
    assert_eq!(
        db.text("SELECT * FROM risk_predict(events, own, cohort)"),
        db.text("SELECT * FROM risk_predict(history, given, cohort)")
    );
    db.fails("SELECT * FROM risk_predict(events, own)", "give `patients` with that column");
    db.fails("SELECT * FROM risk_predict(events, given, cohort)", "cut these in the same way");
    db.fails(
        "SELECT * FROM risk_predict(events, risk_fit(events, cohort, 'counts', covariates => age), cohort)",
        "fitted with covariates",
    );
    let stranger = "SELECT n_features, coverage FROM risk_predict(events, own, (SELECT 0 AS patient_id, DATE '2017-01-01' AS index_time))";
    assert_eq!(db.text(stranger), "0 NULL");
    let split = "(SELECT * REPLACE (date_part('year', index_time) AS fold) FROM cohort)";
    db.fails(&format!("SELECT * FROM cross_validate(events, {split}, 'counts')"), "patient 1 is in two folds");
    db.fails("SELECT * FROM risk_fit(events, cohort, 'guided', gap => 5000)", "no training sample has an event");
    assert!(!db.rows("SELECT * FROM signature_edges(risk_fit(events, cohort, 'guided', k => 3))").is_empty());
}

#[test]
fn the_nightly_job_scores_in_a_new_process_and_the_studies_and_recipes_run() {
    let folder = workspace();
    let run = |name: &str, settings: &[&str]| {
        let script = repository().join("sql").join(name);
        let outcome =
            command(folder.path(), &[&["--format", "csv", "run", script.to_str().unwrap()], settings].concat());
        assert_eq!(outcome.code, Some(0), "{name}: {}", outcome.stderr);
        outcome.stdout
    };
    // The recipes take any events, and a tenth of them is enough to show that they run.
    let shrink = "COPY (SELECT * FROM 'datasets/events.parquet' WHERE patient_id <= 2000) TO 'datasets/events.parquet'";
    assert_eq!(command(folder.path(), &["-c", shrink]).code, Some(0));
    run("train.sql", &[]);
    let night = ["--set", "events=datasets/events.parquet", "--set", "today=2018-06-01"];
    let scores = || fs::read(folder.path().join("out/scores_2018-06-01.parquet")).unwrap();
    let (printed, first) = (run("nightly.sql", &night), scores());
    assert!(run("nightly.sql", &night) == printed && scores() == first);
    assert!(run("a_then_b.sql", &["--set", "a=dx:dyspnoea", "--set", "b=dx:oedema"]).lines().count() > 1);
    assert_eq!(run("similar_patients.sql", &["--set", "patient=7"]).lines().count(), 11);
    assert!(run("second_hospital.sql", &[]).contains("auc"));
    for study in ["paper_heart_failure.sql", "paper_hospitalisation.sql"] {
        assert_eq!(run(study, &[]).matches('±').count(), 27);
    }
}

#[test]
fn a_missing_covariate_is_its_mean_and_a_population_with_no_events_is_refused() {
    let db = study(120);
    db.run("UPDATE age SET weight = 60; INSERT INTO age SELECT patient_id, index_time, 'kg', 70 + 20 * CAST(label AS INT) + patient_id % 30 FROM cohort");
    db.run("CREATE TABLE m AS SELECT * FROM risk_fit(events, cohort, 'counts', covariates => age)");
    let score = |covariates: &str| {
        db.number(&format!(
            "SELECT max(score) FROM risk_predict(events, m, cohort, ({covariates})) WHERE patient_id = 5"
        ))
    };
    let mean = db.number("SELECT avg(weight) FROM age WHERE feature = 'kg'");
    let filled = score(&format!(
        "SELECT * REPLACE (CASE WHEN patient_id = 5 AND feature = 'kg' THEN {mean} ELSE weight END AS weight) FROM age"
    ));
    assert!((score("SELECT * FROM age WHERE patient_id <> 5 OR feature <> 'kg'") - filled).abs() < 1e-9);
    db.told("such as 'kg', and are scored as missing it: 2 of 2");
    let strangers = "(SELECT patient_id + 1000 AS patient_id, time, code FROM events)";
    db.fails(
        &format!("SELECT * FROM risk_predict({strangers}, m, cohort, age)"),
        "none of the 240 samples has a row of `events`",
    );
    db.fails(
        "SELECT * FROM risk_predict((SELECT * FROM events WHERE false), m, cohort, age)",
        "none of the 240 samples has a row of `events`",
    );
    db.run("CREATE TABLE by_age AS SELECT * FROM classifier_fit(age, cohort)");
    db.fails(
        "SELECT * FROM classifier_predict((SELECT * FROM age WHERE false), by_age, cohort)",
        "none of the 240 samples has a row of `features`",
    );
}

#[test]
fn options_and_later_index_times_do_not_bend_a_models_meaning() {
    let db = study(120);
    db.run("CREATE TABLE plain AS SELECT patient_id, bool_or(label) AS label FROM cohort GROUP BY 1");
    db.run("CREATE TABLE m AS SELECT * FROM risk_fit(events, plain, 'guided', k => 3)");
    let scores = |patients| db.text(&format!("SELECT patient_id, score FROM risk_predict(events, m, {patients})"));
    assert_eq!(scores("(SELECT *, DATE '2025-01-01' AS index_time FROM plain)"), scores("plain"));

    db.run("CREATE TABLE noise AS SELECT patient_id, DATE '2018-01-01' AS index_time, patient_id % 3 = 0 AS label FROM plain");
    db.run("INSERT INTO events SELECT patient_id, index_time, 'outcome' FROM noise WHERE label");
    let cut = "observation_window(events, noise, NULL, 0, true)";
    for call in [
        "events, noise, 'patterns', 3",
        "events, noise, 'guided', 3, c => 1",
        &format!("{cut}, noise, 'counts', 3, inclusive => false"),
    ] {
        let brier = db.number(&format!("SELECT brier_score(label, probability) FROM cross_validate({call})"));
        assert!((0.2..0.24).contains(&brier), "{call}: {brier}");
    }
}
