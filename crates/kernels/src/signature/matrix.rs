//! The sparse matrix `W` of samples × edges, and its two products.
//!
//! Edges are ordered heaviest first and cut into tiles. A tile's part of a dense factor stays in cache, and its
//! columns need only 16 bits.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x8, prelude::*};
use rand::Rng;
use rayon::prelude::*;

use super::census::KeptEdge;
use super::dense::{Dense, LANES, Lanes};
use crate::graph::{EdgeMap, Graphs};
use crate::{Control, Result, Rows, in_waves};

const HEAD_EDGES: usize = 4096;
const TILE_EDGES: usize = 16_384;
/// Vectors of a dense row that a product holds in registers at once.
const PANEL: usize = 4;

#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub struct Entry {
    pub column: u16,
    pub value: f32,
}

pub struct Tile {
    pub edges: Range<usize>,
    pub rows: Rows<Entry>,
}

/// The first tile, the head, is narrower than the rest. It is there even if there is no edge.
pub struct Matrix {
    pub tiles: Vec<Tile>,
}

impl Matrix {
    /// Weights are divided by `unit`. `guide`, unless it is empty, is a first column before the edges.
    pub fn build(
        graphs: &Graphs,
        guide: &[f64],
        kept: &[KeptEdge],
        codes: usize,
        unit: f64,
        control: &dyn Control,
    ) -> Result<Self> {
        let guide_column = (!guide.is_empty()).then_some(guide.len());
        let lengths: Vec<_> = guide_column.into_iter().chain(kept.iter().map(|edge| edge.samples)).collect();
        let count = tile_of(lengths.len().saturating_sub(1)) + 1;
        let mut tiles = Vec::with_capacity(count);
        for tile in 0..count {
            let edges = first_edge(tile)..first_edge(tile + 1).min(lengths.len());
            let entries = lengths[edges.clone()].iter().sum();
            control.reserve(entries * size_of::<Entry>() + graphs.samples() * size_of::<usize>())?;
            tiles.push(Tile { edges, rows: Rows::with_capacity(graphs.samples(), entries) });
        }
        let columns =
            EdgeMap::new(codes, ((lengths.len() - kept.len()) as u32..).zip(kept.iter().map(|edge| edge.ends)));
        let make = |samples: &Range<usize>| {
            let edges = graphs.edges(samples.clone())?;
            let mut parts = vec![Rows::default(); count];
            let mut found = Vec::new();
            for (sample, fans) in samples.clone().zip(edges.by_sample(samples.clone())) {
                columns.find(&edges, fans, &mut found);
                found.extend(guide.get(sample).map(|&entry| (0, entry)));
                for &(edge, weight) in found.iter().filter(|&&(_, weight)| weight > 0.0) {
                    let tile = tile_of(edge as usize);
                    let column = (edge as usize - first_edge(tile)) as u16;
                    parts[tile].push(Entry { column, value: flush((weight / unit) as f32) });
                }
                parts.iter_mut().for_each(Rows::end_row);
            }
            Result::<_>::Ok(parts)
        };
        in_waves(&graphs.chunks(), control, make, |wave| {
            let append = |(at, tile): (usize, &mut Tile)| wave.iter().for_each(|parts| tile.rows.append(&parts[at]));
            tiles.par_iter_mut().enumerate().for_each(append);
            Ok(())
        })?;
        Ok(Self { tiles })
    }

    pub fn samples(&self) -> usize {
        self.tiles[0].rows.len()
    }

    pub fn edges(&self) -> usize {
        self.tiles.last().map_or(0, |tile| tile.edges.end)
    }
}

/// Numbers near the bottom of `f32`'s range are lost in any sum, and make arithmetic many times slower.
fn flush(value: f32) -> f32 {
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
        for $offset in (0..$width).step_by(PANEL) {
            match $width - $offset {
                1 => dispatch!(Level::new(), simd => $kernel::<_, 1>(simd, $($argument),*)),
                2 => dispatch!(Level::new(), simd => $kernel::<_, 2>(simd, $($argument),*)),
                3 => dispatch!(Level::new(), simd => $kernel::<_, 3>(simd, $($argument),*)),
                _ => dispatch!(Level::new(), simd => $kernel::<_, PANEL>(simd, $($argument),*)),
            }
        }
    };
}

