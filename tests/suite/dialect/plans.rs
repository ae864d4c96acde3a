//! Queries that DataFusion 55 plans wrongly.
//!
//! Each is tried in many shapes, because the optimiser treats each differently.

use crate::harness::Db;

#[test]
fn a_constant_is_not_constant_once_an_outer_join_adds_nulls() {
    let db = Db::new();
    db.run("CREATE TABLE events AS SELECT value % 1000 AS patient_id, value AS n FROM range(100000)");
    // A quarter of the patients have a flag of 1, as a literal or because of a filter.
    for flagged in [
        "SELECT value * 4 AS patient_id, 1 AS flag FROM range(250)",
        "SELECT patient_id, n % 4 + 1 AS flag FROM events WHERE n < 1000 AND n % 4 + 1 = 1",
    ] {
        for join in ["LEFT", "FULL"] {
            let joined = format!("events {join} JOIN ({flagged}) flagged USING (patient_id)");
            let counts = format!("SELECT flag, count(*) FROM {joined} GROUP BY 1 ORDER BY 1");
            assert_eq!(db.text(&counts), "1 25000 | NULL 75000");
            assert_eq!(db.text(&format!("SELECT n FROM {joined} ORDER BY flag, n LIMIT 3")), "0 | 4 | 8");
            let numbered = format!("SELECT row_number() OVER (PARTITION BY flag ORDER BY n) AS place FROM {joined}");
            assert_eq!(db.text(&format!("SELECT max(place) FROM ({numbered})")), "75000");
        }
    }
}

#[test]
fn in_with_a_subquery_handles_nulls_in_every_clause() {
    let db = Db::new();
    db.table("a", "x", "(1), (2), (3), (NULL)").table("b", "y", "(2), (NULL)");
    for (filter, expected, expected_unknown) in
        [("true", "1", "1 | 3 | NULL"), ("y = 2", "1 | 3", "NULL"), ("y = 5", "1 | 2 | 3 | NULL", "")]
    {
        let values = format!("(SELECT y FROM b WHERE {filter})");
        for clause in [
            format!("WHERE x = 1 OR x NOT IN {values}"),
            format!("WHERE NOT (x <> 1 AND x IN {values})"),
            format!("WHERE CASE WHEN x NOT IN {values} THEN true ELSE x = 1 END"),
            format!("JOIN range(1) ON x = 1 OR x NOT IN {values}"),
            format!("GROUP BY x HAVING x = 1 OR min(x) NOT IN {values}"),
        ] {
            assert_eq!(db.text(&format!("SELECT x FROM a {clause}")), expected, "{clause}");
        }
        assert_eq!(db.text(&format!("SELECT * FROM a WHERE (x IN {values}) IS NULL")), expected_unknown);
    }
}

#[test]
fn a_key_is_not_unique_after_unnest() {
    let db = Db::new();
    db.table("t", "p, x", "(1, 10), (1, 20), (1, 30)");
    for definition in [
        "SELECT p, unnest(l) v FROM (SELECT p, array_agg(x) l FROM t GROUP BY p)",
        "SELECT p, unnest(array_agg(x)) v FROM t GROUP BY p",
    ] {
        db.run(&format!("CREATE OR REPLACE VIEW as_view AS {definition}"));
        for (query, expected) in [
            ("SELECT count(*) FROM {unnested} a JOIN {unnested} b ON a.p = b.p", "9"),
            ("SELECT count(a.v) FROM {unnested} a LEFT JOIN {unnested} b ON a.p = b.p", "9"),
            ("SELECT DISTINCT p FROM {unnested} a", "1"),
            ("SELECT p, count(*) FROM {unnested} a GROUP BY p", "1 3"),
            ("SELECT count(*) FROM {unnested} a GROUP BY p, v", "1 | 1 | 1"),
            ("SELECT v FROM {unnested} a ORDER BY p, v DESC LIMIT 1", "30"),
        ] {
            assert_eq!(
                db.text(&format!("WITH as_cte AS ({definition}) {}", query.replace("{unnested}", "as_cte"))),
                expected,
                "{query}"
            );
            assert_eq!(db.text(&query.replace("{unnested}", &format!("({definition})"))), expected, "{query}");
            assert_eq!(db.text(&query.replace("{unnested}", "as_view")), expected, "{query}");
        }
        assert_eq!(db.text(&format!("{definition} ORDER BY p, v DESC LIMIT 1")), "1 30");
    }
}

#[test]
fn a_subquery_tied_by_a_key_is_never_a_cross_product() {
    let db = Db::new();
    db.run(
        "CREATE TABLE stays (id INT, code VARCHAR, admitted TIMESTAMP);
         INSERT INTO stays VALUES
           (1, 'I50.9', '2020-01-31 22:00'), (1, 'E11', '2020-03-01 08:00'), (2, 'E11', '2021-12-31 23:00')",
    );
    let earlier = "FROM stays e WHERE e.id = s.id AND e.admitted < s.admitted";
    for query in [
        format!("SELECT (SELECT code {earlier} ORDER BY admitted DESC LIMIT 1) FROM stays s"),
        format!("SELECT (SELECT count(*) {earlier}), EXISTS (SELECT 1 {earlier}) FROM stays s"),
        format!("SELECT * FROM stays s WHERE code NOT IN (SELECT code {earlier})"),
        format!("SELECT * FROM stays s LEFT JOIN LATERAL (SELECT * {earlier} ORDER BY admitted LIMIT 2) ON true"),
        format!(
            "SELECT (SELECT max(code) FROM stays m WHERE m.id = s.id
                     AND m.admitted = (SELECT max(admitted) {earlier})) FROM stays s"
        ),
    ] {
        let plan = db.text(&format!("EXPLAIN {query}"));
        assert!(plan.contains("HashJoinExec") && !plan.contains("CrossJoin") && !plan.contains("NestedLoop"), "{plan}");
    }
}
