//! Alternates exact steps in `A` with HALS steps in `B`.
//!
//! The first passes see a random part of the samples, and only the heaviest edges, with `B` held at zero on the
//! rest. The last passes see everything, so convergence is judged on the whole objective.

use fearless_simd::{Level, Simd, dispatch};
use ndarray::{Array2, s};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::bases::Step;
use super::dense::{self, Dense, Lanes};
use super::matrix::{Matrix, Tile};
use super::simplex::{Hull, Simplex};
use super::{Options, seeding};
use crate::{Control, Result};

const PILOT_SAMPLES: usize = 4096;

pub struct Solution {
    /// Edges × signatures.
    pub bases: Dense,
    /// Samples × signatures: the projection onto `bases`.
    pub coefficients: Array2<f64>,
    pub relative_error: f64,
    pub iterations: usize,
    pub converged: bool,
}

/// Minimises `½‖W − AB‖² + penalty × ΣB`. `squares` is `‖W‖²`, with the edges that the matrix leaves out.
pub fn solve(
    matrix: &Matrix,
    squares: f64,
    penalty: f64,
    options: &Options,
    control: &dyn Control,
) -> Result<Solution> {
    let (samples, k) = (matrix.samples(), options.k);
    control.reserve(3 * Dense::bytes(matrix.edges(), k) + 4 * Dense::bytes(samples, k))?;
    let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
    let head = &matrix.tiles[..1];
    let pilot = [head[0].sample(PILOT_SAMPLES.max(64 * k), &mut rng)];
    let part = pilot[0].rows.len() as f64 / samples as f64;
    let pilot_squares = pilot[0].squares() + part * (squares - head[0].squares()).max(0.0);

    let mut bases = Dense::zeros(matrix.edges(), k);
    seeding::seed(&pilot[0], &mut rng, &mut bases);
    let mut solver = Solver::new(&pilot, pilot_squares, bases, 0, control)?;
    if penalty > 0.0 {
        // The penalty would empty a signature that is still one patient's graph, before others could take it up.
        solver.descend(&pilot, 0.0, options.tol.max(1e-2), options.max_iter / 4)?;
    }
    if part < 1.0 {
        solver.descend(&pilot, part * penalty, options.tol, options.max_iter / 2)?;
        solver = Solver::new(head, squares, solver.bases, solver.iterations, control)?;
    }
    if matrix.tiles.len() > 1 {
        solver.descend(head, penalty, options.tol, options.max_iter * 3 / 4)?;
    }
    let converged = solver.descend(&matrix.tiles, penalty, options.tol, options.max_iter)?;
    Ok(Solution {
        bases: solver.bases,
        coefficients: Array2::from_shape_vec((samples, k), solver.coefficients).expect("one row for each sample"),
        relative_error: solver.residual / squares,
        iterations: solver.iterations,
        converged,
    })
}

struct Solver<'a> {
    squares: f64,
    control: &'a dyn Control,
    bases: Dense,
    coefficients: Vec<f64>,
    /// Holds `WB'` during a step in `A`, and `A` after it.
    by_sample: Dense,
    /// `‖W − AB‖²`.
    residual: f64,
    iterations: usize,
}

impl<'a> Solver<'a> {
    fn new(tiles: &[Tile], squares: f64, bases: Dense, iterations: usize, control: &'a dyn Control) -> Result<Self> {
        let (samples, k) = (tiles[0].rows.len(), bases.k());
        let (coefficients, by_sample) = (vec![0.0; samples * k], Dense::zeros(samples, k));
        let mut solver = Self { squares, control, bases, coefficients, by_sample, residual: squares, iterations };
        solver.update_coefficients(tiles)?;
        Ok(solver)
    }