impl Tile {
    /// At most `samples` of the rows, drawn at random and kept in order.
    pub fn sample(&self, samples: usize, rng: &mut impl Rng) -> Self {
        let mut drawn = rand::seq::index::sample(rng, self.rows.len(), samples.min(self.rows.len())).into_vec();
        drawn.sort_unstable();
        Self { edges: self.edges.clone(), rows: drawn.into_iter().map(|row| self.rows[row].iter().copied()).collect() }
    }

    pub fn squares(&self) -> f64 {
        self.rows.items().iter().map(|entry| f64::from(entry.value).powi(2)).sum()
    }

    /// Adds the tile's part of `WB'` to `out`. `bases` is edges × signatures.
    pub fn times_bases(&self, bases: &Dense, out: &mut Dense) {
        let width = bases.width();
        let bases = &bases.vectors()[self.edges.start * width..self.edges.end * width];
        let block = self.rows.len().div_ceil(8 * rayon::current_num_threads());
        out.vectors_mut().par_chunks_mut(block * width).enumerate().for_each(|(number, out)| {
            let first = number * block;
            for_each_panel!(width, offset => gather(&self.rows, first, bases, width, offset, out));
        });
    }

    /// The tile's part of `W'A`, as edges × signatures.
    pub fn times_coefficients(&self, coefficients: &Dense) -> Dense {
        let entries = self.rows.items().len();
        // A stripe costs a matrix of its own, so it must have many entries for each edge.
        let stripes = self.rows.chunks((64 * self.edges.len()).max(entries / 64).max(1));
        self.sum_stripes(&stripes, coefficients)
    }

    fn sum_stripes(&self, stripes: &[Range<usize>], coefficients: &Dense) -> Dense {
        if let [samples] = stripes {
            let width = coefficients.width();
            let mut sums = Dense::zeros(self.edges.len(), coefficients.k());
            let (rows, out) = (coefficients.vectors(), sums.vectors_mut());
            for_each_panel!(width, offset => scatter(&self.rows, samples.clone(), rows, width, offset, out));
            return sums;
        }
        let (first, second) = stripes.split_at(stripes.len() / 2);
        let (mut sums, more) =
            rayon::join(|| self.sum_stripes(first, coefficients), || self.sum_stripes(second, coefficients));
        let pairs = sums.vectors_mut().as_flattened_mut().iter_mut().zip(more.vectors().as_flattened());
        pairs.for_each(|(sum, term)| *sum += term);
        sums
    }
}

#[inline(always)]
fn gather<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows<Entry>,
    first: usize,
    dense: &[Lanes],
    width: usize,
    offset: usize,
    out: &mut [Lanes],
) {
    for (sample, out) in (first..).zip(out.chunks_exact_mut(width)) {
        let mut sums = [f32x8::splat(simd, 0.0); N];
        for entry in &rows[sample] {
            let at = usize::from(entry.column) * width + offset;
            for (sum, lanes) in sums.iter_mut().zip(&dense[at..at + N]) {
                *sum = f32x8::load_array(simd, *lanes).mul_add(entry.value, *sum);
            }
        }
        for (sum, lanes) in sums.iter().zip(&mut out[offset..]) {
            (*sum + f32x8::load_array(simd, *lanes)).store_array(lanes);
        }
    }
}

#[inline(always)]
fn scatter<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows<Entry>,
    samples: Range<usize>,
    dense: &[Lanes],
    width: usize,
    offset: usize,
    out: &mut [Lanes],
) {
    for sample in samples {
        let mut factors = [[0.0; LANES]; N];
        factors.copy_from_slice(&dense[sample * width + offset..][..N]);
        for entry in &rows[sample] {
            let at = usize::from(entry.column) * width + offset;
            for (factor, lanes) in factors.iter().zip(&mut out[at..at + N]) {
                f32x8::load_array(simd, *factor)
                    .mul_add(entry.value, f32x8::load_array(simd, *lanes))
                    .store_array(lanes);
            }
        }
    }
}
