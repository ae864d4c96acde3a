//! Every function, given what it should never get, answers or says what is wrong. A panic fails the test.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::{Db, command, repository};

/// A good call of each function.
const CALLS: [&str; 45] = [
    "read_csv('{tmp}/death.csv')",
    "read_meds('{tmp}/meds')",
    "read_omop('{tmp}')",
    "simulate_ehr(2)",
    "simulate_visits(2)",
    "observation_window(e, c, 100)",
    "event_pairs(e, 'a', 'b')",
    "match_controls(c, 'index_time')",
    "assign_folds(c, 2)",
    "temporal_graph(e, 30, 90)",
    "signature_embed(g, 2)",
    "signature_fit(g, 2, 0.1, l)",
    "signature_transform(g, m_signature)",
    "signature_edges(m_signature)",
    "event_counts(e)",
    "pattern_fit(e, 0.5)",
    "pattern_transform(e, m_pattern)",
    "pattern_list(m_pattern)",
    "motif_fit(e, 2, 3)",
    "motif_transform(e, m_motif)",
    "motif_cells(m_motif)",
    "classifier_fit(f, l)",
    "classifier_predict(f, m_classifier, l)",
    "classifier_weights(m_classifier)",
    "risk_fit(e, c, 'guided')",
    "risk_predict(e, m_risk, c)",
    "risk_explain(e, m_risk, c)",
    "cross_validate(e, c, 'counts', 2)",
    "chrono_fit(e, 2)",
    "chrono_cluster(e, 2)",
    "chrono_assign(e, m_chrono)",
    "chrono_trends(m_chrono)",
    "chrono_transitions(m_chrono)",
    "chrono_predict(e, m_chrono, 30)",
    "chrono_backtest(e, m_chrono)",
    "chrono_cross_validate(e, 2, 2)",
    "chrono_due(e, m_chrono, '2021-01-01')",
    "model_info(m_risk)",
    "temporal_graph_agg(code, time, 30, 90)",
    "roc_auc(label, weight)",
    "roc_auc_ci(label, weight)",
    "average_precision(label, weight)",
    "brier_score(label, 0.5)",
    "confusion(label, label)",
    "icd_category('4280', 9)",
];
const TABLE_FUNCTIONS: usize = 38;

const ODD_VALUES: [&str; 30] = [
    "NULL",
    "0",
    "1",
    "-1",
    "2",
    "0.5",
    "1e-320",
    "1e300",
    "-1e300",
    "'NaN'::DOUBLE",
    "'inf'::DOUBLE",
    "9223372036854775807",
    "-9223372036854775807",
    "18446744073709551615",
    "''",
    "'é%s%'",
    "'%Q'",
    "true",
    "[]",
    "[NULL]",
    "[[1]]",
    "[0, 1e300]",
    "{a: 1}",
    "X'ff'",
    "INTERVAL '-1 day'",
    "INTERVAL '100000000 years'",
    "DATE '9999-12-31'",
    "arrow_cast(2147483647, 'Date32')",
    "arrow_cast(-9223372036854775807, 'Timestamp(Microsecond, None)')",
    "e",
];

fn prepared() -> Db {
    let db = Db::new();
    db.write("death.csv", "person_id,death_date\n1,2020-01-01\n");
    db.run(
        "CREATE TABLE e AS SELECT value % 12 AS patient_id, DATE '2020-01-01' + CAST(value AS INT) AS time,
                                     chr(CAST(97 + value * value % 7 AS INT)) AS code FROM range(96);
            CREATE TABLE l AS SELECT value AS patient_id, value % 2 = 0 AS label FROM range(12);
            CREATE TABLE c AS SELECT *, DATE '2020-06-01' AS index_time FROM l;
            CREATE TABLE g AS SELECT * FROM temporal_graph(e, 30, 90); CREATE TABLE f AS SELECT * FROM event_counts(e);
            CREATE TABLE rows AS SELECT *, 1.0 / (1 + patient_id) AS weight FROM e JOIN l USING (patient_id);
            COPY e TO '{tmp}/meds/data/0.parquet'",
    );
    for fit in CALLS.iter().filter(|call| call.contains("_fit(")) {
        db.run(&format!("CREATE TABLE m_{} AS SELECT * FROM {fit}", fit.split('_').next().unwrap()));
    }
    db
}

fn parts(call: &str) -> (&str, Vec<String>) {
    let (name, arguments) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
    (name, arguments.split(", ").map(String::from).collect())
}

