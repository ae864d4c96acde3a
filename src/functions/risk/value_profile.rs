//! Refuses a batch whose values have been lost, or are in other units than those that a model was fitted on.
//!
//! The part `variable` has a row for each variable of training, with its code as the text. Its numbers are 1 if the model
//! summarises it, the share of training samples that had it, and bounds that only another unit would put its values outside.

use phenosql_kernels::activity::Threshold;
use phenosql_kernels::cohort::Cohort;
use phenosql_kernels::statistics::{central_range, to_significant_digits};
use phenosql_kernels::stored::Row;
use phenosql_kernels::values::Measurement;

use super::training::TrainingSet;
use crate::engine::{Job, Result, fail};
use crate::relations::coverage::{FEWEST_TO_REFUSE, Known, is_absence_unlikely, is_in_another_unit};
use crate::relations::model::Model;
use crate::relations::values::value_coverage;
use crate::relations::vocabulary::Vocabulary;

const PART: &str = "variable";

/// What a model that reads values knows of those in training.
pub struct ValueProfile {
    /// Every variable that training had.
    pub names: Vocabulary,
    variables: Vec<Variable>,
    /// The share of a new sample's values that can be expected to be of those variables.
    coverage: f64,
    /// The share of the training samples that had a value.
    prevalence: f64,
}

struct Variable {
    code: String,
    is_summarised: bool,
    prevalence: f64,
    bounds: [f64; 2],
}

/// Counts of a batch's values, summed over its parts.
pub struct BatchValues<'a> {
    profile: &'a ValueProfile,
    /// The batch's codes and variables, which share one numbering.
    names: &'a Vocabulary,
    number_in_profile: Vec<Option<u32>>,
    value_counts: Vec<u64>,
    /// For each variable of the profile, the number of samples that have it.
    having_counts: Vec<usize>,
    /// Of those, the number whose typical value is outside its bounds.
    unusual_counts: Vec<usize>,
    samples_with_values: usize,
}

/// One value stands for a series, so that a closely watched patient counts only once.
fn typical_value(series: &[Measurement]) -> f64 {
    series[series.len() / 2].value
}

/// The bounds are wide, since a batch may be all of the sickest patients. They are rounded, so they show no one's value.
fn bounds_of_unit(values: &mut [f64]) -> [f64; 2] {
    let Some([low, high]) = central_range(values, 1) else { return [f64::NEG_INFINITY, f64::INFINITY] };
    let width = high - low;
    let least = if low > 0.0 { (low - width).max(low / 2.0) } else { low - width };
    [least, high + width].map(|bound| to_significant_digits(bound, 5))
}

impl ValueProfile {
    /// Adds nothing if training had no values.
    pub fn write(table: &mut Model, TrainingSet { cohort, variables, .. }: &TrainingSet, is_summarised: &[bool]) {
        let measurements = &cohort.measurements;
        if measurements.items().is_empty() {
            return;
        }
        let mut observed = vec![(0, Vec::new()); cohort.variable_count];
        for series in measurements.iter().flat_map(Measurement::series) {
            let (code, values) = &mut observed[series[0].variable as usize];
            *code = series[0].code;
            values.push(typical_value(series));
        }
        for ((name, (code, mut values)), &is_summarised) in variables.names().zip(observed).zip(is_summarised) {
            if !values.is_empty() {
                let prevalence = values.len() as f64 / (cohort.sample_count() + 1) as f64;
                let [low, high] = bounds_of_unit(&mut values);
                table.add(PART, name, variables.name(code), [f64::from(is_summarised), prevalence, low, high]);
            }
        }
        let samples_with_values = measurements.iter().filter(|of_sample| !of_sample.is_empty()).count();
        table.describe(&[
            ("value_coverage", &value_coverage(measurements, &cohort.records.patients, cohort.variable_count)),
            ("value_prevalence", &(samples_with_values as f64 / cohort.sample_count() as f64)),
        ]);
    }

