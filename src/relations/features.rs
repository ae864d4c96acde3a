//! Reads and writes the features relation, `patient_id, feature, weight`.
//!
//! It is a sparse matrix with a row for each value. A feature that a sample lacks counts as zero.

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use phenosql_kernels::Rows;
use phenosql_kernels::classifier::{Feature, MAX_VALUE};
use rayon::prelude::*;

use super::columns::{CODE, INDEX_TIME, NUMBER, PATIENT_ID, number_field, numbers, read_numbers, show, text_field};
use super::events;
use super::gather::{Gathered, Holding, gather};
use super::item::{Item, pack, unpack};
use super::samples::{SampleKey, Samples, key_fields};
use super::vocabulary::Vocabulary;
use crate::engine::{Arguments, Column, Input, Job, Others, Result, Shape, fail, plural};

pub const FEATURES: Shape = Shape {
    columns: &[
        PATIENT_ID,
        INDEX_TIME.optional(),
        Column::required("feature", &CODE),
        Column::required("weight", &NUMBER),
    ],
    others: Others::Ignored,
};

impl Item for Feature {
    type Bytes = [u8; 12];

    fn sort(rows: &mut Rows<Self>) {
        rows.for_each_row(|features| {
            features.sort_unstable_by_key(|feature| (feature.column, feature.value.to_bits()))
        });
    }

    fn to_bytes(self) -> Self::Bytes {
        pack(self.value.to_bits(), &[self.column])
    }

    fn from_bytes(bytes: Self::Bytes) -> Self {
        let (value, [column]) = unpack(&bytes);
        Self { value: f64::from_bits(value), column }
    }

    fn renumber(self, ranks: &[u32]) -> Self {
        Self { column: ranks[self.column as usize], ..self }
    }
}

/// Returns the output columns of a function that makes features for the samples of `input`.
pub fn fields(input: &Schema) -> Vec<Field> {
    [key_fields(input), vec![text_field("feature"), number_field("weight")]].concat()
}

/// Plans a function that makes features from its `events` argument.
pub fn fields_for_events(arguments: &Arguments) -> Result<Vec<Field>> {
    events::clock(arguments.schema("events")).map(|_| fields(arguments.schema("events")))
}

/// Builds an output batch. Each row is a sample's number, a feature's number in `names`, and a weight.
pub fn batch(job: &Job, samples: &Samples, names: &Vocabulary, rows: &[(usize, u32, f64)]) -> Result<RecordBatch> {
    job.batch(rows.len(), |name| match name {
        "feature" => names.column(rows.iter().map(|&(_, feature, _)| feature)),
        "weight" => Ok(numbers(rows.iter().map(|&(_, _, weight)| weight))),
        key => samples.column(key, rows.iter().map(|&(sample, _, _)| sample as u32)),
    })
}

/// Reads each sample's features, in order of name. Rows for the same feature are added up.
pub fn read(input: Input, key: &SampleKey) -> Result<Gathered<Feature>> {
    let job = input.job;
    Ok(sum_repeats(job, read_rows(input, key)?))
}

/// Like [`read`], but fails if a sample has a feature twice.
///
/// That is likely an age that a join has repeated, or two results of one lab, and the sum would pass for a real value.
/// Rows of 0 and 1 may repeat, since they add up to a count.
pub fn read_covariates(input: Input, key: &SampleKey) -> Result<Gathered<Feature>> {
    let job = input.job;
    merge_covariates(job, read_rows(input, key)?)
}

/// Applies the rule of [`read_covariates`] to rows that are sorted.
pub fn merge_covariates(job: &Job, covariates: Gathered<Feature>) -> Result<Gathered<Feature>> {
    for (sample, row) in covariates.rows.iter().enumerate() {
        let is_tally = |feature: &Feature| feature.value == 0.0 || feature.value == 1.0;
        if let Some(repeats) =
            row.chunk_by(|a, b| a.column == b.column).find(|rows| rows.len() > 1 && !rows.iter().all(is_tally))
        {
            fail!(
                "{} has the covariate '{}' twice; keep one value with GROUP BY and arg_max(weight, time), avg or sum, or give \
                 lab results as events with a numeric_value",
                covariates.samples.describe(sample),
                covariates.codes.name(repeats[0].column)
            );
        }
    }
    Ok(sum_repeats(job, covariates))
}

fn read_rows(input: Input, key: &SampleKey) -> Result<Gathered<Feature>> {
    let features = gather(input, key, Holding::Whole, &["feature", "weight"], |batch, names| {
        let values = read_numbers(&batch["weight"])?;
        if let Some(row) = values.iter().position(|value| !(-MAX_VALUE..=MAX_VALUE).contains(value)) {
            let [patient, feature, weight] = ["patient_id", "feature", "weight"].map(|name| show(&batch[name], row));
            fail!(
                "feature '{feature}' of patient {patient} is {weight}; a weight must be a number within ±{MAX_VALUE:e}"
            );
        }
        let columns = names.codes(&batch["feature"])?;
        Ok(columns.into_iter().zip(&values).map(|(column, &value)| Feature { column, value }).collect())
    })?;
    Ok(features.whole())
}

/// Merges the rows that a sample has for one feature, and tells the user if there were any.
fn sum_repeats(job: &Job, mut features: Gathered<Feature>) -> Gathered<Feature> {
    let repeats_in = |sample| features.rows[sample].windows(2).filter(|pair| pair[0].column == pair[1].column).count();
    if let repeats @ 1.. = (0..features.rows.len()).into_par_iter().map(repeats_in).sum() {
        job.notify(&format!("{} repeated a sample's feature; their weights were added up", plural(repeats, "row")));
        features.rows.merge_neighbours(|kept, feature| {
            let is_repeat = kept.column == feature.column;
            kept.value += if is_repeat { feature.value } else { 0.0 };
            is_repeat
        });
    }
    features
}
