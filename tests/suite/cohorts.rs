use crate::harness::Db;

#[test]
fn a_window_equals_its_definition_as_a_join() {
    let db = Db::new();
    let events = "SELECT value % 5 AS patient_id, value * 7 % 120 AS n, nullif(value % 3, 0) AS code, value AS extra FROM range(600)";
    let cohort =
        "SELECT CAST(value % 6 AS INT) AS patient_id, 20 + value * 13 % 100 AS n FROM range(15), (VALUES (1), (2))";
    let date = "DATE '2020-01-01' + CAST(n AS INT)";
    let stamp = "arrow_cast((18262 * 2 + n) * 43200, 'Timestamp(s)')";
    let days = |n: &str| format!("INTERVAL '{n} days'");
    for (time, index_time, length, gap, in_sql) in [
        ("n", "n", "30", "0", None),
        ("n", "n", "10.5", "2.5", None),
        ("n / 10.0", "n / 10.0", "0.3", "0.1", None),
        ("n", "n / 2.0", "7", "1", None),
        (date, date, "30", "7", Some((days("30"), days("7")))),
        (stamp, date, "3", "0.5", Some((days("3"), "INTERVAL '12 hours'".into()))),
        (date, stamp, "INTERVAL '10 days'", "INTERVAL '1 day'", None),
        (date, date, "INTERVAL '1 month'", "INTERVAL '1 month'", None),
    ] {
        db.run(&format!("CREATE OR REPLACE TABLE e AS SELECT patient_id, {time} AS time, code, extra FROM ({events})"));
        db.run(&format!("CREATE OR REPLACE TABLE c AS SELECT patient_id, {index_time} AS index_time FROM ({cohort})"));
        let (sql_length, sql_gap) = in_sql.unwrap_or((length.into(), gap.into()));
        let point = if time == stamp { "CAST(index_time AS TIMESTAMP)" } else { "index_time" };
        // Midnight may be any hour of its day, so that day must be over by the end of the window.
        let end = format!("{point} - {sql_gap}");
        let day_is_over = format!("(time <> CAST(time AS DATE) OR CAST(time AS DATE) + 1 <= {end})");
        let is_before =
            format!("time < {end} AND {}", if [date, stamp].contains(&time) { &day_is_over } else { "true" });
        for (inclusive, before) in [(false, is_before), (true, format!("time <= {end}"))] {
            let expected = db.text(&format!(
                "SELECT e.patient_id, index_time, time, code, extra FROM e JOIN (SELECT DISTINCT * FROM c) c USING (patient_id)
                 WHERE time >= {end} - {sql_length} AND {before}"
            ));
            let found = db.text(&format!("SELECT * FROM observation_window(e, c, {length}, {gap}, {inclusive})"));
            assert!(!found.is_empty() && found == expected, "{time}, {index_time}, {length}, {gap}, {inclusive}");
        }
    }
}

#[test]
fn a_window_can_be_unbounded_and_can_be_cut_again() {
    let db = Db::new();
    db.table("e", "patient_id, time, code", "(1, -1000000, 'a'), (1, 4, 'b'), (1, 9, 'c'), (1, NULL, 'd')");
    db.table("c", "patient_id, index_time", "(1, 5), (1, 10), (2, NULL)");
    assert_eq!(
        db.text("SELECT index_time, code FROM observation_window(e, c, NULL)"),
        "10 a | 10 b | 10 c | 5 a | 5 b"
    );
    let notices = db.notices();
    assert!(
        notices.contains("1 row of `cohort` with a null patient_id or index_time")
            && notices.contains("1 row of `events`")
    );
    assert_eq!(
        db.text("SELECT index_time, code FROM observation_window(observation_window(e, c, NULL), c, 6)"),
        "10 b | 10 c | 5 b"
    );
}

