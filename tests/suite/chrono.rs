use crate::harness::{Db, command, repository};

fn with_visits(patients: usize) -> Db {
    let db = Db::new();
    db.run(&format!("CREATE TABLE obs AS SELECT * FROM simulate_visits({patients}, 5)"));
    db
}

/// Three patients on numeric time. With one simple group, every figure is a plain ratio.
fn tiny() -> Db {
    let db = Db::new();
    let rows =
        "(1, 0, 'a'), (1, 0, 'a'), (1, 10, 'a'), (1, 10, 'b'), (1, 40, 'a'), (2, 0, 'a'), (2, 5, NULL), (2, 25, 'b'),
                (3, 0, 'b'), (3, 7, 'b'), (3, 9, 'c')";
    db.table("obs", "patient_id, time, code", rows).run("CREATE TABLE m AS SELECT * FROM chrono_fit(obs, 1, 'simple')");
    db
}

#[test]
fn trends_transitions_and_the_product_rule_by_hand() {
    let db = tiny();
    let trends = db.text("SELECT code, round(9 * probability, 9), mean_gap, share FROM chrono_trends(m)");
    assert_eq!(trends, "a 4.0 20.0 1.0 | b 4.0 7.0 1.0 | c 1.0 NULL 1.0");
    let transitions = db.text("SELECT source, target, round(3 * probability, 9) FROM chrono_transitions(m)");
    assert_eq!(transitions, "a a 2.0 | a b 1.0 | b a 1.0 | b b 1.0 | b c 1.0");

    // After a visit with a and b: 4/9 × 2/3 × 1/3 for a, against 5/9 × 1/3 × 2/3.
    let tested = db.text("SELECT code, round(probability, 6), predicted, observed, previous FROM chrono_backtest(obs, m, 'product') WHERE patient_id = 1");
    assert_eq!(tested, "a 0.444444 false true true | b 0.166667 false false true | c 0.0 false false false");

    let visits =
        2.0 * (4.0 * (4f64 / 9.0).ln() + 5.0 * (5f64 / 9.0).ln()) + (1f64 / 9.0).ln() + 8.0 * (8f64 / 9.0).ln();
    let gaps = 6.0 * (6f64 / 74.0).ln() - 6.0;
    assert!((db.number("SELECT value FROM model_info(m) WHERE key = 'log_likelihood'") - visits - gaps).abs() < 1e-9);
}

#[test]
fn priors_enter_as_posterior_means() {
    let db = tiny();
    let sql =
        "SELECT round(probability, 9) FROM chrono_trends(chrono_fit(obs, 1, alpha => 1, beta => 10)) WHERE code = 'a'";
    assert_eq!(db.text(sql), "0.25");
    db.is_refused("SELECT * FROM chrono_fit(obs, 1, 'simple', eta => 2)", "`eta` belongs to variant => 'bayesian'");
}

#[test]
fn a_visit_is_a_day_on_the_wall_clock_unless_it_is_given_a_width() {
    let db = Db::new();
    let times = ["2021-03-01T00:30:00", "2021-03-01T23:30:00", "2021-03-02T00:10:00", "2021-03-02T00:20:00"];
    let rows = times.map(|time| format!("(1, arrow_cast('{time}', 'Timestamp(ms, \"Asia/Tokyo\")'), 'a')"));
    db.table("obs", "patient_id, time, code", &rows.join(", "));
    for (width, visits) in [("NULL", "2"), ("INTERVAL '1 hour'", "3"), ("0", "4"), ("3650", "1")] {
        assert_eq!(
            db.text(&format!(
                "SELECT value FROM model_info(chrono_fit(obs, 1, visit => {width})) WHERE key = 'visits'"
            )),
            visits
        );
    }
    let numeric = "(SELECT 1 AS patient_id, 5 AS time, 'a' AS code)";
    db.fails(&format!("SELECT * FROM chrono_assign({numeric}, chrono_fit(obs, 1))"), "fitted on calendar time");
}

#[test]
fn cluster_is_fit_then_assign_and_finds_the_planted_groups() {
    let db = with_visits(400);
    assert_eq!(
        db.text("SELECT * FROM chrono_cluster(obs, 4)"),
        db.text("SELECT * FROM chrono_assign(obs, chrono_fit(obs, 4))")
    );
    let agreeing = "SELECT sum(most) FROM (SELECT max(n) AS most FROM (
        SELECT cluster_id, count(DISTINCT patient_id) AS n FROM chrono_cluster(obs, 4) JOIN obs USING (patient_id) GROUP BY 1, planted_group
    ) GROUP BY cluster_id)";
    assert!(db.number(agreeing) > 340.0);
    db.run("SELECT * FROM chrono_cluster(obs, [1, 4], max_codes => 20)");
    let notices = db.notices();
    assert!(notices.contains("chose k = 4") && notices.contains("kept the 20 commonest of 27 codes"), "{notices}");
}

