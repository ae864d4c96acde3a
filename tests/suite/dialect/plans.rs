//! Plans that DataFusion 55's optimiser gets wrong, in many shapes.

use crate::harness::Db;

/// A thousand patients with a hundred events each.
fn with_events() -> Db {
    let db = Db::new();
    db.run("CREATE TABLE e AS SELECT value % 1000 AS patient_id, value AS n FROM range(100000)");
    db
}

#[test]
fn a_random_filter_samples_the_rows_that_it_is_written_on() {
    let db = with_events();
    for (query, rows, patients) in [
        ("(SELECT DISTINCT patient_id FROM e) WHERE random() < 0.2", 200.0, 200.0),
        ("(SELECT patient_id FROM e GROUP BY 1 HAVING random() < 0.2 AND patient_id < 500)", 100.0, 100.0),
        ("(SELECT patient_id FROM e GROUP BY 1) WHERE random() < patient_id / 2500.0", 200.0, 200.0),
        (
            "(SELECT patient_id, count(*) OVER (PARTITION BY patient_id) AS n FROM e) WHERE random() < 0.2 AND n = 100",
            2e4,
            1000.0,
        ),
        ("(SELECT value AS patient_id FROM range(1000)) p JOIN e USING (patient_id) WHERE random() < 0.2", 2e4, 1000.0),
        ("range(1000) JOIN e ON value = patient_id AND random() < 0.2", 2e4, 1000.0),
        ("(SELECT value AS patient_id FROM range(1000)), range(100) WHERE random() < 0.2", 2e4, 1000.0),
        ("(SELECT value AS patient_id, unnest(range(100)) FROM range(1000)) WHERE random() < 0.2", 2e4, 1000.0),
    ] {
        // Each bound is at least six standard deviations away.
        let found = ["*", "DISTINCT patient_id"].map(|own| db.number(&format!("SELECT count({own}) FROM {query}")));
        for (count, expected) in found.iter().zip([rows, patients]) {
            assert!((count - expected).abs() < 6.0 * f64::sqrt(expected), "{found:?} in {query}");
        }
    }
}

#[test]
fn a_filter_that_is_false_leaves_no_row_of_totals() {
    let db = with_events();
    let totals = "(SELECT 'all' AS part, count(*) AS n FROM e UNION ALL SELECT 'few', count(*) FROM e WHERE n < 5)";
    assert_eq!(db.text(&format!("SELECT * FROM {totals} WHERE part = 'few'")), "few 5");
    assert_eq!(db.text("SELECT * FROM (SELECT sum(n) FROM e) WHERE (SELECT sum(n) FROM e) < 5"), "");
    assert_eq!(db.text("SELECT * FROM (SELECT 'a' AS part, patient_id, sum(n) FROM e GROUP BY ROLLUP (patient_id)) WHERE part = 'b'"), "");
}

#[test]
fn a_constant_is_not_constant_once_it_has_nulls() {
    let db = with_events();
    for cases in [
        "SELECT value * 4 AS patient_id, 1 AS flag FROM range(250)",
        "SELECT patient_id, n % 4 + 1 AS flag FROM e WHERE n < 1000 AND n % 4 + 1 = 1",
    ] {
        for join in ["LEFT", "FULL"] {
            let joined = format!("e {join} JOIN ({cases}) c USING (patient_id)");
            assert_eq!(
                db.text(&format!("SELECT flag, count(*) FROM {joined} GROUP BY 1 ORDER BY 1")),
                "1 25000 | NULL 75000"
            );
            assert_eq!(db.text(&format!("SELECT n FROM {joined} ORDER BY flag, n LIMIT 3")), "0 | 4 | 8");
            assert_eq!(db.text(&format!("SELECT max(own) FROM (SELECT row_number() OVER (PARTITION BY flag ORDER BY n) AS own FROM {joined})")), "75000");
        }
    }
    let totals = "SELECT part, count(*) FROM (SELECT 'a' AS part, n FROM e) GROUP BY ROLLUP (part) ORDER BY 1";
    assert_eq!(db.rows(totals), [["a", "100000"], ["NULL", "100000"]]);
    assert_eq!(db.rows(&format!("{totals} DESC")), [["NULL", "100000"], ["a", "100000"]]);
}

