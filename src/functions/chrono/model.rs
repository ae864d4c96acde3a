//! Stores a chronological model as a table, loads it again, and prepares new input for it.
//!
//! The table has the rows below. Each count is a list with one number for each group, to which a sample contributes in
//! proportion to its probability of being in that group.
//!
//! | part | key | text | numbers |
//! |---|---|---|---|
//! | `groups` | | | members, then visits, gaps between visits, and those gaps' total length |
//! | `code` | a code | | visits with it, then those with a next visit, gaps between its appearances, and their total length |
//! | `transition` | source | target | times that the target followed |
//! | `regression` | `knots`, `weights` or `intercept` | | the calibrated rule, laid out as in the kernel's `features` |

use ndarray::Array2;
use phenosql_kernels::Rows;
use phenosql_kernels::chrono::{self, Counts, Grouping, Groups, Priors, Recurrence, Regression, Transitions, Visits};
use phenosql_kernels::classifier::Linear;
use phenosql_kernels::graph::Event;

use super::training::{FitSettings, TrainingSet};
use crate::engine::{Duration, Input, Job, Result};
use crate::relations::coverage::{Known, Usage};
use crate::relations::events;
use crate::relations::gather::{Gathered, Holding, Parts};
use crate::relations::model::{Model, ModelKind, damaged};
use crate::relations::samples::{SampleKey, Samples};
use crate::relations::visits::Binning;
use crate::relations::vocabulary::Vocabulary;

const KIND: ModelKind = ModelKind::CHRONO;

/// A stored model, with what is needed to treat new input as the training input was treated.
pub struct ChronoModel {
    pub codes: Vocabulary,
    pub fitted: chrono::Model,
    /// Whether the model was fitted on "calendar" or "numeric" time.
    time_kind: String,
    visit_width: f64,
    /// The share of the training observations that had one of `codes`.
    coverage: f64,
}

impl ChronoModel {
    pub fn groups(&self) -> Groups {
        Groups::new(&self.fitted.counts, self.fitted.priors)
    }

    /// Reads the job's `obs`, and hands `consume` some samples at a time, with their visits in the model's codes.
    pub fn for_each_part(&self, job: &Job, mut consume: impl FnMut(&Samples, &Visits) -> Result<()>) -> Result<()> {
        let key = SampleKey::of(job.arguments.schema("obs"))?;
        let parts = events::read_observations(job.input("obs"), &key, Holding::Parts)?;
        self.for_each_filtered_part(job, parts, |_| None, |part, visits| consume(&part.samples, visits))
    }

    /// Like [`Self::for_each_part`], for observations that have been read already. `filter` returns the events to keep
    /// of a part, or `None` to keep them all.
    pub fn for_each_filtered_part(
        &self,
        job: &Job,
        parts: Parts<Event>,
        filter: impl Fn(&Gathered<Event>) -> Option<Rows<Event>>,
        mut consume: impl FnMut(Gathered<Event>, &Visits) -> Result<()>,
    ) -> Result<()> {
        let binning = Binning::new(job.arguments.schema("obs"), Some(Duration::Number(self.visit_width)))?;
        binning.clock.require_kind(&self.time_kind)?;
        let translation = parts.codes().translate(&self.codes);
        if translation.contains(&None) {
            let mut usage = Usage::default();
            parts.look(job, |part| {
                let uses = binning.code_uses(filter(part).as_ref().unwrap_or(&part.rows), part.codes.len());
                usage.add(&part.codes, uses);
                Ok(())
            })?;
            let known = Known { codes: &self.codes, coverage: self.coverage, noun: "code" };
            known.check(job, &usage.codes, &usage.uses)?;
        }
        parts.for_each(job, |mut part| {
            if let Some(kept) = filter(&part) {
                part.rows = kept;
            }
            let visits = binning.visits(job, &part, &translation, self.codes.len())?;
            consume(part, &visits)
        })
    }

    pub fn read(input: Input) -> Result<Self> {
        let model = Model::read_kind(input, KIND)?;
        let k = model.k()?;
        let group_rows = model.part("groups", 4 * k)?;
        let code_rows = model.part("code", 4 * k)?;
        let [totals] = group_rows else { return Err(damaged("groups")) };
        let codes = Vocabulary::new(code_rows.iter().map(|row| &row.key));
        // Each row holds four blocks of `k` numbers.
        let [members, visits, gaps, spans] = std::array::from_fn(|block| totals.numbers[block * k..][..k].to_vec());
        let [seen, sources, recurrences, recurrence_spans] = std::array::from_fn(|block| {
            code_rows.iter().flat_map(|row| &row.numbers[block * k..][..k]).copied().collect::<Vec<_>>()
        });
        let counts = Counts { members, visits, gaps, spans, seen };
        let by_code = |numbers| Array2::from_shape_vec((codes.len(), k), numbers).map_err(|_| damaged("code"));
        let priors = match model.info::<String>("variant")?.as_str() {
            "simple" => None,
            _ => {
                let [alpha, beta, gamma, delta, eta] =
                    ["alpha", "beta", "gamma", "delta", "eta"].map(|name| model.info(name));
                Some(Priors { alpha: alpha?, beta: beta?, gamma: gamma?, delta: delta?, eta: eta? })
            }
        };
        let recurrence = Recurrence { gaps: by_code(recurrences)?, spans: by_code(recurrence_spans)? };
        let fitted = chrono::Model {
            transitions: read_transitions(&model, &codes, sources, k)?,
            regression: read_regression(&model, &counts, &recurrence)?,
            recurrence,
            counts,
            priors,
        };
        Ok(Self {
            codes,
            fitted,
            time_kind: model.info("time")?,
            visit_width: model.info("visit")?,
            coverage: model.info("coverage")?,
        })
    }
}

