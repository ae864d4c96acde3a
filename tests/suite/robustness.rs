//! Gives every function absurd input. It must answer or say what is wrong, and must never panic or hang.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::{Db, command};

/// One valid call of each table function, on the tables that `prepared` makes.
const TABLE_CALLS: &[&str] = &[
    "read_csv('{tmp}/death.csv')",
    "read_meds('{tmp}/meds')",
    "read_omop('{tmp}')",
    "simulate_ehr(2)",
    "simulate_visits(2)",
    "observation_window(events, cohort, 100)",
    "event_pairs(events, 'a', 'b')",
    "match_controls(cohort, 'index_time')",
    "assign_folds(cohort, 2)",
    "temporal_graph(events, 30, 90)",
    "signature_embed(graph, 2)",
    "signature_fit(graph, 2, 0.1, labels)",
    "signature_transform(graph, signature_model)",
    "signature_edges(signature_model)",
    "event_counts(events)",
    "value_summaries(events, 30)",
    "state_fit(events)",
    "state_transform(events, state_model)",
    "state_cut_points(state_model)",
    "pattern_fit(events, 0.5)",
    "pattern_transform(events, pattern_model)",
    "pattern_list(pattern_model)",
    "motif_fit(events, 2, 3)",
    "motif_transform(events, motif_model)",
    "motif_cells(motif_model)",
    "classifier_fit(features, labels)",
    "classifier_predict(features, classifier_model, labels)",
    "classifier_weights(classifier_model)",
    "risk_fit(events, cohort, 'auto')",
    "risk_predict(events, risk_model, cohort)",
    "risk_explain(events, risk_model, cohort)",
    "risk_weights(risk_model)",
    "cross_validate(events, cohort, 'counts', 2)",
    "chrono_fit(events, 2)",
    "chrono_cluster(events, 2)",
    "chrono_assign(events, chrono_model)",
    "chrono_trends(chrono_model)",
    "chrono_transitions(chrono_model)",
    "chrono_predict(events, chrono_model, 30)",
    "chrono_backtest(events, chrono_model)",
    "chrono_cross_validate(events, 2, 2)",
    "chrono_due(events, chrono_model, '2021-01-01')",
    "model_info(risk_model)",
];

/// One valid call of each aggregate and scalar function, on the columns of the table `rows`.
const EXPRESSION_CALLS: &[&str] = &[
    "temporal_graph_agg(code, time, 30, 90)",
    "roc_auc(label, weight)",
    "roc_auc_ci(label, weight)",
    "average_precision(label, weight)",
    "brier_score(label, 0.5)",
    "confusion(label, label)",
    "icd_category('4280', 9)",
];

const ODD_VALUES: &[&str] = &[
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
    "events",
];

/// A call whose arguments a test can change.
#[derive(Clone)]
struct Call {
    function: &'static str,
    arguments: Vec<String>,
    is_table_function: bool,
}

impl Call {
    fn parse(text: &'static str) -> Self {
        let (function, arguments) = text.strip_suffix(')').unwrap().split_once('(').unwrap();
        let arguments = arguments.split(", ").map(String::from).collect();
        Self { function, arguments, is_table_function: TABLE_CALLS.contains(&text) }
    }

    fn query(&self) -> String {
        let call = format!("{}({})", self.function, self.arguments.join(", "));
        if self.is_table_function { format!("SELECT * FROM {call}") } else { format!("SELECT {call} FROM rows") }
    }

    /// Returns the names of the optional arguments, from the usage that an unknown argument's error shows.
    fn option_names(&self, db: &Db) -> Vec<String> {
        let unknown_argument = Self { arguments: vec!["zzzzzzzzzzzzzzzzzzzz => 1".into()], ..self.clone() };
        let usage = db.try_run(&unknown_argument.query()).unwrap_err().to_string();
        usage.split(", ").filter_map(|argument| Some(argument.split_once(" => ")?.0.to_owned())).collect()
    }
}

fn valid_calls() -> impl Iterator<Item = Call> {
    TABLE_CALLS.iter().chain(EXPRESSION_CALLS).copied().map(Call::parse)
}

