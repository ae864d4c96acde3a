//! Sequential patterns, compared with a brute-force search on random events.

use std::collections::BTreeMap;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::harness::Db;

const PATIENTS: usize = 12;
/// This is the default `max_length` of `pattern_fit`.
const MAX_LENGTH: usize = 3;

/// Counts every way to pick a pattern from one patient's sorted, distinct `(time, code)` events.
fn count_patterns(events: &[(i32, char)], max_gap: i32) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    // An occurrence is the position of its last event, and the pattern that it spells.
    let mut occurrences: Vec<_> = events.iter().map(|(_, code)| code.to_string()).enumerate().collect();
    for _ in 0..MAX_LENGTH {
        let mut extended = Vec::new();
        for (last, pattern) in occurrences {
            let (last_time, _) = events[last];
            for (next, &(time, code)) in events.iter().enumerate().skip(last + 1) {
                if time - last_time <= max_gap {
                    let separator = if time == last_time { '+' } else { '>' };
                    extended.push((next, format!("{pattern} {separator} {code}")));
                }
            }
            *counts.entry(pattern).or_default() += 1;
        }
        occurrences = extended;
    }
    counts
}

#[test]
fn patterns_and_their_counts_equal_brute_force() {
    let db = Db::new();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for max_gap in [1, 4, 1000] {
        let mut rows = Vec::new();
        let mut counts_by_patient = Vec::new();
        for patient in 0..PATIENTS {
            let mut events: Vec<_> =
                (0..rng.random_range(1..14)).map(|_| (rng.random_range(0..15), rng.random_range('a'..='d'))).collect();
            rows.extend(events.iter().map(|(time, code)| format!("({patient}, {time}, '{code}')")));
            events.sort_unstable();
            events.dedup();
            counts_by_patient.push(count_patterns(&events, max_gap));
        }
        let mut expected = Vec::new();
        for (patient, counts) in counts_by_patient.iter().enumerate() {
            for (pattern, count) in counts {
                let support = counts_by_patient.iter().filter(|counts| counts.contains_key(pattern)).count();
                if support >= PATIENTS / 4 {
                    expected.push(format!("{patient} {pattern} {count}.0"));
                }
            }
        }
        expected.sort();

        db.table("events", "patient_id, time, code", &rows.join(", "));
        db.run(&format!("CREATE OR REPLACE TABLE model AS FROM pattern_fit(events, 0.25, max_gap => {max_gap})"));
        let counts = "SELECT patient_id, pattern, weight
                      FROM pattern_transform(events, model) JOIN pattern_list(model) USING (feature)";
        assert_eq!(db.text(counts), expected.join(" | "));
        let supports =
            format!("SELECT feature, count(*) / {PATIENTS}.0 FROM pattern_transform(events, model) GROUP BY 1");
        assert_eq!(db.text("SELECT feature, support FROM pattern_list(model)"), db.text(&supports));
    }
}
