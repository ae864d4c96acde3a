//! Everything that the pipeline may know about some samples, apart from their outcomes.

use std::ops::Range;

use crate::Rows;
use crate::activity::SampleActivity;
use crate::classifier::Feature;
use crate::folds::pick;
use crate::graph::Event;
use crate::records::Records;
use crate::statistics::renumber_kept;
use crate::time::Axis;
use crate::values::Measurement;
use crate::values::recoding::Recoder;

#[derive(Clone, Debug)]
pub struct Cohort {
    pub records: Records,
    /// The time at which each sample's window ends, if the samples have windows.
    pub window_ends: Option<Vec<i64>>,
    /// Each sample's covariates, in order of column.
    pub covariates: Rows<Feature>,
    /// For each covariate, whether the input says that it is a measurement. If it does not, a fit has to infer that.
    pub declared_measurements: Vec<bool>,
    /// The events that have values, for each sample in order of variable and then time. They are in `records` too.
    pub measurements: Rows<Measurement>,
    pub variable_count: usize,
    /// Each code's parent in a hierarchy. The parents have a numbering of their own.
    pub parents: Option<Vec<u32>>,
}

/// A map from one numbering of codes or covariates to another that keeps their order.
pub struct Renumbering {
    /// The new number of each item, or `None` for an item that is dropped.
    pub new_numbers: Vec<Option<u32>>,
    /// How many items the new numbering has.
    pub count: usize,
}

/// A [`Renumbering`] of each kind of thing that a cohort numbers.
pub struct Renumberings {
    pub codes: Renumbering,
    pub covariates: Renumbering,
    pub variables: Renumbering,
}

impl Renumbering {
    /// Numbers the items that are `kept` from zero.
    pub fn keeping(kept: &[bool]) -> Self {
        let (new_numbers, count) = renumber_kept(kept);
        Self { new_numbers, count }
    }
}

impl Cohort {
    /// Samples that have features which the user computed, and no events.
    pub fn of_features(features: Rows<Feature>, feature_count: usize, patients: Vec<u32>) -> Self {
        let events = Rows::empty(features.len());
        let records = Records { events, patients, codes: 0, axis: Axis::Real, ticks_per_unit: 1.0 };
        Self {
            measurements: Rows::empty(records.samples()),
            variable_count: 0,
            records,
            window_ends: None,
            covariates: features,
            declared_measurements: vec![false; feature_count],
            parents: None,
        }
    }

    pub fn covariate_count(&self) -> usize {
        self.declared_measurements.len()
    }

    pub fn sample_count(&self) -> usize {
        self.records.samples()
    }

    pub fn select(&self, samples: &[usize]) -> Self {
        Self {
            records: self.records.select(samples),
            window_ends: self.window_ends.as_ref().map(|ends| pick(ends, samples)),
            covariates: self.covariates.select(samples),
            declared_measurements: self.declared_measurements.clone(),
            measurements: self.measurements.select(samples),
            variable_count: self.variable_count,
            parents: self.parents.clone(),
        }
    }

    /// Replaces each event's code with its parent. There are `parent_count` parents.
    pub fn rolled_up(mut self, parents: &[u32], parent_count: usize) -> Self {
        self.records.events.for_each_row(|events| {
            events.iter_mut().for_each(|event| event.code = parents[event.code as usize]);
            events.sort_unstable_by_key(|event| (event.time, event.code));
        });
        self.records.codes = parent_count;
        Self { parents: None, ..self }
    }

    /// Replaces the events that have values with the codes of their states. The values themselves stay as they are.
    pub fn recoded(mut self, recoder: &Recoder) -> Self {
        self.records.events = recoder.recode(&self.records.events, &self.measurements);
        self.records.codes = recoder.names.len();
        Self { parents: None, ..self }
    }

    /// The time at which a sample's window ends. With no window, that is the time of its last event.
    pub fn window_end(&self, sample: usize) -> i64 {
        match &self.window_ends {
            Some(ends) => ends[sample],
            None => self.records.events[sample].last().map_or(0, |last| last.time),
        }
    }

    /// How long before the end of a sample's window one of its events was.
    pub fn age_of(&self, sample: usize, event: &Event) -> f64 {
        self.records.units_between(event.time, self.window_end(sample))
    }

    /// The age of every event of every sample.
    pub fn event_ages(&self) -> impl Iterator<Item = f64> {
        let histories = self.records.events.iter().enumerate();
        histories.flat_map(move |(sample, history)| history.iter().map(move |event| self.age_of(sample, event)))
    }

    /// The size and the recency of each record that has an event.
    pub fn activity(&self) -> Vec<SampleActivity> {
        let record = |(sample, events): (usize, &[Event])| {
            let first_and_last = [events.first()?, events.last()?];
            let ages = self.window_ends.as_ref().map(|_| first_and_last.map(|event| self.age_of(sample, event)));
            Some(SampleActivity { events: events.len() as f64, ages })
        };
        self.records.events.iter().enumerate().filter_map(record).collect()
    }

    /// Cuts the samples into batches whose features fit a processor's cache.
    pub fn batches(&self) -> Vec<Range<usize>> {
        if self.records.events.items().is_empty() {
            self.covariates.chunks(1 << 15)
        } else {
            self.records.events.chunks(4096)
        }
    }

    /// The same samples in other numberings, without the codes, covariates and variables that have no number there.
    pub fn renumbered(&self, Renumberings { codes, covariates, variables }: &Renumberings) -> Self {
        let renumber_variable = |measurement: &Measurement| {
            Some(Measurement { variable: variables.new_numbers[measurement.variable as usize]?, ..*measurement })
        };
        let mut declared_measurements = vec![false; covariates.count];
        for (new_number, &is_declared) in covariates.new_numbers.iter().zip(&self.declared_measurements) {
            new_number.iter().for_each(|&number| declared_measurements[number as usize] = is_declared);
        }
        let measurements = Rows::in_parallel(self.sample_count(), self.measurements.items().len(), |sample, kept| {
            kept.extend(self.measurements[sample].iter().filter_map(renumber_variable));
        });
        let renumber =
            |feature: &Feature| Some(Feature { column: covariates.new_numbers[feature.column as usize]?, ..*feature });
        let parents_of_kept_codes = |parents: &Vec<u32>| {
            let pairs = parents.iter().zip(&codes.new_numbers);
            pairs.filter(|(_, new_number)| new_number.is_some()).map(|(&parent, _)| parent).collect()
        };
        Self {
            records: self.records.translated(&codes.new_numbers, codes.count),
            window_ends: self.window_ends.clone(),
            covariates: self.covariates.iter().map(|row| row.iter().filter_map(renumber)).collect(),
            declared_measurements,
            measurements,
            variable_count: variables.count,
            parents: self.parents.as_ref().map(parents_of_kept_codes),
        }
    }

    /// For each covariate, the number of samples that have it. A zero counts only for a declared measurement.
    pub fn covariate_uses(&self) -> Vec<u64> {
        let mut uses = vec![0; self.covariate_count()];
        for feature in self.covariates.items() {
            uses[feature.column as usize] +=
                u64::from(feature.value != 0.0 || self.declared_measurements[feature.column as usize]);
        }
        uses
    }
}