#[test]
fn the_elapsed_time_matters() {
    let db = with_visits(600);
    db.run("CREATE TABLE m AS SELECT * FROM chrono_fit(obs, 4)");
    db.run("CREATE VIEW latest AS SELECT * FROM obs QUALIFY time = max(time) OVER (PARTITION BY patient_id)");
    let repeats = |elapsed| {
        db.number(&format!(
            "SELECT avg(probability) FROM chrono_predict(obs, m, {elapsed}) JOIN latest USING (patient_id, code)"
        ))
    };
    assert!(repeats("INTERVAL '1 week'") > repeats("730") + 0.05);

    db.run("CREATE TABLE p AS SELECT * FROM chrono_predict(obs, m, 90)");
    let chosen = db.text("SELECT * FROM chrono_predict(obs, m, 90, codes => ['rx:statin', 'dx:obesity'])");
    assert_eq!(chosen, db.text("SELECT * FROM p WHERE code IN ('rx:statin', 'dx:obesity')"));
    let top =
        db.text("SELECT * FROM p QUALIFY row_number() OVER (PARTITION BY patient_id ORDER BY probability DESC) <= 3");
    assert_eq!(db.text("SELECT * FROM chrono_predict(obs, m, 90, top => 3)"), top);
    db.fails("SELECT * FROM chrono_predict(obs, m, 90, codes => 'statin')", "`codes` has 'statin'");
}

#[test]
fn a_last_visits_codes_never_change_what_is_predicted_for_it() {
    let db = with_visits(60);
    db.run("CREATE TABLE m AS SELECT * FROM chrono_fit(obs, 3)");
    db.run("CREATE VIEW marked AS SELECT *, time = max(time) OVER (PARTITION BY patient_id) AS is_last FROM obs");
    let changed = |whose: &str| {
        format!(
            "(SELECT patient_id, time, CASE WHEN is_last AND {whose} THEN 'rx:niacin' ELSE code END AS code FROM marked)"
        )
    };
    for rule in ["'calibrated'", "'product'"] {
        let predicted = |call: String, whose: &str| {
            db.text(&format!("SELECT patient_id, code, probability, predicted FROM {call} WHERE {whose}"))
        };
        let backtest = |obs: &str| predicted(format!("chrono_backtest({obs}, m, {rule})"), "true");
        assert!(backtest(&changed("true")) == backtest("obs"));
        let out_of_fold = |obs: &str| {
            predicted(format!("chrono_cross_validate({obs}, 2, 3, max_codes => 22, rule => {rule})"), "patient_id = 7")
        };
        assert_eq!(out_of_fold(&changed("patient_id = 7")), out_of_fold("obs"));
    }
}

#[test]
fn a_backtest_is_a_prediction_from_the_earlier_visits_and_a_fold_is_a_fit_on_the_others() {
    let db = with_visits(60);
    db.run("CREATE TABLE cv AS SELECT * FROM chrono_cross_validate(obs, 2, 3)");
    db.run("CREATE TABLE m AS SELECT * FROM chrono_fit((SELECT * FROM obs WHERE patient_id IN (SELECT patient_id FROM cv WHERE fold <> 1)), 2)");
    let held_out = "(SELECT * FROM obs WHERE patient_id IN (SELECT patient_id FROM cv WHERE fold = 1))";
    assert_eq!(
        db.text("SELECT * EXCLUDE (k, fold, rule) FROM cv WHERE fold = 1"),
        db.text(&format!("SELECT * FROM chrono_backtest({held_out}, m)"))
    );

    let days = db
        .rows("SELECT DISTINCT (time - DATE '1970-01-01') AS day FROM obs WHERE patient_id = 7 ORDER BY day DESC")
        .concat();
    let elapsed = format!("{} - {}", days[0], days[1]);
    let earlier = format!("(SELECT * FROM obs WHERE patient_id = 7 AND (time - DATE '1970-01-01') < {})", days[0]);
    let tested = db.text("SELECT * EXCLUDE (observed, previous) FROM chrono_backtest(obs, m) WHERE patient_id = 7");
    assert_eq!(db.text(&format!("SELECT * FROM chrono_predict({earlier}, m, {elapsed})")), tested);
    db.run("SELECT * FROM chrono_backtest((SELECT * FROM obs UNION ALL SELECT 0, DATE '2020-01-01', NULL, 1), m)")
        .told("1 sample with only one visit");
}

