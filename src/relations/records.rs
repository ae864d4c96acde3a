//! Turns events into [`Records`], the kernels' input for patterns, motifs and risk models.

use phenosql_kernels::Rows;
use phenosql_kernels::graph::Event;
use phenosql_kernels::records::Records;

use super::clock::Clock;
use super::coverage::Known;
use super::events;
use super::gather::{Gathered, Holding};
use super::model::{Model, ModelKind};
use super::samples::Samples;
use super::vocabulary::Vocabulary;
use crate::engine::{Job, Result, fail};

/// The records of some samples, with what is needed to turn their numbers back into ids, codes and times.
pub struct SampleRecords {
    pub samples: Samples,
    pub codes: Vocabulary,
    pub clock: Clock,
    pub records: Records,
}

/// Builds records from each sample's `events`, which must be in order of time and then code. `patients` has each
/// sample's patient.
pub fn new(events: Rows<Event>, patients: Vec<u32>, code_count: usize, clock: Clock) -> Records {
    Records { events, patients, codes: code_count, axis: clock.axis(), ticks_per_unit: clock.ticks_per_unit() }
}

impl SampleRecords {
    pub fn of(job: &Job, part: Gathered<Event>) -> Result<Self> {
        let clock = events::clock(job.arguments.schema("events"))?;
        let records = new(part.rows, part.samples.patients.clone(), part.codes.len(), clock);
        Ok(Self { samples: part.samples, codes: part.codes, clock, records })
    }

    /// Reads the whole of the job's `events`, which must not be empty.
    pub fn read_to_fit(job: &Job) -> Result<Self> {
        let input = Self::of(job, events::read(job.input("events"), Holding::Whole)?.whole())?;
        if input.samples.is_empty() {
            fail!("`events` is empty, so there is nothing to fit");
        }
        Ok(input)
    }

    /// Reads the job's `events` some samples at a time, renumbered to the `codes` of `model`. A first pass checks that
    /// the model knows enough of them.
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
            let records = input.records.translated(&translation, codes.len());
            visit(Self { records, codes: codes.clone(), ..input })
        })
    }

    /// Starts a stored model with the facts that [`Self::for_each_part`] needs. `known` says which codes the model
    /// keeps, and those are returned with it.
    pub fn model(&self, kind: ModelKind, known: &[bool]) -> (Model, Vocabulary) {
        let mut model = Model::new(kind);
        let codes = self.codes.subset(known);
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
