//! Tall dense matrices with one column for each signature, laid out for SIMD. They hold `A`, `B`, `WB'` and `W'A`.

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

pub const LANES: usize = 8;
/// The contents of one SIMD vector.
pub type Lanes = [f32; LANES];

/// A row-major matrix whose rows start on a vector boundary, and are padded with zeros to a whole number of vectors.
pub struct DenseMatrix {
    buffer: Vec<f32>,
    /// The first position in `buffer` that is aligned to a cache line.
    start: usize,
    rows: usize,
    k: usize,
}

impl DenseMatrix {
    const CACHE_LINE: usize = 64;

    pub fn zeros(rows: usize, k: usize) -> Self {
        let buffer = vec![0.0; (Self::bytes(rows, k) + Self::CACHE_LINE) / size_of::<f32>()];
        Self { start: buffer.as_ptr().align_offset(Self::CACHE_LINE), buffer, rows, k }
    }

    /// The memory that a matrix of this shape needs.
    pub fn bytes(rows: usize, k: usize) -> usize {
        rows * k.div_ceil(LANES) * size_of::<Lanes>()
    }

    /// The number of columns, without the padding.
    pub fn k(&self) -> usize {
        self.k
    }

    /// The number of vectors in a row.
    pub fn width(&self) -> usize {
        self.k.div_ceil(LANES)
    }

    /// All the rows end to end, with their padding.
    pub fn vectors(&self) -> &[Lanes] {
        &self.buffer[self.start..].as_chunks().0[..self.rows * self.width()]
    }

    pub fn vectors_mut(&mut self) -> &mut [Lanes] {
        let length = self.rows * self.width();
        &mut self.buffer[self.start..].as_chunks_mut().0[..length]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let width = self.width();
        let k = self.k;
        &mut self.vectors_mut()[row * width..].as_flattened_mut()[..k]
    }

    pub fn view(&self) -> ArrayView2<'_, f32> {
        ArrayView2::from_shape((self.rows, self.width() * LANES), self.vectors().as_flattened())
            .expect("the buffer holds every row")
            .slice_move(s![.., ..self.k])
    }
}

/// The Gram matrix `M'M` of `matrix`, in double precision.
pub fn gram(matrix: ArrayView2<f32>) -> Array2<f64> {
    const BLOCK_ROWS: usize = 1024;
    if matrix.nrows() <= BLOCK_ROWS {
        let block = matrix.mapv(f64::from);
        return block.t().dot(&block).as_standard_layout().into_owned();
    }
    // Halving fixes the order of the sum whatever the number of threads.
    let (top, bottom) = matrix.split_at(Axis(0), matrix.nrows() / 2);
    let (top, bottom) = rayon::join(|| gram(top), || gram(bottom));
    top + bottom
}

/// Adds up every lane in double precision, in an order that does not depend on the number of threads.
pub fn sum(vectors: &[Lanes]) -> f64 {
    let add = |sums: [f64; LANES], lanes: &Lanes| std::array::from_fn(|lane| sums[lane] + f64::from(lanes[lane]));
    let partial_sums = vectors.par_chunks(4096).map(|part| part.iter().fold([0.0; LANES], add).iter().sum::<f64>());
    partial_sums.collect::<Vec<_>>().iter().sum()
}
