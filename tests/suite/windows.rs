//! `observation_window`, compared with its definition as a join, for each pairing of time types.

use crate::harness::Db;

/// The events and the cohort each have a column `n`, from which a case makes its times.
const EVENTS: &str = "SELECT value % 5 AS patient_id, value * 7 % 120 AS n, nullif(value % 3, 0) AS code,
    value AS extra FROM range(600)";
const COHORT: &str =
    "SELECT CAST(value % 6 AS INT) AS patient_id, 20 + value * 13 % 100 AS n FROM range(15), (VALUES (1), (2))";
const DATE: &str = "DATE '2020-01-01' + CAST(n AS INT)";
/// These timestamps are at midnight and noon, from 1 January 2020.
const TIMESTAMP: &str = "arrow_cast((18262 * 2 + n) * 43200, 'Timestamp(s)')";

#[test]
fn a_window_equals_its_definition_as_a_join() {
    let db = Db::new();
    // The last item is the length and gap as intervals, where the function takes a number of days but a join cannot.
    for (time, index_time, length, gap, as_intervals) in [
        ("n", "n", "30", "0", None),
        ("n", "n", "10.5", "2.5", None),
        ("n / 10.0", "n / 10.0", "0.3", "0.1", None),
        ("n", "n / 2.0", "7", "1", None),
        (DATE, DATE, "30", "7", Some(("INTERVAL '30 days'", "INTERVAL '7 days'"))),
        (TIMESTAMP, DATE, "3", "0.5", Some(("INTERVAL '3 days'", "INTERVAL '12 hours'"))),
        (DATE, TIMESTAMP, "INTERVAL '10 days'", "INTERVAL '1 day'", None),
        (DATE, DATE, "INTERVAL '1 month'", "INTERVAL '1 month'", None),
    ] {
        db.run(&format!(
            "CREATE OR REPLACE TABLE events AS SELECT patient_id, {time} AS time, code, extra FROM ({EVENTS});
             CREATE OR REPLACE TABLE cohort AS SELECT patient_id, {index_time} AS index_time FROM ({COHORT})"
        ));
        let (join_length, join_gap) = as_intervals.unwrap_or((length, gap));
        let index_column = if time == TIMESTAMP { "CAST(index_time AS TIMESTAMP)" } else { "index_time" };
        let end = format!("{index_column} - {join_gap}");
        let mut is_before_end = format!("time < {end}");
        if [DATE, TIMESTAMP].contains(&time) {
            // An event at midnight may have been at any hour of its day, so that day must be over when the window ends.
            is_before_end += &format!(" AND (time <> CAST(time AS DATE) OR CAST(time AS DATE) + 1 <= {end})");
        }
        for (inclusive, end_condition) in [(false, is_before_end), (true, format!("time <= {end}"))] {
            let expected = db.text(&format!(
                "SELECT events.patient_id, index_time, time, code, extra
                 FROM events JOIN (SELECT DISTINCT * FROM cohort) samples USING (patient_id)
                 WHERE time >= {end} - {join_length} AND {end_condition}"
            ));
            let actual = db.text(&format!("FROM observation_window(events, cohort, {length}, {gap}, {inclusive})"));
            assert!(!actual.is_empty() && actual == expected, "{time}, {index_time}, {length}, {gap}, {inclusive}");
        }
    }
}
