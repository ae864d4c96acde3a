//! The sparse matrix `W` of samples × edges, and the two products that the solver needs: `WB'` and `W'A`.
//!
//! The columns are ordered heaviest edge first, and cut into blocks called tiles. A tile's part of a dense factor stays
//! in cache, and its column numbers need only 16 bits. The first tile, called the head, holds the heaviest edges, and
//! the solver's early passes use it alone.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x8, prelude::*};
use rand::Rng;
use rayon::prelude::*;

use super::dense::{DenseMatrix, LANES, Lanes};
use super::edge_statistics::KeptEdge;
use crate::graph::{EdgeMap, Graphs};
use crate::{Control, Result, Rows, in_waves};

const HEAD_EDGES: usize = 4096;
const TILE_EDGES: usize = 16_384;
/// A product holds this many vectors of a dense row, a panel, in registers at once.
const PANEL_VECTORS: usize = 4;

/// A stored entry of a tile.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub struct Entry {
    /// The column, counted from the tile's first edge.
    pub column: u16,
    pub value: f32,
}

/// A range of the columns of `W`, with a sparse row for each sample.
pub struct Tile {
    pub edges: Range<usize>,
    pub rows: Rows<Entry>,
}

/// `W` as a series of tiles. The head is narrower than the rest, and exists even if there is no edge.
pub struct SparseMatrix {
    pub tiles: Vec<Tile>,
}

impl SparseMatrix {
    /// Builds `W` from the `kept` edges, with every weight divided by `unit`. Unless `guide_entries` is empty, it is a
    /// first column before the edges.
    pub fn build(
        graphs: &Graphs,
        guide_entries: &[f64],
        kept: &[KeptEdge],
        codes: usize,
        unit: f64,
        control: &dyn Control,
    ) -> Result<Self> {
        let guide_length = (!guide_entries.is_empty()).then_some(guide_entries.len());
        let column_lengths: Vec<_> = guide_length.into_iter().chain(kept.iter().map(|edge| edge.samples)).collect();
        let tile_count = tile_of(column_lengths.len().saturating_sub(1)) + 1;
        let mut tiles = Vec::with_capacity(tile_count);
        for tile in 0..tile_count {
            let edges = first_edge(tile)..first_edge(tile + 1).min(column_lengths.len());
            let entries = column_lengths[edges.clone()].iter().sum();
            control.reserve(entries * size_of::<Entry>() + graphs.samples() * size_of::<usize>())?;
            tiles.push(Tile { edges, rows: Rows::with_capacity(graphs.samples(), entries) });
        }
        let first_edge_column = (column_lengths.len() - kept.len()) as u32;
        let columns = EdgeMap::new(codes, (first_edge_column..).zip(kept.iter().map(|edge| edge.ends)));
        let build_rows = |samples: &Range<usize>| {
            let edges = graphs.edges(samples.clone())?;
            let mut rows_by_tile = vec![Rows::default(); tile_count];
            let mut row = Vec::new();
            for (sample, fans) in samples.clone().zip(edges.by_sample(samples.clone())) {
                columns.look_up_all(&edges, fans, &mut row);
                row.extend(guide_entries.get(sample).map(|&entry| (0, entry)));
                for &(edge, weight) in row.iter().filter(|&&(_, weight)| weight > 0.0) {
                    let tile = tile_of(edge as usize);
                    let column = (edge as usize - first_edge(tile)) as u16;
                    rows_by_tile[tile].push(Entry { column, value: flush_to_zero((weight / unit) as f32) });
                }
                rows_by_tile.iter_mut().for_each(Rows::end_row);
            }
            Result::<_>::Ok(rows_by_tile)
        };
        in_waves(&graphs.chunks(), control, build_rows, |wave| {
            let append = |(index, tile): (usize, &mut Tile)| {
                wave.iter().for_each(|rows_by_tile| tile.rows.append(&rows_by_tile[index]))
            };
            tiles.par_iter_mut().enumerate().for_each(append);
            Ok(())
        })?;
        Ok(Self { tiles })
    }

    pub fn samples(&self) -> usize {
        self.tiles[0].rows.len()
    }

    /// The number of columns, including the guide's.
    pub fn edges(&self) -> usize {
        self.tiles.last().map_or(0, |tile| tile.edges.end)
    }
}

/// Numbers near the bottom of `f32`'s range are lost in any sum, and make arithmetic many times slower.
fn flush_to_zero(value: f32) -> f32 {
    if value < 1e-20 { 0.0 } else { value }
}

fn tile_of(edge: usize) -> usize {
    (edge + TILE_EDGES - HEAD_EDGES) / TILE_EDGES
}

fn first_edge(tile: usize) -> usize {
    (tile * TILE_EDGES).saturating_sub(TILE_EDGES - HEAD_EDGES)
}