/// Returns a session with the files, tables and models that the valid calls need.
fn prepared() -> Db {
    let db = Db::new();
    db.write("death.csv", "person_id,death_date\n1,2020-01-01\n");
    db.run(
        "CREATE TABLE events AS
           SELECT value % 12 AS patient_id, DATE '2020-01-01' + CAST(value AS INT) AS time,
                  chr(CAST(97 + value * value % 7 AS INT)) AS code, value % 11 AS numeric_value FROM range(96);
         CREATE TABLE labels AS SELECT value AS patient_id, value % 2 = 0 AS label FROM range(12);
         CREATE TABLE cohort AS SELECT *, DATE '2020-06-01' AS index_time FROM labels;
         CREATE TABLE graph AS SELECT * FROM temporal_graph(events, 30, 90);
         CREATE TABLE features AS SELECT * FROM event_counts(events);
         CREATE TABLE rows AS SELECT *, 1.0 / (1 + patient_id) AS weight FROM events JOIN labels USING (patient_id);
         COPY events TO '{tmp}/meds/data/0.parquet'",
    );
    for call in valid_calls() {
        if let Some(kind) = call.function.strip_suffix("_fit") {
            db.run(&format!("CREATE TABLE {kind}_model AS {}", call.query()));
        }
    }
    db
}

/// Returns the columns of the table that an argument names, or `None` if it names no table.
fn table_columns(db: &Db, argument: &str) -> Option<Vec<String>> {
    if argument.starts_with('\'') {
        return None;
    }
    let description = db.try_rows(&format!("DESCRIBE {argument}")).ok()?;
    Some(description.into_iter().map(|row| row[0].clone()).collect())
}

/// Runs a query and returns whether it succeeded. The test fails if the query hangs or its error is an internal one.
fn succeeds_or_fails_cleanly(db: &Db, sql: &str) -> bool {
    // If the query panics, the last line of the test's output shows which it was.
    eprintln!("{sql}");
    let sql = sql.replace("{tmp}", db.folder.path().to_str().unwrap());
    let run = async { db.context.sql(&sql).await?.collect().await };
    let outcome = db.runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), run).await });
    let Err(error) = outcome.expect("the query hangs") else { return true };
    let message = error.to_string();
    let is_internal = matches!(error.find_root(), DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_))
        || message.contains("fault in phenosql");
    let blames_a_sound_file = message.contains("file seems to be damaged") && !sql.contains("/damaged/");
    assert!(!is_internal && !blames_a_sound_file, "{sql}: {error}");
    false
}

