//! A model as a table, in one layout for every kind.
//!
//! Each row has the model's `kind` and format `version`, the `part` that it belongs to, a `key`, a `text` and a list
//! of `numbers`. The rows of part `info` are what `model_info` shows. One row, the `seal`, holds the count and the
//! checksum of the others, so a model with rows lost, repeated or edited is refused.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int32Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type};
use phenosql_kernels::Control;
use rayon::prelude::*;
use twox_hash::XxHash64;

use super::columns::{NUMBER, TEXT, convert, field, read_numbers, read_texts, text_field, texts};
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Failure, Input, Job, Kind, Others, Parameter, Result, Role, Shape, fail};

/// The format in which this build writes a kind of model. It reads that one and every earlier one.
fn format_version(kind: &str) -> i32 {
    match kind {
        // Format 2 added the scores of missing values, and a risk model's roll-up of codes.
        "risk" | "classifier" => 2,
        _ => 1,
    }
}

const NUMBERS: Role = Role {
    accepts: |found| matches!(found, DataType::List(item) | DataType::LargeList(item) if item.data_type().is_numeric()),
    expectation: "a list of numbers; keep models in Parquet",
};
pub const SHAPE: Shape = Shape {
    columns: &[
        Column::required("kind", &TEXT),
        Column::required("version", &NUMBER),
        Column::required("part", &TEXT),
        Column::required("key", &TEXT),
        Column::required("text", &TEXT),
        Column::required("numbers", &NUMBERS),
    ],
    others: Others::Ignored,
};
pub const MODEL: Parameter = Parameter::required("model", Kind::Relation(&SHAPE));

const MAX_K: usize = 1024;
pub const K: Parameter = Parameter::required("k", Kind::Integer(1, MAX_K as i64));

pub fn fields() -> Vec<Field> {
    let numbers = field("numbers", DataType::new_list(DataType::Float64, true));
    vec![
        text_field("kind"),
        field("version", DataType::Int32),
        text_field("part"),
        text_field("key"),
        text_field("text"),
        numbers,
    ]
}

pub struct Row {
    pub part: String,
    pub key: String,
    pub text: String,
    pub numbers: Vec<f64>,
}

impl Row {
    /// With its short texts, and its copy in a sort.
    const BYTES: usize = 2 * size_of::<Self>() + 48;
}

pub struct Model {
    pub kind: String,
    pub version: i32,
    rows: Vec<Row>,
}

impl Model {
    pub fn new(kind: &str) -> Self {
        Self { kind: kind.to_owned(), version: format_version(kind), rows: Vec::new() }
    }

    pub fn add(&mut self, part: &str, key: &str, text: &str, numbers: impl IntoIterator<Item = f64>) {
        let [part, key, text] = [part, key, text].map(str::to_owned);
        self.rows.push(Row { part, key, text, numbers: numbers.into_iter().collect() });
    }

    pub fn describe(&mut self, facts: &[(&str, &dyn Display)]) {
        facts.iter().for_each(|(key, value)| self.add("info", key, &value.to_string(), []));
    }

    /// The codes that the model knows.
    pub fn add_codes(&mut self, codes: &Vocabulary) {
        codes.names().for_each(|code| self.add("code", code, "", []));
    }

    pub fn codes(&self) -> Result<Vocabulary> {
        Ok(Vocabulary::new(self.part("code", 0)?.iter().map(|row| &row.key)))
    }

    pub fn k(&self) -> Result<usize> {
        Some(self.info("k")?).filter(|k| (1..=MAX_K).contains(k)).ok_or_else(|| damaged("k"))
    }

    pub fn send(mut self, job: &Job) -> Result<()> {
        let (checksum, count) = (self.checksum(), self.rows.len() as f64);
        self.add("seal", "", &checksum, [count]);
        job.emit(self.rows.len(), |name, range| {
            let rows = &self.rows[range];
            Ok(match name {
                "kind" => texts(rows.iter().map(|_| &self.kind)),
                "version" => Arc::new(Int32Array::from_value(self.version, rows.len())),
                "part" => texts(rows.iter().map(|row| &row.part)),
                "key" => texts(rows.iter().map(|row| &row.key)),
                "text" => texts(rows.iter().map(|row| &row.text)),
                _ => lists(rows),
            })
        })
    }

    /// Reads a whole model of any kind. Its rows are then in order of part, key and text.
    pub fn read(input: Input) -> Result<Self> {
        let job = input.job;
        let mut model = Self::new("");
        input.for_each(|batch| model.append(&batch, job))?;
        if model.rows.is_empty() {
            fail!("the model has no rows");
        }
        let seals: Vec<_> = model.rows.extract_if(.., |row| row.part == "seal").collect();
        let found = model.rows.len() as f64;
        match &seals[..] {
            [] => fail!("the model has rows missing; use all the rows that the fit gave"),
            [seal] => match seal.numbers[..] {
                [count] if found < count => {
                    fail!("the model has rows missing: it has {} of {}", found + 1.0, count + 1.0)
                }
                [count] if found == count && seal.text == model.checksum() => {}
                _ => fail!("the model is damaged: its rows are not those that the fit gave"),
            },
            _ => fail!("the model has repeated rows, or is several models in one table or folder"),
        }
        // A fit writes long stretches in order, which this sort merges.
        model.rows.par_sort_by(|a, b| (&a.part, &a.key, &a.text).cmp(&(&b.part, &b.key, &b.text)));
        Ok(model)
    }

