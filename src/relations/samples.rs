//! Identifies and numbers samples.
//!
//! A *sample* is the unit that gets features and a prediction: a patient, or a patient at an index time if the relation
//! has that column. A [`SampleKey`] encodes samples as bytes, and [`Samples`] is a sorted list of them.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{partition, take};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use rayon::prelude::*;

use super::clock::common_time_type;
use super::columns::{convert, field, is_whole, show};
use crate::engine::{Arguments, Result, fail};

pub const KEY_COLUMNS: [&str; 2] = ["patient_id", "index_time"];

/// Returns the output columns that identify a sample of `input`.
pub fn key_fields(input: &Schema) -> Vec<Field> {
    let columns = KEY_COLUMNS.iter().filter_map(|name| input.field_with_name(name).ok());
    columns.map(|column| field(column.name(), column.data_type().clone())).collect()
}

/// Encodes samples as byte strings that sort as the samples do, using Arrow's row format.
///
/// The key columns are first cast to common types, so one key can match the samples of two relations.
#[derive(Clone)]
pub struct SampleKey {
    fields: Vec<Field>,
    converter: Arc<RowConverter>,
}

impl SampleKey {
    /// Returns the key for the samples of one relation.
    pub fn of(schema: &Schema) -> Result<Self> {
        Self::new(key_fields(schema))
    }

    /// Returns the key for joining two relation arguments. Both must have an index time, or neither.
    pub fn joining(arguments: &Arguments, left: &str, right: &str) -> Result<Self> {
        let index_time = |relation| arguments.column_type(relation, "index_time");
        if index_time(left).is_some() != index_time(right).is_some() {
            let (timed, untimed) = if index_time(left).is_some() { (left, right) } else { (right, left) };
            fail!(
                "`{timed}` has index_time but `{untimed}` has not, so the join could read the future; give both \
                 an index_time, which observation_window adds to events"
            );
        }
        Self::joining_loosely(arguments, left, right)
    }

    /// Like [`Self::joining`], but the argument `right` may have been left out.
    pub fn joining_if_given(arguments: &Arguments, left: &str, right: &str) -> Result<Self> {
        if arguments.has(right) { Self::joining(arguments, left, right) } else { Self::of(arguments.schema(left)) }
    }

    /// Like [`Self::joining`], but joins by patient alone unless both relations have an index time.
    pub fn joining_loosely(arguments: &Arguments, left: &str, right: &str) -> Result<Self> {
        let types = |column| arguments.column_type(left, column).zip(arguments.column_type(right, column));
        let id_type = match types("patient_id").expect("both relations require it") {
            (left_type, right_type) if left_type == right_type => left_type.clone(),
            (DataType::Null, other) | (other, DataType::Null) => other.clone(),
            (left_type, right_type) if is_whole(left_type) && is_whole(right_type) => DataType::Decimal128(38, 0),
            (left_type, right_type) if left_type.is_string() && right_type.is_string() => DataType::Utf8View,
            (left_type, right_type) => {
                fail!(
                    "patient_id is {left_type} in `{left}` but {right_type} in `{right}`; cast one to the type of the other"
                )
            }
        };
        let mut fields = vec![field("patient_id", id_type)];
        if let Some((left_type, right_type)) = types("index_time") {
            let names = [left, right].map(|relation| format!("index_time of `{relation}`"));
            fields.push(field("index_time", common_time_type((&names[0], left_type), (&names[1], right_type))?));
        }
        Self::new(fields)
    }

    fn new(fields: Vec<Field>) -> Result<Self> {
        let sort_fields = fields.iter().map(|field| SortField::new(field.data_type().clone())).collect();
        let converter = RowConverter::new(sort_fields)?;
        Ok(Self { fields, converter: Arc::new(converter) })
    }

    /// Splits a batch into runs of consecutive rows of one sample, and returns the key and the length of each run.
    /// Extracts are often sorted, and then few keys need encoding.
    pub fn runs(&self, batch: &RecordBatch) -> Result<(Rows, Vec<u32>)> {
        let columns: Vec<_> = self.fields.iter().map(|field| Arc::clone(&batch[field.name().as_str()])).collect();
        let runs = partition(&columns)?.ranges();
        let first_rows = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
        let mut key_columns = Vec::with_capacity(columns.len());
        for (column, field) in columns.iter().zip(&self.fields) {
            key_columns.push(convert(&take(column, &first_rows, None)?, field.data_type())?);
        }
        let keys = self.converter.convert_columns(&key_columns)?;
        Ok((keys, runs.iter().map(|run| run.len() as u32).collect()))
    }

