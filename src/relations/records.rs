//! Events as the records that patterns, motifs and risk models learn from.

use phenosql_kernels::Rows;
use phenosql_kernels::graph::Event;
use phenosql_kernels::records::Records;

use super::clock::Clock;
use super::coverage::Known;
use super::events;
use super::gather::{Gathered, Holding};
use super::model::Model;
use super::samples::Samples;
use super::vocabulary::Vocabulary;
use crate::engine::{Job, Result, fail};

pub struct SampleRecords {
    pub samples: Samples,
    pub codes: Vocabulary,
    pub clock: Clock,
    pub records: Records,
}

/// `events` are in order of time, then code.
pub fn new(events: Rows<Event>, patients: Vec<u32>, codes: usize, clock: Clock) -> Records {
    Records { events, patients, codes, axis: clock.axis(), ticks_a_unit: clock.ticks_a_unit() }
}

impl SampleRecords {
    pub fn of(job: &Job, part: Gathered<Event>) -> Result<Self> {
        let clock = events::clock(job.arguments.schema("events"))?;
        let records = new(part.rows, part.samples.patients.clone(), part.codes.len(), clock);
        Ok(Self { samples: part.samples, codes: part.codes, clock, records })
    }

    pub fn read_to_fit(job: &Job) -> Result<Self> {
        let input = Self::of(job, events::read(job.input("events"), Holding::Whole)?.whole())?;
        if input.samples.is_empty() {
            fail!("`events` is empty, so there is nothing to fit");
        }
        Ok(input)
    }

    /// In a model's codes.
    pub fn for_each_part(
        job: &Job,
        model: &Model,
        codes: &Vocabulary,
        visit: impl Fn(Self) -> Result<()>,
    ) -> Result<()> {
        events::clock(job.arguments.schema("events"))?.require_kind(&model.info::<String>("time")?)?;
        let parts = events::read(job.input("events"), Holding::Parts)?;
        let mut uses = vec![0; parts.codes().len()];
        parts.look(job, |part| {
            part.rows.items().iter().for_each(|event| uses[event.code as usize] += 1);
            Ok(())
        })?;
        Known { codes, coverage: model.info("coverage")?, noun: "code" }.check(job, parts.codes(), &uses)?;
        let translation = parts.codes().translate(codes);
        parts.for_each(job, |part| {
            let input = Self::of(job, part)?;
            visit(Self { records: input.records.translated(&translation, codes.len()), codes: codes.clone(), ..input })
        })
    }

    /// A model of the `known` codes that has what [`Self::for_each_part`] needs, and those codes.
    pub fn model(&self, kind: &str, known: &[bool]) -> (Model, Vocabulary) {
        let (mut model, codes) = (Model::new(kind), self.codes.subset(known));
        model.describe(&[
            ("time", &self.clock.kind()),
            ("samples", &self.samples.len()),
            ("patients", &self.samples.patient_count()),
            ("codes", &codes.len()),
            ("coverage", &self.records.coverage(known)),
        ]);
        model.add_codes(&codes);
        (model, codes)
    }
}
