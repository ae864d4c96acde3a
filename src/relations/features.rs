//! The features relation: `patient_id, feature, weight`.

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use phenosql_kernels::Rows;
use phenosql_kernels::classifier::{Feature, MAX_VALUE};
use rayon::prelude::*;
use twox_hash::XxHash64;

use super::columns::{CODE, INDEX_TIME, NUMBER, PATIENT_ID, number_field, numbers, read_numbers, show, text_field};
use super::events;
use super::gather::{Gathered, Holding, Item, gather};
use super::samples::{SampleKey, Samples, key_fields};
use super::spill::{pack, unpack};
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

    fn arrange(rows: &mut Rows<Self>) {
        rows.for_each_row(|own| own.sort_unstable_by_key(|feature| (feature.column, feature.value.to_bits())));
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

/// The output columns of a function that makes features for the samples of `input`.
pub fn fields(input: &Schema) -> Vec<Field> {
    [key_fields(input), vec![text_field("feature"), number_field("weight")]].concat()
}

pub fn fields_for_events(arguments: &Arguments) -> Result<Vec<Field>> {
    events::clock(arguments.schema("events")).map(|_| fields(arguments.schema("events")))
}

/// Each row is a sample, a feature and a weight.
pub fn batch(job: &Job, samples: &Samples, names: &Vocabulary, rows: &[(usize, u32, f64)]) -> Result<RecordBatch> {
    job.batch(rows.len(), |name| match name {
        "feature" => names.column(rows.iter().map(|row| row.1)),
        "weight" => Ok(numbers(rows.iter().map(|row| row.2))),
        key => samples.column(key, rows.iter().map(|row| row.0 as u32)),
    })
}

/// Such as `signature_qkzt_01`. The letters come from each feature's heaviest codes, so the features of unlike fits
/// can be combined, and a classifier cannot mistake one set for the other.
pub fn numbered<'a>(kind: &str, count: usize, heaviest: impl Iterator<Item = &'a str>) -> Vocabulary {
    let hash = XxHash64::oneshot(0, heaviest.collect::<Vec<_>>().join("\n").as_bytes());
    let letters: String = hash.to_le_bytes()[..4].iter().map(|byte| char::from(b'a' + byte % 26)).collect();
    let digits = count.to_string().len();
    Vocabulary::new((1..=count).map(|number| format!("{kind}_{letters}_{number:0digits$}")))
}

/// Each sample's features, in order of name. Rows for the same feature add up.
pub fn read(input: Input, key: &SampleKey) -> Result<Gathered<Feature>> {
    let job = input.job;
    Ok(added_up(job, read_rows(input, key)?))
}

/// As [`read`], but a value that stands twice is an error. It is likelier an age that a join has repeated than two
/// equal amounts, and the sum would pass for a real age. Rows of 1 are a count.
pub fn read_covariates(input: Input, key: &SampleKey) -> Result<Gathered<Feature>> {
    let job = input.job;
    let covariates = read_rows(input, key)?;
    for (sample, row) in covariates.rows.iter().enumerate() {
        let is_repeat = |pair: &&[Feature]| pair[0].column == pair[1].column && pair[0].value == pair[1].value;
        if let Some(pair) = row.windows(2).filter(is_repeat).find(|pair| ![0.0, 1.0].contains(&{ pair[0].value })) {
            let Feature { column, value } = pair[0];
            fail!(
                "{} has the covariate '{}' twice, as {value}; use SELECT DISTINCT if that is a repeat, or sum the rows with GROUP BY",
                covariates.samples.describe(sample),
                covariates.codes.name(column)
            );
        }
    }
    Ok(added_up(job, covariates))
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
        Ok(names
            .codes(&batch["feature"])?
            .into_iter()
            .zip(&values)
            .map(|(column, &value)| Feature { column, value })
            .collect())
    })?;
    Ok(features.whole())
}

fn added_up(job: &Job, mut features: Gathered<Feature>) -> Gathered<Feature> {
    let repeats_in = |sample| features.rows[sample].windows(2).filter(|pair| pair[0].column == pair[1].column).count();
    if let repeats @ 1.. = (0..features.rows.len()).into_par_iter().map(repeats_in).sum() {
        job.notify(&format!("{} repeated a sample's feature; their weights were added up", plural(repeats, "row")));
        features.rows.merge_neighbours(|kept, feature| {
            let same = kept.column == feature.column;
            kept.value += if same { feature.value } else { 0.0 };
            same
        });
    }
    features
}
