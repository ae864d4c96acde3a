//! A sample is a patient, and an index time where the relation has one.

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

/// The columns that identify a sample, for an output.
pub fn key_fields(input: &Schema) -> Vec<Field> {
    let own = KEY_COLUMNS.iter().filter_map(|name| input.field_with_name(name).ok());
    own.map(|own| field(own.name(), own.data_type().clone())).collect()
}

/// Turns samples into byte strings that sort as they do, in types that all of a call's relations share.
#[derive(Clone)]
pub struct SampleKey {
    fields: Vec<Field>,
    converter: Arc<RowConverter>,
}

impl SampleKey {
    pub fn of(schema: &Schema) -> Result<Self> {
        Self::new(key_fields(schema))
    }

    /// For joining the samples of two relation arguments.
    pub fn joining(arguments: &Arguments, a: &str, b: &str) -> Result<Self> {
        let time = |relation| arguments.column_type(relation, "index_time");
        if time(a).is_some() != time(b).is_some() {
            let (with, without) = if time(a).is_some() { (a, b) } else { (b, a) };
            fail!(
                "`{with}` has index_time but `{without}` has not, so the join could read the future; give both \
                 an index_time, which observation_window adds to events"
            );
        }
        Self::joining_loosely(arguments, a, b)
    }

    /// As [`Self::joining`], for a relation `b` that is optional.
    pub fn joining_if_given(arguments: &Arguments, a: &str, b: &str) -> Result<Self> {
        if arguments.has(b) { Self::joining(arguments, a, b) } else { Self::of(arguments.schema(a)) }
    }

    /// As [`Self::joining`], but by patient alone unless both have an index time.
    pub fn joining_loosely(arguments: &Arguments, a: &str, b: &str) -> Result<Self> {
        let types = |column| arguments.column_type(a, column).zip(arguments.column_type(b, column));
        let id = match types("patient_id").expect("both relations require it") {
            (of_a, of_b) if of_a == of_b => of_a.clone(),
            (DataType::Null, other) | (other, DataType::Null) => other.clone(),
            (of_a, of_b) if is_whole(of_a) && is_whole(of_b) => DataType::Decimal128(38, 0),
            (of_a, of_b) if of_a.is_string() && of_b.is_string() => DataType::Utf8View,
            (of_a, of_b) => {
                fail!("patient_id is {of_a} in `{a}` but {of_b} in `{b}`; cast one to the type of the other")
            }
        };
        let mut fields = vec![field("patient_id", id)];
        if let Some((of_a, of_b)) = types("index_time") {
            let names = [a, b].map(|relation| format!("index_time of `{relation}`"));
            fields.push(field("index_time", common_time_type((&names[0], of_a), (&names[1], of_b))?));
        }
        Self::new(fields)
    }

    fn new(fields: Vec<Field>) -> Result<Self> {
        let converter = RowConverter::new(fields.iter().map(|own| SortField::new(own.data_type().clone())).collect())?;
        Ok(Self { fields, converter: Arc::new(converter) })
    }

    /// The key and length of each run of rows of one sample. Extracts are often sorted, and then runs are few.
    pub fn runs(&self, batch: &RecordBatch) -> Result<(Rows, Vec<u32>)> {
        let columns: Vec<_> = self.fields.iter().map(|own| Arc::clone(&batch[own.name().as_str()])).collect();
        let runs = partition(&columns)?.ranges();
        let firsts = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
        let heads = columns
            .iter()
            .zip(&self.fields)
            .map(|(column, own)| convert(&take(column, &firsts, None)?, own.data_type()));
        let keys = self.converter.convert_columns(&heads.collect::<Result<Vec<_>>>()?)?;
        Ok((keys, runs.iter().map(|run| run.len() as u32).collect()))
    }

