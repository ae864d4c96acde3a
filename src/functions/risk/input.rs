//! Reads events, samples and covariates into a cohort, and cuts each sample's window.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use phenosql_kernels::classifier::Feature;
use phenosql_kernels::graph::Event;
use phenosql_kernels::risk::Cohort;
use phenosql_kernels::{Control, Rows};

use crate::engine::{Arguments, Job, Result, fail};
use crate::relations::clock::Clock;
use crate::relations::coverage::require_some_match;
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;
use crate::relations::vocabulary::Vocabulary;
use crate::relations::window::{self, Window};
use crate::relations::{events, features, hierarchy, records};

/// How a model's histories were cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// There were no index times.
    None,
    /// By `observation_window`, in a way that the model cannot know.
    Beforehand,
    Own(Window),
}

/// `samples` is the relation that lists them.
pub fn check_keys(arguments: &Arguments, samples: &str) -> Result<()> {
    window::time_type(arguments, samples)?;
    events_key(arguments, samples)?;
    SampleKey::joining_if_given(arguments, samples, "covariates").map(drop)
}

fn events_key(arguments: &Arguments, samples: &str) -> Result<SampleKey> {
    match arguments.column_type(samples, "index_time") {
        Some(_) => SampleKey::joining_loosely(arguments, "events", samples),
        None => SampleKey::joining(arguments, "events", samples),
    }
}

pub struct Input {
    /// One for each sample of `cohort`.
    pub rows: RecordBatch,
    pub cohort: Cohort,
    pub codes: Vocabulary,
    pub covariates: Vocabulary,
    pub clock: Clock,
}

impl Input {
    /// `listed` has a row for each sample, from the relation named `samples`. Without it, they are those of the events.
    pub fn read(job: &Job, samples: &str, listed: Option<RecordBatch>, cut: Cut) -> Result<Self> {
        let arguments = &job.arguments;
        let (key, time_type) = (events_key(arguments, samples)?, window::time_type(arguments, samples)?);
        let mut all = events::read_as(job.input("events"), &key, &time_type)?;
        records::sort(&mut all.rows);
        let rows = listed.map_or_else(|| all.samples.batch(), Ok)?;
        let window = match cut {
            Cut::Own(window) => window,
            // The model has no window, but raw events are still cut short of any index time.
            Cut::None if arguments.column_type("events", "index_time").is_none() => {
                Window { inclusive: false, ..Window::WHOLE }
            }
            _ => Window::WHOLE,
        };
        let bounds = rows
            .column_by_name("index_time")
            .map(|index_times| window.bounds(job, &time_type, index_times))
            .transpose()?;
        let owners = key.find(&rows, &all.samples)?;
        let history = |sample: usize| -> &[Event] {
            let events = owners[sample].map_or(&[][..], |owner| &all.rows[owner as usize]);
            let Some(times) = bounds.as_ref().map(|bounds| &bounds[sample]) else { return events };
            let from_start = &events[events.partition_point(|event| event.time < *times.start())..];
            &from_start[..from_start.partition_point(|event| event.time <= *times.end())]
        };
        // The cohort, and the copies that a fit selects, renumbers and builds graphs from.
        job.reserve(4 * (0..owners.len()).map(|sample| size_of_val(history(sample))).sum::<usize>())?;
        let events: Rows<_> = (0..owners.len()).map(|sample| history(sample).iter().copied()).collect();
        job.release(size_of_val(all.rows.items()));
        if let bare @ 1.. = events.iter().filter(|own| own.is_empty()).count() {
            require_some_match(job, "events", bare, events.len())?;
            job.notify(&format!("samples with no event in their window: {bare} of {}", events.len()));
        }

        let (covariates, values) = read_covariates(job, samples, &rows)?;
        let (clock, patients) =
            (Clock::of_checked(&time_type), SampleKey::of(&rows.schema())?.group(&rows)?.0.patients);
        let cohort = Cohort {
            records: records::new(events, patients, all.codes.len(), clock),
            // An open window ends one tick after its last time, whatever the size of a tick.
            ends: bounds
                .filter(|_| cut != Cut::None)
                .map(|all| all.iter().map(|own| own.end().saturating_add(i64::from(!window.inclusive))).collect()),
            covariates: values,
            covariate_count: covariates.len(),
            parents: hierarchy::parents(job, &all.codes)?,
        };
        Ok(Self { rows, cohort, codes: all.codes, covariates, clock })
    }
}

fn read_covariates(job: &Job, samples: &str, rows: &RecordBatch) -> Result<(Vocabulary, Rows<Feature>)> {
    let Some(input) = job.optional_input("covariates") else {
        return Ok((Vocabulary::default(), (0..rows.num_rows()).map(|_| []).collect()));
    };
    let key = SampleKey::joining(&job.arguments, samples, "covariates")?;
    let given = features::read(input, &key)?;
    let found = key.find(rows, &given.samples)?;
    match found.iter().filter(|own| own.is_none()).count() {
        0 => {}
        all if all == found.len() => {
            fail!("no sample is in `covariates`; check that patient_id, and any index_time, match")
        }
        some => job.notify(&format!("samples with no covariates: {some} of {}", found.len())),
    }
    Ok((
        given.codes,
        found.into_iter().map(|own| own.map_or(&[][..], |own| &given.rows[own as usize]).iter().copied()).collect(),
    ))
}

/// The labelled samples alone.
pub struct Labelled {
    pub input: Input,
    pub labels: Vec<bool>,
}

impl Labelled {
    pub fn read(job: &Job, cut: Cut) -> Result<Self> {
        let population = Population::read(job.input("labels"), &SampleKey::of(job.arguments.schema("labels"))?)?;
        let labelled = population.labelled(job)?;
        let rows = UInt32Array::from_iter_values(labelled.iter().map(|&(sample, _)| sample as u32));
        let rows = take_record_batch(&population.one_row_each(job)?, &rows)?;
        let input = Input::read(job, "labels", Some(rows), cut)?;
        if input.codes.len() == 0 {
            fail!("`events` is empty, so there is nothing to fit");
        }
        Ok(Self { input, labels: labelled.into_iter().map(|(_, label)| label).collect() })
    }
}