/// Reads the `transition` rows, which must be in the order of their source codes.
fn read_transitions(model: &Model, codes: &Vocabulary, sources: Vec<f64>, k: usize) -> Result<Transitions> {
    let mut transitions = Transitions { sources, ..Transitions::default() };
    let mut rows = model.part("transition", k)?.iter().peekable();
    let index = codes.index();
    for source in codes.names() {
        while let Some(row) = rows.next_if(|row| row.key == source) {
            transitions.targets.push(*index.get(row.text.as_str()).ok_or_else(|| damaged("transition"))?);
            transitions.followed.extend(&row.numbers);
        }
        transitions.targets.end_row();
    }
    rows.next().map_or(Ok(transitions), |_| Err(damaged("transition")))
}

/// Reads the calibrated rule, if the model has one.
fn read_regression(model: &Model, counts: &Counts, recurrence: &Recurrence) -> Result<Option<Regression>> {
    let [intercept, knots, weights] = model.ragged_part("regression") else { return Ok(None) };
    let (&[intercept], Ok(knots)) = (intercept.numbers.as_slice(), knots.numbers.as_slice().try_into()) else {
        return Err(damaged("regression"));
    };
    let regression =
        Regression { knots, linear: Linear { weights: weights.numbers.clone(), intercept }, cut: model.info("cut")? };
    if regression.fits(counts, recurrence) { Ok(Some(regression)) } else { Err(damaged("regression")) }
}

/// Lays out a fitted model as the rows that [`ChronoModel::read`] reads.
pub fn to_table(settings: &FitSettings, training: &TrainingSet, grouping: &Grouping, fitted: &chrono::Model) -> Model {
    let chrono::Model { counts, priors, transitions, recurrence, regression } = fitted;
    let k = counts.k();
    let codes = &training.codes;
    let mut table = Model::new(KIND);
    table.describe(&[
        ("k", &k),
        ("variant", &if priors.is_some() { "bayesian" } else { "simple" }),
        ("time", &settings.binning.clock.kind()),
        ("visit", &settings.binning.width),
        ("max_codes", &settings.max_codes),
        ("timing", &settings.options.timing),
        ("starts", &settings.options.starts),
        ("seed", &settings.options.seed),
        ("samples", &training.visits.samples()),
        ("patients", &training.visits.patients.chunk_by(|a, b| a == b).count()),
        ("visits", &training.visits.visit_count()),
        ("codes", &codes.len()),
        ("coverage", &training.coverage),
        ("iterations", &grouping.iterations),
        ("converged", &grouping.converged),
        ("log_likelihood", &grouping.log_likelihood),
    ]);
    if let Some(Priors { alpha, beta, gamma, delta, eta }) = priors {
        table.describe(&[
            ("alpha", alpha),
            ("beta", beta),
            ("gamma", gamma),
            ("delta", delta),
            ("eta", eta),
            ("sweeps", &grouping.sweeps),
        ]);
    }
    for (k, held_out) in &grouping.held_out {
        table.describe(&[(&format!("held_out_log_likelihood_{k}"), held_out)]);
    }
    table.add("groups", "", "", [&counts.members[..], &counts.visits, &counts.gaps, &counts.spans].concat());
    for (code, name) in codes.names().enumerate() {
        let visits = [&counts.seen, &transitions.sources].into_iter().flat_map(|by_code| &by_code[code * k..][..k]);
        table.add("code", name, "", visits.chain(recurrence.gaps.row(code)).chain(recurrence.spans.row(code)).copied());
        for (target, followed) in transitions.after(code) {
            table.add("transition", name, codes.name(target), followed.iter().copied());
        }
    }
    if let Some(Regression { knots, linear, cut }) = regression {
        table.describe(&[("cut", cut)]);
        table.add("regression", "knots", "", *knots);
        table.add("regression", "weights", "", linear.weights.iter().copied());
        table.add("regression", "intercept", "", [linear.intercept]);
    }
    table
}
