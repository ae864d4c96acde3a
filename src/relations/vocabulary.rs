//! Codes as small numbers.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use foldhash::HashMap;
use rayon::prelude::*;

use super::columns::{convert, read_texts};
use crate::engine::Result;

/// Numbers byte strings in the order that it meets them.
#[derive(Default)]
pub struct Interner {
    /// Holds the keys for as long as they come in order, as a sorted extract's do. Then `numbers` takes over.
    ascending: Vec<Box<[u8]>>,
    numbers: HashMap<Box<[u8]>, u32>,
    /// Spares an integer code its conversion to text on every row.
    integers: HashMap<i64, u32>,
    short: HashMap<u128, u32>,
}

impl Interner {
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

    /// About what it holds, for short keys.
    pub fn bytes(&self) -> usize {
        self.len() * 64
    }

    fn len(&self) -> usize {
        self.ascending.len() + self.numbers.len()
    }

    /// In the order of their numbers.
    fn into_keys(self) -> Vec<Box<[u8]>> {
        let mut keys = self.ascending;
        keys.resize(keys.len() + self.numbers.len(), Box::default());
        self.numbers.into_iter().for_each(|(key, number)| keys[number as usize] = key);
        keys
    }

    /// The array has no nulls.
    pub fn codes(&mut self, codes: &dyn Array) -> Result<Vec<u32>> {
        if codes.data_type().is_signed_integer() {
            let codes = convert(codes, &DataType::Int64)?;
            return Ok(codes.as_primitive::<Int64Type>().values().iter().map(|&code| self.integer(code)).collect());
        }
        let texts = read_texts(codes)?;
        // A view of up to 12 bytes holds the text itself, so it can be looked up without following a pointer.
        let number = |(row, &view): (usize, &u128)| match (view as u32 <= 12).then(|| self.short.get(&view)).flatten() {
            Some(&number) => number,
            None => {
                let number = self.number(texts.value(row).as_bytes());
                self.short.extend((view as u32 <= 12).then_some((view, number)));
                number
            }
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

    /// All the keys in sorted order, and for each interner the rank of each of its numbers. Sorting is what makes
    /// results independent of the order of rows.
    pub fn merge(interners: Vec<Self>) -> (Vec<Box<[u8]>>, Vec<Vec<u32>>) {
        let mut ranks: Vec<_> = interners.iter().map(|own| vec![0; own.len()]).collect();
        let entries = |(owner, own): (usize, Self)| {
            own.into_keys().into_iter().zip(0u32..).map(move |(key, number)| (key, owner, number))
        };
        let mut all: Vec<_> = interners.into_iter().enumerate().flat_map(entries).collect();
        // This sort merges the stretches that are in order already.
        all.par_sort();
        let mut keys = Vec::new();
        for (key, owner, number) in all {
            if keys.last() != Some(&key) {
                keys.push(key);
            }
            ranks[owner][number as usize] = keys.len() as u32 - 1;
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

    pub fn index(&self) -> HashMap<&str, u32> {
        self.names().zip(0..).collect()
    }

    /// The number in `other` of each of these codes.
    pub fn translate(&self, other: &Self) -> Vec<Option<u32>> {
        let index = other.index();
        self.names().map(|name| index.get(name).copied()).collect()
    }

    pub fn column(&self, codes: impl IntoIterator<Item = u32>) -> Result<ArrayRef> {
        let codes: Vec<_> = codes.into_iter().collect();
        Ok(take(&self.0, &UInt32Array::from(codes), None)?)
    }

    pub fn subset(&self, kept: &[bool]) -> Self {
        Self::new(self.names().zip(kept).filter(|&(_, &kept)| kept).map(|(name, _)| name))
    }
}
