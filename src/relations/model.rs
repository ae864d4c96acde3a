//! A model as a table, in one layout for every kind.
//!
//! Each row has the model's `kind` and format `version`, and then the columns of a [`Row`]. The rows of the part `info` are
//! what `model_info` shows. One row, the `seal`, holds the count and the checksum of the others, so a model with rows
//! lost, repeated or edited is refused.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int32Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type};
use phenosql_kernels::Control;
use phenosql_kernels::stored::{self, MAX_K, ModelRows, Row};
use twox_hash::XxHash64;

use super::columns::{NUMBER, TEXT, convert, field, read_numbers, read_texts, text_field, texts};
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Failure, Input, Job, Kind, Others, Parameter, Result, Role, Shape, fail};

/// What a row takes in memory besides its numbers. This counts its short texts, and its copy in a sort.
const ROW_BYTES: usize = 2 * size_of::<Row>() + 48;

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
pub const K: Parameter = Parameter::required("k", Kind::Integer(1, MAX_K as i64));

pub fn fields() -> Vec<Field> {
    vec![
        text_field("kind"),
        field("version", DataType::Int32),
        text_field("part"),
        text_field("key"),
        text_field("text"),
        field("numbers", DataType::new_list(DataType::Float64, true)),
    ]
}

/// A kind of model, with a format version of its own.
#[derive(Clone, Copy, PartialEq)]
pub struct ModelKind {
    name: &'static str,
    /// The format that this build writes. It reads that one and every earlier one.
    format_version: i32,
    /// Whether it may hold signatures, patterns, motifs or states, in the same parts as their own models have.
    holds_featurizers: bool,
}

impl ModelKind {
    pub const SIGNATURE: Self = Self::new("signature", 1);
    pub const PATTERN: Self = Self::new("pattern", 1);
    pub const MOTIF: Self = Self::new("motif", 1);
    pub const CHRONO: Self = Self::new("chrono", 1);
    pub const STATE: Self = Self::new("state", 1);
    /// Format 2 has the scores of missing values, which format 1 lacks.
    pub const CLASSIFIER: Self = Self::new("classifier", 2);
    /// Format 2 has the scores of missing values, the roll-up of codes, values, trees and a profile of the training records.
    pub const RISK: Self = Self { holds_featurizers: true, ..Self::new("risk", 2) };
    /// The partial sums that pass between the steps of a fit on a cluster. They are never saved.
    pub const SUMS: Self = Self::new("sums", 1);

    const ALL: [Self; 8] = [
        Self::SIGNATURE,
        Self::PATTERN,
        Self::MOTIF,
        Self::CHRONO,
        Self::STATE,
        Self::CLASSIFIER,
        Self::RISK,
        Self::SUMS,
    ];

    const fn new(name: &'static str, format_version: i32) -> Self {
        Self { name, format_version, holds_featurizers: false }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name == name)
    }
}

/// A model's rows, with the kind and version that its table has. The methods of [`ModelRows`] add and find rows.
#[derive(Default)]
pub struct Model {
    /// This is text because a table may come from a newer release, which has more kinds.
    pub kind: String,
    pub version: i32,
    contents: ModelRows,
}

impl Deref for Model {
    type Target = ModelRows;

    fn deref(&self) -> &ModelRows {
        &self.contents
    }
}

impl DerefMut for Model {
    fn deref_mut(&mut self) -> &mut ModelRows {
        &mut self.contents
    }
}

impl Model {
    pub fn new(kind: ModelKind) -> Self {
        Self { kind: kind.name.to_owned(), version: kind.format_version, contents: ModelRows::default() }
    }

    /// Records the codes that the model knows.
    pub fn add_codes(&mut self, codes: &Vocabulary) {
        codes.names().for_each(|code| self.add("code", code, "", []));
    }

    pub fn codes(&self) -> Result<Vocabulary> {
        Ok(Vocabulary::new(self.part("code", 0)?.iter().map(|row| &row.key)))
    }

    /// Seals the model, and sends it as the job's output.
    pub fn send(mut self, job: &Job) -> Result<()> {
        let checksum = self.checksum();
        let row_count = self.rows.len() as f64;
        self.add("seal", "", &checksum, [row_count]);
        job.emit(self.rows.len(), |column, range| {
            let rows = &self.rows[range];
            Ok(match column {
                "kind" => texts(rows.iter().map(|_| &self.kind)),
                "version" => Arc::new(Int32Array::from_value(self.version, rows.len())),
                "part" => texts(rows.iter().map(|row| &row.part)),
                "key" => texts(rows.iter().map(|row| &row.key)),
                "text" => texts(rows.iter().map(|row| &row.text)),
                _ => number_lists(rows),
            })
        })
    }

    /// Reads a whole model of any kind, and checks its seal.
    pub fn read(input: Input) -> Result<Self> {
        let job = input.job;
        let mut model = Self::default();
        input.for_each(|batch| model.append(&batch, job))?;
        if model.rows.is_empty() {
            fail!("the model has no rows");
        }
        let seals: Vec<_> = model.rows.extract_if(.., |row| row.part == "seal").collect();
        let row_count = model.rows.len() as f64;
        match &seals[..] {
            [] => fail!("the model has rows missing; use all the rows that the fit gave"),
            [seal] => match seal.numbers[..] {
                [sealed_count] if row_count < sealed_count => {
                    fail!("the model has rows missing: it has {} of {}", row_count + 1.0, sealed_count + 1.0)
                }
                [sealed_count] if row_count == sealed_count && seal.text == model.checksum() => {}
                _ => fail!("the model is damaged: its rows are not those that the fit gave"),
            },
            _ => fail!("the model has repeated rows, or is several models in one table or folder"),
        }
        model.sort();
        Ok(model)
    }

