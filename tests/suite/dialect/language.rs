//! The functions, syntax and errors that a session adds.

use crate::harness::{Db, public_data};

fn with_stays() -> Db {
    let db = Db::new();
    db.run(
        "CREATE TABLE stays (id INT, code VARCHAR, born DATE, admitted TIMESTAMP, discharged TIMESTAMP);
         INSERT INTO stays VALUES (1, 'I50.9', '1950-03-31', '2020-01-31 22:00', '2020-02-09 05:00'),
           (1, 'E11', '1950-03-31', '2020-03-01 08:00', '2020-03-02 09:30'), (2, 'E11', '1988-12-01', '2021-12-31 23:00', '9999-12-31')",
    );
    db
}

#[test]
fn everyday_functions_have_duckdbs_meanings() {
    let db = with_stays();
    for (value, expected) in [
        ("date_diff('day', admitted, discharged), date_diff('month', admitted, discharged)", "9 1"),
        ("date_diff('year', born, admitted), date_diff('hour', discharged, admitted)", "70 -199"),
        ("CAST(age(admitted, born) AS VARCHAR), year(age(admitted, born))", "69 years 10 months 22:00:00 69"),
        ("date_add(born, INTERVAL 1 MONTH), born + id * INTERVAL '36 hours'", "1950-04-30 1950-04-01T12:00:00"),
        ("year(born), month(admitted), day(discharged), last_day(discharged)", "1950 1 9 2020-02-29"),
        ("strftime(born, '%Y-%m %H'), strptime('31/01/2020', '%d/%m/%Y')", "1950-03 00 2020-01-31T00:00:00"),
        (
            "if(id = 1, 'a', 'b'), mod(-7, 3), regexp_extract(code, '\\.(\\d)', 1), regexp_extract(code, 'x') = ''",
            "a -1 9 true",
        ),
        ("admitted AT TIME ZONE 'America/New_York'", "2020-02-01T03:00:00Z"),
        (
            "admitted AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Kolkata', admitted AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris'",
            "2020-02-01T03:30:00 2020-01-31T23:00:00",
        ),
        (
            "(admitted || '+02')::TIMESTAMP, (admitted || '+02')::TIMESTAMPTZ",
            "2020-01-31T22:00:00 2020-01-31T20:00:00Z",
        ),
        (
            "'2020-11-01 01:30' AT TIME ZONE 'America/New_York', '2020-03-08 02:30' AT TIME ZONE 'America/New_York'",
            "2020-11-01T06:30:00Z 2020-03-08T07:30:00Z",
        ),
        (
            "strptime('9999-12-31 10 PM', '%Y-%m-%d %I %p'), strptime('69-02', '%y-%m')",
            "9999-12-31T22:00:00 1969-02-01T00:00:00",
        ),
        ("EXTRACT(YEAR FROM born) / 100, EXTRACT(YEAR FROM born) // 100, CAST(year(born) AS INT) / 100", "19.5 19 19"),
    ] {
        assert_eq!(db.text(&format!("SELECT {value} FROM stays WHERE code = 'I50.9'")), expected, "{value}");
    }
    for (value, expected) in [
        ("arg_min(code, admitted), arg_max(code, admitted) FILTER (WHERE id = 1), arg_max(id, id)", "I50.9 E11 2"),
        ("mode(code), mode() WITHIN GROUP (ORDER BY admitted DESC)", "E11 2021-12-31T23:00:00"),
        ("percentile_disc(0.7) WITHIN GROUP (ORDER BY id), median(born)", "2 1950-03-31T00:00:00"),
        ("round(variance(id), 4), count_if(id = 1), count_if(id = 1) / 4, sum(id::BIGINT) / 8", "0.3333 2 0.5 0.5"),
        ("count(DISTINCT round((id - 1.5) / 10)), count(*)", "1 3"),
        ("min(admitted), min(CAST(admitted AS DATE))", "2020-01-31T22:00:00 2020-01-31"),
        ("CAST(max(id * INTERVAL '20 hours' - INTERVAL '1 day' * (id - 1)) AS VARCHAR)", "20:00:00"),
        // In nanoseconds, or in microseconds for many patients, the sum would overflow.
        ("round(EXTRACT(EPOCH FROM avg(discharged - admitted)) / 86400)", "971304.0"),
    ] {
        assert_eq!(db.text(&format!("SELECT {value} FROM stays")), expected, "{value}");
    }
}