#[test]
fn an_offset_skips_in_its_own_order() {
    let db = with_events();
    let smallest = "SELECT n FROM e ORDER BY n DESC OFFSET 99997";
    assert_eq!(db.rows(smallest), [["2"], ["1"], ["0"]]);
    assert_eq!(db.text(&format!("SELECT value FROM ({smallest}) JOIN range(9) ON value = n ORDER BY 1")), "0 | 1 | 2");
    assert_eq!(db.text("SELECT count(*) FROM (SELECT n FROM e WHERE n > 9 OFFSET 5)"), "99985");
    assert_eq!(db.rows("SELECT n + 1 FROM e ORDER BY patient_id DESC, -n OFFSET 99998"), [["1001"], ["1"]]);
    assert_eq!(db.text(&format!("SELECT * FROM ({smallest}) ORDER BY n")), "0 | 1 | 2");
    assert_eq!(
        db.text(&format!("SELECT max(own) FROM (SELECT sum(n) OVER (ORDER BY n) AS own FROM ({smallest}))")),
        "3"
    );
}

#[test]
fn an_index_into_distinct_values_counts_each_once() {
    assert_eq!(with_events().text("SELECT array_agg(DISTINCT patient_id ORDER BY patient_id)[2] FROM e"), "1");
}

#[test]
fn set_operations_with_all_count_repeats() {
    let db = Db::new();
    db.table("a", "x", "(1), (1), (1), (2), (NULL), (NULL)").table("b", "x", "(1), (2), (2), (NULL)");
    assert_eq!(db.text("SELECT * FROM a EXCEPT ALL SELECT * FROM b"), "1 | 1 | NULL");
    assert_eq!(db.text("SELECT * FROM a INTERSECT ALL SELECT * FROM b"), "1 | 2 | NULL");
    assert_eq!(
        db.text("SELECT * FROM a EXCEPT ALL SELECT * FROM b EXCEPT ALL SELECT 1.0::DOUBLE").matches('|').count(),
        1
    );
    assert_eq!(db.text("SELECT * FROM a EXCEPT SELECT * FROM b"), "");
}

#[test]
fn in_a_query_minds_nulls_wherever_it_stands() {
    let db = Db::new();
    db.table("a", "x", "(1), (2), (3), (NULL)").table("b", "y", "(2), (NULL)");
    for (values, outside, unknown) in
        [("true", "1", "1 | 3 | NULL"), ("y = 2", "1 | 3", "NULL"), ("y = 5", "1 | 2 | 3 | NULL", "")]
    {
        let values = format!("(SELECT y FROM b WHERE {values})");
        for rest in [
            format!("WHERE x = 1 OR x NOT IN {values}"),
            format!("WHERE NOT (x <> 1 AND x IN {values})"),
            format!("WHERE CASE WHEN x NOT IN {values} THEN true ELSE x = 1 END"),
            format!("JOIN range(1) ON x = 1 OR x NOT IN {values}"),
            format!("GROUP BY x HAVING x = 1 OR min(x) NOT IN {values}"),
        ] {
            assert_eq!(db.text(&format!("SELECT x FROM a {rest}")), outside, "{rest}");
        }
        assert_eq!(db.text(&format!("SELECT * FROM a WHERE (x IN {values}) IS NULL")), unknown);
    }
}

#[test]
fn a_correlated_query_sees_only_its_own_rows_even_if_there_are_none() {
    let db = Db::new();
    db.table("a", "x", "(1), (2), (3)").table("b", "k, y", "(1, 1), (1, 5), (2, NULL)");
    for (condition, expected) in [
        ("x NOT IN (SELECT y FROM b WHERE k = x)", "3"),
        ("x NOT IN (SELECT y FROM b WHERE k < x)", "1 | 2"),
        ("0 IN (SELECT count(*) FROM b WHERE k = x)", "3"),
        ("2 > ALL (SELECT count(*) FROM b WHERE k = x)", "2 | 3"),
        ("x NOT IN (SELECT max(y) FROM b WHERE k = x)", "1"),
        ("EXISTS (SELECT max(y) FROM b WHERE k = x LIMIT 1)", "1 | 2 | 3"),
        ("EXISTS (SELECT 1 FROM b WHERE k = x HAVING count(*) > 1)", "1"),
        ("NOT EXISTS (SELECT 1 FROM b WHERE k = x HAVING max(y) < 9)", "2 | 3"),
        ("EXISTS (SELECT 1 FROM b WHERE k = x HAVING max(y) > x)", "1"),
        ("EXISTS (SELECT 1 FROM (SELECT count(*) AS n FROM b WHERE k = x) WHERE n > 1)", "1"),
        ("EXISTS (SELECT 1 FROM b WHERE k = x HAVING count(*) < 2)", "2 | 3"),
        ("EXISTS (SELECT 1 FROM (SELECT count(*) AS n FROM b WHERE k = x) WHERE n < 2)", "2 | 3"),
        ("x IN (SELECT least FROM (SELECT min(y) AS least FROM b WHERE k = x) WHERE least > 0)", "1"),
    ] {
        assert_eq!(db.text(&format!("SELECT x FROM a WHERE {condition}")), expected, "{condition}");
    }
}
