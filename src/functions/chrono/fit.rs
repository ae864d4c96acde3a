//! `chrono_fit`, `chrono_cluster` and `chrono_assign`.

use arrow::datatypes::{DataType, Field};
use phenosql_kernels::chrono::{self, Grouping, Groups, Options, Priors, Visits, most_likely};
use phenosql_kernels::statistics::most_used;
use rayon::prelude::*;

use super::OBS;
use super::model::{self, ChronoModel};
use crate::engine::{Arguments, Basis, Function, Job, Kind, Parameter, Result, Value, fail, plural};
use crate::relations::columns::{field, integers, number_field, numbers};
use crate::relations::coverage::MIN_COVERAGE;
use crate::relations::events;
use crate::relations::gather::Holding;
use crate::relations::model::MODEL;
use crate::relations::samples::{SampleKey, Samples, key_fields};
use crate::relations::visits::Binning;
use crate::relations::vocabulary::Vocabulary;

pub const K: Parameter = crate::relations::model::K.or_list();
const STRENGTH: Kind = Kind::Number(1e-6, 1e6);
const PRIORS: [&str; 5] = ["alpha", "beta", "gamma", "delta", "eta"];
pub const OPTIONS: [Parameter; 12] = [
    Parameter::with_default("variant", Kind::Choice(&["bayesian", "simple"]), Value::Choice("bayesian")),
    Parameter::optional("visit", Kind::Span),
    Parameter::with_default("max_codes", Kind::Integer(1, 100_000), Value::Integer(500)),
    Parameter::optional("starts", Kind::Integer(1, 10_000)),
    Parameter::optional("sweeps", Kind::Integer(1, 1_000_000)),
    Parameter::SEED,
    Parameter::optional("alpha", STRENGTH),
    Parameter::optional("beta", STRENGTH),
    Parameter::optional("gamma", STRENGTH),
    Parameter::optional("delta", Kind::Scale),
    Parameter::optional("eta", STRENGTH),
    Parameter::with_default("timing", Kind::Flag, Value::Flag(true)),
];
const PARAMETERS: [Parameter; 2 + OPTIONS.len()] = Parameter::join(&[&[OBS, K], &OPTIONS]);

pub static FIT: Function = Function {
    name: "chrono_fit",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| Settings::new(arguments).map(|_| crate::relations::model::fields()),
    run: |job| {
        let settings = Settings::new(&job.arguments)?;
        let (_, training, grouping) = fit(job, &settings)?;
        let fitted = grouping.complete(&training.visits, true, settings.options.seed, job)?;
        if fitted.regression.is_none() {
            job.notify(
                "no visit follows another with anything to tell them apart, so predictions will be the groups' rates",
            );
        }
        model::table(&settings, &training, &grouping, &fitted).send(job)
    },
};

pub static CLUSTER: Function = Function {
    name: "chrono_cluster",
    parameters: &PARAMETERS,
    basis: Basis::Everyone,
    plan: |arguments| Settings::new(arguments).map(|_| assignment_fields(arguments)),
    run: |job| {
        let (samples, training, grouping) = fit(job, &Settings::new(&job.arguments)?)?;
        assign(job, &samples, &training.visits, &Groups::new(&grouping.counts, grouping.priors))
    },
};