    /// Several tables in this layout as one, with the numbers of like rows added up.
    pub fn sum(input: Input) -> Result<Self> {
        let (job, mut sums) = (input.job, BTreeMap::<_, Vec<f64>>::new());
        let held = job.reservation();
        input.for_each(|batch| {
            let mut some = Self::new("");
            job.releasing(|| some.append(&batch, job))?;
            for Row { part, key, text, numbers } in some.rows {
                match sums.entry((part, key, text)) {
                    Entry::Occupied(mut sum) => {
                        sum.get_mut().iter_mut().zip(numbers).for_each(|(sum, term)| *sum += term)
                    }
                    Entry::Vacant(place) => held(size_of::<Row>() + size_of_val(&place.insert(numbers)[..]))?,
                }
            }
            Ok(())
        })?;
        let rows = sums.into_iter().map(|((part, key, text), numbers)| Row { part, key, text, numbers });
        Ok(Self { rows: rows.collect(), ..Self::new("") })
    }

    pub fn read_kind(input: Input, kind: &str) -> Result<Self> {
        Self::read(input)?.of_kind(kind)
    }

    /// A model of `kind`, or a risk model that holds one, which it does if it has `part`.
    pub fn read_holding(input: Input, kind: &str, part: &str) -> Result<Self> {
        let model = Self::read(input)?;
        if model.kind == "risk" && !model.ragged_part(part).is_empty() { Ok(model) } else { model.of_kind(kind) }
    }

    fn of_kind(self, kind: &str) -> Result<Self> {
        if self.kind != kind {
            fail!("this is a {} model, not a {kind} model; pass one from {kind}_fit", self.kind);
        }
        Ok(self)
    }

    fn append(&mut self, batch: &RecordBatch, job: &Job) -> Result<()> {
        let [kinds, parts, keys, words] = ["kind", "part", "key", "text"].map(|name| read_texts(&batch[name]));
        let (kinds, parts, keys, words) = (kinds?, parts?, keys?, words?);
        let versions = read_numbers(&batch["version"])?;
        let lists = convert(&batch["numbers"], &DataType::new_list(DataType::Float64, true))?;
        let lists = lists.as_list::<i32>();
        let numbers = lists.values().as_primitive::<Float64Type>().values();
        job.reserve(batch.num_rows() * Row::BYTES + lists.offsets().lengths().sum::<usize>() * size_of::<f64>())?;
        for (row, ends) in lists.offsets().windows(2).enumerate() {
            let (kind, version) = (kinds.value(row), versions[row]);
            let newest = format_version(kind);
            if !(1..=newest).any(|known| f64::from(known) == version) {
                let advice = if version > f64::from(newest) {
                    "it is from a newer phenosql, so upgrade"
                } else {
                    "it is damaged"
                };
                fail!("the model has format version {version}, and this build reads up to {newest}: {advice}");
            }
            if self.rows.is_empty() {
                (self.kind, self.version) = (kind.to_owned(), version as i32);
            } else if self.kind != kind || self.version != version as i32 {
                fail!("the model mixes rows of different kinds or versions of model");
            }
            let own = &numbers[ends[0] as usize..ends[1] as usize];
            self.add(parts.value(row), keys.value(row), words.value(row), own.iter().copied());
        }
        Ok(())
    }

    /// The sum of the rows' hashes, which does not depend on their order.
    fn checksum(&self) -> String {
        let mut bytes = Vec::new();
        let hashes = self.rows.iter().map(|row| {
            bytes.clear();
            for text in [&self.kind, &row.part, &row.key, &row.text] {
                bytes.extend((text.len() as u64).to_le_bytes());
                bytes.extend(text.as_bytes());
            }
            // Format 1 left the version out.
            bytes.extend((self.version > 1).then_some(self.version as u8));
            bytes.extend(row.numbers.iter().flat_map(|number| number.to_le_bytes()));
            XxHash64::oneshot(0, &bytes)
        });
        format!("{:016x}", hashes.fold(0, u64::wrapping_add))
    }

    /// The rows of one part of a model that was read.
    pub fn ragged_part(&self, name: &str) -> &[Row] {
        let start = self.rows.partition_point(|row| row.part.as_str() < name);
        &self.rows[start..self.rows.partition_point(|row| row.part.as_str() <= name)]
    }

    /// As [`Self::ragged_part`], for rows that each have `numbers` numbers.
    pub fn part(&self, name: &str, numbers: usize) -> Result<&[Row]> {
        let rows = self.ragged_part(name);
        if rows.iter().any(|row| row.numbers.len() != numbers) {
            return Err(damaged(name));
        }
        Ok(rows)
    }

    pub fn info<T: FromStr>(&self, key: &str) -> Result<T> {
        let row = self.part("info", 0)?.iter().find(|row| row.key == key);
        row.and_then(|row| row.text.parse().ok()).ok_or_else(|| damaged(key))
    }
}

pub fn damaged(what: &str) -> Failure {
    Failure::Invalid(format!("the model is damaged: its `{what}` is missing or malformed"))
}

fn lists(rows: &[Row]) -> ArrayRef {
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| row.numbers.len()));
    let numbers = Float64Array::from(rows.iter().map(|row| row.numbers.as_slice()).collect::<Vec<_>>().concat());
    Arc::new(ListArray::new(Arc::new(Field::new_list_field(DataType::Float64, true)), offsets, Arc::new(numbers), None))
}