#[test]
fn a_monthly_attenders_annual_test_is_due_in_a_year() {
    let db = Db::new();
    db.run(
        "CREATE TABLE obs AS SELECT p.value AS patient_id, DATE '2020-01-01' + CAST(30 * m.value AS INT) AS time, code
            FROM range(20) p, range(40) m, (VALUES ('visit'), ('annual'), ('once')) c(code)
            WHERE code = 'visit' OR (code = 'annual' AND m.value % 12 = 0) OR m.value = 0",
    );
    db.run("CREATE TABLE m AS SELECT * FROM chrono_fit(obs, 1); CREATE TABLE p AS SELECT 3 AS patient_id");
    for as_of in ["DATE '2021-01-30'", "'2021-01-30'", "TIMESTAMP '2021-01-30 00:00:00'"] {
        let due = db.text(&format!("SELECT * FROM chrono_due(obs, m, {as_of}, p)"));
        assert_eq!(
            due,
            "3 annual 2020-12-26 360.0 -325.0 | 3 once 2020-01-01 NULL NULL | 3 visit 2021-01-25 30.0 -25.0"
        );
    }
    assert_eq!(db.text("SELECT * FROM chrono_due(obs, m, '2019-12-31')"), "");
    db.is_refused("SELECT * FROM chrono_due(obs, m, '30/01/2021')", "write a date as 'YYYY-MM-DD'");
    db.is_refused("SELECT * FROM chrono_due(obs, m, 20210130)", "`as_of` is Int64");
    assert_eq!(
        tiny().text("SELECT * FROM chrono_due(obs, m, 39.5) WHERE patient_id = 1"),
        "1 a 10 20.0 9.5 | 1 b 10 7.0 22.5"
    );
}

#[test]
fn the_study_beats_copying_the_previous_visit_and_the_recipes_run() {
    let run = |arguments: &[&str]| {
        let outcome = command(repository(), &[&["--format", "csv", "run"], arguments].concat());
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        outcome.stdout
    };
    let study = run(&["sql/next_visit.sql"]);
    let f1_and_brier = |start: &str| {
        let cells: Vec<_> = study.lines().find(|line| line.starts_with(start)).unwrap().split(',').collect();
        [8, 9].map(|at| cells[at].parse::<f64>().unwrap())
    };
    let ([f1, brier], [copy_f1, copy_brier]) = (f1_and_brier("calibrated,4,"), f1_and_brier("copy,"));
    assert!(f1 >= copy_f1 + 0.02 && brier < copy_brier, "{study}");
    assert_eq!(study.lines().count(), 4 + 13 + 3 * 27 + 4 * 27 + 4 * 8 * 8 - 1);
    assert!((4..=6).contains(&run(&["sql/track_patient.sql", "--set", "patient=7"]).lines().count()));
    assert!(run(&["sql/care_targets.sql", "--set", "today=2017-01-01"]).contains("days_overdue"));
}

#[test]
fn a_test_on_a_cycle_is_predicted_when_it_is_due() {
    let db = Db::new();
    db.run("CREATE TABLE obs AS SELECT p.value AS patient_id, 30 * m.value AS time, code FROM range(120) p, range(30) m, (VALUES ('visit'), ('annual')) c(code)
            WHERE code = 'visit' OR (m.value + p.value) % 12 = 0");
    let sql = "SELECT confusion(observed, predicted)['f1'] FROM chrono_cross_validate(obs, 1, 2) WHERE code = 'annual'";
    assert_eq!(db.text(sql), "1.0");
}

#[test]
fn overlapping_samples_of_a_patient_teach_nothing_about_noise() {
    let db = Db::new();
    db.run("CREATE TABLE noise AS SELECT p.value AS patient_id, t.value AS time, CASE WHEN md5(concat_ws(' ', p.value, t.value, c.value)) < '2' THEN c.value END AS code
            FROM range(90) p, range(6) t, range(20) c");
    db.run("CREATE TABLE obs AS SELECT * FROM observation_window(noise, (SELECT patient_id, time AS index_time FROM noise), NULL, 0, true)");
    assert!(db.number("SELECT brier_score(observed, probability) / var_pop(CAST(observed AS INT)) FROM chrono_cross_validate(obs, 8, 2)") < 1.03);
}

#[test]
fn empty_groups_are_dropped_and_timing_can_be_ignored() {
    let db = with_visits(3);
    assert_eq!(
        db.text("SELECT max(cluster_id) <= 3, min(cluster_id) FROM chrono_trends(chrono_fit(obs, 10))"),
        "true 1"
    );
    db.told("of the 10 groups have members");
    let db = with_visits(100);
    let uneven = "(SELECT patient_id, (time - DATE '1970-01-01') * (1 + patient_id % 2 * 100) AS time, code FROM obs)";
    let groups = |obs| db.text(&format!("SELECT * FROM chrono_cluster({obs}, 3, timing => false)"));
    assert_eq!(groups(uneven), groups("obs"));
    db.fails(
        "SELECT * FROM chrono_fit((SELECT * FROM obs UNION ALL SELECT 1, DATE '9999-12-31', NULL, 1), 2)",
        "stand-in dates",
    );
}

#[test]
fn a_sample_is_overdue_as_of_its_index_time_at_the_latest() {
    let db = tiny();
    let cut = "observation_window(obs, (SELECT 1 AS patient_id, 35 AS index_time), NULL)";
    assert_eq!(db.text(&format!("SELECT code, overdue_by FROM chrono_due({cut}, m, 1000)")), "a 5.0 | b 18.0");
    assert!(!with_visits(9).rows("SELECT * FROM chrono_due(obs, chrono_fit(obs, 1), current_date)").is_empty());
}
