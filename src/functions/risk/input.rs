//! Reads events, samples and covariates into a cohort, and cuts each sample's window.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::DataType;
use phenosql_kernels::classifier::Feature;
use phenosql_kernels::graph::Event;
use phenosql_kernels::risk::{Cohort, Method};
use phenosql_kernels::{Control, Rows};

use crate::engine::{Arguments, Job, Result, fail};
use crate::relations::clock::{Clock, start_of_day};
use crate::relations::coverage::require_some_match;
use crate::relations::gather::{Gathered, Holding, Parts};
use crate::relations::hierarchy::{Hierarchy, Parents};
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;
use crate::relations::vocabulary::Vocabulary;
use crate::relations::window::{self, Bounds, Window};
use crate::relations::{events, features, records};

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

/// Makes cohorts from parts of the events.
pub struct Cutter<'a> {
    job: &'a Job,
    pub key: SampleKey,
    pub time_type: DataType,
    window: Window,
    cut: Cut,
    covariates: Option<(SampleKey, Gathered<Feature>)>,
}

/// What some samples lack.
#[derive(Default)]
pub struct Gaps {
    pub samples: usize,
    without_events: usize,
    without_covariates: usize,
}

impl<'a> Cutter<'a> {
    /// `samples` names the relation that lists them.
    pub fn new(job: &'a Job, samples: &str, cut: Cut) -> Result<Self> {
        let arguments = &job.arguments;
        let window = match cut {
            Cut::Own(window) => window,
            // The model has no window, but raw events are still cut short of any index time.
            Cut::None if arguments.column_type("events", "index_time").is_none() => {
                Window { inclusive: false, ..Window::WHOLE }
            }
            _ => Window::WHOLE,
        };
        let covariates = job.optional_input("covariates").map(|input| {
            let key = SampleKey::joining(arguments, samples, "covariates")?;
            features::read_covariates(input, &key).map(|given| (key, given))
        });
        let (key, time_type) = (events_key(arguments, samples)?, window::time_type(arguments, samples)?);
        Ok(Self { job, key, time_type, window, cut, covariates: covariates.transpose()? })
    }

    pub fn read_events(&self, holding: Holding) -> Result<Parts<Event>> {
        events::read_as(self.job.input("events"), &self.key, holding, &self.time_type)
    }

    pub fn covariate_names(&self) -> Vocabulary {
        self.covariates.as_ref().map(|(_, given)| given.codes.clone()).unwrap_or_default()
    }

    /// `rows` has one for each sample, in order.
    pub fn cohort(&self, part: &Gathered<Event>, rows: &RecordBatch, gaps: &mut Gaps) -> Result<Cohort> {
        let index_times = rows.column_by_name("index_time");
        let bounds = index_times.map(|own| self.window.bounds(self.job, &self.time_type, own)).transpose()?;
        let owners = self.key.find(rows, &part.samples)?;
        let history = |sample: usize| -> &[Event] {
            let events = owners[sample].map_or(&[][..], |owner| &part.rows[owner as usize]);
            let Some(times) = bounds.as_ref().map(|bounds| &bounds[sample].times) else { return events };
            let from_start = &events[events.partition_point(|event| event.time < *times.start())..];
            &from_start[..from_start.partition_point(|event| event.time <= *times.end())]
        };
        let histories: Vec<_> = (0..owners.len()).map(history).collect();
        // The cohort, and the copies that a fit selects, renumbers and builds graphs from.
        self.job.reserve(4 * histories.iter().map(|&own| size_of_val(own)).sum::<usize>())?;
        let mut events = Rows::with_capacity(histories.len(), histories.iter().map(|history| history.len()).sum());
        for (sample, history) in histories.iter().enumerate() {
            let unfinished_day = bounds.as_ref().and_then(|bounds| bounds[sample].unfinished_day);
            events.push_row(history.iter().copied().filter(|event| Some(event.time) != unfinished_day));
        }
        gaps.samples += events.len();
        gaps.without_events += events.iter().filter(|history| history.is_empty()).count();

        let covariates = match &self.covariates {
            None => histories.iter().map(|_| []).collect(),
            Some((key, given)) => {
                let found = key.find(rows, &given.samples)?;
                gaps.without_covariates += found.iter().filter(|own| own.is_none()).count();
                found.iter().map(|own| own.map_or(&[][..], |own| &given.rows[own as usize]).iter().copied()).collect()
            }
        };
        let patients = SampleKey::of(&rows.schema())?.group(rows)?.0.patients;
        let clock = Clock::of_checked(&self.time_type);
        let zone = window::zone_of_events(&self.job.arguments)?;
        let end = |(bounds, history): (&Bounds, &[Event])| match bounds.unfinished_day {
            // A record of dates alone is known only up to the last whole day.
            Some(day) if history.iter().all(|event| start_of_day(zone, clock, event.time) == event.time) => day,
            // An open window ends one tick after its last time, whatever the size of a tick.
            _ => bounds.times.end().saturating_add(i64::from(!self.window.inclusive)),
        };
        let ends = bounds.filter(|_| self.cut != Cut::None).map(|all| all.iter().zip(events.iter()).map(end).collect());
        Ok(Cohort {
            records: records::new(events, patients, part.codes.len(), clock),
            ends,
            covariates,
            covariate_count: self.covariate_names().len(),
            parents: None,
            weights: None,
        })
    }
}