    /// Runs passes over `tiles` until one gains under `tol` of the objective, and says whether that happened.
    fn descend(&mut self, tiles: &[Tile], penalty: f64, tol: f64, max_iter: usize) -> Result<bool> {
        let active = edges(tiles) * self.bases.width();
        let objective = |solver: &Self| 0.5 * solver.residual + penalty * dense::sum(&solver.bases.vectors()[..active]);
        let mut before = objective(self);
        let mut plain = vec![Lanes::default(); active];
        let mut momentum = 0.0;
        while self.iterations < max_iter {
            self.iterations += 1;
            self.update_bases(tiles, penalty)?;
            extrapolate(&mut self.bases.vectors_mut()[..active], &mut plain, momentum);
            self.update_coefficients(tiles)?;
            let overshot = momentum > 0.0 && objective(self) > before;
            if overshot {
                self.bases.vectors_mut()[..active].copy_from_slice(&plain);
                self.update_coefficients(tiles)?;
            }
            let after = objective(self);
            // The floor ends a near-perfect fit before its gains are only rounding.
            if before - after <= tol * after.max(1e-3 * self.squares) {
                return Ok(true);
            }
            // A first pass is too large a jump to repeat, which is why `momentum` starts at zero.
            momentum = if overshot { momentum / 2.0 } else { (momentum * 1.2).clamp(0.4, 0.9) };
            before = after;
        }
        Ok(false)
    }

    fn update_bases(&mut self, tiles: &[Tile], penalty: f64) -> Result<()> {
        let step = Step::new(&dense::gram(self.by_sample.view()), penalty);
        let width = self.bases.width();
        let mut rest = self.bases.vectors_mut();
        let parts: Vec<_> = tiles.iter().filter_map(|tile| rest.split_off_mut(..tile.edges.len() * width)).collect();
        tiles.par_iter().zip(parts).with_max_len(1).try_for_each(|(tile, bases)| {
            self.control.checkpoint()?;
            step.improve(&tile.times_coefficients(&self.by_sample), bases);
            Ok(())
        })
    }

    fn update_coefficients(&mut self, tiles: &[Tile]) -> Result<()> {
        const BLOCK: usize = 128;
        self.by_sample.vectors_mut().fill(Lanes::default());
        for tile in tiles {
            self.control.checkpoint()?;
            tile.times_bases(&self.bases, &mut self.by_sample);
        }
        let hull = Hull::new(&dense::gram(self.bases.view().slice(s![..edges(tiles), ..])));
        let (k, width) = (self.bases.k(), self.bases.width());
        let blocks = self.by_sample.vectors_mut().par_chunks_mut(BLOCK * width);
        let minima = blocks.zip(self.coefficients.par_chunks_mut(BLOCK * k)).map(|(rows, coefficients)| {
            self.control.checkpoint()?;
            Ok(dispatch!(Level::new(), simd => project_block(simd, &hull, rows, width, coefficients, k)))
        });
        let minimum: f64 = minima.collect::<Result<Vec<_>>>()?.iter().sum();
        self.residual = (self.squares + 2.0 * minimum).max(0.0);
        Ok(())
    }
}

/// Turns each of `rows` from a sample's pull into its coefficients, and sums the minima.
#[inline(always)]
fn project_block<S: Simd>(
    simd: S,
    hull: &Hull,
    rows: &mut [Lanes],
    width: usize,
    coefficients: &mut [f64],
    k: usize,
) -> f64 {
    let mut simplex = Simplex::new(simd, hull);
    let mut pull = vec![0.0; k];
    let mut total = 0.0;
    for (row, own) in rows.chunks_exact_mut(width).zip(coefficients.chunks_exact_mut(k)) {
        let row = row.as_flattened_mut();
        pull.iter_mut().zip(&*row).for_each(|(wide, &narrow)| *wide = f64::from(narrow));
        total += simplex.solve(&pull, own);
        row.iter_mut().zip(&*own).for_each(|(narrow, &wide)| *narrow = wide as f32);
    }
    total
}

/// Carries `bases` further along their move from `plain`, and leaves their unextended value there.
fn extrapolate(bases: &mut [Lanes], plain: &mut [Lanes], momentum: f32) {
    for (new, old) in bases.as_flattened_mut().iter_mut().zip(plain.as_flattened_mut()) {
        let step = *new - std::mem::replace(old, *new);
        *new = (*new + momentum * step).max(0.0);
    }
}

fn edges(tiles: &[Tile]) -> usize {
    tiles.last().map_or(0, |tile| tile.edges.end)
}
