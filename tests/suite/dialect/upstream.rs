//! One query for each piece of the dialect. DataFusion alone must still get it wrong, or the piece can be deleted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use datafusion::error::DataFusionError;
use datafusion::prelude::{SessionConfig, SessionContext};
use phenosql::Fault;

use crate::harness::Db;

const TABLES: &str = "
    CREATE TABLE t AS SELECT value AS i FROM range(1, 4);
    CREATE TABLE patients AS SELECT value AS patient_id FROM range(1, 3);
    CREATE TABLE deaths AS SELECT 1 AS patient_id;
    CREATE TABLE many AS SELECT value AS id, value * 7 % 1000 AS risk FROM range(20000);
    CREATE TABLE a AS VALUES (1), (1), (1), (NULL);
    CREATE TABLE b AS VALUES (1), (NULL);
    CREATE TABLE labs AS
      SELECT CAST(1.3 AS REAL) AS creatinine, CAST(6.46 AS DECIMAL(5, 2)) AS a1c, DATE '9999-12-31' AS ends;
    CREATE TABLE days AS SELECT DATE '2020-01-01' + CAST(value AS INT) AS d FROM range(100);";

/// A case is the module of `src/dialect` that it needs, a query, and the query's right rows.
type Case = (&'static str, &'static str, &'static str);

/// These pieces correct plans, so they also work in a host's context.
const PLAN_CASES: &[Case] = &[
    ("types/unify", "SELECT TIMESTAMP '2020-06-01' - TIMESTAMP '2020-01-01' >= INTERVAL '30 days'", "true"),
    (
        "types/unify",
        "SELECT INTERVAL '48 hours' > INTERVAL '1 day', INTERVAL '31 days' > INTERVAL '1 month'",
        "true true",
    ),
    ("types/unify", "SELECT creatinine >= 1.3, creatinine IN (1.3, 2.5) FROM labs", "true true"),
    ("types/unify", "SELECT ends > TIMESTAMP '2020-01-01 10:00:00' FROM labs", "true"),
    ("types/calls", "SELECT EXTRACT(EPOCH FROM TIMESTAMP '2020-01-01' - TIMESTAMP '1950-01-01') / 86400", "25567.0"),
    ("types/calls", "SELECT EXTRACT(HOUR FROM TIMESTAMP '2020-01-05 07:00:00' - TIMESTAMP '2020-01-01')", "7"),
    ("types/arithmetic", "SELECT DATE '2021-03-01' + INTERVAL '36 hours'", "2021-03-02T12:00:00"),
    ("types/arithmetic", "SELECT rank() OVER (ORDER BY i) - rank() OVER (ORDER BY -i) FROM t", "-2 | 0 | 2"),
    ("types/arithmetic", "SELECT i FROM t WHERE i * 0.1 = 0.3", "3"),
    ("types/frames", "SELECT max(n) FROM (SELECT count(*) OVER (ORDER BY d RANGE 30 PRECEDING) AS n FROM days)", "31"),
    ("kernels/text", "SELECT 'I50' SIMILAR TO 'I(50|10)%', 'I50' SIMILAR TO 'I5'", "true false"),
    ("subqueries", "SELECT i FROM t WHERE i > ANY (SELECT i FROM t)", "2 | 3"),
    ("subqueries", "SELECT i FROM t WHERE i >= ALL (SELECT i FROM t)", "3"),
    ("subqueries", "SELECT (SELECT u.i FROM t u WHERE u.i < t.i ORDER BY u.i DESC LIMIT 1) FROM t", "1 | 2 | NULL"),
    ("subqueries", "SELECT i FROM t WHERE i = 1 OR i NOT IN (SELECT column1 FROM b)", "1"),
    ("subqueries", "SELECT (SELECT 42 WHERE false) IS NULL", "true"),
    ("order", "WITH s AS (SELECT * FROM many ORDER BY risk DESC, id) SELECT id FROM s LIMIT 1", "857"),
    ("null_keys", "SELECT * FROM a EXCEPT ALL SELECT * FROM b", "1 | 1"),
    (
        "null_keys",
        "SELECT count(*) FROM a JOIN b ON a.column1 IS NOT DISTINCT FROM b.column1
         JOIN t ON t.i = 1 JOIN deaths ON patient_id = i",
        "4",
    ),
    ("lowering", "SELECT i FROM t WHERE i <> 2 AND 6 / (i - 2) > 0", "3"),
    ("optimizer/mod", "SELECT id, count(*) OVER () FROM many GROUP BY id ORDER BY id LIMIT 1", "0 20000"),
    ("optimizer/filters", "SELECT count(*) < 700 FROM (SELECT DISTINCT risk FROM many) WHERE random() < 0.5", "true"),
    (
        "optimizer/sampled_join",
        "SELECT count(DISTINCT value) FROM (
           SELECT DISTINCT value FROM range(100) JOIN many ON value = risk AND random() < 0.9 + id * 0)",
        "100",
    ),
    (
        "optimizer/statistics",
        "SELECT count(*) FILTER (WHERE n > 5) FROM (SELECT count(*) AS n FROM (SELECT * FROM many LIMIT 9 OFFSET 4))",
        "1",
    ),
    (
        "optimizer/extremes",
        "SELECT min(v), max(v) FROM (VALUES (1, 1.5), (1, 9), (1, CAST('NaN' AS DOUBLE)), (1, 3)) q(k, v) GROUP BY k",
        "1.5 NaN",
    ),
    (
        "kernels/sliding",
        "SELECT sum(v) OVER (ORDER BY k ROWS 1 PRECEDING) FROM (VALUES (1, 1e20), (2, 1), (3, 2), (4, 3)) q(k, v)",
        "1e20 | 1e20 | 3.0 | 5.0",
    ),
    (
        "optimizer/same_names",
        "SELECT count(*) FROM many a RIGHT JOIN (SELECT id::INT AS id, risk FROM many WHERE id < 3) b ON a.id = b.id + 1
         WHERE b.risk IS NOT DISTINCT FROM a.risk",
        "0",
    ),
    ("optimizer/distinct_index", "SELECT array_agg(DISTINCT risk ORDER BY risk)[2] FROM many", "1"),
    ("optimizer/offset", "SELECT * FROM (SELECT id FROM many ORDER BY id DESC OFFSET 19998) ORDER BY id", "0 | 1"),
    (
        "optimizer/constants",
        "SELECT i FROM t LEFT JOIN (SELECT 3 AS j, 1 AS flag FROM deaths) ON i = j ORDER BY flag, i LIMIT 1",
        "3",
    ),
    (
        "optimizer/unnest",
        "SELECT count(*) FROM (
           SELECT DISTINCT i, unnest(list) FROM (SELECT i, array_agg(value) AS list FROM t, range(2) GROUP BY i))",
        "6",
    ),
    (
        "optimizer/nan",
        "COPY (SELECT * FROM (VALUES (1.0), (CAST('NaN' AS DOUBLE)))) TO '{tmp}/n.parquet';
         CREATE EXTERNAL TABLE n STORED AS PARQUET LOCATION '{tmp}/n.parquet'; SELECT * FROM n",
        "1.0 | NaN",
    ),
];

