//! A model as plain rows, which is how every kind of model is stored.
//!
//! A row belongs to a *part* of the model, which its table has in the column `part`. It also has a `key`, a `text` and a list of numbers. Codes are stored by name, since
//! their numbers mean nothing outside one run.

use std::fmt::Display;
use std::str::FromStr;

use foldhash::HashMap;
use rayon::prelude::*;
use twox_hash::XxHash64;

use crate::graph::Ties;
use crate::records::Scale;
use crate::{Error, Result};

/// The most signatures, motifs or groups that a model may have.
pub const MAX_K: usize = 1024;

pub struct Row {
    pub part: String,
    pub key: String,
    pub text: String,
    pub numbers: Vec<f64>,
}

#[derive(Default)]
pub struct ModelRows {
    pub rows: Vec<Row>,
}

impl ModelRows {
    pub fn add(&mut self, part: &str, key: &str, text: &str, numbers: impl IntoIterator<Item = f64>) {
        let [part, key, text] = [part, key, text].map(str::to_owned);
        self.rows.push(Row { part, key, text, numbers: numbers.into_iter().collect() });
    }

    /// Adds rows to the part `info`, which is what `model_info` shows.
    pub fn describe(&mut self, facts: &[(&str, &dyn Display)]) {
        facts.iter().for_each(|(key, value)| self.add("info", key, &value.to_string(), []));
    }

    /// Puts the rows in order of part, key and text. The methods that find rows need this order.
    pub fn sort(&mut self) {
        // A fit writes long stretches in order, which this sort merges.
        self.rows.par_sort_by(|a, b| (&a.part, &a.key, &a.text).cmp(&(&b.part, &b.key, &b.text)));
    }

    /// The rows of one part, however many numbers each has.
    pub fn ragged_part(&self, name: &str) -> &[Row] {
        let start = self.rows.partition_point(|row| row.part.as_str() < name);
        let end = self.rows.partition_point(|row| row.part.as_str() <= name);
        &self.rows[start..end]
    }

    /// The rows of one part, each of which must have `number_count` numbers.
    pub fn part(&self, name: &str, number_count: usize) -> Result<&[Row]> {
        let rows = self.ragged_part(name);
        if rows.iter().any(|row| row.numbers.len() != number_count) {
            return Err(damaged(name));
        }
        Ok(rows)
    }

    /// Reads back a fact that [`Self::describe`] added.
    pub fn info<T: FromStr>(&self, key: &str) -> Result<T> {
        let row = self.part("info", 0)?.iter().find(|row| row.key == key);
        row.and_then(|row| row.text.parse().ok()).ok_or_else(|| damaged(key))
    }

    /// Records how the model's graphs are built.
    pub fn describe_scale(&mut self, Scale { r, delta, ties }: Scale) {
        self.describe(&[("r", &r), ("delta", &delta), ("ties", &ties.name())]);
    }

    /// Reads back what [`Self::describe_scale`] recorded.
    pub fn scale(&self) -> Result<Scale> {
        let ties = Ties::named(&self.info::<String>("ties")?).ok_or_else(|| damaged("ties"))?;
        Ok(Scale { r: self.info("r")?, delta: self.info("delta")?, ties })
    }

    /// The number of signatures, motifs or groups.
    pub fn k(&self) -> Result<usize> {
        Some(self.info("k")?).filter(|k| (1..=MAX_K).contains(k)).ok_or_else(|| damaged("k"))
    }
}

/// The error for a part or a fact that is not as a fit wrote it.
pub fn damaged(what: &str) -> Error {
    Error::Invalid(format!("the model is damaged: its `{what}` is missing or malformed"))
}

/// The names of numbered codes or covariates, for looking up in either direction.
#[derive(Default)]
pub struct NameTable<'a> {
    names: Vec<&'a str>,
    numbers: HashMap<&'a str, u32>,
}

impl<'a> NameTable<'a> {
    /// A name's number is its position.
    pub fn new(names: impl Iterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.collect();
        Self { numbers: names.iter().copied().zip(0..).collect(), names }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, number: u32) -> &'a str {
        self.names[number as usize]
    }

    /// The number of a name that a stored row of `part` has. The model is damaged if there is none.
    pub fn number(&self, name: &str, part: &str) -> Result<u32> {
        self.numbers.get(name).copied().ok_or_else(|| damaged(part))
    }
}

/// The names that a model's numbers stand for.
#[derive(Default)]
pub struct Names<'a> {
    pub codes: NameTable<'a>,
    pub covariates: NameTable<'a>,
    /// See [`crate::values`].
    pub variables: NameTable<'a>,
}

/// Names `count` learned features, as in `signature_qkzt_01`.
///
/// The letters are a hash of the features' heaviest codes. So the features of different fits can be combined, and a
/// classifier cannot mistake one set for another.
pub fn numbered_names<'a>(kind: &str, count: usize, heaviest_codes: impl Iterator<Item = &'a str>) -> Vec<String> {
    let hash = XxHash64::oneshot(0, heaviest_codes.collect::<Vec<_>>().join("\n").as_bytes());
    let letters: String = hash.to_le_bytes()[..4].iter().map(|byte| char::from(b'a' + byte % 26)).collect();
    let digits = count.to_string().len();
    (1..=count).map(|number| format!("{kind}_{letters}_{number:0digits$}")).collect()
}
