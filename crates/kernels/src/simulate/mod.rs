//! Synthetic health records. Each patient has a random stream of their own, so any range can be made alone.

mod catalogue;
pub mod clinic;
mod patient;

use foldhash::HashMap;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::weighted::WeightedAliasIndex;

use crate::graph::Event;

/// 1 January 2015.
const FIRST_DAY: i64 = 16_436;

pub struct Simulator {
    seed: u64,
    /// The tail's codes by rank, then the named ones.
    names: Vec<String>,
    numbers: HashMap<&'static str, u32>,
    tail: WeightedAliasIndex<f64>,
}

impl Simulator {
    pub fn new(seed: u64) -> Self {
        let mut names: Vec<_> = (0..catalogue::TAIL_CODES).map(catalogue::tail_name).collect();
        let mut numbers = HashMap::default();
        for name in catalogue::named_codes() {
            numbers.entry(name).or_insert_with(|| {
                names.push(name.to_owned());
                names.len() as u32 - 1
            });
        }
        let odds = (0..catalogue::TAIL_CODES).map(|rank| 1.0 / (rank as f64 + 10.0)).collect();
        Self { seed, names, numbers, tail: WeightedAliasIndex::new(odds).expect("the odds are positive") }
    }

    pub fn code_names(&self) -> &[String] {
        &self.names
    }

    /// In time order, as days since 1970, within the years 2015 to 2018. Never empty.
    pub fn history(&self, patient: u64) -> Vec<Event> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(patient);
        patient::Patient::new(self, rng).live()
    }
}
