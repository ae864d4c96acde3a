//! The disk half of an external merge sort, for an input that [`gather`](super::gather) cannot hold in memory.
//!
//! Each partition writes sorted runs of samples to its own [`Spill`]. A [`Merge`] then reads all the runs at once, and
//! returns the samples in order.
//!
//! The files come from DataFusion's [`DiskManager`], so they are in its folder and count against its size limit. They
//! hold patient data, so each is unlinked before anything is written to it. Nobody else can open it then, and it
//! vanishes with the process, however that ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::SpillFile;
use datafusion::execution::disk_manager::DiskManager;
use phenosql_kernels::Rows;

use super::item::Item;
use super::samples::Samples;
use crate::engine::{Failure, Result};

const READ_BUFFER_BYTES: usize = 1 << 16;
const WRITE_BUFFER_BYTES: usize = 1 << 20;

/// A sample, as a [`SampleKey`](super::samples::SampleKey) encodes it.
type Key = Box<[u8]>;

/// A temporary file of runs, each of which lists samples in order of their keys.
///
/// A sample is stored as the length of its key, its number of items, the key, and the items.
pub struct Spill {
    /// Writes go through this handle, which counts them against the disk manager's limit until it is dropped.
    managed: Arc<dyn SpillFile>,
    /// Reads go through this one, because the manager can read a file only by name and from its start.
    reader: File,
    folder: PathBuf,
    /// The bytes of the file that each run occupies.
    runs: Vec<Range<u64>>,
}

impl Spill {
    /// Creates an empty spill. Returns `None` if the host has replaced the manager's local files with storage of its
    /// own, which cannot be read at arbitrary offsets.
    pub fn create(disk: &Arc<DiskManager>) -> Result<Option<Self>> {
        let managed = disk.create_tmp_file("grouping rows by patient").map_err(|error| {
            let folder = disk.temp_dir_paths().pop().unwrap_or_else(std::env::temp_dir);
            write_failure(&folder, error)
        })?;
        // A manager with a custom file factory has no folders. Its files are not ours to open or unlink.
        let has_local_folders = !disk.temp_dir_paths().is_empty();
        let Some(path) = managed.path().filter(|_| has_local_folders) else { return Ok(None) };
        let folder = path.parent().unwrap_or(path).to_owned();
        let reader = File::open(path).map_err(|error| write_failure(&folder, error))?;
        // The manager keeps the file open and counts the bytes as they are written, so it does not need the name.
        std::fs::remove_file(path).map_err(|error| write_failure(&folder, error))?;
        Ok(Some(Self { managed, reader, folder, runs: Vec::new() }))
    }

    pub fn bytes(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end as usize)
    }

    /// Appends a run. `rows` has the items of each of `sorted_keys`.
    pub fn add_run<T: Item>(&mut self, sorted_keys: &[Key], rows: &Rows<T>) -> Result<()> {
        let mut writer = self.managed.open_writer().map_err(|error| write_failure(&self.folder, error))?;
        let start = self.bytes() as u64;
        let mut end = start;
        let mut buffer = Vec::new();
        for (sample, (key, items)) in sorted_keys.iter().zip(rows.iter()).enumerate() {
            buffer.extend([key.len(), items.len()].iter().flat_map(|&length| (length as u64).to_le_bytes()));
            buffer.extend_from_slice(key);
            items.iter().for_each(|item| buffer.extend_from_slice(item.to_bytes().as_ref()));
            if buffer.len() >= WRITE_BUFFER_BYTES || sample + 1 == sorted_keys.len() {
                writer.write_all(&buffer).map_err(|error| write_failure(&self.folder, error))?;
                end += buffer.len() as u64;
                buffer.clear();
            }
        }
        writer.flush().map_err(|error| write_failure(&self.folder, error))?;
        writer.finish().map_err(|error| write_failure(&self.folder, error))?;
        self.runs.push(start..end);
        Ok(())
    }
}

/// All that one partition spilled.
pub struct SpilledPartition {
    pub spill: Spill,
    /// The items on disk have the partition's own code numbers. This maps them to those of the whole input.
    pub code_ranks: Vec<u32>,
}

/// A k-way merge of all the runs of some spills.
pub struct Merge<'a> {
    runs: Vec<RunReader<'a>>,
    /// The next sample of each unfinished run, with the least key on top.
    heads: BinaryHeap<Reverse<RunHead>>,
}