/// Calls `$kernel` with the size of each panel of a row as a constant, so that its loops unroll.
macro_rules! for_each_panel {
    ($width:expr, $offset:ident => $kernel:ident($($argument:expr),*)) => {
        for $offset in (0..$width).step_by(PANEL_VECTORS) {
            match $width - $offset {
                1 => dispatch!(Level::new(), simd => $kernel::<_, 1>(simd, $($argument),*)),
                2 => dispatch!(Level::new(), simd => $kernel::<_, 2>(simd, $($argument),*)),
                3 => dispatch!(Level::new(), simd => $kernel::<_, 3>(simd, $($argument),*)),
                _ => dispatch!(Level::new(), simd => $kernel::<_, PANEL_VECTORS>(simd, $($argument),*)),
            }
        }
    };
}

impl Tile {
    /// A tile of at most `samples` of the rows, drawn at random and kept in order.
    pub fn subsample(&self, samples: usize, rng: &mut impl Rng) -> Self {
        let mut drawn = rand::seq::index::sample(rng, self.rows.len(), samples.min(self.rows.len())).into_vec();
        drawn.sort_unstable();
        Self { edges: self.edges.clone(), rows: drawn.into_iter().map(|row| self.rows[row].iter().copied()).collect() }
    }

    pub fn squared_norm(&self) -> f64 {
        self.rows.items().iter().map(|entry| f64::from(entry.value).powi(2)).sum()
    }

    /// Adds the tile's part of `WB'` to `out`. `bases` is edges × signatures.
    pub fn times_bases(&self, bases: &DenseMatrix, out: &mut DenseMatrix) {
        let width = bases.width();
        let bases = &bases.vectors()[self.edges.start * width..self.edges.end * width];
        let block_rows = self.rows.len().div_ceil(8 * rayon::current_num_threads());
        out.vectors_mut().par_chunks_mut(block_rows * width).enumerate().for_each(|(block, out)| {
            let first_sample = block * block_rows;
            for_each_panel!(width, offset => gather(&self.rows, first_sample, bases, width, offset, out));
        });
    }

    /// The tile's part of `W'A`, as edges × signatures.
    pub fn times_coefficients(&self, coefficients: &DenseMatrix) -> DenseMatrix {
        let entries = self.rows.items().len();
        // A stripe is a range of samples that one thread sums. It needs its own output matrix, which is only worth the
        // cost if the stripe has many entries for each edge.
        let stripes = self.rows.chunks((64 * self.edges.len()).max(entries / 64).max(1));
        self.sum_stripes(&stripes, coefficients)
    }

    /// Halves the stripes recursively, which fixes the order of the sum whatever the number of threads.
    fn sum_stripes(&self, stripes: &[Range<usize>], coefficients: &DenseMatrix) -> DenseMatrix {
        if let [samples] = stripes {
            let width = coefficients.width();
            let mut sums = DenseMatrix::zeros(self.edges.len(), coefficients.k());
            let coefficients = coefficients.vectors();
            let out = sums.vectors_mut();
            for_each_panel!(width, offset => scatter(&self.rows, samples.clone(), coefficients, width, offset, out));
            return sums;
        }
        let (first, second) = stripes.split_at(stripes.len() / 2);
        let (mut sums, second_sums) =
            rayon::join(|| self.sum_stripes(first, coefficients), || self.sum_stripes(second, coefficients));
        let pairs = sums.vectors_mut().as_flattened_mut().iter_mut().zip(second_sums.vectors().as_flattened());
        pairs.for_each(|(sum, term)| *sum += term);
        sums
    }
}

/// Computes one panel of `WB'`: each sample's row of `out` gains the rows of `bases` that its entries select. The panel
/// is the `N` vectors from `offset` in rows of `width` vectors.
#[inline(always)]
fn gather<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows<Entry>,
    first_sample: usize,
    bases: &[Lanes],
    width: usize,
    offset: usize,
    out: &mut [Lanes],
) {
    for (sample, out) in (first_sample..).zip(out.chunks_exact_mut(width)) {
        let mut sums = [f32x8::splat(simd, 0.0); N];
        for entry in &rows[sample] {
            let start = usize::from(entry.column) * width + offset;
            for (sum, lanes) in sums.iter_mut().zip(&bases[start..start + N]) {
                *sum = f32x8::load_array(simd, *lanes).mul_add(entry.value, *sum);
            }
        }
        for (sum, lanes) in sums.iter().zip(&mut out[offset..]) {
            (*sum + f32x8::load_array(simd, *lanes)).store_array(lanes);
        }
    }
}

/// Computes one panel of `W'A`: each sample's row of `coefficients` is added to the rows of `out` that its entries
/// select. The panel is as in [`gather`].
#[inline(always)]
fn scatter<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows<Entry>,
    samples: Range<usize>,
    coefficients: &[Lanes],
    width: usize,
    offset: usize,
    out: &mut [Lanes],
) {
    for sample in samples {
        let mut factors = [[0.0; LANES]; N];
        factors.copy_from_slice(&coefficients[sample * width + offset..][..N]);
        for entry in &rows[sample] {
            let start = usize::from(entry.column) * width + offset;
            for (factor, lanes) in factors.iter().zip(&mut out[start..start + N]) {
                f32x8::load_array(simd, *factor)
                    .mul_add(entry.value, f32x8::load_array(simd, *lanes))
                    .store_array(lanes);
            }
        }
    }
}