/// These pieces work only when the SQL goes through a `Session`.
const SESSION_CASES: &[Case] = &[
    ("syntax", "SELECT round(70 / 1.75 ^ 2, 2)", "22.86"),
    ("syntax", "SELECT i FROM t WHERE i IS NOT DISTINCT FROM 2 AND i > 1", "2"),
    ("bind/joins", "SELECT * FROM patients LEFT JOIN deaths USING (patient_id)", "1 | 2"),
    ("bind/joins", "SELECT patient_id FROM deaths NATURAL FULL JOIN patients WHERE patient_id > 1", "2"),
    (
        "bind/grouping",
        "SELECT * FROM (VALUES (1, 2, 3)) v(a, b, c) GROUP BY GROUPING SETS (a, b, c), (a, b), (a)",
        "1 2 3 | 1 2 NULL | 1 2 NULL",
    ),
    ("bind/aggregates", "SELECT avg(CAST(i / 3 AS DECIMAL(3, 0))) > 0.33333 FROM t", "true"),
    ("bind/changes", "DELETE FROM t WHERE i IN (SELECT patient_id FROM deaths); SELECT i FROM t", "2 | 3"),
    ("kernels/casts", "SELECT count(*) FROM labs WHERE CAST(a1c AS DECIMAL(4, 1)) >= CAST(6.5 AS DECIMAL(4, 1))", "1"),
    (
        "kernels/lists",
        "SELECT percentile_cont(0.3) WITHIN GROUP (ORDER BY n) FROM (VALUES (5), (10), (30), (30)) q(n)",
        "9.5",
    ),
    ("kernels/zones", "SELECT TIMESTAMP '2150-07-01 12:00:00' AT TIME ZONE 'America/New_York'", "2150-07-01T16:00:00Z"),
    ("shared", "WITH r AS (SELECT i, random() AS x FROM t) SELECT count(*) FROM r JOIN r s ON r.x = s.x", "3"),
];