    /// The distinct samples of a batch, and each row's number among them.
    pub fn group(&self, batch: &RecordBatch) -> Result<(Samples, Vec<u32>)> {
        let (keys, lengths) = self.runs(batch)?;
        let mut order: Vec<_> = (0..keys.num_rows()).collect();
        order.par_sort_by_key(|&run| keys.row(run));
        let (mut distinct, mut numbers) = (Vec::new(), vec![0; order.len()]);
        for same in order.chunk_by(|&a, &b| keys.row(a) == keys.row(b)) {
            same.iter().for_each(|&run| numbers[run] = distinct.len() as u32);
            distinct.push(keys.row(same[0]).data().into());
        }
        let rows = numbers.into_iter().zip(lengths).flat_map(|(number, length)| repeat_n(number, length as usize));
        Ok((self.samples(distinct)?, rows.collect()))
    }

    /// For each row of a batch, its sample's number among `samples`, which come from this key.
    pub fn find(&self, batch: &RecordBatch, samples: &Samples) -> Result<Vec<Option<u32>>> {
        let (keys, lengths) = self.runs(batch)?;
        Ok(keys
            .iter()
            .zip(lengths)
            .flat_map(|(key, length)| repeat_n(samples.position(key.data()), length as usize))
            .collect())
    }

    /// How many rows of a batch that is in order come no later than the last of `samples`.
    pub fn count_up_to(&self, batch: &RecordBatch, samples: &Samples) -> Result<usize> {
        let (mut low, mut high) = (0, batch.num_rows());
        while low < high {
            let middle = low.midpoint(high);
            let is_within =
                Some(self.runs(&batch.slice(middle, 1))?.0.row(0).data()) <= samples.keys.last().map(|own| &**own);
            (low, high) = if is_within { (middle + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }

    pub fn samples(&self, sorted_keys: Vec<Box<[u8]>>) -> Result<Samples> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(sorted_keys.iter().map(|key| parser.parse(key)))?;
        let runs = partition(&columns[..1])?.ranges();
        let patients = runs.into_iter().zip(0..).flat_map(|(run, patient)| run.map(move |_| patient)).collect();
        Ok(Samples { keys: sorted_keys, columns, patients })
    }
}

/// Distinct samples in sorted order. A sample's number is its position.
pub struct Samples {
    keys: Vec<Box<[u8]>>,
    /// As in [`KEY_COLUMNS`].
    columns: Vec<ArrayRef>,
    /// Each sample's patient, counted from 0.
    pub patients: Vec<u32>,
}

impl Samples {
    /// About what one takes.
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

    pub fn index(&self) -> HashMap<&[u8], u32> {
        self.keys.iter().map(|key| &**key).zip(0..).collect()
    }

    fn position(&self, key: &[u8]) -> Option<u32> {
        self.keys.binary_search_by(|own| (**own).cmp(key)).ok().map(|at| at as u32)
    }

    /// The number in `other` of each of these samples. Both come from one [`SampleKey`].
    pub fn translate(&self, other: &Self) -> Vec<Option<u32>> {
        // Both are in order, so a sample most often follows the last one found.
        let find = |next: &mut usize, key: &[u8]| {
            let found = if other.keys.get(*next).is_some_and(|own| **own == *key) {
                *next as u32
            } else {
                other.position(key)?
            };
            *next = found as usize + 1;
            Some(found)
        };
        self.keys.par_iter().map_init(|| 0, |next, key| find(next, key)).collect()
    }

    /// One of [`KEY_COLUMNS`], with a row for each of `samples`.
    pub fn column(&self, name: &str, samples: impl IntoIterator<Item = u32>) -> Result<ArrayRef> {
        let samples: Vec<_> = samples.into_iter().collect();
        Ok(take(&self.columns[usize::from(name == KEY_COLUMNS[1])], &UInt32Array::from(samples), None)?)
    }

    pub fn batch(&self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter(KEY_COLUMNS.into_iter().zip(self.columns.iter().cloned()))?)
    }

    pub fn describe(&self, sample: usize) -> String {
        let parts: Vec<_> = self.columns.iter().map(|column| show(column, sample)).collect();
        format!("patient {}", parts.join(" at "))
    }
}
