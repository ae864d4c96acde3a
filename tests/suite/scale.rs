use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;

use crate::harness::{Db, command, repository};

/// Every tenth listed patient has no events, the first and the last among them.
const INPUTS: &str = "
    COPY (SELECT * FROM simulate_ehr(1500) WHERE patient_id % 10 <> 1 ORDER BY patient_id) TO '{tmp}/e.parquet'
      OPTIONS (max_row_group_size 5000);
    CREATE VIEW e AS SELECT * FROM '{tmp}/e.parquet';
    CREATE TABLE c AS SELECT CAST(value AS INT) AS patient_id, value % 3 = 0 AS label,
                             unnest([DATE '2017-01-01', DATE '2018-01-01']) AS index_time FROM range(1, 1502);
    CREATE TABLE ages AS SELECT patient_id, index_time, 'age' AS feature, patient_id % 50 + 1 AS weight FROM c;
    CREATE VIEW few AS SELECT * FROM e WHERE patient_id < 200;
    CREATE TABLE risk AS SELECT * FROM risk_fit(few, (SELECT * FROM c WHERE patient_id < 200), 'guided', k => 3,
                                                covariates => ages, length => 200);
    CREATE TABLE chrono AS SELECT * FROM chrono_fit(few, 2, max_codes => 4);
    CREATE TABLE signatures AS SELECT * FROM signature_fit(temporal_graph(few, 30, 90), 3);
    CREATE TABLE patterns AS SELECT * FROM pattern_fit(few, 0.25, 2);
    CREATE TABLE motifs AS SELECT * FROM motif_fit(few, 2, 2, 30)";
const PER_SAMPLE: [&str; 12] = [
    "temporal_graph(e, 1, 1)",
    "event_counts(e)",
    "event_pairs(e, 'dx:cough', 'dx:bronchitis')",
    "signature_transform(temporal_graph(e, 30, 90), signatures)",
    "pattern_transform(e, patterns)",
    "motif_transform(e, motifs)",
    "risk_predict(e, risk, c, ages)",
    "risk_explain(e, risk, (SELECT * FROM c WHERE patient_id % 100 < 3), ages)",
    "chrono_assign(e, chrono)",
    "chrono_predict(e, chrono, 30)",
    "chrono_backtest(e, chrono)",
    "chrono_due(e, chrono, '2018-01-01', (SELECT patient_id FROM c))",
];

/// A figure of the first line of `EXPLAIN ANALYZE` that has `node`.
fn metric(db: &Db, query: &str, node: &str, name: &str) -> Option<String> {
    let plan = db.text(&format!("EXPLAIN ANALYZE {query}"));
    let (_, rest) = plan.lines().find(|line| line.contains(node))?.split_once(&format!("{name}="))?;
    rest.split([',', ']']).next().map(String::from)
}

#[test]
fn work_that_spills_gives_the_same_rows_and_notices_and_one_patient_reads_one_row_group() {
    let db = Db::new();
    db.run(INPUTS).run(
        "COPY (SELECT * FROM e ORDER BY time, code) TO '{tmp}/shuffled.parquet' OPTIONS (max_row_group_size 20000)",
    );
    let small = RuntimeEnvBuilder::new().with_memory_limit(5 << 20, 1.0).build_arc().unwrap();
    let limited =
        Db::on(phenosql::session_with(SessionConfig::new().with_target_partitions(2).with_batch_size(1000), small));
    for table in ["c", "ages", "risk", "chrono", "signatures", "patterns", "motifs"] {
        limited.context.register_table(table, db.runtime.block_on(db.context.table_provider(table)).unwrap()).unwrap();
    }
    limited.run(&format!("CREATE VIEW e AS SELECT * FROM '{}/shuffled.parquet'", db.folder.path().display()));
    let one = "SELECT * FROM risk_predict(e, risk, (SELECT * FROM c WHERE patient_id = 707), ages)";
    assert!(metric(&limited, one, "risk_predict", "spilled_bytes").is_some());
    assert_eq!(metric(&db, one, "e.parquet", "row_groups_pruned_statistics").unwrap().split(' ').nth(3), Some("1"));
    for call in PER_SAMPLE {
        let (query, _) = (format!("SELECT * FROM {call}"), (db.notices(), limited.notices()));
        let rows = db.rows(&query);
        assert!(!rows.is_empty() && rows == limited.rows(&query), "{call}");
        assert_eq!(db.notices(), limited.notices());

        let patient = &rows[rows.len() / 2][0];
        // One patient may well have none of these small models' codes.
        let unchecked = if call.contains("chrono") || call.contains("pattern") { ", min_coverage => 0)" } else { ")" };
        let query = format!("{}{unchecked} WHERE patient_id = {patient}", &query[..query.len() - 1]);
        assert!(db.rows(&query).iter().eq(rows.iter().filter(|row| row[0] == *patient)), "{call}");
        let groups = metric(&db, &query, "e.parquet", "row_groups_pruned_statistics").unwrap();
        assert!(groups.ends_with("→ 1 matched"), "{call}: {groups}");
    }
}

#[test]
fn a_table_that_outgrows_the_limit_stops_the_job_before_the_kernel_would() {
    let sql = "CREATE TABLE t AS SELECT value, repeat('x', 1000) || value FROM range(4000000)";
    let outcome = command(repository(), &["-c", sql, "--memory-limit", "100M"]);
    assert!(outcome.code == Some(4) && outcome.stderr.contains("memory has grown past 300 MB"), "{}", outcome.stderr);
}
