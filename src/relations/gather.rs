//! Reads a relation, in any order and from any number of partitions, into one compact row for each sample.

use arrow::array::RecordBatch;
use phenosql_kernels::{Control, Rows};

use super::columns::{complete_rows, present};
use super::samples::{KEY_COLUMNS, SampleKey, Samples};
use super::vocabulary::{Interner, Vocabulary};
use crate::engine::{Input, Result};

/// What one input row becomes.
pub trait Item: Copy + Default + Send + 'static {
    /// Swaps each code's number for its rank.
    fn renumber(self, ranks: &[u32]) -> Self;
}

pub struct Gathered<T> {
    pub samples: Samples,
    pub codes: Vocabulary,
    /// A sample's items are in no particular order.
    pub rows: Rows<T>,
}

/// What one partition has read, in its own numbering.
#[derive(Default)]
struct Partition<T> {
    samples: Interner,
    codes: Interner,
    pieces: Vec<Piece<T>>,
    skipped: usize,
}

struct Piece<T> {
    /// Sample and length.
    runs: Vec<(u32, u32)>,
    items: Vec<T>,
}

impl<T> Piece<T> {
    fn bytes(&self) -> usize {
        size_of_val(self.runs.as_slice()) + size_of_val(self.items.as_slice())
    }
}

/// A row with a null in its key, or in a `required` column, is skipped.
pub fn gather<T: Item>(
    input: Input,
    key: &SampleKey,
    required: &[&'static str],
    read: impl Fn(&RecordBatch, &mut Interner) -> Result<Vec<T>> + Send + Sync + 'static,
) -> Result<Gathered<T>> {
    let (job, relation) = (input.job, input.name);
    let required = [present(&input.schema(), &KEY_COLUMNS), required.to_vec()].concat();
    let (own_key, own_required) = (key.clone(), required.clone());
    let partitions = input.fold(move |partition: &mut Partition<T>, batch| {
        let (batch, skipped) = complete_rows(batch, &own_required)?;
        partition.skipped += skipped;
        let (keys, lengths) = own_key.runs(&batch)?;
        let runs = keys.iter().map(|key| partition.samples.number(key.data())).zip(lengths).collect();
        let piece = Piece { runs, items: read(&batch, &mut partition.codes)? };
        Ok(partition.pieces.push_mut(piece).bytes())
    })?;
    job.report_skipped(relation, partitions.iter().map(|partition| partition.skipped).sum(), &required);

    let (samples, codes, pieces): (Vec<_>, Vec<_>, Vec<_>) =
        partitions.into_iter().map(|own| (own.samples, own.codes, own.pieces)).collect();
    let (sample_keys, sample_ranks) = Interner::merge(samples);
    let (code_keys, code_ranks) = Interner::merge(codes);

    let mut bounds = vec![0; sample_keys.len() + 1];
    for (pieces, ranks) in pieces.iter().zip(&sample_ranks) {
        for &(sample, length) in pieces.iter().flat_map(|piece| &piece.runs) {
            bounds[ranks[sample as usize] as usize + 1] += length as usize;
        }
    }
    (0..sample_keys.len()).for_each(|sample| bounds[sample + 1] += bounds[sample]);
    let total = bounds[sample_keys.len()];
    job.reserve(total * size_of::<T>())?;
    let (mut next, mut items) = (bounds.clone(), vec![T::default(); total]);
    for ((pieces, sample_ranks), code_ranks) in pieces.into_iter().zip(&sample_ranks).zip(&code_ranks) {
        for piece in pieces {
            job.checkpoint()?;
            let mut renumbered = piece.items.iter().map(|item| item.renumber(code_ranks));
            for &(sample, length) in &piece.runs {
                let next = &mut next[sample_ranks[sample as usize] as usize];
                items[*next..][..length as usize].iter_mut().zip(&mut renumbered).for_each(|(slot, item)| *slot = item);
                *next += length as usize;
            }
            job.release(piece.bytes());
        }
    }
    job.count("samples", sample_keys.len());
    let rows = Rows::from_bounds(bounds, items);
    Ok(Gathered { samples: key.samples(sample_keys)?, codes: Vocabulary::from_keys(&code_keys), rows })
}
