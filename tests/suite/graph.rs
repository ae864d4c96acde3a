//! Temporal graphs, compared with their definitions on random events. Examples are in `tests/sql/graphs.slt`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::Db;

/// An event is its patient, its time as a whole number of steps, and its code.
type Event = [i64; 3];
/// Writes a duration of so many steps in SQL.
type DurationSql = fn(i64) -> String;
/// Maps a patient, a source code and a target code to the weight of that edge.
type Graph = BTreeMap<[i64; 3], f64>;

/// Computes the graphs pair by pair, as equation 1 of the signature paper defines them.
fn equation_1(events: &[Event], r: f64, delta: i64, tie_weight: f64) -> Graph {
    let mut graph = Graph::new();
    for (source_position, &[patient, source_step, source]) in events.iter().enumerate() {
        let history = || events.iter().enumerate().filter(|(_, event)| event[0] == patient);
        let event_count = history().count() as f64;
        for (target_position, &[_, target_step, target]) in history() {
            let weight = match target_step - source_step {
                0 if source_position == target_position => 1.0,
                0 => tie_weight,
                gap if gap > 0 && gap <= delta => (-gap as f64 / r).exp(),
                _ => 0.0,
            };
            if weight > 0.0 {
                *graph.entry([patient, source, target]).or_default() += weight / event_count;
            }
        }
    }
    graph
}

/// Makes the events the table `steps`.
fn register_steps(db: &Db, events: &[Event]) {
    let column =
        |field: usize| Arc::new(Int64Array::from_iter_values(events.iter().map(|event| event[field]))) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("patient_id", column(0)), ("step", column(1)), ("code", column(2))]);
    db.context.deregister_table("steps").unwrap();
    db.context.register_batch("steps", batch.unwrap()).unwrap();
}

#[track_caller]
fn assert_graph(db: &Db, sql: &str, expected: &Graph) {
    let rows = db.rows(sql);
    assert_eq!(rows.len(), expected.len(), "{sql}");
    for row in rows {
        let weight: f64 = row[3].parse().unwrap();
        let expected_weight = expected[&[0, 1, 2].map(|column| row[column].parse().unwrap())];
        assert!((weight - expected_weight).abs() <= 1e-11 * expected_weight, "{sql}\n{row:?}, not {expected_weight}");
    }
}

/// Each time type is an expression of `step`, with the way to write a duration in that type.
const TIME_TYPES: &[(&str, DurationSql)] = &[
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
    let db = Db::new();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (time, duration) in TIME_TYPES {
        for (ties, tie_weight) in [("split", 0.5), ("both", 1.0), ("none", 0.0)] {
            let mut events = Vec::new();
            for patient in 0..6 {
                let steps = [3, 30, 2000][rng.random_range(0..3)];
                let codes = [2, 12, 200][rng.random_range(0..3)];
                let count = rng.random_range(1..120);
                events.extend((0..count).map(|_| [patient, rng.random_range(0..steps), rng.random_range(0..codes)]));
            }
            events.shuffle(&mut rng);
            register_steps(&db, &events);
            let r = rng.random_range(1..20);
            let delta = rng.random_range(0..25);
            let expected = equation_1(&events, r as f64, delta, tie_weight);
            let input = format!("(SELECT patient_id, {time} AS time, code FROM steps)");
            let options = format!("{}, {}, '{ties}'", duration(r), duration(delta));
            assert_graph(&db, &format!("SELECT * FROM temporal_graph({input}, {options})"), &expected);
            let lists = format!(
                "SELECT patient_id, unnest(temporal_graph_agg(code, time, {options})) AS edge FROM {input} GROUP BY 1"
            );
            assert_graph(
                &db,
                &format!("SELECT patient_id, edge['source'], edge['target'], edge['weight'] FROM ({lists})"),
                &expected,
            );
        }
    }
}

#[test]
fn gap_statistics_equal_a_self_join() {
    let db = Db::new();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let events: Vec<_> =
        (0..500).map(|_| [rng.random_range(0..4), rng.random_range(0..150), rng.random_range(0..9)]).collect();
    register_steps(&db, &events);
    // A step is half a day.
    db.run(
        "CREATE TABLE events AS
         SELECT row_number() OVER () AS id, *, arrow_cast(step * 43200 + 1700000000, 'Timestamp(s)') AS time
         FROM steps",
    );
    for (ties, tie_is_a_pair) in [("split", "a.code <> b.code OR a.id < b.id"), ("none", "false")] {
        // Adding 1e-9 makes both sides round an exact half the same way.
        let expected = db.text(&format!(
            "SELECT a.patient_id, a.code, b.code, count(*), round(avg(b.step - a.step) / 2 + 1e-9, 6),
                    round(regr_slope(b.step - a.step, b.step) + 1e-9, 6)
             FROM events a JOIN events b ON a.patient_id = b.patient_id AND b.step - a.step BETWEEN 0 AND 6
             WHERE a.step < b.step OR ({tie_is_a_pair}) GROUP BY 1, 2, 3"
        ));
        let actual = db.text(&format!(
            "SELECT patient_id, source, target, pairs, round(mean_gap + 1e-9, 6), round(gap_trend + 1e-9, 6)
             FROM temporal_graph(events, 5, 3, '{ties}', true) WHERE pairs > 0"
        ));
        assert!(actual == expected, "{ties}");
    }
}