pub static ASSIGN: Function = Function {
    name: "chrono_assign",
    parameters: &[OBS, MODEL, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: |arguments| events::clock(arguments.schema("obs")).map(|_| assignment_fields(arguments)),
    run: |job| {
        let model = ChronoModel::read(job.input("model"))?;
        let groups = model.groups();
        model.for_each_part(job, |samples, visits| assign(job, samples, visits, &groups))
    },
};

pub struct Settings {
    pub binning: Binning,
    pub max_codes: usize,
    pub options: Options,
}

impl Settings {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let binning = Binning::new(arguments.schema("obs"), arguments.optional("visit"))?;
        let is_bayesian = arguments.choice("variant") == "bayesian";
        if let Some(name) = PRIORS.into_iter().chain(["sweeps"]).find(|name| !is_bayesian && arguments.has(name)) {
            fail!("`{name}` belongs to variant => 'bayesian'; the simple model has no priors and no sampler");
        }
        let delta = arguments.optional("delta").map(|delta| binning.clock.finite_length("delta", delta)).transpose()?;
        let prior = |name, default| arguments.optional(name).unwrap_or(default);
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

    /// The input, with all its codes.
    pub fn read(&self, job: &Job) -> Result<(Samples, Vocabulary, Visits)> {
        let obs =
            events::read_observations(job.input("obs"), &SampleKey::of(job.arguments.schema("obs"))?, Holding::Whole)?
                .whole();
        if obs.samples.is_empty() {
            fail!("`obs` is empty, so there is nothing to fit");
        }
        if obs.codes.len() == 0 {
            fail!("every code is null, so there is nothing to fit");
        }
        let same: Vec<_> = (0..obs.codes.len() as u32).map(Some).collect();
        let visits = self.binning.visits(job, &obs, &same, same.len())?;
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

/// Some samples, with their commonest codes alone.
pub struct Training {
    pub codes: Vocabulary,
    pub visits: Visits,
    /// The share of their observations that those codes are.
    pub coverage: f64,
}

impl Training {
    pub fn new(all_codes: &Vocabulary, all: &Visits, samples: &[usize], max_codes: usize) -> Self {
        let uses = all.code_uses(samples.iter().copied());
        let kept = most_used(&uses, max_codes);
        let codes = all_codes.subset(&kept);
        let covered: u64 = uses.iter().zip(&kept).map(|(&uses, &kept)| uses * u64::from(kept)).sum();
        let visits = all.select(samples.iter().copied(), &all_codes.translate(&codes), codes.len());
        Self { codes, visits, coverage: covered as f64 / uses.iter().sum::<u64>().max(1) as f64 }
    }
}

fn fit(job: &Job, settings: &Settings) -> Result<(Samples, Training, Grouping)> {
    let (samples, codes, visits) = settings.read(job)?;
    let training = Training::new(&codes, &visits, &(0..samples.len()).collect::<Vec<_>>(), settings.max_codes);
    let grouping = chrono::group(&training.visits, &settings.options, job)?;
    let k = grouping.counts.k();
    job.count("iterations", grouping.iterations);
    job.count("sweeps", grouping.sweeps);
    if !grouping.held_out.is_empty() {
        job.notify(&format!("held-out likelihood chose k = {}", grouping.k_tried));
    }
    if k < grouping.k_tried {
        job.notify(&format!("only {k} of the {} groups have members, so the others are dropped", grouping.k_tried));
    }
    if !grouping.converged {
        job.notify(&format!(
            "stopped after {} without converging; k may be too large",
            plural(grouping.iterations, "iteration")
        ));
    }
    if let count @ 1.. = grouping.counts.members.iter().filter(|&&members| members < 5.0).count() {
        job.notify(&format!("groups of fewer than 5 patients, which may show their records: {count} of {k}"));
    }
    Ok((samples, training, grouping))
}

fn assignment_fields(arguments: &Arguments) -> Vec<Field> {
    [key_fields(arguments.schema("obs")), vec![field("cluster_id", DataType::Int64), number_field("probability")]]
        .concat()
}

fn assign(job: &Job, samples: &Samples, visits: &Visits, groups: &Groups) -> Result<()> {
    let likeliest = |sample| {
        let membership = groups.membership(&visits.history(sample).summary());
        (most_likely(&membership), membership[most_likely(&membership)])
    };
    let assigned: Vec<_> = (0..samples.len()).into_par_iter().map(likeliest).collect();
    job.emit(samples.len(), |name, rows| match name {
        "cluster_id" => Ok(integers(assigned[rows].iter().map(|&(group, _)| group + 1))),
        "probability" => Ok(numbers(assigned[rows].iter().map(|&(_, probability)| probability))),
        key => samples.column(key, rows.map(|sample| sample as u32)),
    })
}