#[test]
fn everyday_syntax_is_answered() {
    let db = with_stays();
    for (query, expected) in [
        ("WITH s AS MATERIALIZED (SELECT id FROM stays) SELECT count(*) FROM s, s t", "9"),
        ("SELECT id FROM stays ORDER BY id DESC FETCH FIRST ROW ONLY", "2"),
        ("SELECT admitted FROM stays WHERE (id, code) IN ((2, 'E11'), (2, 'I50.9'))", "2021-12-31T23:00:00"),
        ("SELECT id, id, (id, code) IN (SELECT 2, 'E11') FROM stays WHERE id = 2", "2 2 true"),
        ("CREATE TABLE second AS FROM stays WHERE id = 2; SELECT code FROM second", "E11"),
        (
            "SELECT id, EXISTS (SELECT 1 FROM stays e WHERE e.admitted < s.admitted AND e.id = s.id) FROM stays s",
            "1 false | 1 true | 2 false",
        ),
        (
            "SELECT s.code, p.code FROM stays s LEFT JOIN LATERAL
               (SELECT code FROM stays WHERE admitted < s.admitted ORDER BY admitted DESC LIMIT 1) p ON true",
            "E11 E11 | E11 I50.9 | I50.9 NULL",
        ),
        (
            "SELECT count(*) FROM stays, generate_series(date(admitted), date(discharged), INTERVAL '1 day') WHERE id = 1",
            "12",
        ),
        ("SELECT (SELECT sum(s.id)) FROM stays s", "4"),
        ("SELECT sum(id) OVER (w ORDER BY admitted) FROM stays WINDOW w AS (PARTITION BY code)", "1 | 1 | 3"),
        ("SELECT lag(id, 1, id * 10) OVER (ORDER BY admitted) FROM stays", "1 | 1 | 10"),
        ("FROM stays |> WHERE id = 1 |> AGGREGATE count(*) AS n GROUP BY id", "1 2"),
        (
            "UPDATE stays SET id = (SELECT count(*) FROM stays t WHERE t.admitted <= stays.admitted) WHERE code = 'E11'",
            "2",
        ),
        ("SELECT id FROM stays", "1 | 2 | 3"),
    ] {
        assert_eq!(db.text(query), expected, "{query}");
    }
    db.fails("UPDATE stays SET id = 1 / (id - 3)", "Divide by zero");
    assert_eq!(db.text("SELECT id FROM stays"), "1 | 2 | 3");
}

#[test]
fn a_primary_key_stays_true_and_nulls_of_a_unique_column_are_distinct() {
    let db = Db::new();
    db.run("CREATE TABLE t (id INT PRIMARY KEY, badge INT UNIQUE); INSERT INTO t VALUES (2, NULL), (1, NULL)");
    for change in ["INSERT INTO t VALUES (3, 3), (1, 1)", "INSERT INTO t VALUES (NULL, 1)", "UPDATE t SET id = 1"] {
        db.fails(change, "primary key (id)");
    }
    assert_eq!(db.rows("SELECT id, badge FROM t GROUP BY id ORDER BY badge, id"), [["1", "NULL"], ["2", "NULL"]]);
    assert_eq!(db.text("SELECT DISTINCT badge FROM t"), "NULL");
}

#[test]
fn a_refusal_says_what_to_write() {
    let db = with_stays();
    for (query, advice) in [
        ("SELECT discharged - admitted >= 30 FROM stays", "discharged - admitted >= 30: an interval and a number"),
        ("SELECT born > 2020-06-01 FROM stays", "DATE '2020-06-01'"),
        ("SELECT CAST(20200131 AS DATE)", "to_date(CAST(x AS VARCHAR), '%Y%m%d')"),
        ("SELECT to_char(born, 'YYYY-MM') FROM stays", "'%Y-%m-%d %H:%M:%S'"),
        ("SELECT sum(code) FROM stays", "code is text; if it holds numbers write CAST(code AS DOUBLE)"),
        ("SELECT sum(CAST(code AS DOUBLE)) FROM stays", "'I50.9' in code"),
        ("SELECT 234::SMALLINT * 234::SMALLINT", "cast one side to a wider type"),
        ("SELECT CAST(id * 1e300 AS REAL) FROM stays", "cannot cast"),
        ("SELECT 9223372036854775807 + id FROM stays", "overflow"),
        ("SELECT sum(9223372036854775807 - id) FROM stays", "out of range"),
        ("SELECT * FROM stays TABLESAMPLE (10 PERCENT)", "WHERE random() < 0.1"),
        ("SELECT count(*) OVER (ORDER BY admitted RANGE 30 PRECEDING) FROM stays", "INTERVAL '30 days' PRECEDING"),
        ("SELECT * FROM stays, LATERAL chrono_cluster(stays, 2)", "call it without LATERAL"),
        ("SELECT (SELECT code FROM stays t WHERE t.id = s.id) FROM stays s", "ORDER BY … LIMIT 1"),
        ("SELECT code FROM stays GROUP BY id", "the column code must be in GROUP BY"),
        ("SELECT id FROM stays a, stays b", "it may be a.id or b.id"),
        ("COPY (SELECT age(born) AS age FROM stays) TO '{tmp}/a.parquet'", "cannot hold the interval age"),
    ] {
        db.fails(query, advice);
    }
}

