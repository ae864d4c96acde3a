use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::Db;

type Event = [i64; 3];
type WriteSteps = fn(i64) -> String;
type Graph = BTreeMap<[i64; 3], f64>;

/// Equation 1, pair by pair, on events of patient, step and code.
fn equation_1(events: &[Event], r: f64, delta: i64, tie: f64) -> Graph {
    let mut graph = Graph::new();
    for (p, &[patient, from, source]) in events.iter().enumerate() {
        let length = events.iter().filter(|event| event[0] == patient).count() as f64;
        for (q, &[_, to, target]) in events.iter().enumerate().filter(|(_, event)| event[0] == patient) {
            let weight = match to - from {
                0 if p == q => 1.0,
                0 => tie,
                gap if gap > 0 && gap <= delta => (-gap as f64 / r).exp(),
                _ => 0.0,
            };
            if weight > 0.0 {
                *graph.entry([patient, source, target]).or_default() += weight / length;
            }
        }
    }
    graph
}

fn load(db: &Db, events: &[Event]) {
    let column = |at: usize| Arc::new(Int64Array::from_iter_values(events.iter().map(|event| event[at]))) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("patient_id", column(0)), ("step", column(1)), ("code", column(2))]);
    db.context.deregister_table("steps").unwrap();
    db.context.register_batch("steps", batch.unwrap()).unwrap();
}

#[track_caller]
fn assert_graph(db: &Db, sql: &str, expected: &Graph) {
    let rows = db.rows(sql);
    assert_eq!(rows.len(), expected.len(), "{sql}");
    for row in rows {
        let (found, wanted) = (row[3].parse::<f64>().unwrap(), expected[&[0, 1, 2].map(|at| row[at].parse().unwrap())]);
        assert!((found - wanted).abs() <= 1e-11 * wanted, "{sql}\n{row:?}, not {wanted}");
    }
}

/// Each time type, as an expression of `step`, and how to write a duration of so many steps.
const TIME_TYPES: &[(&str, WriteSteps)] = &[
    ("step - 40", |n| n.to_string()),
    ("CAST(step AS SMALLINT)", |n| n.to_string()),
    ("CAST(step AS BIGINT UNSIGNED)", |n| n.to_string()),
    ("step + 9007199254740993", |n| n.to_string()),
    ("step / 4.0 - 10", |n| (n as f64 / 4.0).to_string()),
    ("CAST(step / 2.0 AS REAL)", |n| (n as f64 / 2.0).to_string()),
    ("CAST(step / 10.0 AS DECIMAL(9, 2))", |n| (n as f64 / 10.0).to_string()),
    ("DATE '1970-01-01' + (step - 40)", |n| n.to_string()),
    ("arrow_cast(step * 86400000, 'Date64')", |n| format!("INTERVAL '{n} days'")),
    ("arrow_cast(step * 8640, 'Timestamp(s)')", |n| (n as f64 / 10.0).to_string()),
    ("arrow_cast(step * 3600000, 'Timestamp(ms)')", |n| format!("INTERVAL '{n} hours'")),
    ("arrow_cast(step * 86400000000 + 5000000000000001, 'Timestamp(µs, \"Europe/Paris\")')", |n| n.to_string()),
    ("arrow_cast(step + 1700000000000000001, 'Timestamp(ns)')", |n| format!("INTERVAL '{n} nanoseconds'")),
];

#[test]
fn both_functions_equal_equation_1_for_every_time_type_and_tie_rule() {
    let (db, mut rng) = (Db::new(), ChaCha8Rng::seed_from_u64(0));
    for (time, duration) in TIME_TYPES {
        for (ties, share) in [("split", 0.5), ("both", 1.0), ("none", 0.0)] {
            let mut events = Vec::new();
            for patient in 0..6 {
                let (steps, codes) = ([3, 30, 2000][rng.random_range(0..3)], [2, 12, 200][rng.random_range(0..3)]);
                let count = rng.random_range(1..120);
                events.extend((0..count).map(|_| [patient, rng.random_range(0..steps), rng.random_range(0..codes)]));
            }
            events.shuffle(&mut rng);
            load(&db, &events);
            let (r, delta) = (rng.random_range(1..20), rng.random_range(0..25));
            let expected = equation_1(&events, r as f64, delta, share);
            let input = format!("(SELECT patient_id, {time} AS time, code FROM steps)");
            let rest = format!("{}, {}, '{ties}'", duration(r), duration(delta));
            assert_graph(&db, &format!("SELECT * FROM temporal_graph({input}, {rest})"), &expected);
            let lists = format!(
                "SELECT patient_id, unnest(temporal_graph_agg(code, time, {rest})) AS e FROM {input} GROUP BY 1"
            );
            assert_graph(
                &db,
                &format!("SELECT patient_id, e['source'], e['target'], e['weight'] FROM ({lists})"),
                &expected,
            );
        }
    }
}