/// Returns how many random changes to try on each call.
fn rounds() -> usize {
    std::env::var("PHENOSQL_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap())
}

#[test]
fn every_documented_function_has_a_valid_call() {
    let mut documented = Vec::new();
    for pattern in ["docs/functions.md", "docs/reference/*.md"] {
        for page in glob::glob(pattern).unwrap() {
            let text = fs::read_to_string(page.unwrap()).unwrap();
            let headings = text.lines().filter(|line| line.starts_with("##"));
            documented.extend(headings.filter_map(|heading| {
                Some(heading.trim_start_matches('#').strip_prefix(" `")?.strip_suffix('`')?.to_owned())
            }));
        }
    }
    documented.sort();
    let mut called: Vec<_> = valid_calls().map(|call| call.function).collect();
    called.sort_unstable();
    assert_eq!(documented, called);
}

#[test]
fn with_no_rows_a_fit_says_so_and_any_other_function_gives_no_rows() {
    let db = prepared();
    for mut call in valid_calls() {
        let valid_query = call.query();
        db.run(&valid_query);
        if !call.is_table_function {
            db.run(&format!("{valid_query} WHERE weight > 9"));
        }
        for argument in &mut call.arguments {
            if ["events", "cohort", "labels", "graph", "features"].contains(&argument.as_str()) {
                *argument = format!("(SELECT * FROM {argument} WHERE patient_id < 0)");
            }
        }
        let empty_query = call.query();
        if empty_query == valid_query {
            continue;
        }
        let fits = ["_fit", "_embed", "_cluster", "cross_validate"].iter().any(|end| call.function.ends_with(end));
        match db.try_rows(&empty_query) {
            Ok(rows) => assert!(!fits && rows.is_empty(), "{empty_query}"),
            Err(error) => {
                let message = error.to_string();
                assert!(fits && (message.contains("empty") || message.contains(" no ")), "{empty_query}: {message}");
            }
        }
    }
}

#[test]
fn absurd_arguments_are_answered_or_refused() {
    let db = prepared();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut successes = 0;
    for valid_call in valid_calls() {
        let option_names = valid_call.option_names(&db);
        let given_count = valid_call.arguments.len();
        for _ in 0..rounds() {
            let mut call = valid_call.clone();
            let odd_value = *ODD_VALUES.choose(&mut rng).unwrap();
            let position = rng.random_range(0..given_count + option_names.len());
            if position < given_count {
                call.arguments[position] = odd_value.into();
            } else {
                call.arguments.push(format!("{} => {odd_value}", option_names[position - given_count]));
            }
            successes += usize::from(succeeds_or_fails_cleanly(&db, &call.query()));
        }
    }
    // If hardly any call or most calls succeeded, the search would not be testing what it is meant to.
    assert!((rounds()..valid_calls().count() * rounds() / 2).contains(&successes), "{successes}");
}

#[test]
fn odd_values_in_a_column_are_answered_or_refused_and_a_changed_model_is_always_refused() {
    let db = prepared();
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut successes = 0;
    for valid_call in valid_calls().filter(|call| call.is_table_function) {
        let arguments = valid_call.arguments.iter().enumerate();
        let tables: Vec<_> =
            arguments.filter_map(|(position, name)| Some((position, name, table_columns(&db, name)?))).collect();
        for _ in 0..rounds() {
            let Some((position, table, columns)) = tables.choose(&mut rng) else { break };
            let column = columns.choose(&mut rng).unwrap();
            let odd_value = *ODD_VALUES.choose(&mut rng).unwrap();
            let in_some_rows = format!("CASE WHEN row_number() OVER () % 7 = 1 THEN {odd_value} ELSE \"{column}\" END");
            let value = if rng.random() { &in_some_rows } else { odd_value };
            let change =
                format!("CREATE OR REPLACE TABLE odd AS SELECT * REPLACE ({value} AS \"{column}\") FROM {table}");
            if db.try_run(&change).is_err() {
                continue;
            }
            let mut call = valid_call.clone();
            call.arguments[*position] = "odd".into();
            if succeeds_or_fails_cleanly(&db, &call.query()) {
                successes += 1;
                let is_unchanged = || db.text("SELECT * FROM odd") == db.text(&format!("SELECT * FROM {table}"));
                assert!(!table.ends_with("_model") || is_unchanged(), "{} accepts {change}", call.function);
            }
        }
    }
    assert!(successes > rounds());
}

#[test]
fn a_damaged_file_is_read_or_refused_and_a_damaged_model_never_gives_other_scores() {
    let db = prepared();
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    db.run("COPY risk_model TO '{tmp}/model.parquet'; COPY events TO '{tmp}/events.csv'");
    let scores = "SELECT * FROM risk_predict(events, '{tmp}/damaged/model.parquet', cohort)";
    let counts = "SELECT * FROM event_counts('{tmp}/damaged/events.csv')";
    let expected_scores = db.text("SELECT * FROM risk_predict(events, risk_model, cohort)");
    for (name, sql) in [("model.parquet", scores), ("events.csv", counts)] {
        let original = fs::read(db.folder.path().join(name)).unwrap();
        for round in 0..10 * rounds() {
            let mut bytes = original.clone();
            bytes[rng.random_range(0..original.len())] = rng.random();
            if round % 10 == 0 {
                bytes.truncate(rng.random_range(0..original.len()));
            }
            db.write(&format!("damaged/{name}"), bytes);
            if succeeds_or_fails_cleanly(&db, sql) && sql == scores {
                assert_eq!(db.text(sql), expected_scores);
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
        fs::write(folder.path().join("job.sql"), &sql).unwrap();
        command(folder.path(), &["run", "job.sql"])
    };
    for (prefix, open, core, close, allowed_depth) in [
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
        let outcome = run(prefix.to_owned() + &nested(open, core, close, allowed_depth));
        assert_eq!(outcome.code, Some(0), "{open}{close}: {}", outcome.stderr);
        let outcome = run(prefix.to_owned() + &nested(open, core, close, 100_000));
        assert!(outcome.code == Some(2) && outcome.stderr.len() < 400, "{open}{close}: {}", outcome.stderr);
    }
}
