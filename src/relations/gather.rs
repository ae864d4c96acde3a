//! Groups the rows of a relation by sample, whatever their order and however many partitions they come from.
//!
//! Each partition turns its rows into compact [`Item`]s, and numbers samples and codes as it meets them. At the end the
//! numberings are merged into sorted ones, so the result does not depend on how the input was divided. A partition that
//! outgrows its share of memory [spills](super::spill) to disk, if the caller can work on some samples at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::disk_manager::DiskManager;
use phenosql_kernels::{Control, Extent, Rows};

use super::columns::{complete_rows, present};
use super::item::Item;
use super::samples::{KEY_COLUMNS, SampleKey, Samples};
use super::spill::{Merge, Spill, SpilledPartition};
use super::vocabulary::{Interner, Vocabulary};
use crate::engine::{Input, Job, Result};

/// Some or all of the samples of a relation, with their items.
pub struct Gathered<T> {
    pub samples: Samples,
    /// The codes of the whole relation, including any that these samples do not use.
    pub codes: Vocabulary,
    /// The items of each sample.
    pub rows: Rows<T>,
    /// Whether this is the last part of the relation.
    pub is_last: bool,
}

/// How much of a relation the caller needs in memory at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holding {
    /// The caller needs all the samples, as a fit does.
    Whole,
    /// The caller can take some samples at a time, so a large input may spill to disk.
    Parts,
}

/// A gathered relation, which yields all its samples in order, in one or more parts.
pub enum Parts<T> {
    Whole(Gathered<T>),
    Spilled(Spilled),
}

/// A relation whose items are all on disk.
pub struct Spilled {
    partitions: Vec<SpilledPartition>,
    codes: Vocabulary,
    key: SampleKey,
}

/// What one partition of the input has read so far, with its own numbering of codes.
#[derive(Default)]
struct Partition<T> {
    codes: Interner,
    buffer: Buffer<T>,
    spill: Option<Spill>,
    /// Set once the disk manager turns out to have no local files. The partition then stays in memory.
    cannot_spill: bool,
    skipped_rows: usize,
}

/// The items that a partition holds in memory, with its own numbering of samples.
#[derive(Default)]
struct Buffer<T> {
    samples: Interner,
    batches: Vec<ItemBatch<T>>,
    bytes: usize,
}

/// The items of one input batch, in the order of its rows.
struct ItemBatch<T> {
    runs: Vec<SampleRun>,
    items: Vec<T>,
}

/// Consecutive items that belong to one sample.
struct SampleRun {
    sample: u32,
    length: u32,
}