fn query(at: usize, arguments: &[String]) -> String {
    let call = format!("{}({})", parts(CALLS[at]).0, arguments.join(", "));
    if at < TABLE_FUNCTIONS { format!("SELECT * FROM {call}") } else { format!("SELECT {call} FROM rows") }
}

fn columns(db: &Db, table: &str) -> Vec<String> {
    db.try_run(&format!("DESCRIBE {table}"))
        .map_or(Vec::new(), |_| db.rows(&format!("DESCRIBE {table}")).into_iter().map(|row| row[0].clone()).collect())
}

/// Whether it gave rows, and not an error. The time limit is for work that would never end.
fn survives(db: &Db, sql: &str) -> bool {
    eprintln!("{sql}");
    let sql = sql.replace("{tmp}", db.folder.path().to_str().unwrap());
    let run = async { db.context.sql(&sql).await?.collect().await };
    match db.runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), run).await }).expect("it hangs") {
        Ok(_) => true,
        Err(error) => {
            let is_ours = matches!(error.find_root(), DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_));
            let message = error.to_string();
            let blames_a_sound_file = message.contains("file seems to be damaged") && !sql.contains("/damaged/");
            assert!(!is_ours && !blames_a_sound_file && !message.contains("fault in phenosql"), "{sql}: {error}");
            false
        }
    }
}

