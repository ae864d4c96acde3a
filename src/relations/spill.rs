//! Samples' items on disk, as sorted runs, and their merge.
//!
//! The file has no name, so nobody else can open it, and it goes with the process however that ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use datafusion::error::DataFusionError;
use phenosql_kernels::Rows;

use super::gather::Item;
use super::samples::Samples;
use crate::engine::{Failure, Result};

const BUFFER_BYTES: usize = 1 << 16;

/// In a run, each sample is the lengths of its key and its items, and then those.
pub struct Spill {
    file: File,
    runs: Vec<Range<u64>>,
}

impl Spill {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(failure)?, runs: Vec::new() })
    }

    pub fn bytes(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end as usize)
    }

    pub fn add_run<T: Item>(&mut self, sorted_keys: &[Box<[u8]>], rows: &Rows<T>) -> Result<()> {
        let (start, mut written, mut buffer) = (self.bytes() as u64, 0, Vec::new());
        for (at, (key, items)) in sorted_keys.iter().zip(rows.iter()).enumerate() {
            buffer.extend([key.len(), items.len()].iter().flat_map(|&length| (length as u64).to_le_bytes()));
            buffer.extend_from_slice(key);
            items.iter().for_each(|item| buffer.extend_from_slice(item.to_bytes().as_ref()));
            if buffer.len() >= 16 * BUFFER_BYTES || at + 1 == sorted_keys.len() {
                self.file.write_all(&buffer).map_err(failure)?;
                written += buffer.len() as u64;
                buffer.clear();
            }
        }
        self.runs.push(start..start + written);
        Ok(())
    }
}

type Key = Box<[u8]>;

pub struct Merge<'a> {
    /// Each with the ranks of its codes.
    runs: Vec<(BufReader<Stretch<'a>>, &'a [u32])>,
    /// The next sample of each run that has one: its key, the run, and its number of items.
    heads: BinaryHeap<Reverse<(Key, usize, usize)>>,
}

impl<'a> Merge<'a> {
    pub fn new(spills: &'a [(Spill, Vec<u32>)]) -> Result<Self> {
        let runs = spills.iter().flat_map(|(spill, ranks)| {
            let reader = |run: &Range<u64>| BufReader::with_capacity(BUFFER_BYTES, Stretch(&spill.file, run.clone()));
            spill.runs.iter().map(move |run| (reader(run), ranks.as_slice()))
        });
        let mut merge = Self { runs: runs.collect(), heads: BinaryHeap::new() };
        (0..merge.runs.len()).try_for_each(|run| merge.advance(run)).map_err(failure)?;
        Ok(merge)
    }

    pub fn is_done(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn bytes_left(&self) -> usize {
        self.runs
            .iter()
            .map(|(run, _)| run.buffer().len() + (run.get_ref().1.end - run.get_ref().1.start) as usize)
            .sum()
    }

    /// The next samples, until they take `bytes`.
    pub fn next_part<T: Item>(&mut self, bytes: usize) -> Result<(Vec<Key>, Rows<T>)> {
        let (mut keys, mut rows, mut buffer) = (Vec::new(), Rows::with_capacity(0, bytes / size_of::<T>()), Vec::new());
        while let Some(Reverse((key, run, count))) = self.heads.pop() {
            let (reader, ranks) = &mut self.runs[run];
            buffer.resize(count * size_of::<T::Bytes>(), 0);
            reader.read_exact(&mut buffer).map_err(failure)?;
            for stored in buffer.chunks_exact(size_of::<T::Bytes>()) {
                let mut own = T::Bytes::default();
                own.as_mut().copy_from_slice(stored);
                rows.push(T::from_bytes(own).renumber(ranks));
            }
            self.advance(run).map_err(failure)?;
            if self.heads.peek().is_none_or(|Reverse((next, ..))| *next != key) {
                keys.push(key);
                rows.end_row();
                if size_of_val(rows.items()) + keys.len() * Samples::BYTES_EACH >= bytes {
                    break;
                }
            }
        }
        Ok((keys, rows))
    }

    fn advance(&mut self, run: usize) -> io::Result<()> {
        let (reader, mut lengths) = (&mut self.runs[run].0, [[0; 8]; 2]);
        if reader.buffer().is_empty() && reader.get_ref().1.is_empty() {
            return Ok(());
        }
        reader.read_exact(lengths.as_flattened_mut())?;
        let [key_bytes, count] = lengths.map(|own| u64::from_le_bytes(own) as usize);
        let mut key = vec![0; key_bytes];
        reader.read_exact(&mut key)?;
        self.heads.push(Reverse((key.into(), run, count)));
        Ok(())
    }
}

/// What is left to read of a part of a file.
struct Stretch<'a>(&'a File, Range<u64>);

impl Read for Stretch<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min((self.1.end - self.1.start) as usize);
        let count = self.0.read_at(&mut buffer[..wanted], self.1.start)?;
        self.1.start += count as u64;
        Ok(count)
    }
}

/// Eight bytes, and then `N - 8` of other numbers, for [`Item`].
pub fn pack<const N: usize>(wide: u64, narrow: &[u32]) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..8].copy_from_slice(&wide.to_le_bytes());
    bytes[8..].as_chunks_mut().0.iter_mut().zip(narrow).for_each(|(slot, own)| *slot = own.to_le_bytes());
    bytes
}

pub fn unpack<const M: usize>(bytes: &[u8]) -> (u64, [u32; M]) {
    let narrow = std::array::from_fn(|at| u32::from_le_bytes(bytes[8..].as_chunks().0[at]));
    (u64::from_le_bytes(bytes.as_chunks().0[0]), narrow)
}

fn failure(error: io::Error) -> Failure {
    let message = format!("cannot use a temporary file in {}: {error}; set TMPDIR", std::env::temp_dir().display());
    DataFusionError::ResourcesExhausted(message).into()
}
