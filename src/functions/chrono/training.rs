//! Reads the arguments and the input of a fit, for `chrono_fit`, `chrono_cluster` and `chrono_cross_validate`.

use phenosql_kernels::chrono::{Options, Priors, Visits};
use phenosql_kernels::statistics::most_used;

use crate::engine::{Arguments, Job, Result, fail};
use crate::relations::events;
use crate::relations::gather::Holding;
use crate::relations::samples::{SampleKey, Samples};
use crate::relations::visits::Binning;
use crate::relations::vocabulary::Vocabulary;

const PRIORS: [&str; 5] = ["alpha", "beta", "gamma", "delta", "eta"];

/// The checked arguments of a fit.
pub struct FitSettings {
    pub binning: Binning,
    pub max_codes: usize,
    pub options: Options,
}

impl FitSettings {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let binning = Binning::new(arguments.schema("obs"), arguments.optional("visit"))?;
        let is_bayesian = arguments.choice("variant") == "bayesian";
        if let Some(name) = PRIORS.into_iter().chain(["sweeps"]).find(|name| !is_bayesian && arguments.has(name)) {
            fail!("`{name}` belongs to variant => 'bayesian'; the simple model has no priors and no sampler");
        }
        let delta = arguments.optional("delta").map(|delta| binning.clock.finite_length("delta", delta)).transpose()?;
        let prior = |name, default| arguments.optional(name).unwrap_or(default);
        // Zero asks the kernel to derive that prior from the data.
        let priors = Priors {
            alpha: prior("alpha", 0.0),
            beta: prior("beta", 0.0),
            gamma: prior("gamma", 1.0),
            delta: delta.unwrap_or(0.0),
            eta: prior("eta", 1.0),
        };
        let options = Options {
            ks: arguments.all("k"),
            priors: is_bayesian.then_some(priors),
            starts: arguments.optional("starts").unwrap_or(if is_bayesian { 12 } else { 60 }),
            sweeps: arguments.optional("sweeps"),
            timing: arguments.flag("timing"),
            seed: arguments.seed(),
        };
        Ok(Self { binning, max_codes: arguments.count("max_codes"), options })
    }

    /// Reads the whole of `obs` as visits. All the codes are kept, because each training set chooses among them.
    pub fn read(&self, job: &Job) -> Result<(Samples, Vocabulary, Visits)> {
        let key = SampleKey::of(job.arguments.schema("obs"))?;
        let obs = events::read_observations(job.input("obs"), &key, Holding::Whole)?.whole();
        if obs.samples.is_empty() {
            fail!("`obs` is empty, so there is nothing to fit");
        }
        if obs.codes.len() == 0 {
            fail!("every code is null, so there is nothing to fit");
        }
        let identity: Vec<_> = (0..obs.codes.len() as u32).map(Some).collect();
        let visits = self.binning.visits(job, &obs, &identity, identity.len())?;
        if obs.codes.len() > self.max_codes {
            job.notify(&format!(
                "kept the {} commonest of {} codes; max_codes sets that",
                self.max_codes,
                obs.codes.len()
            ));
        }
        Ok((obs.samples, obs.codes, visits))
    }
}

/// The visits of the samples to fit on, reduced to their commonest codes.
pub struct TrainingSet {
    pub codes: Vocabulary,
    pub visits: Visits,
    /// The share of those samples' observations that have one of `codes`.
    pub coverage: f64,
}

impl TrainingSet {
    pub fn new(all_codes: &Vocabulary, all_visits: &Visits, samples: &[usize], max_codes: usize) -> Self {
        let uses = all_visits.code_uses(samples.iter().copied());
        let kept = most_used(&uses, max_codes);
        let codes = all_codes.subset(&kept);
        let covered: u64 = uses.iter().zip(&kept).map(|(&uses, &kept)| uses * u64::from(kept)).sum();
        let visits = all_visits.select(samples.iter().copied(), &all_codes.translate(&codes), codes.len());
        Self { codes, visits, coverage: covered as f64 / uses.iter().sum::<u64>().max(1) as f64 }
    }
}
