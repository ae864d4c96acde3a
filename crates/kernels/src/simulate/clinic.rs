//! Synthetic clinic notes on people with diabetes: three to five visits, and 27 findings and drugs.
//!
//! Each observation is a hidden state that now and then is drawn anew, at its group's rate, and a note mentions it
//! most of the time. The numbers are invented.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use super::FIRST_DAY;

/// Each with its chance in the four groups: controlled on tablets, on insulin, coronary, and hypertensive.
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
const SHARES: [f64; 4] = [0.32, 0.2, 0.28, 0.2];
const MEAN_GAPS: [f64; 4] = [360.0, 120.0, 180.0, 270.0];
/// The mean number of days for which a finding, and a drug, stays as it is.
const LASTS: [f64; 2] = [2500.0, 700.0];
const MENTIONED: f64 = 0.9;

/// A patient's group, from 0, and their days and observations. `None` is a visit that showed nothing.
pub fn notes(seed: u64, patient: u64) -> (usize, Vec<(i64, Option<u32>)>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(patient);
    let draw = rng.random::<f64>();
    let group = (1..SHARES.len()).filter(|&count| SHARES[..count].iter().sum::<f64>() <= draw).count();
    let (mut day, mut gap) = (FIRST_DAY + rng.random_range(0..365), f64::INFINITY);
    let (mut states, mut notes) = ([false; OBSERVATIONS.len()], Vec::new());
    for _ in 0..rng.random_range(3..=5) {
        let before = notes.len();
        for (code, (state, (name, chances))) in (0..).zip(states.iter_mut().zip(OBSERVATIONS)) {
            if !rng.random_bool((-gap / LASTS[usize::from(name.starts_with("rx"))]).exp()) {
                *state = rng.random_bool(chances[group]);
            }
            notes.extend((*state && rng.random_bool(MENTIONED)).then_some((day, Some(code))));
        }
        notes.extend((notes.len() == before).then_some((day, None)));
        gap = (MEAN_GAPS[group] * rng.sample::<f64, _>(Exp1)).ceil().max(1.0);
        day += gap as i64;
    }
    (group, notes)
}