#[test]
fn a_subquery_tied_by_a_key_is_never_a_cross_product() {
    let db = with_stays();
    let earlier = "FROM stays e WHERE e.id = s.id AND e.admitted < s.admitted";
    for query in [
        format!("SELECT (SELECT code {earlier} ORDER BY admitted DESC LIMIT 1) FROM stays s"),
        format!("SELECT (SELECT count(*) {earlier}), EXISTS (SELECT 1 {earlier}) FROM stays s"),
        format!("SELECT * FROM stays s WHERE code NOT IN (SELECT code {earlier})"),
        format!("SELECT * FROM stays s LEFT JOIN LATERAL (SELECT * {earlier} ORDER BY admitted LIMIT 2) ON true"),
        format!(
            "SELECT (SELECT max(code) FROM stays m WHERE m.id = s.id AND m.admitted = (SELECT max(admitted) {earlier})) FROM stays s"
        ),
    ] {
        let plan = db.text(&format!("EXPLAIN {query}"));
        assert!(plan.contains("HashJoinExec") && !plan.contains("CrossJoin") && !plan.contains("NestedLoop"), "{plan}");
    }
}

#[test]
fn a_right_join_takes_a_subquery_on_both_its_sides() {
    let between = "EXISTS (SELECT 1 FROM range(3) m WHERE a.value < m.value AND m.value < b.value)";
    let pairs = Db::new().text(&format!("SELECT * FROM range(2) a RIGHT JOIN range(1, 4) b ON {between}"));
    assert_eq!(pairs, "0 2 | 0 3 | 1 3 | NULL 1");
}

#[tokio::test]
async fn a_write_is_done_though_its_count_is_never_read() {
    let session = phenosql::Session::new();
    session.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2)").await.unwrap();
    assert_eq!(session.sql("FROM t").await.unwrap().count().await.unwrap(), 2);
}

#[test]
fn a_subquery_sees_the_same_random_rows_as_its_outer_query() {
    let sample = "(SELECT value AS id FROM range(1000) WHERE random() < 0.5) s";
    let counts = format!("SELECT id, (SELECT count(*) FROM range(1000) WHERE value < id) AS smaller FROM {sample}");
    assert_eq!(Db::new().text(&format!("SELECT count(*) > 0, bool_and(id = smaller) FROM ({counts})")), "true true");
}

#[test]
fn a_view_computes_the_present_time_when_it_is_read() {
    let db = Db::new();
    db.run("CREATE VIEW v AS FROM simulate_ehr(3, seed => CAST(EXTRACT(EPOCH FROM now()) * 1e6 AS BIGINT))");
    assert_ne!(db.text("FROM v"), db.text("FROM v"));
}

#[test]
fn float32_labs_and_readmissions_are_counted_rightly_on_real_records() {
    let Some(mimic) = public_data("mimic-iv-demo") else { return };
    let db = Db::new();
    let counts = "count(*) FILTER (WHERE numeric_value > 1.2), count(*) FILTER (WHERE numeric_value >= 1.3)";
    assert_eq!(
        db.text(&format!("SELECT {counts} FROM read_meds('{mimic}/meds') WHERE code LIKE 'LAB//50912//%'")),
        "1142 1142"
    );
    let gaps = format!(
        "SELECT lead(admittime) OVER (PARTITION BY subject_id ORDER BY admittime) - dischtime AS gap FROM '{mimic}/raw/hosp/admissions.csv.gz'"
    );
    assert_eq!(db.text(&format!("SELECT count(*) FROM ({gaps}) WHERE gap <= INTERVAL '30 days'")), "53");
}
