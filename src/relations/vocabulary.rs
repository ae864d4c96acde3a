//! Gives codes the small, dense numbers that the kernels work with.
//!
//! An [`Interner`] numbers codes while an input is being read. A [`Vocabulary`] is the finished list.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use foldhash::HashMap;
use phenosql_kernels::stored::NameTable;
use rayon::prelude::*;

use super::columns::{convert, read_texts};
use crate::engine::Result;

/// An Arrow string view of up to this many bytes holds the text itself, and not a pointer to it.
const MAX_INLINE_BYTES: u32 = 12;

/// Numbers byte strings in the order in which it first meets them.
#[derive(Default)]
pub struct Interner {
    /// Holds the keys for as long as they arrive in order, as those of a sorted extract do, which saves hashing them.
    /// The first key that is out of order moves them all to `numbers`.
    ascending: Vec<Box<[u8]>>,
    numbers: HashMap<Box<[u8]>, u32>,
    /// Caches the numbers of integer codes, so that they are not converted to text on every row.
    integers: HashMap<i64, u32>,
    /// Caches the numbers of short codes by their string views, so that a lookup follows no pointer.
    inline_views: HashMap<u128, u32>,
}

impl Interner {
    /// Returns the number of `key`, and gives it the next one if it is new.
    #[inline]
    pub fn number(&mut self, key: &[u8]) -> u32 {
        if self.numbers.is_empty() {
            match self.ascending.last().map_or(Ordering::Greater, |last| key.cmp(last)) {
                Ordering::Less => self.numbers.extend(std::mem::take(&mut self.ascending).into_iter().zip(0..)),
                order => {
                    self.ascending.extend(order.is_gt().then(|| key.into()));
                    return self.ascending.len() as u32 - 1;
                }
            }
        }
        self.numbers.get(key).copied().unwrap_or_else(|| {
            let next = self.numbers.len() as u32;
            self.numbers.insert(key.into(), next);
            next
        })
    }

    /// Estimates the memory in use, assuming that keys are short.
    pub fn bytes(&self) -> usize {
        self.len() * 64
    }

    fn len(&self) -> usize {
        self.ascending.len() + self.numbers.len()
    }

    /// Returns the keys in the order of their numbers.
    fn into_keys(self) -> Vec<Box<[u8]>> {
        let mut keys = self.ascending;
        keys.resize(keys.len() + self.numbers.len(), Box::default());
        self.numbers.into_iter().for_each(|(key, number)| keys[number as usize] = key);
        keys
    }

    /// Numbers each code of an array, which must have no nulls. An integer is the same code as its decimal text.
    pub fn codes(&mut self, codes: &dyn Array) -> Result<Vec<u32>> {
        if codes.data_type().is_signed_integer() {
            let codes = convert(codes, &DataType::Int64)?;
            return Ok(codes.as_primitive::<Int64Type>().values().iter().map(|&code| self.integer(code)).collect());
        }
        let texts = read_texts(codes)?;
        let number = |(row, &view): (usize, &u128)| {
            // The low 32 bits of a view are the length of its text.
            let is_inline = view as u32 <= MAX_INLINE_BYTES;
            if is_inline && let Some(&number) = self.inline_views.get(&view) {
                return number;
            }
            let number = self.number(texts.value(row).as_bytes());
            if is_inline {
                self.inline_views.insert(view, number);
            }
            number
        };
        Ok(texts.views().iter().enumerate().map(number).collect())
    }

    fn integer(&mut self, code: i64) -> u32 {
        self.integers.get(&code).copied().unwrap_or_else(|| {
            let number = self.number(code.to_string().as_bytes());
            self.integers.insert(code, number);
            number
        })
    }

    /// Merges several numberings into a sorted one, which makes results independent of the order of rows.
    ///
    /// Returns the distinct keys in sorted order, and for each interner the position there of each of its numbers.
    pub fn merge(interners: Vec<Self>) -> (Vec<Box<[u8]>>, Vec<Vec<u32>>) {
        let mut ranks: Vec<_> = interners.iter().map(|interner| vec![0; interner.len()]).collect();
        let entries_of = |(source, interner): (usize, Self)| {
            interner.into_keys().into_iter().zip(0u32..).map(move |(key, number)| (key, source, number))
        };
        let mut entries: Vec<_> = interners.into_iter().enumerate().flat_map(entries_of).collect();
        // The stable sort is a merge sort, which is fast on stretches that are already in order.
        entries.par_sort();
        let mut keys = Vec::new();
        for (key, source, number) in entries {
            if keys.last() != Some(&key) {
                keys.push(key);
            }
            ranks[source][number as usize] = keys.len() as u32 - 1;
        }
        (keys, ranks)
    }
}

/// Distinct codes. A code's number is its position.
#[derive(Clone)]
pub struct Vocabulary(StringViewArray);

impl Default for Vocabulary {
    fn default() -> Self {
        Self::new([""; 0])
    }
}

impl Vocabulary {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(StringViewArray::from_iter_values(names))
    }

    /// Builds a vocabulary from the keys that [`Interner::merge`] returns.
    pub fn from_keys(sorted: &[Box<[u8]>]) -> Self {
        Self::new(sorted.iter().map(|key| String::from_utf8_lossy(key)))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn name(&self, code: u32) -> &str {
        self.0.value(code as usize)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|code| self.0.value(code))
    }

    /// The same names, in the form that the kernels store and load models with.
    pub fn name_table(&self) -> NameTable<'_> {
        NameTable::new(self.names())
    }

    /// Builds a map from each code's name to its number.
    pub fn index(&self) -> HashMap<&str, u32> {
        self.names().zip(0..).collect()
    }

    /// Returns the number in `other` of each of these codes.
    pub fn translate(&self, other: &Self) -> Vec<Option<u32>> {
        let index = other.index();
        self.names().map(|name| index.get(name).copied()).collect()
    }

    /// Builds an output column with the name of each of `codes`.
    pub fn column(&self, codes: impl IntoIterator<Item = u32>) -> Result<ArrayRef> {
        let codes: Vec<_> = codes.into_iter().collect();
        Ok(take(&self.0, &UInt32Array::from(codes), None)?)
    }

    /// Returns the codes for which `kept` is true, in the same order.
    pub fn subset(&self, kept: &[bool]) -> Self {
        Self::new(self.names().zip(kept).filter(|&(_, &kept)| kept).map(|(name, _)| name))
    }
}