#[test]
fn the_worked_example() {
    let db = Db::new();
    load(&db, &[[1, 0, 1], [1, 0, 2], [1, 10, 1]]);
    let e = (-1f64).exp();
    let expected = [([1, 1, 1], 2.0 + e), ([1, 1, 2], 0.5), ([1, 2, 1], 0.5 + e), ([1, 2, 2], 1.0)];
    let sql = "SELECT * FROM temporal_graph((SELECT *, step AS time FROM steps), 10, 90)";
    assert_graph(&db, sql, &expected.into_iter().map(|(edge, weight)| (edge, weight / 3.0)).collect());
}

#[test]
fn a_gap_of_delta_counts_and_one_nanosecond_more_does_not() {
    let db = Db::new();
    let rows = "(1, TIMESTAMP(9) '2000-01-01', 'a'), (1, TIMESTAMP(9) '2009-12-29', 'b'), (1, TIMESTAMP(9) '2009-12-29 00:00:00.000000001', 'c')";
    db.table("e", "patient_id, time, code", rows);
    assert_eq!(db.text("SELECT target FROM temporal_graph(e, 3650, 3650) WHERE source = 'a'"), "a | b");
}

/// Five billion pairs in the first, and ten billion cells of a dense matrix in the second.
#[test]
fn a_hundred_thousand_events_in_one_patient() {
    let db = Db::new();
    let history = |code| format!("(SELECT 1 AS patient_id, value AS time, {code} AS code FROM range(100000))");
    let dense =
        format!("SELECT count(*), round(sum(weight), 2) FROM temporal_graph({}, 1e300, 100000)", history("value % 50"));
    assert_eq!(db.text(&dense), "2500 50000.5");
    assert_eq!(db.text(&format!("SELECT count(*) FROM temporal_graph({}, 1, 2)", history("value"))), "299997");
}

#[test]
fn a_graph_past_the_limit_is_refused() {
    let events = "(SELECT 1 AS patient_id, 0 AS time, value AS code FROM range(100000))";
    Db::new()
        .fails(&format!("SELECT count(*) FROM temporal_graph({events}, 1, 1)"), "past the limit of 50000000 edges");
}

#[test]
fn ids_come_back_as_given_and_codes_as_text() {
    let db = Db::new();
    for (id, kind) in [
        ("-9223372036854775807", "Int64"),
        ("18446744073709551615", "UInt64"),
        ("7", "Int8"),
        ("12345678901234567890", "Decimal128(25, 0)"),
        ("007", "Utf8"),
        ("Ünï ", "LargeUtf8"),
        ("a rather long identifier", "Utf8View"),
    ] {
        let events = format!(
            "(SELECT arrow_cast('{id}', '{kind}') AS \"Patient_ID\", 1 AS \"TIME\", 42 AS \"Code\", 0 AS extra)"
        );
        let found = db.text(&format!(
            "SELECT patient_id, arrow_typeof(patient_id), source || '!' FROM temporal_graph({events}, 1, 1)"
        ));
        assert_eq!(found, format!("{id} {kind} 42!"));
    }
    let packed = "arrow_cast('042', 'Dictionary(Int32, Utf8)')";
    let sql =
        format!("SELECT * FROM temporal_graph((SELECT {packed} AS patient_id, 1 AS time, {packed} AS code), 1, 1)");
    assert_eq!(db.text(&sql), "042 042 042 1.0");
}

#[test]
fn rows_with_nulls_are_skipped_and_counted() {
    let db = Db::new();
    db.table("e", "patient_id, time, code", "(1, 0, 'a'), (NULL, 0, 'b'), (1, NULL, 'c'), (1, 0, NULL)");
    assert_eq!(db.text("SELECT * FROM temporal_graph(e, 1, 1)"), "1 a a 1.0");
    db.told("temporal_graph: skipped 3 rows of `events` with a null patient_id, time or code");
    let sql = "SELECT temporal_graph_agg(code, time, r => 1, delta => 1) FROM e WHERE patient_id = 1";
    assert_eq!(db.text(sql), "[{source: a, target: a, weight: 1.0}]");
    db.told("temporal_graph_agg: skipped 2 rows with a null code or time");
}