    /// Reads several tables in this layout as one. The numbers of rows with the same part, key and text are added up.
    pub fn sum(input: Input) -> Result<Self> {
        let job = input.job;
        let reserve = job.reservation();
        let mut sums = BTreeMap::<_, Vec<f64>>::new();
        input.for_each(|batch| {
            let mut addend = Self::default();
            job.releasing(|| addend.append(&batch, job))?;
            for Row { part, key, text, numbers } in addend.contents.rows {
                match sums.entry((part, key, text)) {
                    Entry::Occupied(mut totals) => {
                        totals.get_mut().iter_mut().zip(numbers).for_each(|(total, number)| *total += number)
                    }
                    Entry::Vacant(vacancy) => reserve(size_of::<Row>() + size_of_val(&vacancy.insert(numbers)[..]))?,
                }
            }
            Ok(())
        })?;
        let rows = sums.into_iter().map(|((part, key, text), numbers)| Row { part, key, text, numbers }).collect();
        Ok(Self { contents: ModelRows { rows }, ..Self::default() })
    }

    pub fn read_kind(input: Input, kind: ModelKind) -> Result<Self> {
        Self::read(input)?.require_kind(kind)
    }

    /// Reads a model of `kind`, or a larger model that holds one. The larger one does if it has `part`.
    pub fn read_holding(input: Input, kind: ModelKind, part: &str) -> Result<Self> {
        let model = Self::read(input)?;
        let may_hold = ModelKind::named(&model.kind).is_some_and(|found| found.holds_featurizers);
        match may_hold {
            true if model.ragged_part(part).is_empty() => {
                fail!(
                    "this {} model, of the method '{}', has no {}s",
                    model.kind,
                    model.info::<String>("method")?,
                    kind.name
                )
            }
            true => Ok(model),
            false => model.require_kind(kind),
        }
    }

    fn require_kind(self, ModelKind { name, .. }: ModelKind) -> Result<Self> {
        if self.kind != name {
            fail!("this is a {} model, not a {name} model; pass one from {name}_fit", self.kind);
        }
        Ok(self)
    }

    fn append(&mut self, batch: &RecordBatch, job: &Job) -> Result<()> {
        let kinds = read_texts(&batch["kind"])?;
        let versions = read_numbers(&batch["version"])?;
        let parts = read_texts(&batch["part"])?;
        let keys = read_texts(&batch["key"])?;
        let row_texts = read_texts(&batch["text"])?;
        let lists = convert(&batch["numbers"], &DataType::new_list(DataType::Float64, true))?;
        let lists = lists.as_list::<i32>();
        let all_numbers = lists.values().as_primitive::<Float64Type>().values();
        job.reserve(batch.num_rows() * ROW_BYTES + lists.offsets().lengths().sum::<usize>() * size_of::<f64>())?;
        for (row, &[start, end]) in lists.offsets().array_windows().enumerate() {
            let kind = kinds.value(row);
            if self.rows.is_empty() {
                self.version = readable_version(kind, versions[row])?;
                self.kind = kind.to_owned();
            } else if self.kind != kind || f64::from(self.version) != versions[row] {
                readable_version(kind, versions[row])?;
                fail!("the model mixes rows of different kinds or versions of model");
            }
            let numbers = &all_numbers[start as usize..end as usize];
            self.add(parts.value(row), keys.value(row), row_texts.value(row), numbers.iter().copied());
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
            // The checksum of format 1 does not cover the version.
            bytes.extend((self.version > 1).then_some(self.version as u8));
            bytes.extend(row.numbers.iter().flat_map(|number| number.to_le_bytes()));
            XxHash64::oneshot(0, &bytes)
        });
        format!("{:016x}", hashes.fold(0, u64::wrapping_add))
    }
}

/// Refuses a format version that this build does not know for the kind of model.
fn readable_version(kind: &str, version: f64) -> Result<i32> {
    let newest = ModelKind::named(kind).map_or(1, |kind| kind.format_version);
    match (1..=newest).find(|&known| f64::from(known) == version) {
        Some(known) => Ok(known),
        None => {
            let cause =
                if version > f64::from(newest) { "it is from a newer phenosql, so upgrade" } else { "it is damaged" };
            fail!("the model has format version {version}, and this build reads up to {newest}: {cause}")
        }
    }
}

/// The failure for a part or a fact that is not as a fit wrote it.
pub fn damaged(what: &str) -> Failure {
    stored::damaged(what).into()
}

fn number_lists(rows: &[Row]) -> ArrayRef {
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| row.numbers.len()));
    let numbers = Float64Array::from(rows.iter().map(|row| row.numbers.as_slice()).collect::<Vec<_>>().concat());
    Arc::new(ListArray::new(Arc::new(Field::new_list_field(DataType::Float64, true)), offsets, Arc::new(numbers), None))
}