#[test]
fn counts_equal_a_group_by() {
    let db = Db::new();
    let expected = db.text("SELECT patient_id, code, CAST(count(*) AS DOUBLE) FROM simulate_ehr(300) GROUP BY 1, 2");
    assert_eq!(db.text("SELECT * FROM event_counts(simulate_ehr(300))"), expected);
}

#[test]
fn folds_are_stratified_by_patient_and_fixed_by_the_seed() {
    let db = Db::new();
    let label = "CASE WHEN value < 23 THEN true WHEN value < 200 THEN false END";
    db.run(&format!("CREATE TABLE c AS SELECT value AS patient_id, visit AS index_time, {label} AS label, 9 AS fold FROM range(203), (VALUES (1), (2)) v(visit)"));
    db.run("CREATE TABLE f AS SELECT * FROM assign_folds(c, 5)");
    assert_eq!(
        db.text("SELECT count(*), count(DISTINCT (patient_id, fold)), min(fold), max(fold) FROM f"),
        "406 203 0 4"
    );
    let sizes = "SELECT label, count(DISTINCT patient_id) n FROM f WHERE label IS NOT NULL GROUP BY label, fold";
    assert_eq!(db.text(&format!("SELECT label, min(n), max(n) FROM ({sizes}) GROUP BY 1")), "false 35 36 | true 4 5");

    let folds = db.text("SELECT * FROM f");
    assert_eq!(
        db.text("SELECT * FROM assign_folds((SELECT * FROM c ORDER BY md5(patient_id || '') LIMIT 999), 5)"),
        folds
    );
    assert_ne!(db.text("SELECT * FROM assign_folds(c, 5, seed => 1)"), folds);
    assert_eq!(db.text("SELECT patient_id, fold FROM assign_folds(c, 5)"), db.text("SELECT patient_id, fold FROM f"));
    assert_eq!(db.text("SELECT count(DISTINCT fold) FROM assign_folds((SELECT patient_id FROM c))"), "10");
}

#[test]
fn icd_categories() {
    let db = Db::new();
    for (code, version, expected) in [
        ("428.22", 9, "428"),
        ("42822", 9, "428"),
        ("0039", 9, "003"),
        (" 042 ", 9, "042"),
        ("E8490", 9, "E849"),
        ("e849.0", 9, "E849"),
        ("V58.61", 9, "V58"),
        ("I50.9", 10, "I50"),
        ("i5023", 10, "I50"),
        ("E8490", 10, "E84"),
        ("S72.001A", 10, "S72"),
        ("C7A.00", 10, "C7A"),
        ("", 10, "NULL"),
    ] {
        assert_eq!(db.text(&format!("SELECT icd_category('{code}', {version})")), expected);
    }
    assert_eq!(
        db.text("SELECT icd_category(NULL, 9), icd_category('428', NULL), icd_category('I50', '10')"),
        "NULL NULL I50"
    );
    for (code, version) in [("I50", 9), ("428", 10), ("39", 9), ("42.0", 9), ("é42", 9), ("428.0.1", 9)] {
        db.fails(
            &format!("SELECT icd_category('{code}', {version})"),
            &format!("'{code}' is not an ICD-{version} diagnosis code"),
        );
    }
    db.fails("SELECT icd_category('428', 11)", "`version` must be 9 or 10, not 11");
}