    /// Returns the distinct samples of a batch, and the number among them of each row's sample.
    pub fn group(&self, batch: &RecordBatch) -> Result<(Samples, Vec<u32>)> {
        let (keys, lengths) = self.runs(batch)?;
        let mut sorted_runs: Vec<_> = (0..keys.num_rows()).collect();
        sorted_runs.par_sort_by_key(|&run| keys.row(run));
        let mut distinct_keys = Vec::new();
        let mut sample_of_run = vec![0; sorted_runs.len()];
        for runs_of_sample in sorted_runs.chunk_by(|&a, &b| keys.row(a) == keys.row(b)) {
            runs_of_sample.iter().for_each(|&run| sample_of_run[run] = distinct_keys.len() as u32);
            distinct_keys.push(keys.row(runs_of_sample[0]).data().into());
        }
        let sample_of_row =
            sample_of_run.into_iter().zip(lengths).flat_map(|(sample, length)| repeat_n(sample, length as usize));
        Ok((self.samples(distinct_keys)?, sample_of_row.collect()))
    }

    /// Looks up each row's sample in `samples`, which must have been made with this key.
    pub fn find(&self, batch: &RecordBatch, samples: &Samples) -> Result<Vec<Option<u32>>> {
        let (keys, lengths) = self.runs(batch)?;
        Ok(keys
            .iter()
            .zip(lengths)
            .flat_map(|(key, length)| repeat_n(samples.position(key.data()), length as usize))
            .collect())
    }

    /// Counts the rows of a sorted batch that come no later than the last of `samples`, by binary search.
    pub fn count_up_to(&self, batch: &RecordBatch, samples: &Samples) -> Result<usize> {
        let last_key = samples.keys.last().map(|key| &**key);
        let (mut low, mut high) = (0, batch.num_rows());
        while low < high {
            let middle = low.midpoint(high);
            let (middle_key, _) = self.runs(&batch.slice(middle, 1))?;
            let is_within = Some(middle_key.row(0).data()) <= last_key;
            (low, high) = if is_within { (middle + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }

    /// Decodes distinct keys into a list of samples.
    pub fn samples(&self, sorted_keys: Vec<Box<[u8]>>) -> Result<Samples> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(sorted_keys.iter().map(|key| parser.parse(key)))?;
        let patient_runs = partition(&columns[..1])?.ranges();
        let patients = patient_runs.into_iter().zip(0..).flat_map(|(run, patient)| run.map(move |_| patient)).collect();
        Ok(Samples { keys: sorted_keys, columns, patients })
    }
}

/// Distinct samples in sorted order. A sample's number is its position.
pub struct Samples {
    keys: Vec<Box<[u8]>>,
    /// The decoded keys, with the columns in the order of [`KEY_COLUMNS`].
    columns: Vec<ArrayRef>,
    /// Each sample's patient, counted from 0.
    pub patients: Vec<u32>,
}

impl Samples {
    /// An estimate of the memory that one sample takes.
    pub const BYTES_EACH: usize = 64;

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn patient_count(&self) -> usize {
        self.patients.last().map_or(0, |&last| last as usize + 1)
    }

    /// Builds a map from each sample's key to its number.
    pub fn index(&self) -> HashMap<&[u8], u32> {
        self.keys.iter().map(|key| &**key).zip(0..).collect()
    }

    fn position(&self, key: &[u8]) -> Option<u32> {
        self.keys.binary_search_by(|candidate| (**candidate).cmp(key)).ok().map(|sample| sample as u32)
    }

    /// Returns the number in `other` of each of these samples. Both lists must come from the same [`SampleKey`].
    pub fn translate(&self, other: &Self) -> Vec<Option<u32>> {
        // Both lists are sorted, so the position after the last match is tried before a binary search.
        let find = |next: &mut usize, key: &[u8]| {
            let is_next = other.keys.get(*next).is_some_and(|candidate| **candidate == *key);
            let position = if is_next { *next as u32 } else { other.position(key)? };
            *next = position as usize + 1;
            Some(position)
        };
        self.keys.par_iter().map_init(|| 0, |next, key| find(next, key)).collect()
    }

    /// Builds the output column `name`, one of [`KEY_COLUMNS`], with a row for each of `samples`.
    pub fn column(&self, name: &str, samples: impl IntoIterator<Item = u32>) -> Result<ArrayRef> {
        let samples: Vec<_> = samples.into_iter().collect();
        Ok(take(&self.columns[usize::from(name == KEY_COLUMNS[1])], &UInt32Array::from(samples), None)?)
    }

    /// Returns the key columns, with a row for each sample.
    pub fn batch(&self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter(KEY_COLUMNS.into_iter().zip(self.columns.iter().cloned()))?)
    }

    /// Names a sample in a message, as in "patient 7 at 2020-01-01".
    pub fn describe(&self, sample: usize) -> String {
        let parts: Vec<_> = self.columns.iter().map(|column| show(column, sample)).collect();
        format!("patient {}", parts.join(" at "))
    }
}
