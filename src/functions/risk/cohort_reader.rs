//! Joins events and covariates to a list of samples, and cuts each sample's window. Training and scoring both read this way.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use phenosql_kernels::cohort::Cohort;
use phenosql_kernels::graph::Event;
use phenosql_kernels::values::Measurement;
use phenosql_kernels::{Control, Rows};

use crate::engine::{Arguments, Job, Result};
use crate::relations::clock::{Clock, start_of_day};
use crate::relations::covariates::{self, Covariates};
use crate::relations::coverage::require_some_match;
use crate::relations::gather::{Gathered, Holding, Parts};
use crate::relations::records;
use crate::relations::samples::SampleKey;
use crate::relations::values::{EventItem, push_measurements};
use crate::relations::vocabulary::Vocabulary;
use crate::relations::window::{self, Bounds, Window};

/// How a model's training histories were cut. New samples must be cut in the same way.
#[derive(Clone, Copy, PartialEq)]
pub enum Windowing {
    /// There were no index times, so each history is whole.
    None,
    /// `observation_window` cut them, with settings that the model cannot know.
    Beforehand,
    /// The fit cut this window before each index time.
    ByModel(Window),
}

/// Checks that events and covariates can be joined to the samples that the relation named `samples` lists.
pub fn check_keys(arguments: &Arguments, samples: &str) -> Result<()> {
    window::time_type(arguments, samples)?;
    events_key(arguments, samples)?;
    covariates::check(arguments, samples)
}

fn events_key(arguments: &Arguments, samples: &str) -> Result<SampleKey> {
    match arguments.column_type(samples, "index_time") {
        Some(_) => SampleKey::joining_loosely(arguments, "events", samples),
        None => SampleKey::joining(arguments, "events", samples),
    }
}

/// Makes a cohort from each part of the events.
pub struct CohortReader<'a> {
    job: &'a Job,
    /// The columns that join events to samples.
    pub events_key: SampleKey,
    /// The type in which events' times are compared with index times.
    time_type: DataType,
    window: Window,
    windowing: Windowing,
    pub covariates: Option<Covariates>,
}

/// Counts the samples that the joins found nothing for.
#[derive(Default)]
pub struct MatchCounts {
    pub samples: usize,
    without_events: usize,
    pub without_covariates: usize,
}

impl<'a> CohortReader<'a> {
    /// `samples` is the name of the relation that lists the samples.
    pub fn new(job: &'a Job, samples: &str, windowing: Windowing) -> Result<Self> {
        let arguments = &job.arguments;
        let window = match windowing {
            Windowing::ByModel(window) => window,
            // The model has no window, but raw events are still cut short of any index time.
            Windowing::None if arguments.column_type("events", "index_time").is_none() => {
                Window { inclusive: false, ..Window::WHOLE }
            }
            Windowing::None | Windowing::Beforehand => Window::WHOLE,
        };
        let covariates = job.optional_input("covariates").map(|input| Covariates::read(input, samples));
        Ok(Self {
            job,
            events_key: events_key(arguments, samples)?,
            time_type: window::time_type(arguments, samples)?,
            window,
            windowing,
            covariates: covariates.transpose()?,
        })
    }

    pub fn clock(&self) -> Clock {
        Clock::of_checked(&self.time_type)
    }

    pub fn read_events<T: EventItem>(&self, holding: Holding) -> Result<Parts<T>> {
        T::read(self.job.input("events"), &self.events_key, holding, &self.time_type)
    }

    pub fn covariate_names(&self) -> Vocabulary {
        self.covariates.as_ref().map(|covariates| covariates.names().clone()).unwrap_or_default()
    }

    /// `samples` has a row for each sample, in order, and `part` has all their events.
    pub fn cohort<T: EventItem>(
        &self,
        part: &Gathered<T>,
        samples: &RecordBatch,
        counts: &mut MatchCounts,
    ) -> Result<Cohort> {
        let index_times = samples.column_by_name("index_time");
        let bounds = index_times.map(|times| self.window.bounds(self.job, &self.time_type, times)).transpose()?;
        let (events, measurements) = self.events_in_windows(part, samples, bounds.as_deref())?;
        counts.samples += events.len();
        counts.without_events += events.iter().filter(|history| history.is_empty()).count();

        let (covariates, unmatched_count) = match &self.covariates {
            None => (Rows::empty(events.len()), 0),
            Some(covariates) => covariates.of_samples(samples)?,
        };
        counts.without_covariates += unmatched_count;
        let bounds = bounds.filter(|_| self.windowing != Windowing::None);
        let window_ends = bounds.map(|bounds| self.window_ends(&bounds, &events)).transpose()?;
        let patients = SampleKey::of(&samples.schema())?.group(samples)?.0.patients;
        Ok(Cohort {
            records: records::new(events, patients, part.codes.len(), self.clock()),
            window_ends,
            covariates,
            declared_measurements: self
                .covariates
                .as_ref()
                .map_or(Vec::new(), |covariates| covariates.declared_measurements.clone()),
            variable_count: if measurements.items().is_empty() { 0 } else { part.codes.len() },
            measurements,
            parents: None,
        })
    }

    /// Each sample's events, and those of them that have values.
    fn events_in_windows<T: EventItem>(
        &self,
        part: &Gathered<T>,
        samples: &RecordBatch,
        bounds: Option<&[Bounds]>,
    ) -> Result<(Rows<Event>, Rows<Measurement>)> {
        let row_of_sample = self.events_key.find(samples, &part.samples)?;
        let within_range = |sample: usize| -> &[T] {
            let history = row_of_sample[sample].map_or(&[][..], |row| &part.rows[row as usize]);
            let Some(times) = bounds.map(|bounds| &bounds[sample].times) else { return history };
            let from_start = &history[history.partition_point(|item| item.event().time < *times.start())..];
            &from_start[..from_start.partition_point(|item| item.event().time <= *times.end())]
        };
        let histories: Vec<_> = (0..row_of_sample.len()).map(within_range).collect();
        let event_count = histories.iter().map(|history| history.len()).sum();
        let value_count = histories.iter().copied().flatten().filter_map(T::measurement).count();
        // This covers the cohort, and the copies that a fit selects, renumbers and builds graphs from.
        self.job.reserve(4 * event_count * size_of::<Event>() + 3 * value_count * size_of::<Measurement>())?;
        let in_window = |sample: usize| {
            histories[sample]
                .iter()
                .filter(move |item| bounds.is_none_or(|bounds| bounds[sample].contains(item.event().time)))
        };
        let events = Rows::in_parallel(histories.len(), event_count, |sample, events| {
            events.extend(in_window(sample).map(T::event))
        });
        let measurements =
            Rows::in_parallel(histories.len(), value_count, |sample, kept| push_measurements(in_window(sample), kept));
        Ok((events, measurements))
    }

    /// The times from which the ages of each sample's events are measured.
    fn window_ends(&self, bounds: &[Bounds], events: &Rows<Event>) -> Result<Vec<i64>> {
        let zone = window::zone_of_events(&self.job.arguments)?;
        let clock = self.clock();
        let is_midnight = |event: &Event| start_of_day(zone, clock, event.time) == event.time;
        let end = |(bounds, history): (&Bounds, &[Event])| match bounds.unfinished_day {
            // A record of dates alone is known only up to the last whole day.
            Some(day) if history.iter().all(is_midnight) => day,
            // An open window ends one tick after its last time, whatever the size of a tick.
            _ => bounds.times.end().saturating_add(i64::from(!self.window.inclusive)),
        };
        Ok(bounds.iter().zip(events.iter()).map(end).collect())
    }
}

impl MatchCounts {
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