/// Reads all of `input` and groups it by `key`.
///
/// `read_items` makes one item of each row of a batch, and numbers its codes with the interner. Rows with a null in
/// their key or in a `required` column are skipped first, and the user is told how many.
pub fn gather<T: Item>(
    input: Input,
    key: &SampleKey,
    holding: Holding,
    required: &[&'static str],
    read_items: impl Fn(&RecordBatch, &mut Interner) -> Result<Vec<T>> + Send + Sync + 'static,
) -> Result<Parts<T>> {
    let job = input.job;
    let relation = input.name;
    let required = [present(&input.schema(), &KEY_COLUMNS), required.to_vec()].concat();
    let disk = job.disk_manager();
    let spill_threshold =
        job.room_before_spilling().filter(|_| holding == Holding::Parts).map(|bytes| bytes / input.partitions());
    let mut partitions = input.fold({
        let key = key.clone();
        let required = required.clone();
        let disk = Arc::clone(&disk);
        move |partition: &mut Partition<T>, batch| {
            let (batch, skipped_rows) = complete_rows(batch, &required)?;
            partition.skipped_rows += skipped_rows;
            let runs = partition.buffer.number_samples(&key, &batch)?;
            let items = read_items(&batch, &mut partition.codes)?;
            partition.buffer.push(ItemBatch { runs, items });
            if spill_threshold.is_some_and(|threshold| partition.buffer.bytes > threshold) {
                partition.spill_buffer(&disk)?;
            }
            Ok(partition.buffer.bytes)
        }
    })?;
    job.report_skipped(relation, partitions.iter().map(|partition| partition.skipped_rows).sum(), &required);

    let interners = partitions.iter_mut().map(|partition| std::mem::take(&mut partition.codes)).collect();
    let (sorted_codes, code_ranks) = Interner::merge(interners);
    let codes = Vocabulary::from_keys(&sorted_codes);
    let buffered_bytes = partitions.iter().map(|partition| partition.buffer.bytes).sum();

    if partitions.iter().any(|partition| partition.spill.is_some()) {
        // The merge reads only from disk, so every partition must now have a spill, with all its items in it.
        partitions.iter_mut().try_for_each(|partition| partition.spill_buffer(&disk))?;
        job.release(buffered_bytes);
        let spills = partitions.into_iter().map(|partition| partition.spill.expect("partitions share a disk manager"));
        let partitions = spills.zip(code_ranks).map(|(spill, code_ranks)| SpilledPartition { spill, code_ranks });
        let spilled = Spilled { partitions: partitions.collect(), codes, key: key.clone() };
        job.count("spilled_bytes", spilled.bytes());
        return Ok(Parts::Spilled(spilled));
    }

    let buffers: Vec<_> = partitions.into_iter().map(|partition| partition.buffer).collect();
    // Grouping copies the items, so they are held twice for a moment.
    job.reserve(buffers.iter().flat_map(|buffer| &buffer.batches).map(|batch| size_of_val(&*batch.items)).sum())?;
    let (keys, mut rows) = group_by_sample(buffers, |partition, item| item.renumber(&code_ranks[partition]));
    job.release(buffered_bytes);
    job.reserve(keys.len() * Samples::BYTES_EACH)?;
    job.count("samples", keys.len());
    T::sort(&mut rows);
    Ok(Parts::Whole(Gathered { samples: key.samples(keys)?, codes, rows, is_last: true }))
}

impl<T> Buffer<T> {
    /// Splits a batch into runs of one sample each, and gives any new sample a number.
    fn number_samples(&mut self, key: &SampleKey, batch: &RecordBatch) -> Result<Vec<SampleRun>> {
        let (keys, lengths) = key.runs(batch)?;
        let bytes_before = self.samples.bytes();
        let samples = keys.iter().map(|key| self.samples.number(key.data()));
        let runs = samples.zip(lengths).map(|(sample, length)| SampleRun { sample, length }).collect();
        self.bytes += self.samples.bytes() - bytes_before;
        Ok(runs)
    }

    fn push(&mut self, batch: ItemBatch<T>) {
        self.bytes += size_of_val(&*batch.runs) + size_of_val(&*batch.items);
        self.batches.push(batch);
    }
}

impl<T: Item> Partition<T> {
    /// Empties the buffer into a new sorted run on disk.
    fn spill_buffer(&mut self, disk: &Arc<DiskManager>) -> Result<()> {
        if self.spill.is_none() && !self.cannot_spill {
            self.spill = Spill::create(disk)?;
            self.cannot_spill = self.spill.is_none();
        }
        let Some(spill) = &mut self.spill else { return Ok(()) };
        let (keys, rows) = group_by_sample(vec![std::mem::take(&mut self.buffer)], |_, item| item);
        spill.add_run(&keys, &rows)
    }
}

/// Groups the items of `buffers` by sample, with a counting sort. Returns the sorted keys and each sample's items.
///
/// Each item passes through `convert`, along with the index of the buffer that it came from.
fn group_by_sample<T: Item>(buffers: Vec<Buffer<T>>, convert: impl Fn(usize, T) -> T) -> (Vec<Box<[u8]>>, Rows<T>) {
    let (interners, batches_by_buffer): (Vec<_>, Vec<_>) =
        buffers.into_iter().map(|buffer| (buffer.samples, buffer.batches)).unzip();
    let (keys, ranks_by_buffer) = Interner::merge(interners);

    let mut bounds = vec![0; keys.len() + 1];
    for (batches, sample_ranks) in batches_by_buffer.iter().zip(&ranks_by_buffer) {
        for run in batches.iter().flat_map(|batch| &batch.runs) {
            bounds[sample_ranks[run.sample as usize] as usize + 1] += run.length as usize;
        }
    }
    (0..keys.len()).for_each(|sample| bounds[sample + 1] += bounds[sample]);

    let mut next_slots = bounds.clone();
    let mut items = vec![T::default(); bounds[keys.len()]];
    for (buffer, (batches, sample_ranks)) in batches_by_buffer.into_iter().zip(&ranks_by_buffer).enumerate() {
        for batch in batches {
            let mut converted = batch.items.iter().map(|&item| convert(buffer, item));
            for &SampleRun { sample, length } in &batch.runs {
                let next_slot = &mut next_slots[sample_ranks[sample as usize] as usize];
                let slots = &mut items[*next_slot..][..length as usize];
                slots.iter_mut().zip(&mut converted).for_each(|(slot, item)| *slot = item);
                *next_slot += length as usize;
            }
        }
    }
    (keys, Rows::from_bounds(bounds, items))
}

impl<T: Item> Parts<T> {
    pub fn codes(&self) -> &Vocabulary {
        match self {
            Self::Whole(Gathered { codes, .. }) | Self::Spilled(Spilled { codes, .. }) => codes,
        }
    }

    /// Returns the only part of a relation that was gathered with [`Holding::Whole`].
    pub fn whole(self) -> Gathered<T> {
        if let Self::Whole(gathered) = self { gathered } else { unreachable!("it was gathered in parts") }
    }

    /// Visits each part without consuming it, so that another pass can follow. Any memory that `visit` reserves is
    /// released after each part.
    pub fn look(&self, job: &Job, mut visit: impl FnMut(&Gathered<T>) -> Result<()>) -> Result<()> {
        match self {
            Self::Whole(gathered) => job.releasing(|| visit(gathered)),
            Self::Spilled(spilled) => spilled.read_back(job, |part| visit(&part)),
        }
    }

    /// Hands each part to `visit`, in order.
    pub fn for_each(self, job: &Job, mut visit: impl FnMut(Gathered<T>) -> Result<()>) -> Result<()> {
        match self {
            Self::Whole(gathered) => visit(gathered),
            Self::Spilled(spilled) => spilled.read_back(job, visit),
        }
    }
}

impl Spilled {
    fn bytes(&self) -> usize {
        self.partitions.iter().map(|partition| partition.spill.bytes()).sum()
    }

    /// Merges the spills, and hands `visit` the samples in parts of bounded size.
    fn read_back<T: Item>(&self, job: &Job, mut visit: impl FnMut(Gathered<T>) -> Result<()>) -> Result<()> {
        let Self { partitions, codes, key } = self;
        let mut merge = Merge::new(partitions)?;
        let part_bytes = job.room_before_spilling().unwrap_or(0) / 4;
        let total = self.bytes();
        while !merge.is_done() {
            job.checkpoint()?;
            job.report("input", total - merge.bytes_left(), Extent::Exactly(total));
            let (keys, mut rows) = merge.next_part(part_bytes)?;
            T::sort(&mut rows);
            job.releasing(|| {
                job.reserve(size_of_val(rows.items()) + keys.len() * Samples::BYTES_EACH)?;
                visit(Gathered { samples: key.samples(keys)?, codes: codes.clone(), rows, is_last: merge.is_done() })
            })?;
        }
        Ok(())
    }
}