struct RunReader<'a> {
    bytes: BufReader<FileRange<'a>>,
    code_ranks: &'a [u32],
}

impl RunReader<'_> {
    fn bytes_left(&self) -> usize {
        self.bytes.buffer().len() + self.bytes.get_ref().bytes_left()
    }
}

/// A sample whose key has been read from a run, and whose items come next in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunHead {
    key: Key,
    run: usize,
    item_count: usize,
}

impl<'a> Merge<'a> {
    pub fn new(partitions: &'a [SpilledPartition]) -> Result<Self> {
        let mut runs = Vec::new();
        for SpilledPartition { spill, code_ranks } in partitions {
            for run in &spill.runs {
                let range = FileRange { file: &spill.reader, unread: run.clone() };
                runs.push(RunReader { bytes: BufReader::with_capacity(READ_BUFFER_BYTES, range), code_ranks });
            }
        }
        let mut merge = Self { runs, heads: BinaryHeap::new() };
        (0..merge.runs.len()).try_for_each(|run| merge.read_head(run)).map_err(read_failure)?;
        Ok(merge)
    }

    pub fn is_done(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn bytes_left(&self) -> usize {
        self.runs.iter().map(RunReader::bytes_left).sum()
    }

    /// Reads whole samples until they take `part_bytes` of memory. Returns their keys and their items.
    pub fn next_part<T: Item>(&mut self, part_bytes: usize) -> Result<(Vec<Key>, Rows<T>)> {
        let mut keys = Vec::new();
        let mut rows = Rows::with_capacity(0, part_bytes / size_of::<T>());
        let mut buffer = Vec::new();
        while let Some(Reverse(RunHead { key, run, item_count })) = self.heads.pop() {
            let reader = &mut self.runs[run];
            buffer.resize(item_count * size_of::<T::Bytes>(), 0);
            reader.bytes.read_exact(&mut buffer).map_err(read_failure)?;
            for stored in buffer.chunks_exact(size_of::<T::Bytes>()) {
                let mut encoded = T::Bytes::default();
                encoded.as_mut().copy_from_slice(stored);
                rows.push(T::from_bytes(encoded).renumber(reader.code_ranks));
            }
            self.read_head(run).map_err(read_failure)?;
            // A sample may have items in several runs.
            let is_sample_complete = self.heads.peek().is_none_or(|Reverse(next)| next.key != key);
            if is_sample_complete {
                keys.push(key);
                rows.end_row();
                if size_of_val(rows.items()) + keys.len() * Samples::BYTES_EACH >= part_bytes {
                    break;
                }
            }
        }
        Ok((keys, rows))
    }

    /// Puts the next sample of `run` on the heap, if there is one.
    fn read_head(&mut self, run: usize) -> io::Result<()> {
        let reader = &mut self.runs[run];
        if reader.bytes_left() == 0 {
            return Ok(());
        }
        let mut lengths = [[0; 8]; 2];
        reader.bytes.read_exact(lengths.as_flattened_mut())?;
        let [key_bytes, item_count] = lengths.map(|length| u64::from_le_bytes(length) as usize);
        let mut key = vec![0; key_bytes];
        reader.bytes.read_exact(&mut key)?;
        self.heads.push(Reverse(RunHead { key: key.into(), run, item_count }));
        Ok(())
    }
}

/// Reads a range of a file without moving the file's cursor, so that many readers can share the file.
struct FileRange<'a> {
    file: &'a File,
    unread: Range<u64>,
}

impl FileRange<'_> {
    fn bytes_left(&self) -> usize {
        (self.unread.end - self.unread.start) as usize
    }
}

impl Read for FileRange<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.bytes_left());
        let count = self.file.read_at(&mut buffer[..wanted], self.unread.start)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

/// Reports a failure to create or write a spill. If the size limit is the cause, `error` names the setting to raise.
fn write_failure(folder: &Path, error: impl Display) -> Failure {
    let folder = folder.display();
    let message = format!("cannot use a temporary file in {folder} (set by TMPDIR or the disk manager): {error}");
    DataFusionError::ResourcesExhausted(message).into()
}

fn read_failure(error: io::Error) -> Failure {
    DataFusionError::ResourcesExhausted(format!("cannot read back a temporary file: {error}")).into()
}
