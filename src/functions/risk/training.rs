//! The labelled samples that `risk_fit` and `cross_validate` learn from.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use phenosql_kernels::Control;
use phenosql_kernels::cohort::Cohort;
use phenosql_kernels::folds::pick;
use phenosql_kernels::graph::Event;
use phenosql_kernels::outcome::Outcome;
use phenosql_kernels::pipeline::Preset;
use phenosql_kernels::values::Measurement;
use phenosql_kernels::values::recoding::Recoder;
use phenosql_kernels::values::states::{self, NormalRange, States};

use super::cohort_reader::{CohortReader, MatchCounts, Windowing};
use super::plan::Plan;
use crate::engine::{Job, Result, fail};
use crate::relations::clock::Clock;
use crate::relations::gather::Holding;
use crate::relations::hierarchy::{Hierarchy, Parents};
use crate::relations::labels::Population;
use crate::relations::ranges;
use crate::relations::samples::SampleKey;
use crate::relations::values::EventItem;
use crate::relations::vocabulary::Vocabulary;

#[derive(Clone)]
pub struct TrainingSet {
    /// Each sample's row of `labels`.
    pub samples: RecordBatch,
    pub cohort: Cohort,
    pub outcome: Outcome,
    pub codes: Vocabulary,
    pub covariates: Vocabulary,
    /// The names of the variables. They are the codes as they were read, before any states or roll-up.
    pub variables: Vocabulary,
    pub clock: Clock,
    pub hierarchy: Option<Arc<Hierarchy>>,
}

impl TrainingSet {
    pub fn read(job: &Job, plan: &Plan) -> Result<Self> {
        if plan.reads_values {
            Self::read_as::<Measurement>(job, plan.windowing)
        } else {
            Self::read_as::<Event>(job, plan.windowing)
        }
    }

    fn read_as<T: EventItem>(job: &Job, windowing: Windowing) -> Result<Self> {
        let population = Population::read(job.input("labels"), &SampleKey::of(job.arguments.schema("labels"))?)?;
        let labelled = population.labelled(job)?;
        let labelled_rows = UInt32Array::from_iter_values(labelled.iter().map(|&(sample, _)| sample as u32));
        let samples = take_record_batch(&population.one_row_each(job)?, &labelled_rows)?;

        let reader = CohortReader::new(job, "labels", windowing)?;
        let events = reader.read_events::<T>(Holding::Whole)?.whole();
        let hierarchy = Hierarchy::read(job, &events.codes)?.map(Arc::new);
        let parents = hierarchy.as_ref().map(|hierarchy| hierarchy.parents(&events.codes).of_code);
        let mut counts = MatchCounts::default();
        let cohort = Cohort { parents, ..reader.cohort(&events, &samples, &mut counts)? };
        let outcome = Outcome {
            labels: labelled.iter().map(|&(_, label)| label).collect(),
            patients: cohort.records.patients.clone(),
            weights: population.weights_to_fit(&labelled)?,
        };
        if counts.without_covariates == counts.samples {
            fail!("no sample is in `covariates`; check that patient_id, and any index_time, match");
        }
        job.release(size_of_val(events.rows.items()));
        counts.report(job)?;
        if events.codes.len() == 0 {
            fail!("`events` is empty, so there is nothing to fit");
        }
        let covariates = reader.covariate_names();
        let variables = events.codes.clone();
        Ok(Self {
            samples,
            cohort,
            outcome,
            codes: events.codes,
            covariates,
            variables,
            clock: reader.clock(),
            hierarchy,
        })
    }

    pub fn read_ranges(&self, job: &Job) -> Result<Vec<NormalRange>> {
        ranges::read(job, &self.cohort.measurements, &self.variables)
    }

    /// Learns the cut points of states from the given samples alone.
    pub fn learn_states(&self, samples: &[usize], ranges: &[NormalRange]) -> States {
        let measurements = self.cohort.measurements.select(samples);
        let patients = pick(&self.outcome.patients, samples);
        States::fit(&measurements, &patients, &self.variables.name_table(), ranges, states::Options::DEFAULT)
    }

    /// These samples with the codes of their states in place of their events that have values.
    pub fn with_states(self, states: &States) -> Self {
        let recoder = Recoder::new(states, &self.variables.name_table());
        let codes = Vocabulary::new(&recoder.names);
        let parents = self.hierarchy.as_ref().map(|hierarchy| hierarchy.parents(&codes).of_code);
        Self { cohort: Cohort { parents, ..self.cohort.recoded(&recoder) }, codes, ..self }
    }

    /// The hierarchy, if there is one and the preset is to see parents in place of codes.
    pub fn roll_up_for(&self, preset: &Preset) -> Option<&Hierarchy> {
        self.hierarchy.as_deref().filter(|_| !preset.uses_hierarchy())
    }

    /// These samples with each code's parent in its place, if the preset is to see them so.
    pub fn rolled_up_for(&self, preset: &Preset) -> Option<Self> {
        let Parents { names, of_code } = self.roll_up_for(preset)?.parents(&self.codes);
        let copy = self.clone();
        Some(Self { cohort: copy.cohort.rolled_up(&of_code, names.len()), codes: names, ..copy })
    }
}
