//! Generates the histories behind `simulate_ehr`.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::labs::{self, LabResult};
use super::patient::Patient;
use super::vocabulary::Vocabulary;
use crate::graph::Event;

/// A population of patients, which the seed determines.
pub struct Simulator {
    seed: u64,
    vocabulary: Vocabulary,
}

impl Simulator {
    pub fn new(seed: u64) -> Self {
        Self { seed, vocabulary: Vocabulary::new() }
    }

    /// Returns the names of the codes, indexed by an event's `code`.
    pub fn code_names(&self) -> &[String] {
        &self.vocabulary.names
    }

    /// Returns one patient's events in order of time. There is at least one. Times are days since 1970, and fall in the
    /// years 2015 to 2018.
    pub fn history(&self, patient: u64) -> Vec<Event> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(patient);
        Patient::new(&self.vocabulary, rng).simulate()
    }

    /// Returns the lab results at the visits of a patient's [`Self::history`].
    pub fn lab_results(&self, patient: u64, history: &[Event]) -> Vec<LabResult> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        // No patient's history has this stream, since ids are far below it.
        rng.set_stream(!patient);
        labs::results(history, self.code_names(), rng)
    }
}
