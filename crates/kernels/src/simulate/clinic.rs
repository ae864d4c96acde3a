//! Synthetic clinic notes on people with diabetes: three to five visits, and 27 findings and drugs.
//!
//! Each observation has a hidden state, present or absent. Now and then the state is drawn again, with the chance for
//! the patient's group. A note usually mentions an observation that is present. The numbers are invented.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use super::catalogue::FIRST_DAY;

/// Each observation's name, and its chance in each of the four groups: controlled on tablets, on insulin, coronary, and
/// hypertensive.
pub const OBSERVATIONS: [(&str, [f64; 4]); 27] = [
    ("dx:diabetes", [0.95, 0.98, 0.9, 0.9]),
    ("dx:coronary_disease", [0.05, 0.25, 0.95, 0.15]),
    ("dx:hyperlipidaemia", [0.35, 0.45, 0.8, 0.5]),
    ("dx:hypertension", [0.3, 0.6, 0.75, 0.98]),
    ("dx:obesity", [0.15, 0.45, 0.1, 0.35]),
    ("rx:metformin", [0.85, 0.3, 0.35, 0.55]),
    ("rx:sulfonylurea", [0.45, 0.05, 0.25, 0.3]),
    ("rx:insulin", [0.03, 0.95, 0.25, 0.1]),
    ("rx:thiazolidinedione", [0.15, 0.08, 0.03, 0.08]),
    ("rx:dpp4_inhibitor", [0.15, 0.03, 0.03, 0.05]),
    ("rx:glp1_agonist", [0.05, 0.2, 0.02, 0.05]),
    ("rx:sglt2_inhibitor", [0.08, 0.1, 0.15, 0.05]),
    ("rx:aspirin", [0.2, 0.4, 0.95, 0.45]),
    ("rx:clopidogrel", [0.01, 0.05, 0.55, 0.03]),
    ("rx:warfarin", [0.02, 0.05, 0.15, 0.05]),
    ("rx:nitrate", [0.01, 0.05, 0.5, 0.03]),
    ("rx:beta_blocker", [0.08, 0.3, 0.9, 0.45]),
    ("rx:ace_inhibitor", [0.25, 0.55, 0.65, 0.6]),
    ("rx:angiotensin_blocker", [0.05, 0.15, 0.15, 0.35]),
    ("rx:calcium_blocker", [0.04, 0.2, 0.2, 0.7]),
    ("rx:thiazide", [0.05, 0.1, 0.1, 0.7]),
    ("rx:loop_diuretic", [0.01, 0.3, 0.3, 0.08]),
    ("rx:statin", [0.4, 0.55, 0.92, 0.55]),
    ("rx:ezetimibe", [0.02, 0.04, 0.15, 0.04]),
    ("rx:fibrate", [0.04, 0.12, 0.08, 0.05]),
    ("rx:niacin", [0.01, 0.02, 0.07, 0.02]),
    ("rx:gabapentin", [0.03, 0.35, 0.08, 0.06]),
];
const GROUP_SHARES: [f64; 4] = [0.32, 0.2, 0.28, 0.2];
/// Each group's mean number of days between visits.
const MEAN_GAPS: [f64; 4] = [360.0, 120.0, 180.0, 270.0];
/// The mean number of days before a finding's state is drawn again.
const FINDING_DAYS: f64 = 2500.0;
/// The same for a drug.
const DRUG_DAYS: f64 = 700.0;
/// The chance that a note mentions an observation that is present.
const MENTION_CHANCE: f64 = 0.9;

/// Returns a patient's group, numbered from 0, and their notes. Each note is a day and a position in
/// [`OBSERVATIONS`]. A visit that showed nothing has a single note with `None`.
pub fn notes(seed: u64, patient: u64) -> (usize, Vec<(i64, Option<u32>)>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(patient);
    let draw = rng.random::<f64>();
    let group = (1..GROUP_SHARES.len()).filter(|&count| GROUP_SHARES[..count].iter().sum::<f64>() <= draw).count();
    let mut day = FIRST_DAY + rng.random_range(0..365);
    // An infinite gap makes the first visit draw every state.
    let mut gap = f64::INFINITY;
    let mut states = [false; OBSERVATIONS.len()];
    let mut notes = Vec::new();
    for _ in 0..rng.random_range(3..=5) {
        let notes_before = notes.len();
        for (code, (is_present, (name, chances))) in (0..).zip(states.iter_mut().zip(OBSERVATIONS)) {
            let mean_days = if name.starts_with("rx") { DRUG_DAYS } else { FINDING_DAYS };
            let has_lasted = rng.random_bool((-gap / mean_days).exp());
            if !has_lasted {
                *is_present = rng.random_bool(chances[group]);
            }
            if *is_present && rng.random_bool(MENTION_CHANCE) {
                notes.push((day, Some(code)));
            }
        }
        if notes.len() == notes_before {
            notes.push((day, None));
        }
        gap = (MEAN_GAPS[group] * rng.sample::<f64, _>(Exp1)).ceil().max(1.0);
        day += gap as i64;
    }
    (group, notes)
}