    pub fn read(table: &Model) -> Result<Option<Self>> {
        let rows = table.part(PART, 4)?;
        if rows.is_empty() {
            return Ok(None);
        }
        let variable = |Row { text, numbers, .. }: &Row| Variable {
            code: text.clone(),
            is_summarised: numbers[0] == 1.0,
            prevalence: numbers[1],
            bounds: [numbers[2], numbers[3]],
        };
        Ok(Some(Self {
            names: Vocabulary::new(rows.iter().map(|row| &row.key)),
            variables: rows.iter().map(variable).collect(),
            coverage: table.info("value_coverage")?,
            prevalence: table.info("value_prevalence")?,
        }))
    }

    pub fn summarised(&self) -> Vocabulary {
        self.names.subset(&self.variables.iter().map(|variable| variable.is_summarised).collect::<Vec<_>>())
    }
}

impl<'a> BatchValues<'a> {
    pub fn new(profile: &'a ValueProfile, names: &'a Vocabulary) -> Self {
        Self {
            profile,
            names,
            number_in_profile: names.translate(&profile.names),
            value_counts: vec![0; names.len()],
            having_counts: vec![0; profile.names.len()],
            unusual_counts: vec![0; profile.names.len()],
            samples_with_values: 0,
        }
    }

    pub fn add(&mut self, part: &Cohort) {
        self.samples_with_values += part.measurements.iter().filter(|of_sample| !of_sample.is_empty()).count();
        for series in part.measurements.iter().flat_map(Measurement::series) {
            self.value_counts[series[0].variable as usize] += series.len() as u64;
            if let Some(known) = self.number_in_profile[series[0].variable as usize].map(|number| number as usize) {
                let [low, high] = self.profile.variables[known].bounds;
                self.having_counts[known] += 1;
                self.unusual_counts[known] += usize::from(!(low..=high).contains(&typical_value(series)));
            }
        }
    }

    pub fn check(&self, job: &Job, sample_count: usize) -> Result<()> {
        let profile = self.profile;
        let min_coverage = job.arguments.number("min_coverage");
        let having_a_value = Threshold { bound: 1.0, share: profile.prevalence };
        if sample_count >= FEWEST_TO_REFUSE
            && having_a_value.is_missed(self.samples_with_values, sample_count, min_coverage)
        {
            fail!(
                "{} of these {sample_count} samples have a numeric_value, against {:.0}% in training; check that the values \
                 were not lost, or lower min_coverage",
                self.samples_with_values,
                100.0 * profile.prevalence
            );
        }
        let known = Known { codes: &profile.names, coverage: profile.coverage, noun: "measurement" };
        known.check(job, self.names, &self.value_counts)?;
        self.check_each_variable(job, sample_count)
    }

    fn check_each_variable(&self, job: &Job, sample_count: usize) -> Result<()> {
        let min_coverage = job.arguments.number("min_coverage");
        let batch_codes = self.names.index();
        let mut absent = Vec::new();
        for (number, (name, variable)) in self.profile.names.names().zip(&self.profile.variables).enumerate() {
            let (count, unusual_count) = (self.having_counts[number], self.unusual_counts[number]);
            if is_in_another_unit(unusual_count, count, min_coverage) {
                let [low, high] = variable.bounds;
                fail!(
                    "{unusual_count} of {count} samples have values of '{name}' outside {low} to {high}, where training had them; \
                     check its unit, or set min_coverage => 0"
                );
            }
            if count == 0 && sample_count >= FEWEST_TO_REFUSE && is_absence_unlikely(variable.prevalence, sample_count)
            {
                // Another hospital may not run this test at all. But if it is still run, its results have gone astray.
                if min_coverage > 0.0 && batch_codes.contains_key(variable.code.as_str()) {
                    fail!(
                        "{:.0}% of the training samples had a value of '{name}', and none of these has, though the events have \
                         its code; check its values and its unit, or set min_coverage => 0",
                        100.0 * variable.prevalence
                    );
                }
                absent.push(name);
            }
        }
        if let [example, ..] = absent[..] {
            let count = absent.len();
            job.notify(&format!(
                "measurements such as '{example}', which most training samples had and none of these has: {count}"
            ));
        }
        Ok(())
    }
}