/// Makes a plain DataFusion context, as a host would, and adds phenosql to it with `install`.
fn host(install: fn(&SessionContext)) -> Db {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
    install(&context);
    Db::on(context)
}

#[test]
fn a_session_gives_the_right_rows() {
    for (piece, query, rows) in PLAN_CASES.iter().chain(SESSION_CASES) {
        assert_eq!(Db::new().run(TABLES).text(query), *rows, "{piece}: {query}");
    }
}

#[test]
fn a_hosts_context_gets_the_corrections_of_plans() {
    for (piece, query, rows) in PLAN_CASES {
        assert_eq!(host(phenosql::register).run(TABLES).text(query), *rows, "{piece}: {query}");
    }
    let db = host(phenosql::register);
    db.run(TABLES).fails("DELETE FROM t WHERE i IN (SELECT 1)", "cannot have a subquery");
    db.fails("SELECT CAST(234 AS SMALLINT) * CAST(234 AS SMALLINT)", "overflow");
    db.fails("SELECT * FROM t TABLESAMPLE (10 PERCENT)", "WHERE random() < 0.1");
    // A table's query is analysed again after it has been optimised.
    db.run("CREATE TABLE kept AS SELECT a.column1 FROM a LEFT SEMI JOIN b ON a.column1 IS NOT DISTINCT FROM b.column1");
    assert_eq!(db.text("SELECT * FROM kept"), "1 | 1 | 1 | NULL");
}

#[test]
fn datafusion_alone_still_needs_each_piece() {
    let is_needless = |(_, query, rows): &&Case| {
        let db = host(phenosql::register_functions);
        db.run(TABLES);
        catch_unwind(AssertUnwindSafe(|| db.text(query))).is_ok_and(|actual| actual == *rows)
    };
    let needless: Vec<_> = PLAN_CASES.iter().chain(SESSION_CASES).filter(is_needless).collect();
    assert!(needless.is_empty(), "{needless:#?}");
}

/// This case needs `optimizer/waiting_joins`. The settings give these few rows the plan that large tables get.
#[test]
fn a_join_of_one_patient_ends_where_datafusion_alone_waits() {
    let ends_within = |db: Db, seconds: u64| {
        db.run(
            "COPY (SELECT value AS id FROM range(3)) TO '{tmp}/few.parquet';
             COPY (SELECT value AS id FROM range(2000)) TO '{tmp}/many.parquet';
             CREATE EXTERNAL TABLE few STORED AS PARQUET LOCATION '{tmp}/few.parquet';
             CREATE EXTERNAL TABLE many STORED AS PARQUET LOCATION '{tmp}/many.parquet';
             SET datafusion.optimizer.join_reordering = false;
             SET datafusion.optimizer.hash_join_single_partition_threshold = 500;
             SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 10",
        );
        let query = "SELECT one.id, n FROM (SELECT id FROM many WHERE id % 2000 = 1) one LEFT JOIN (
              SELECT ids.id, count(*) AS n FROM few JOIN (SELECT DISTINCT id FROM many) ids ON ids.id = few.id GROUP BY ids.id
            ) counted ON one.id = counted.id";
        db.runtime.block_on(async {
            let rows = db.context.sql(query).await.unwrap().collect();
            tokio::time::timeout(Duration::from_secs(seconds), rows).await.map(Result::unwrap).is_ok()
        })
    };
    assert!(ends_within(Db::new(), 120));
    assert!(ends_within(host(phenosql::register), 120));
    assert!(!ends_within(host(phenosql::register_functions), 1));
}

#[test]
fn a_spoiled_plan_is_reported_without_its_dump() {
    let dump = r#"Plan: ["SortPreservingMergeExec: [code@3 ASC]"] does not satisfy order requirements: [code@3 ASC]"#;
    let message = Fault::from(DataFusionError::Plan(dump.to_owned())).to_string();
    assert!(message.ends_with("make a table of a part of it first"), "{message}");
}

#[test]
fn a_host_can_decline_the_dialect() {
    let db = host(phenosql::register_functions);
    assert_eq!(db.text("SELECT count(DISTINCT patient_id) FROM simulate_ehr(5)"), "5");
    assert_eq!(db.text("SELECT INTERVAL '48 hours' > INTERVAL '1 day'"), "false");
}