#[test]
fn windows_at_the_calendars_awkward_places() {
    let db = Db::new();
    let count = |time: &str, index_times: &[&str], length| {
        let cohort = index_times.iter().map(|own| format!("(1, {own})")).collect::<Vec<_>>().join(", ");
        db.table("e", "patient_id, time, code", &format!("(1, {time}, 'a')")).table(
            "c",
            "patient_id, index_time",
            &cohort,
        );
        db.rows(&format!("SELECT * FROM event_counts(observation_window(e, c, {length}))")).len()
    };
    let month = "INTERVAL '1 month'";
    let month_ends = ["TIMESTAMP '2021-03-30 20:00:00'", "TIMESTAMP '2021-03-31 08:00:00'"];
    assert_eq!(count("TIMESTAMP '2021-02-28 12:00:00'", &month_ends, month), 1);
    let local = |time| format!("arrow_cast('{time}', 'Timestamp(s, \"America/New_York\")')");
    for (time, index_time, expected) in [
        ("2021-03-14T03:30:00", "2021-04-14T02:30:00", 1),
        ("2021-03-14T01:59:00", "2021-04-14T02:30:00", 0),
        ("2021-11-07T02:00:00", "2021-12-07T01:30:00", 1),
        ("2021-03-01T00:00:00", "2021-04-01T00:00:00", 1),
        ("2021-02-28T23:59:59", "2021-04-01T00:00:00", 0),
    ] {
        assert_eq!(count(&local(time), &[&local(index_time)], month), expected, "{time}");
    }
    assert_eq!(count("DATE '9999-12-31'", &["TIMESTAMP '2021-01-01'"], "NULL"), 0);
    assert_eq!(count("CAST(0.7 AS REAL)", &["0.7"], "NULL"), 0);
    assert_eq!(db.notices(), "");
    // A date's events may have come after the index time, on the same day.
    let morning = ["TIMESTAMP '2021-01-01 10:00:00'"];
    assert_eq!(count("DATE '2021-01-01'", &morning, "5"), 0);
    assert_eq!(count("DATE '2020-12-31'", &morning, "5"), 1);
    assert_eq!(count("DATE '2021-01-01'", &morning, "5, inclusive => true"), 1);
}

#[test]
fn event_pairs_equal_their_definition_as_a_join() {
    let db = Db::new();
    db.run("CREATE TABLE e AS SELECT value % 7 AS patient_id, DATE '2020-01-01' + CAST(value * value % 61 AS INT) AS time, value * 5 % 11 AS code FROM range(500)");
    let expected = db.text(
        "SELECT a.patient_id, a.time, b.time FROM e a JOIN e b ON a.patient_id = b.patient_id AND b.time > a.time AND b.time <= a.time + 9
         LEFT JOIN e c ON c.patient_id = a.patient_id AND c.code = 4 AND c.time > a.time AND c.time < b.time
         WHERE a.code IN (1, 2) AND b.code IN (2, 3) AND c.code IS NULL GROUP BY 1, 2, 3",
    );
    assert!(!expected.is_empty() && db.text("SELECT * FROM event_pairs(e, [1, 2], ['2', '3'], 9, 4)") == expected);
    db.run("SELECT * FROM event_pairs(e, 1, 'typo')").told("no event has the code 'typo' of `second`");
}

#[test]
fn controls_come_from_the_cases_strata_without_replacement() {
    let db = Db::new();
    db.run("CREATE TABLE l AS SELECT value AS patient_id, value < 40 AS label, value % 4 AS \"Age\", 'x' AS note FROM range(400) WHERE value < 60 OR value % 4 < 3");
    db.run("CREATE TABLE m AS SELECT * FROM match_controls((SELECT * FROM l UNION ALL SELECT * FROM l), ['age'], ratio => 2.5)");
    db.told("short of controls: 1, by 20 controls");
    let sizes = db.text("SELECT \"Age\", count(*) FILTER (WHERE label), count(DISTINCT patient_id) FILTER (WHERE NOT label), count(note) FROM m GROUP BY 1");
    assert_eq!(sizes, "0 10 25 35 | 1 10 25 35 | 2 10 25 35 | 3 10 5 15");
    let drawn = |labels, seed| db.text(&format!("SELECT * FROM match_controls({labels}, 'age', 2.5, {seed})"));
    assert_eq!(drawn("(SELECT * FROM l ORDER BY patient_id DESC LIMIT 999)", 0), db.text("SELECT * FROM m"));
    assert_ne!(drawn("l", 1), drawn("l", 0));
}
