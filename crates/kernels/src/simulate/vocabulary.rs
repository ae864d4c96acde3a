//! Numbers the simulated codes, and draws the ones that are only noise.

use foldhash::HashMap;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::weighted::WeightedAliasIndex;

use super::catalogue;

pub struct Vocabulary {
    /// Each code's name. The noise codes come first, in order of rank, and then the codes that have a meaning.
    pub names: Vec<String>,
    /// The position in `names` of each code that has a meaning.
    code_of_name: HashMap<&'static str, u32>,
    noise_distribution: WeightedAliasIndex<f64>,
}

impl Vocabulary {
    pub fn new() -> Self {
        let mut names: Vec<_> = (0..catalogue::NOISE_CODES).map(catalogue::noise_name).collect();
        let mut code_of_name = HashMap::default();
        for name in catalogue::named_codes() {
            code_of_name.entry(name).or_insert_with(|| {
                names.push(name.to_owned());
                names.len() as u32 - 1
            });
        }
        let frequencies = (0..catalogue::NOISE_CODES).map(|rank| 1.0 / (rank as f64 + 10.0)).collect();
        Self {
            names,
            code_of_name,
            noise_distribution: WeightedAliasIndex::new(frequencies).expect("the frequencies are positive"),
        }
    }

    /// Returns the code for a name from the catalogue.
    pub fn code(&self, name: &str) -> u32 {
        self.code_of_name[name]
    }

    pub fn draw_noise_code(&self, rng: &mut ChaCha8Rng) -> u32 {
        rng.sample(&self.noise_distribution) as u32
    }
}