fn rounds() -> usize {
    std::env::var("PHENOSQL_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap())
}

#[test]
fn every_documented_function_has_a_good_call_and_takes_zero_rows() {
    let reference = std::fs::read_to_string(repository().join("docs/functions.md")).unwrap();
    for heading in reference.lines().filter_map(|line| line.strip_prefix("### `")) {
        assert!(CALLS.iter().any(|call| heading.trim_end_matches('`') == parts(call).0), "{heading}");
    }
    let db = prepared();
    for (at, call) in CALLS.iter().enumerate() {
        let (name, mut arguments) = parts(call);
        db.run(&query(at, &arguments)).run(&query(at, &arguments).replace("FROM rows", "FROM rows WHERE weight > 9"));
        let data = arguments.iter_mut().filter(|own| ["e", "c", "l", "g", "f"].contains(&own.as_str()));
        if data.map(|table| *table = format!("(SELECT * FROM {table} WHERE patient_id < 0)")).count() > 0 {
            let learns = ["_fit", "_embed", "_cluster", "cross_validate"].iter().any(|ending| name.ends_with(ending));
            match db.try_run(&query(at, &arguments)) {
                Ok(batches) => assert!(!learns && batches.iter().all(|own| own.num_rows() == 0), "{call}"),
                Err(error) => assert!(
                    learns && ["empty", " no "].iter().any(|own| error.to_string().contains(own)),
                    "{call}: {error}"
                ),
            }
        }
    }
}

#[test]
fn absurd_arguments() {
    let (db, mut random, mut answered) = (prepared(), ChaCha8Rng::seed_from_u64(1), 0);
    for (at, call) in CALLS.iter().enumerate() {
        let usage = db.try_run(&query(at, &["zzzzzzzzzzzzzzzzzzzz => 1".into()])).unwrap_err().to_string();
        let names: Vec<_> = usage.split(", ").filter_map(|own| Some(own.split_once(" => ")?.0)).collect();
        for _ in 0..rounds() {
            let (mut arguments, odd) = (parts(call).1, *ODD_VALUES.choose(&mut random).unwrap());
            match (random.random_range(0..arguments.len() + names.len()), arguments.len()) {
                (position, given) if position < given => arguments[position] = odd.into(),
                (position, given) => arguments.push(format!("{} => {odd}", names[position - given])),
            }
            answered += usize::from(survives(&db, &query(at, &arguments)));
        }
    }
    assert!((rounds()..CALLS.len() * rounds() / 2).contains(&answered), "{answered}");
}

#[test]
fn wrong_types_and_values_in_inputs_and_damaged_models() {
    let (db, mut random, mut answered) = (prepared(), ChaCha8Rng::seed_from_u64(2), 0);
    for (at, call) in CALLS.iter().enumerate().take(TABLE_FUNCTIONS) {
        let tables = parts(call).1.into_iter().enumerate().map(|(at, name)| (at, columns(&db, &name), name));
        let tables: Vec<_> =
            tables.filter(|(_, columns, name)| !columns.is_empty() && !name.starts_with('\'')).collect();
        for _ in 0..rounds() {
            let Some((position, columns, table)) = tables.choose(&mut random) else { break };
            let (column, odd) = (columns.choose(&mut random).unwrap(), ODD_VALUES.choose(&mut random).unwrap());
            let in_some_rows = format!("CASE WHEN row_number() OVER () % 7 = 1 THEN {odd} ELSE \"{column}\" END");
            let value = if random.random() { &in_some_rows } else { *odd };
            let changed =
                format!("CREATE OR REPLACE TABLE odd AS SELECT * REPLACE ({value} AS \"{column}\") FROM {table}");
            if db.try_run(&changed).is_ok() {
                let mut arguments = parts(call).1;
                arguments[*position] = "odd".into();
                let is_answered = survives(&db, &query(at, &arguments));
                let is_same = || db.text("SELECT * FROM odd") == db.text(&format!("SELECT * FROM {table}"));
                assert!(!(is_answered && table.starts_with("m_")) || is_same(), "{call} accepts {changed}");
                answered += usize::from(is_answered);
            }
        }
    }
    assert!(answered > rounds());
}

#[test]
fn model_and_csv_files_with_damaged_bytes() {
    let (db, mut random) = (prepared(), ChaCha8Rng::seed_from_u64(3));
    db.run("COPY m_risk TO '{tmp}/m.parquet'; COPY e TO '{tmp}/e.csv'");
    let scores = "SELECT * FROM risk_predict(e, '{tmp}/damaged/m.parquet', c)";
    let expected = db.text("SELECT * FROM risk_predict(e, m_risk, c)");
    for (name, sql) in [("m.parquet", scores), ("e.csv", "SELECT * FROM event_counts('{tmp}/damaged/e.csv')")] {
        let whole = std::fs::read(db.folder.path().join(name)).unwrap();
        for round in 0..10 * rounds() {
            let mut bytes = whole.clone();
            bytes[random.random_range(0..whole.len())] = random.random();
            bytes.truncate(if round % 10 == 0 { random.random_range(0..whole.len()) } else { whole.len() });
            db.write(&format!("damaged/{name}"), bytes);
            if survives(&db, sql) && sql == scores {
                assert_eq!(db.text(sql), expected);
            }
        }
    }
}

#[test]
fn a_panic_in_an_input_is_not_blamed_on_a_sound_file() {
    let db = prepared();
    let panics = Arc::new(|_: &[ColumnarValue]| panic!("on purpose"));
    db.context.register_udf(create_udf("panics", vec![DataType::Utf8], DataType::Utf8, Volatility::Volatile, panics));
    let events = "(SELECT subject.patient_id, time, panics(code) AS code FROM '{tmp}/meds/data/0.parquet' AS subject)";
    db.fails(&format!("SELECT * FROM event_counts({events})"), "fault in phenosql; please report it: on purpose");
}

#[test]
fn deep_nesting_is_refused_and_what_is_within_the_limits_runs() {
    let nested =
        |open: &str, core: &str, close: &str, depth| format!("{}{core}{}", open.repeat(depth), close.repeat(depth));
    let folder = tempfile::tempdir().unwrap();
    let run = |sql: String| {
        std::fs::write(folder.path().join("job.sql"), &sql).unwrap();
        command(folder.path(), &["run", "job.sql"])
    };
    for (before, open, core, close, allowed) in [
        ("SELECT ", "(", "1", ")", 40),
        ("SELECT ", "[", "1", "]", 10),
        ("SELECT ", "- ", "1", "", 40),
        ("SELECT ", "", "1", " + 1", 500),
        ("SELECT ", "", "true", " OR false", 500),
        ("SELECT ", "", "1", "::INT", 100),
        ("SELECT ", "", "1", " NOT BETWEEN true AND true", 0),
        ("SELECT ", "", "true", " IN (true)", 10),
        ("", "SELECT * FROM (", "SELECT 1", ")", 15),
        ("", "", "SELECT 1", " UNION ALL SELECT 1", 100),
        ("SELECT count(*) FROM ", "assign_folds(", "simulate_ehr(20)", ")", 20),
        ("SELECT NULL::", "ARRAY<", "INT", "> ", 0),
    ] {
        let outcome = run(before.to_owned() + &nested(open, core, close, allowed));
        assert_eq!(outcome.code, Some(0), "{open}{close}: {}", outcome.stderr);
        let outcome = run(before.to_owned() + &nested(open, core, close, 100_000));
        assert!(outcome.code == Some(2) && outcome.stderr.len() < 400, "{open}{close}: {}", outcome.stderr);
    }
}
