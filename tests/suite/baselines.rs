use std::collections::BTreeMap;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::harness::Db;

/// Every way to pick up to three of a patient's distinct `(time, code)` events, in order, spelled as a pattern.
fn occurrences(events: &[(i32, char)], max_gap: i32) -> BTreeMap<String, usize> {
    let mut found = BTreeMap::new();
    let mut picks: Vec<_> = events.iter().enumerate().map(|(at, event)| (at, event.1.to_string())).collect();
    for _ in 0..3 {
        picks.iter().for_each(|(_, pattern)| *found.entry(pattern.clone()).or_default() += 1);
        let extend = |(last, pattern): &(usize, String)| {
            let later = (last + 1..events.len()).filter(|&next| events[next].0 - events[*last].0 <= max_gap);
            let sign = |next: usize| if events[next].0 == events[*last].0 { '+' } else { '>' };
            later.map(|next| (next, format!("{pattern} {} {}", sign(next), events[next].1))).collect::<Vec<_>>()
        };
        picks = picks.iter().flat_map(extend).collect();
    }
    found
}

#[test]
fn patterns_and_their_counts_equal_brute_force() {
    let (db, mut rng) = (Db::new(), ChaCha8Rng::seed_from_u64(0));
    for max_gap in [1, 4, 1000] {
        let (mut rows, mut all) = (Vec::new(), Vec::new());
        for patient in 0..12 {
            let mut events: Vec<_> =
                (0..rng.random_range(1..14)).map(|_| (rng.random_range(0..15), rng.random_range('a'..='d'))).collect();
            rows.extend(events.iter().map(|(time, code)| format!("({patient}, {time}, '{code}')")));
            events.sort_unstable();
            events.dedup();
            all.extend(occurrences(&events, max_gap).into_iter().map(|(pattern, count)| (patient, pattern, count)));
        }
        let frequent = all.iter().filter(|own| all.iter().filter(|other| other.1 == own.1).count() >= 3);
        let mut expected: Vec<_> =
            frequent.map(|(patient, pattern, count)| format!("{patient} {pattern} {count}.0")).collect();
        expected.sort();
        db.table("e", "patient_id, time, code", &rows.join(", "));
        db.run(&format!("CREATE OR REPLACE TABLE m AS SELECT * FROM pattern_fit(e, 0.25, max_gap => {max_gap})"));
        assert_eq!(
            db.text(
                "SELECT patient_id, pattern, weight FROM pattern_transform(e, m) JOIN pattern_list(m) USING (feature)"
            ),
            expected.join(" | ")
        );
        let supports = db.text("SELECT feature, count(*) / 12.0 FROM pattern_transform(e, m) GROUP BY 1");
        assert_eq!(db.text("SELECT feature, support FROM pattern_list(m)"), supports);
    }
}

#[test]
fn a_gap_is_measured_from_any_occurrence_and_an_explosion_stops_with_advice() {
    let db = Db::new();
    db.table("e", "patient_id, time, code", "(1, 0, 'a'), (1, 10, 'a'), (1, 20, 'a'), (1, 21, 'b')");
    assert_eq!(db.text("SELECT pattern FROM pattern_list(pattern_fit(e, 1, max_gap => 1))"), "a | a > b | b");
    db.run("INSERT INTO e VALUES (2, 0, 'a > b'), (2, 0, 'b')");
    assert_eq!(db.text("SELECT pattern FROM pattern_list(pattern_fit(e, 1, 1))"), "\"a > b\" | a | b");
    assert_eq!(db.text("SELECT pattern FROM pattern_list(pattern_fit(e, 1.0))"), "b");
    db.fails("SELECT * FROM pattern_fit(simulate_ehr(300), 1, 20)", "more than 100000 patterns; raise min_support");
}

#[test]
fn planted_motifs_are_found_and_counted() {
    let db = Db::new();
    db.run("CREATE TABLE e AS SELECT p.value AS patient_id, 40 * n.value + p.value % 7 + lag AS time, code
            FROM range(90) p, range(4) n, (VALUES (0, 0, 'a'), (0, 3, 'b'), (0, 5, 'c'), (1, 0, 'd'), (1, 1, 'e')) m(motif, lag, code)
            WHERE (n.value < p.value % 5) = (motif = 0)");
    db.run("CREATE TABLE m AS SELECT * FROM motif_fit(e, 2, 12, tol => 1e-6); CREATE TABLE cells AS SELECT * FROM motif_cells(m) WHERE weight > 0.1");
    assert_eq!(db.text("SELECT DISTINCT round(sum(weight * weight), 4) FROM motif_cells(m) GROUP BY feature"), "1.0");
    let lag = |later, earlier| {
        let centre = |code| {
            format!("sum(lag * weight) FILTER (WHERE code = '{code}') / sum(weight) FILTER (WHERE code = '{code}')")
        };
        db.text(&format!(
            "SELECT * FROM (SELECT round({} - {}) AS lag FROM cells GROUP BY feature) WHERE lag IS NOT NULL",
            centre(later),
            centre(earlier)
        ))
    };
    assert_eq!([lag('b', 'a'), lag('c', 'a'), lag('e', 'd')], ["3.0", "5.0", "1.0"]);
    let counted = "SELECT corr(weight, patient_id % 5) FROM motif_transform(e, m) WHERE feature IN (SELECT feature FROM cells WHERE code = 'a')";
    assert!(db.number(counted) > 0.99);
}
