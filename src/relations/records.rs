//! Events as the records that patterns, motifs and risk models learn from.

use phenosql_kernels::Rows;
use phenosql_kernels::graph::Event;
use phenosql_kernels::records::Records;

use super::clock::Clock;
use super::coverage::Known;
use super::events;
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

pub fn sort(events: &mut Rows<Event>) {
    events.for_each_row(|own| own.sort_unstable_by_key(|event| (event.time, event.code)));
}

impl SampleRecords {
    pub fn read(job: &Job) -> Result<Self> {
        let (clock, mut all) = (events::clock(job.arguments.schema("events"))?, events::read(job.input("events"))?);
        sort(&mut all.rows);
        let records = new(all.rows, all.samples.patients.clone(), all.codes.len(), clock);
        Ok(Self { samples: all.samples, codes: all.codes, clock, records })
    }

    pub fn read_to_fit(job: &Job) -> Result<Self> {
        let input = Self::read(job)?;
        if input.samples.is_empty() {
            fail!("`events` is empty, so there is nothing to fit");
        }
        Ok(input)
    }

    /// In a model's codes.
    pub fn read_for(job: &Job, model: &Model, codes: &Vocabulary) -> Result<Self> {
        let input = Self::read(job)?;
        input.clock.require_kind(&model.info::<String>("time")?)?;
        Known { codes, coverage: model.info("coverage")?, noun: "code" }.check(
            job,
            &input.codes,
            &input.records.code_uses(),
        )?;
        let records = input.records.translated(&input.codes.translate(codes), codes.len());
        Ok(Self { records, codes: codes.clone(), ..input })
    }

    /// A model of the `known` codes that has what [`Self::read_for`] needs, and those codes.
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
