//! Simulates lab results for a patient whose coded history is known. The numbers are invented.
//!
//! The results have a random stream of their own, so the coded history is the same with them as without.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::graph::Event;

struct Lab {
    code: &'static str,
    median: f64,
    /// The standard deviation of the logarithm between patients. That within one patient is half as large.
    spread: f64,
    /// The chance that the lab is measured at a visit.
    chance: f64,
    /// A diagnosis, and the factor by which the lab has changed by the day when that is first recorded.
    disease: (&'static str, f64),
}

const LABS: [Lab; 5] = [
    Lab { code: "lab:bnp", median: 40.0, spread: 0.7, chance: 0.15, disease: ("dx:heart_failure", 4.0) },
    Lab { code: "lab:creatinine", median: 0.9, spread: 0.2, chance: 0.4, disease: ("dx:kidney_disease", 1.9) },
    Lab { code: "lab:hba1c", median: 5.4, spread: 0.07, chance: 0.2, disease: ("dx:diabetes", 1.4) },
    Lab { code: "lab:potassium", median: 4.2, spread: 0.07, chance: 0.4, disease: ("dx:hyperkalaemia", 1.25) },
    Lab { code: "lab:sodium", median: 140.0, spread: 0.015, chance: 0.4, disease: ("dx:heart_failure", 0.98) },
];

/// A lab drifts towards its diseased level over this many days before the diagnosis.
const DRIFT_DAYS: f64 = 540.0;

pub struct LabResult {
    pub day: i64,
    pub code: &'static str,
    pub value: f64,
}

/// `code_names` names the codes of `history`, which is in order of time.
pub fn results(history: &[Event], code_names: &[String], mut rng: ChaCha8Rng) -> Vec<LabResult> {
    let mut results = Vec::new();
    for Lab { code, median, spread, chance, disease: (diagnosis, factor) } in LABS {
        let usual_level = spread * rng.sample::<f64, _>(StandardNormal);
        let diagnosed_on =
            history.iter().find(|event| code_names[event.code as usize] == diagnosis).map(|event| event.time);
        for day in history.chunk_by(|a, b| a.time == b.time).map(|visit| visit[0].time) {
            if rng.random_bool(chance) {
                let progress = diagnosed_on
                    .map_or(0.0, |diagnosed_on| (1.0 - (diagnosed_on - day) as f64 / DRIFT_DAYS).clamp(0.0, 1.0));
                let noise = spread / 2.0 * rng.sample::<f64, _>(StandardNormal);
                let value = median * factor.powf(progress) * (usual_level + noise).exp();
                results.push(LabResult { day, code, value: (value * 100.0).round() / 100.0 });
            }
        }
    }
    results
}
