//! Reads a relation, in any order and from any number of partitions, into one compact row for each sample.

use arrow::array::RecordBatch;
use phenosql_kernels::{Control, Extent, Rows};

use super::columns::{complete_rows, present};
use super::samples::{KEY_COLUMNS, SampleKey, Samples};
use super::spill::{Merge, Spill};
use super::vocabulary::{Interner, Vocabulary};
use crate::engine::{Input, Job, Result};

/// What one input row becomes.
pub trait Item: Copy + Default + Send + 'static {
    /// Its form on disk.
    type Bytes: AsRef<[u8]> + AsMut<[u8]> + Default;

    /// Swaps each code's number for its rank.
    fn renumber(self, ranks: &[u32]) -> Self;
    /// Puts each sample's items in their one order.
    fn arrange(rows: &mut Rows<Self>);
    fn to_bytes(self) -> Self::Bytes;
    fn from_bytes(bytes: Self::Bytes) -> Self;
}

pub struct Gathered<T> {
    pub samples: Samples,
    pub codes: Vocabulary,
    pub rows: Rows<T>,
    /// Whether no later part follows.
    pub is_last: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holding {
    /// For work that needs all samples at once.
    Whole,
    /// A large input goes through a temporary file, and comes back some samples at a time.
    Parts,
}

/// All the samples in order, in at least one part. Every part has all the codes.
pub enum Parts<T> {
    Whole(Gathered<T>),
    Spilled { spills: Vec<(Spill, Vec<u32>)>, codes: Vocabulary, key: SampleKey },
}

/// What one partition has read, in its own numbering.
#[derive(Default)]
struct Partition<T> {
    codes: Interner,
    held: Held<T>,
    spill: Option<Spill>,
    skipped: usize,
}

#[derive(Default)]
struct Held<T> {
    samples: Interner,
    pieces: Vec<Piece<T>>,
    bytes: usize,
}

struct Piece<T> {
    /// Sample and length.
    runs: Vec<(u32, u32)>,
    items: Vec<T>,
}

/// A row with a null in its key, or in a `required` column, is skipped.
pub fn gather<T: Item>(
    input: Input,
    key: &SampleKey,
    holding: Holding,
    required: &[&'static str],
    read: impl Fn(&RecordBatch, &mut Interner) -> Result<Vec<T>> + Send + Sync + 'static,
) -> Result<Parts<T>> {
    let (job, relation) = (input.job, input.name);
    let required = [present(&input.schema(), &KEY_COLUMNS), required.to_vec()].concat();
    let (own_key, own_required) = (key.clone(), required.clone());
    let room = job.room_before_spilling().filter(|_| holding == Holding::Parts).map(|all| all / input.partitions());
    let mut partitions = input.fold(move |partition: &mut Partition<T>, batch| {
        let (batch, skipped) = complete_rows(batch, &own_required)?;
        partition.skipped += skipped;
        let ((keys, lengths), held) = (own_key.runs(&batch)?, &mut partition.held);
        let samples_before = held.samples.bytes();
        let runs = keys.iter().map(|key| held.samples.number(key.data())).zip(lengths).collect();
        let piece = held.pieces.push_mut(Piece { runs, items: read(&batch, &mut partition.codes)? });
        held.bytes += size_of_val(&*piece.runs) + size_of_val(&*piece.items) + held.samples.bytes() - samples_before;
        if room.is_some_and(|room| held.bytes > room) {
            partition.spill()?;
        }
        Ok(partition.held.bytes)
    })?;
    job.report_skipped(relation, partitions.iter().map(|partition| partition.skipped).sum(), &required);

    let (codes, ranks) = Interner::merge(partitions.iter_mut().map(|own| std::mem::take(&mut own.codes)).collect());
    let (codes, bytes) = (Vocabulary::from_keys(&codes), partitions.iter().map(|own| own.held.bytes).sum());
    if partitions.iter().any(|own| own.spill.is_some()) {
        partitions.iter_mut().try_for_each(Partition::spill)?;
        job.release(bytes);
        let spills: Vec<_> = partitions.into_iter().filter_map(|own| own.spill).zip(ranks).collect();
        job.count("spilled_bytes", spills.iter().map(|(spill, _)| spill.bytes()).sum());
        return Ok(Parts::Spilled { spills, codes, key: key.clone() });
    }
    let held: Vec<_> = partitions.into_iter().map(|own| own.held).collect();
    job.reserve(held.iter().flat_map(|own| &own.pieces).map(|own| size_of_val(&*own.items)).sum())?;
    let (keys, mut rows) = by_sample(held, |partition, item| item.renumber(&ranks[partition]));
    job.release(bytes);
    job.reserve(keys.len() * Samples::BYTES_EACH)?;
    job.count("samples", keys.len());
    T::arrange(&mut rows);
    Ok(Parts::Whole(Gathered { samples: key.samples(keys)?, codes, rows, is_last: true }))
}

impl<T: Item> Partition<T> {
    fn spill(&mut self) -> Result<()> {
        let (keys, rows) = by_sample(vec![std::mem::take(&mut self.held)], |_, item| item);
        let spill = self.spill.take().map_or_else(Spill::new, Ok)?;
        self.spill.insert(spill).add_run(&keys, &rows)
    }
}

/// The samples' keys in order, and their items. `adapt` is told which of `held` an item is from.
fn by_sample<T: Item>(held: Vec<Held<T>>, adapt: impl Fn(usize, T) -> T) -> (Vec<Box<[u8]>>, Rows<T>) {
    let (samples, pieces): (Vec<_>, Vec<_>) = held.into_iter().map(|own| (own.samples, own.pieces)).unzip();
    let (keys, ranks) = Interner::merge(samples);
    let mut bounds = vec![0; keys.len() + 1];
    for (pieces, ranks) in pieces.iter().zip(&ranks) {
        for &(sample, length) in pieces.iter().flat_map(|piece| &piece.runs) {
            bounds[ranks[sample as usize] as usize + 1] += length as usize;
        }
    }
    (0..keys.len()).for_each(|sample| bounds[sample + 1] += bounds[sample]);
    let (mut next, mut items) = (bounds.clone(), vec![T::default(); bounds[keys.len()]]);
    for (owner, (pieces, ranks)) in pieces.into_iter().zip(&ranks).enumerate() {
        for piece in pieces {
            let mut adapted = piece.items.iter().map(|&item| adapt(owner, item));
            for &(sample, length) in &piece.runs {
                let next = &mut next[ranks[sample as usize] as usize];
                items[*next..][..length as usize].iter_mut().zip(&mut adapted).for_each(|(slot, item)| *slot = item);
                *next += length as usize;
            }
        }
    }
    (keys, Rows::from_bounds(bounds, items))
}

impl<T: Item> Parts<T> {
    pub fn codes(&self) -> &Vocabulary {
        match self {
            Self::Whole(Gathered { codes, .. }) | Self::Spilled { codes, .. } => codes,
        }
    }

    /// For what was gathered as [`Holding::Whole`].
    pub fn whole(self) -> Gathered<T> {
        if let Self::Whole(all) = self { all } else { unreachable!("it was gathered in parts") }
    }

    /// A pass that leaves the parts for another. What `visit` reserves is given back after each.
    pub fn look(&self, job: &Job, mut visit: impl FnMut(&Gathered<T>) -> Result<()>) -> Result<()> {
        match self {
            Self::Whole(all) => job.releasing(|| visit(all)),
            Self::Spilled { .. } => self.read_back(job, |part| visit(&part)),
        }
    }

    pub fn for_each(self, job: &Job, mut visit: impl FnMut(Gathered<T>) -> Result<()>) -> Result<()> {
        match self {
            Self::Whole(all) => visit(all),
            Self::Spilled { .. } => self.read_back(job, visit),
        }
    }

    fn read_back(&self, job: &Job, mut visit: impl FnMut(Gathered<T>) -> Result<()>) -> Result<()> {
        let Self::Spilled { spills, codes, key } = self else { return Ok(()) };
        let (mut merge, bytes) = (Merge::new(spills)?, job.room_before_spilling().unwrap_or(0) / 4);
        let total = spills.iter().map(|(spill, _)| spill.bytes()).sum();
        while !merge.is_done() {
            job.checkpoint()?;
            job.report("input", total - merge.bytes_left(), Extent::Exactly(total));
            let (keys, mut rows) = merge.next_part(bytes)?;
            T::arrange(&mut rows);
            job.releasing(|| {
                job.reserve(size_of_val(rows.items()) + keys.len() * Samples::BYTES_EACH)?;
                visit(Gathered { samples: key.samples(keys)?, codes: codes.clone(), rows, is_last: merge.is_done() })
            })?;
        }
        Ok(())
    }
}