#[test]
fn two_index_times_are_two_samples_and_the_future_is_refused() {
    let db = Db::new();
    db.table("e", "patient_id, index_time, time, code", "(1, 5, 5, 'a'), (1, 9, 5, 'a'), (1, 9, 5, 'b')");
    assert_eq!(
        db.text("SELECT * FROM temporal_graph(e, 1, 1) WHERE target = 'a'"),
        "1 5 a a 1.0 | 1 9 a a 0.5 | 1 9 b a 0.25"
    );
    db.run("INSERT INTO e VALUES (1, 5, 6, 'c')");
    for call in ["temporal_graph(e, 1, 1)", "event_counts(e)", "signature_embed(temporal_graph(e, 1, 1), 1)"] {
        db.fails(
            &format!("SELECT * FROM {call}"),
            "at 6, after its index_time 5; cut the events with observation_window",
        );
    }
}

#[test]
fn times_that_are_not_times_are_refused() {
    let db = Db::new();
    db.table("e", "patient_id, time, code", "(1, 20200131, 'a'), (1, 20200201, 'b')");
    let cast = "to_date(CAST(CAST(time AS BIGINT) AS VARCHAR), '%Y%m%d')";
    db.fails("SELECT * FROM temporal_graph(e, 30, 90)", cast);
    db.fails("SELECT * FROM temporal_graph((SELECT * FROM e UNION ALL SELECT 1, 0, 'c'), 30, 90)", cast);
    db.fails(
        "SELECT * FROM temporal_graph((SELECT patient_id, time * 10000 + 1430 AS time, code FROM e), 30, 90)",
        cast,
    );
    db.fails("SELECT temporal_graph_agg(code, CAST(time AS DOUBLE), 30, 90) FROM e", cast);
    db.fails("SELECT * FROM observation_window(e, (SELECT 1 AS patient_id, 5 AS index_time), 90)", cast);
    db.fails(
        "SELECT * FROM observation_window(e, (SELECT 1 AS patient_id, 20200301 AS index_time), 90)",
        "every index_time",
    );
    assert_eq!(
        db.text(&format!(
            "SELECT count(*) FROM temporal_graph((SELECT patient_id, {cast} AS time, code FROM e), 30, 1)"
        )),
        "3"
    );
    db.fails(
        "SELECT * FROM event_counts((SELECT 1 AS patient_id, 'NaN'::DOUBLE AS time, 'a' AS code))",
        "a time is NaN",
    );
}

#[test]
fn the_aggregate_agrees_with_the_table_function_in_any_plan() {
    let db = Db::new();
    db.run("CREATE TABLE e AS SELECT * FROM simulate_ehr(150); SET datafusion.execution.batch_size = 64");
    let expected = db.text("SELECT * FROM temporal_graph((SELECT * FROM e WHERE code LIKE 'rx%'), 30, 90)");
    let edges = |source: &str| {
        let call = "temporal_graph_agg(code, time, 30, 90) FILTER (WHERE code LIKE 'rx%')";
        let lists = format!("SELECT patient_id, unnest({call}) AS e FROM {source} GROUP BY 1");
        db.text(&format!("SELECT patient_id, e['source'], e['target'], e['weight'] FROM ({lists})"))
    };
    assert_eq!(edges("(SELECT * FROM e ORDER BY patient_id LIMIT 1000000)"), expected);
    db.run("SET datafusion.execution.skip_partial_aggregation_probe_rows_threshold = 1");
    db.run("SET datafusion.execution.skip_partial_aggregation_probe_ratio_threshold = 0");
    assert_eq!(edges("e"), expected);
}

#[test]
fn gap_statistics_equal_a_self_join() {
    let (db, mut rng) = (Db::new(), ChaCha8Rng::seed_from_u64(1));
    load(
        &db,
        &(0..500)
            .map(|_| [rng.random_range(0..4), rng.random_range(0..150), rng.random_range(0..9)])
            .collect::<Vec<_>>(),
    );
    db.run("CREATE TABLE e AS SELECT row_number() OVER () AS id, *, arrow_cast(step * 43200 + 1700000000, 'Timestamp(s)') AS time FROM steps");
    for (ties, tied) in [("split", "a.code <> b.code OR a.id < b.id"), ("none", "false")] {
        let expected = db.text(&format!(
            "SELECT a.patient_id, a.code, b.code, count(*), round(avg(b.step - a.step) / 2 + 1e-9, 6), round(regr_slope(b.step - a.step, b.step) + 1e-9, 6)
             FROM e a JOIN e b ON a.patient_id = b.patient_id AND b.step - a.step BETWEEN 0 AND 6
             WHERE a.step < b.step OR ({tied}) GROUP BY 1, 2, 3"
        ));
        let columns = "patient_id, source, target, pairs, round(mean_gap + 1e-9, 6), round(gap_trend + 1e-9, 6)";
        assert!(
            db.text(&format!("SELECT {columns} FROM temporal_graph(e, 5, 3, '{ties}', true) WHERE pairs > 0"))
                == expected,
            "{ties}"
        );
    }
}