impl Gaps {
    pub fn report(&self, job: &Job) -> Result<()> {
        let Self { samples, without_events, without_covariates } = *self;
        if without_events > 0 {
            require_some_match(job, "events", without_events, samples)?;
            job.notify(&format!("samples with no event in their window: {without_events} of {samples}"));
        }
        if without_covariates > 0 {
            require_some_match(job, "covariates", without_covariates, samples)?;
            job.notify(&format!("samples with no covariates: {without_covariates} of {samples}"));
        }
        Ok(())
    }
}

/// The labelled samples alone.
pub struct Labelled {
    pub input: Input,
    pub labels: Vec<bool>,
    pub hierarchy: Option<Arc<Hierarchy>>,
}

impl Labelled {
    pub fn read(job: &Job, cut: Cut) -> Result<Self> {
        let population = Population::read(job.input("labels"), &SampleKey::of(job.arguments.schema("labels"))?)?;
        let labelled = population.labelled(job)?;
        let rows = UInt32Array::from_iter_values(labelled.iter().map(|&(sample, _)| sample as u32));
        let rows = take_record_batch(&population.one_row_each(job)?, &rows)?;
        let (cutter, mut gaps) = (Cutter::new(job, "labels", cut)?, Gaps::default());
        let all = cutter.read_events(Holding::Whole)?.whole();
        let hierarchy = Hierarchy::read(job, &all.codes)?.map(Arc::new);
        let cohort = Cohort {
            parents: hierarchy.as_ref().map(|hierarchy| hierarchy.parents(&all.codes).of_code),
            weights: population.weights_to_fit(&labelled)?,
            ..cutter.cohort(&all, &rows, &mut gaps)?
        };
        if gaps.without_covariates == gaps.samples {
            fail!("no sample is in `covariates`; check that patient_id, and any index_time, match");
        }
        job.release(size_of_val(all.rows.items()));
        gaps.report(job)?;
        if all.codes.len() == 0 {
            fail!("`events` is empty, so there is nothing to fit");
        }
        let (covariates, clock) = (cutter.covariate_names(), Clock::of_checked(&cutter.time_type));
        let input = Input { rows, cohort, codes: all.codes, covariates, clock };
        Ok(Self { input, labels: labelled.into_iter().map(|(_, label)| label).collect(), hierarchy })
    }

    /// These samples with each code's parent in its place, if that is what `method` makes of a hierarchy. A method
    /// with signatures only starts from the parents.
    pub fn rolled_up_for(&self, method: Method) -> Option<Self> {
        let hierarchy = self.hierarchy.as_ref().filter(|_| !method.has_signatures())?;
        let Input { rows, cohort, codes, covariates, clock } = &self.input;
        let Parents { names, of_code } = hierarchy.parents(codes);
        let cohort = cohort.clone().rolled_up(&of_code, names.len());
        let input = Input { rows: rows.clone(), cohort, codes: names, covariates: covariates.clone(), clock: *clock };
        Some(Self { input, labels: self.labels.clone(), hierarchy: Some(Arc::clone(hierarchy)) })
    }
}
