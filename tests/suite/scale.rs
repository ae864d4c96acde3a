//! Work that is larger than the memory limit, and scoring one patient from a large file.

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;

use crate::harness::{Db, command, repository};

/// Every tenth listed patient has no events, the first and the last among them.
const INPUTS: &str = "
    COPY (SELECT * FROM simulate_ehr(1500, labs => true) WHERE patient_id % 10 <> 1 ORDER BY patient_id)
      TO '{tmp}/events.parquet' OPTIONS (max_row_group_size 5000);
    CREATE VIEW events AS SELECT * FROM '{tmp}/events.parquet';
    CREATE TABLE cohort AS
      SELECT CAST(value AS INT) AS patient_id, value % 3 = 0 AS label,
             unnest([DATE '2017-01-01', DATE '2018-01-01']) AS index_time FROM range(1, 1502);
    CREATE TABLE ages AS SELECT patient_id, index_time, 'age' AS feature, patient_id % 50 + 1 AS weight FROM cohort;
    CREATE VIEW few AS SELECT * FROM events WHERE patient_id < 200;
    CREATE TABLE risk AS SELECT * FROM risk_fit(
      few, (SELECT * FROM cohort WHERE patient_id < 200), 'auto', k => 3, covariates => ages, length => 200);
    CREATE TABLE states AS SELECT * FROM state_fit(few);
    CREATE TABLE chrono AS SELECT * FROM chrono_fit(few, 2, max_codes => 4);
    CREATE TABLE signatures AS SELECT * FROM signature_fit(temporal_graph(few, 30, 90), 3);
    CREATE TABLE patterns AS SELECT * FROM pattern_fit(few, 0.25, 2);
    CREATE TABLE motifs AS SELECT * FROM motif_fit(few, 2, 2, 30)";

/// These calls work on one sample at a time, so they can spill, and a filter on the patient can reach their input.
const PER_SAMPLE_CALLS: [&str; 14] = [
    "temporal_graph(events, 1, 1)",
    "event_counts(events)",
    "value_summaries(events, 30)",
    "state_transform(events, states)",
    "event_pairs(events, 'dx:cough', 'dx:bronchitis')",
    "signature_transform(temporal_graph(events, 30, 90), signatures)",
    "pattern_transform(events, patterns)",
    "motif_transform(events, motifs)",
    "risk_predict(events, risk, cohort, ages)",
    "risk_explain(events, risk, (SELECT * FROM cohort WHERE patient_id % 100 < 3), ages)",
    "chrono_assign(events, chrono)",
    "chrono_predict(events, chrono, 30)",
    "chrono_backtest(events, chrono)",
    "chrono_due(events, chrono, '2018-01-01', (SELECT patient_id FROM cohort))",
];

/// Returns the metric `name` from the first line of `EXPLAIN ANALYZE` that mentions `node`.
fn metric(db: &Db, query: &str, node: &str, name: &str) -> Option<String> {
    let plan = db.text(&format!("EXPLAIN ANALYZE {query}"));
    let (_, rest) = plan.lines().find(|line| line.contains(node))?.split_once(&format!("{name}="))?;
    rest.split([',', ']']).next().map(String::from)
}

#[test]
fn work_that_spills_gives_the_same_rows_and_notices_and_one_patient_reads_one_row_group() {
    let db = Db::new();
    db.run(INPUTS).run(
        "COPY (SELECT * FROM events ORDER BY time, code)
         TO '{tmp}/shuffled.parquet' OPTIONS (max_row_group_size 20000)",
    );
    let small_runtime = RuntimeEnvBuilder::new().with_memory_limit(5 << 20, 1.0).build_arc().unwrap();
    let limited = Db::on(phenosql::session_with(
        SessionConfig::new().with_target_partitions(2).with_batch_size(1000),
        small_runtime,
    ));
    for table in ["cohort", "ages", "risk", "states", "chrono", "signatures", "patterns", "motifs"] {
        limited.context.register_table(table, db.runtime.block_on(db.context.table_provider(table)).unwrap()).unwrap();
    }
    limited.run(&format!("CREATE VIEW events AS SELECT * FROM '{}/shuffled.parquet'", db.folder.path().display()));
    let one_patient = "SELECT * FROM risk_predict(events, risk, (SELECT * FROM cohort WHERE patient_id = 707), ages)";
    assert!(metric(&limited, one_patient, "risk_predict", "spilled_bytes").is_some());
    assert_eq!(
        metric(&db, one_patient, "events.parquet", "row_groups_pruned_statistics").unwrap().split(' ').nth(3),
        Some("1")
    );
    for call in PER_SAMPLE_CALLS {
        // The notices of earlier queries are discarded.
        db.notices();
        limited.notices();
        let query = format!("SELECT * FROM {call}");
        let rows = db.rows(&query);
        assert!(!rows.is_empty() && rows == limited.rows(&query), "{call}");
        assert_eq!(db.notices(), limited.notices());

        let patient = &rows[rows.len() / 2][0];
        // One patient may well have none of these small models' codes.
        let call_end = if call.contains("chrono") || call.contains("pattern") { ", min_coverage => 0)" } else { ")" };
        let query = format!("{}{call_end} WHERE patient_id = {patient}", &query[..query.len() - 1]);
        assert!(db.rows(&query).iter().eq(rows.iter().filter(|row| row[0] == *patient)), "{call}");
        let row_groups = metric(&db, &query, "events.parquet", "row_groups_pruned_statistics").unwrap();
        assert!(row_groups.ends_with("→ 1 matched"), "{call}: {row_groups}");
    }
}

#[test]
fn a_table_that_outgrows_the_limit_stops_the_job_before_the_operating_system_would() {
    let sql = "CREATE TABLE t AS SELECT value, repeat('x', 1000) || value FROM range(4000000)";
    let outcome = command(repository(), &["-c", sql, "--memory-limit", "100M"]);
    assert!(outcome.code == Some(4) && outcome.stderr.contains("memory has grown past 300 MB"), "{}", outcome.stderr);
}

#[test]
fn a_patient_with_a_hundred_thousand_events_fits_in_a_memory_limit() {
    let sql = "SELECT count(*) AS n FROM signature_embed(temporal_graph(
        (SELECT 1 AS patient_id, value / 100 AS time, value * 7919 % 300 AS code FROM range(100000)), 30, 90), 1)";
    let outcome = command(repository(), &["-c", sql, "--memory-limit", "100M", "--format", "csv"]);
    assert_eq!(outcome.stdout, "n\n1\n", "{}", outcome.stderr);
}
