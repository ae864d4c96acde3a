//! Brings new samples to a risk model a few at a time, so that a population of any size can be scored.

use std::ops::Range;

use arrow::array::RecordBatch;
use phenosql_kernels::cohort::{Cohort, Renumbering, Renumberings};
use phenosql_kernels::graph::Event;
use phenosql_kernels::in_waves;
use phenosql_kernels::values::Measurement;
use phenosql_kernels::values::recoding::Recoder;

use super::cohort_reader::{CohortReader, MatchCounts};
use super::input_checks::{BatchSummary, require_columns, require_inputs};
use super::model::RiskModel;
use crate::engine::{Arguments, Job, Result};
use crate::relations::gather::{Gathered, Holding};
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;
use crate::relations::values::EventItem;
use crate::relations::vocabulary::Vocabulary;

/// A few samples that are ready to be scored.
pub struct SampleBatch {
    /// Each sample's row of `patients`, or just its key if the call has no `patients`.
    pub samples: RecordBatch,
    /// Its codes and covariates have the model's numbers. Those that the model does not know are gone.
    pub cohort: Cohort,
    /// The share of each sample's events that the model knows. A sample with no events has none.
    pub coverage: Vec<Option<f64>>,
}

/// The name of the relation that lists the samples to score.
pub fn samples_relation(arguments: &Arguments) -> &'static str {
    if arguments.has("patients") { "patients" } else { "events" }
}

/// Sends what `make_output` makes of each batch of samples. Nothing is sent unless the whole input suits the model.
pub fn for_each_batch(
    job: &Job,
    model: &RiskModel,
    make_output: impl Fn(SampleBatch) -> Result<RecordBatch> + Sync,
) -> Result<()> {
    match model.value_profile {
        Some(_) => for_each_batch_of::<Measurement>(job, model, make_output),
        None => for_each_batch_of::<Event>(job, model, make_output),
    }
}

fn for_each_batch_of<T: EventItem>(
    job: &Job,
    model: &RiskModel,
    make_output: impl Fn(SampleBatch) -> Result<RecordBatch> + Sync,
) -> Result<()> {
    let relation = samples_relation(&job.arguments);
    require_inputs(job, model, relation)?;
    let mut remaining = RemainingSamples::read(job)?;
    let reader = CohortReader::new(job, relation, model.windowing)?;
    reader.clock().require_kind(&model.time_kind)?;
    require_columns(job, model, reader.covariates.as_ref())?;
    let parts = reader.read_events::<T>(Holding::Parts)?;

    // Codes go through the same steps as in training: values become states, and then codes become their parents.
    let variables = parts.codes().clone();
    let recoder = (!model.states.0.is_empty()).then(|| Recoder::new(&model.states, &variables.name_table()));
    let with_states = recoder.as_ref().map_or(variables.clone(), |recoder| Vocabulary::new(&recoder.names));
    let parents = model.hierarchy.as_ref().map(|hierarchy| hierarchy.parents(&with_states));
    let codes = parents.as_ref().map_or(with_states, |parents| parents.names.clone());
    let read_cohort = |part: &Gathered<T>, samples: &RecordBatch, counts: &mut MatchCounts| -> Result<Cohort> {
        let mut cohort = reader.cohort(part, samples, counts)?;
        if let Some(recoder) = &recoder {
            cohort = cohort.recoded(recoder);
        }
        Ok(match &parents {
            Some(parents) => cohort.rolled_up(&parents.of_code, codes.len()),
            None => cohort,
        })
    };

    let mut summary = BatchSummary::new(model, reader.covariate_names(), &variables);
    let mut counts = MatchCounts::default();
    let mut remaining_to_check = remaining.clone();
    parts.look(job, |part| {
        let samples = remaining_to_check.take(part, &reader.events_key)?;
        summary.add(&read_cohort(part, &samples, &mut counts)?, &codes);
        Ok(())
    })?;
    summary.check(job, &counts, reader.clock())?;

    let renumbering = |given: &Vocabulary, known: &Vocabulary| Renumbering {
        new_numbers: given.translate(known),
        count: known.len(),
    };
    let to_model = Renumberings {
        codes: renumbering(&codes, &model.codes),
        covariates: renumbering(&reader.covariate_names(), &model.covariates),
        variables: renumbering(&variables, &model.variables),
    };
    parts.for_each(job, |part| {
        let samples = remaining.take(&part, &reader.events_key)?;
        let cohort = read_cohort(&part, &samples, &mut MatchCounts::default())?;
        let output_of = |range: &Range<usize>| {
            let given = cohort.select(&range.clone().collect::<Vec<_>>());
            let known = given.renumbered(&to_model);
            let known_share =
                |(all, known): (&[Event], &[Event])| (!all.is_empty()).then(|| known.len() as f64 / all.len() as f64);
            let coverage = given.records.events.iter().zip(known.records.events.iter()).map(known_share).collect();
            make_output(SampleBatch { samples: samples.slice(range.start, range.len()), cohort: known, coverage })
        };
        in_waves(&cohort.batches(), job, output_of, |wave| job.send(wave))
    })
}

/// The rows of `patients` that no part of the events has taken yet. This holds nothing if the call has no `patients`.
#[derive(Clone)]
struct RemainingSamples(Option<RecordBatch>);

impl RemainingSamples {
    fn read(job: &Job) -> Result<Self> {
        let Some(patients) = job.optional_input("patients") else { return Ok(Self(None)) };
        let population = Population::read(patients, &SampleKey::of(job.arguments.schema("patients"))?)?;
        // Labels only pass through, but two that contradict each other are an error.
        population.labels()?;
        let rows = population.one_row_each(job)?;
        job.want_only(&rows["patient_id"])?;
        Ok(Self(Some(rows)))
    }

    /// Takes the samples up to the last one of `part`. Both are in order of `key`.
    fn take<T>(&mut self, part: &Gathered<T>, key: &SampleKey) -> Result<RecordBatch> {
        let Some(remaining) = &mut self.0 else { return part.samples.batch() };
        let count = if part.is_last { remaining.num_rows() } else { key.count_up_to(remaining, &part.samples)? };
        let taken = remaining.slice(0, count);
        *remaining = remaining.slice(count, remaining.num_rows() - count);
        Ok(taken)
    }
}
