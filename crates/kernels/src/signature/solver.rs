//! Fits `W ≈ AB` by alternating minimisation. A pass is a HALS step in `B`, with momentum, and an exact step in `A`.
//!
//! The first passes, the warm start, see only a random subset of the samples. They and the next passes see only the
//! head tile, which has the heaviest edges, with `B` held at zero on the rest. The last passes see everything, so
//! convergence is judged on the whole objective.

use fearless_simd::{Level, Simd, dispatch};
use ndarray::{Array2, s};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::bases::HalsStep;
use super::dense::{self, DenseMatrix, LANES, Lanes};
use super::matrix::{SparseMatrix, Tile};
use super::options::Options;
use super::regulariser::{Omega, Regulariser};
use super::seeding;
use super::simplex::{ShiftedGram, SimplexSolver};
use crate::{Control, Extent, Result};

/// The warm start draws this many samples, or more if there are many signatures.
const WARM_START_SAMPLES: usize = 4096;

/// The problem of minimising `½‖W − AB‖² + penalty × ΣB + lambda × ‖W‖² × Ω(A)`, with `W` scaled to suit `f32`.
pub struct ScaledProblem<'a> {
    pub matrix: &'a SparseMatrix,
    /// `‖W‖²`, including the edges that were dropped because the penalty would set them to zero.
    pub squared_norm: f64,
    pub penalty: f64,
    pub omega: Option<Omega<'a>>,
    /// Coefficients to begin with, in place of the warm start.
    pub initial_coefficients: Option<Array2<f64>>,
    /// A change to each sample's entry in the guide's column, with which to project the samples once more at the end.
    pub guide_shift: Option<Vec<f64>>,
}

/// The result of [`solve`], in the units of the [`ScaledProblem`].
pub struct Solution {
    /// `B`, as edges × signatures.
    pub bases: DenseMatrix,
    /// The projection onto `bases` without the regulariser, as samples × signatures.
    pub coefficients: Array2<f64>,
    /// The projection after the problem's `guide_shift`, if it has one.
    pub shifted_coefficients: Option<Array2<f64>>,
    /// `‖W − AB‖²`.
    pub squared_error: f64,
    pub objectives: Vec<f64>,
    pub iterations: usize,
    pub converged: bool,
}

/// Minimises the objective, from the initial coefficients if the problem has them and otherwise from a warm start.
pub fn solve(problem: ScaledProblem, options: &Options, control: &dyn Control) -> Result<Solution> {
    let ScaledProblem { matrix, squared_norm, penalty, .. } = problem;
    let samples = matrix.samples();
    let k = options.k;
    let head = &matrix.tiles[..1];
    control.reserve(3 * DenseMatrix::bytes(matrix.edges(), k) + 8 * DenseMatrix::bytes(samples, k))?;
    let bases = DenseMatrix::zeros(matrix.edges(), k);
    let mut solver = match &problem.initial_coefficients {
        Some(initial_coefficients) => {
            // One step in `B` from the given coefficients supplies the first bases.
            let mut solver = Solver::new(head, squared_norm, bases, 0, control)?;
            for (sample, row) in initial_coefficients.rows().into_iter().enumerate() {
                for (single, &double) in solver.by_sample.row_mut(sample).iter_mut().zip(row) {
                    *single = double as f32;
                }
            }
            solver.update_bases(head, 0.0)?;
            Solver::new(head, squared_norm, solver.bases, 0, control)?
        }
        None => warm_start(&problem, bases, options, control)?,
    };
    if let Some(omega) = problem.omega {
        // The regulariser starts from a rough fit without it.
        solver.run_passes(head, penalty, options.tol.max(1e-3), options.max_iter / 2)?;
        solver.regulariser = Some(Regulariser::new(omega, samples, k, options.lambda * squared_norm));
    }
    solver.objectives.clear();
    if matrix.tiles.len() > 1 {
        solver.run_passes(head, penalty, options.tol, options.max_iter * 3 / 4)?;
    }
    let converged = solver.run_passes(&matrix.tiles, penalty, options.tol, options.max_iter)?;
    // The regularised coefficients have memorised the labels, so a plain projection replaces them.
    if solver.regulariser.take().is_some() {
        solver.update_coefficients(&matrix.tiles)?;
    }
    let as_array = |rows: &[f64]| Array2::from_shape_vec((samples, k), rows.to_vec()).expect("one row for each sample");
    let coefficients = as_array(&solver.coefficients);
    let squared_error = solver.squared_error;
    let mut shifted_coefficients = None;
    if let Some(guide_shift) = &problem.guide_shift {
        solver.compute_products(&matrix.tiles)?;
        for (sample, &change) in guide_shift.iter().enumerate() {
            let products = solver.by_sample.row_mut(sample).iter_mut();
            products.zip(solver.bases.view().row(0)).for_each(|(product, weight)| *product += change as f32 * weight);
        }
        solver.project(&matrix.tiles)?;
        shifted_coefficients = Some(as_array(&solver.coefficients));
    }
    let Solver { bases, objectives, iterations, .. } = solver;
    Ok(Solution { bases, coefficients, shifted_coefficients, squared_error, objectives, iterations, converged })
}

/// Seeds the bases and improves them on a random subset of the samples. It returns a solver for all the samples.
fn warm_start<'a>(
    problem: &ScaledProblem,
    mut bases: DenseMatrix,
    options: &Options,
    control: &'a dyn Control,
) -> Result<Solver<'a>> {
    let head = &problem.matrix.tiles[..1];
    let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
    let subset = [head[0].subsample(WARM_START_SAMPLES.max(64 * options.k), &mut rng)];
    let fraction = subset[0].rows.len() as f64 / problem.matrix.samples() as f64;
    // The subset is taken to have a proportional share of the weight outside the head.
    let squared_norm_outside_head = (problem.squared_norm - head[0].squared_norm()).max(0.0);
    let squared_norm = subset[0].squared_norm() + fraction * squared_norm_outside_head;
    seeding::seed(&subset[0], &mut rng, &mut bases);
    let mut solver = Solver::new(&subset, squared_norm, bases, 0, control)?;
    if problem.penalty > 0.0 {
        // The penalty would empty a signature that is still one patient's graph, before others could take it up.
        solver.run_passes(&subset, 0.0, options.tol.max(1e-2), options.max_iter / 4)?;
    }
    if fraction < 1.0 {
        solver.run_passes(&subset, fraction * problem.penalty, options.tol, options.max_iter / 2)?;
        solver = Solver::new(head, problem.squared_norm, solver.bases, solver.iterations, control)?;
    }
    Ok(solver)
}

/// The state of the alternation, for one set of samples. Each method is told which tiles of `W` to use.
struct Solver<'a> {
    /// `‖W‖²`.
    squared_norm: f64,
    control: &'a dyn Control,
    /// `B`, as edges × signatures.
    bases: DenseMatrix,
    /// `A` in double precision, row by row.
    coefficients: Vec<f64>,
    /// This holds `WB'` during a step in `A`, and `A` in single precision after it.
    by_sample: DenseMatrix,
    /// `‖W − AB‖²`.
    squared_error: f64,
    regulariser: Option<Regulariser<'a>>,
    objectives: Vec<f64>,
    iterations: usize,
}

impl<'a> Solver<'a> {
    /// Starts from `bases` and the projection onto them. `iterations` is the number of passes already made.
    fn new(
        tiles: &[Tile],
        squared_norm: f64,
        bases: DenseMatrix,
        iterations: usize,
        control: &'a dyn Control,
    ) -> Result<Self> {
        let samples = tiles[0].rows.len();
        let coefficients = vec![0.0; samples * bases.k()];
        let by_sample = DenseMatrix::zeros(samples, bases.k());
        let mut solver = Self {
            squared_norm,
            control,
            bases,
            coefficients,
            by_sample,
            squared_error: squared_norm,
            regulariser: None,
            objectives: Vec::new(),
            iterations,
        };
        solver.update_coefficients(tiles)?;
        Ok(solver)
    }

    /// Runs passes over `tiles` until one lowers the objective by under `tol` of it, and returns whether that happened.
    /// `max_iter` limits the count of all passes, including those of earlier calls.
    fn run_passes(&mut self, tiles: &[Tile], penalty: f64, tol: f64, max_iter: usize) -> Result<bool> {
        let active_vectors = edge_count(tiles) * self.bases.width();
        let objective = |solver: &Self| {
            let omega = solver.regulariser.as_ref().map_or(0.0, |regulariser| regulariser.value(&solver.coefficients));
            let l1_norm = if penalty > 0.0 { dense::sum(&solver.bases.vectors()[..active_vectors]) } else { 0.0 };
            0.5 * solver.squared_error + penalty * l1_norm + omega
        };
        let mut before = objective(self);
        // These are the bases as the HALS step left them, before momentum.
        let mut plain_bases = vec![Lanes::default(); active_vectors];
        let mut momentum = 0.0;
        while self.iterations < max_iter {
            self.control.report("pass", self.iterations, Extent::AtMost(max_iter));
            self.iterations += 1;
            if let Some(regulariser) = &mut self.regulariser {
                regulariser.refresh(&self.coefficients, self.control)?;
            }
            self.update_bases(tiles, penalty)?;
            extrapolate(&mut self.bases.vectors_mut()[..active_vectors], &mut plain_bases, momentum);
            self.update_coefficients(tiles)?;
            let mut after = objective(self);
            let has_risen = after > before;
            // This is `Some` if a trial step was undone, and then says whether a smaller one is worth another pass.
            let may_retry = self.regulariser.as_mut().filter(|_| has_risen).and_then(Regulariser::backtrack);
            // If momentum or a trial step may have caused the rise, the pass is finished again without them.
            let overshot = has_risen && (momentum > 0.0 || may_retry.is_some());
            if overshot {
                self.bases.vectors_mut()[..active_vectors].copy_from_slice(&plain_bases);
                self.update_coefficients(tiles)?;
                after = objective(self);
            }
            self.objectives.push(after / self.squared_norm);
            // The floor ends a near-perfect fit before its gains are only rounding.
            if before - after <= tol * after.max(1e-3 * self.squared_norm) && may_retry != Some(true) {
                return Ok(true);
            }
            // A first pass is too large a jump to repeat, which is why `momentum` starts at zero.
            momentum = if overshot { momentum / 2.0 } else { (momentum * 1.2).clamp(0.4, 0.9) };
            before = after;
        }
        Ok(false)
    }

    /// Takes the step in `B`, from the coefficients in `by_sample`.
    fn update_bases(&mut self, tiles: &[Tile], penalty: f64) -> Result<()> {
        let step = HalsStep::new(&dense::gram(self.by_sample.view()), penalty);
        let width = self.bases.width();
        let mut rest = self.bases.vectors_mut();
        let bases_by_tile: Vec<_> =
            tiles.iter().filter_map(|tile| rest.split_off_mut(..tile.edges.len() * width)).collect();
        tiles.par_iter().zip(bases_by_tile).with_max_len(1).try_for_each(|(tile, bases)| {
            self.control.checkpoint()?;
            step.improve(&tile.times_coefficients(&self.by_sample), bases);
            Ok(())
        })
    }

    /// Takes the step in `A`.
    fn update_coefficients(&mut self, tiles: &[Tile]) -> Result<()> {
        self.compute_products(tiles)?;
        self.project(tiles)
    }

    /// Puts `WB'`, the inner product of each graph with each signature, in `by_sample`.
    fn compute_products(&mut self, tiles: &[Tile]) -> Result<()> {
        self.by_sample.vectors_mut().fill(Lanes::default());
        for tile in tiles {
            self.control.checkpoint()?;
            tile.times_bases(&self.bases, &mut self.by_sample);
        }
        Ok(())
    }

    /// Turns the inner products in `by_sample` into coefficients, and updates the squared error.
    fn project(&mut self, tiles: &[Tile]) -> Result<()> {
        const BLOCK_SAMPLES: usize = 128;
        let gram = ShiftedGram::new(&dense::gram(self.bases.view().slice(s![..edge_count(tiles), ..])));
        let k = self.bases.k();
        let width = self.bases.width();
        let blocks = self.by_sample.vectors_mut().par_chunks_mut(BLOCK_SAMPLES * width);
        let blocks = blocks.zip(self.coefficients.par_chunks_mut(BLOCK_SAMPLES * k));
        let minima = blocks.enumerate().map(|(block, (rows, coefficients))| {
            self.control.checkpoint()?;
            let regulariser = self.regulariser.as_ref().map(|regulariser| (regulariser, block * BLOCK_SAMPLES));
            Ok(dispatch!(Level::new(), simd => project_block(simd, &gram, regulariser, rows, coefficients, k)))
        });
        let minimum: f64 = minima.collect::<Result<Vec<_>>>()?.iter().sum();
        self.squared_error = (self.squared_norm + 2.0 * minimum).max(0.0);
        Ok(())
    }
}

/// Turns each of `rows` from a sample's inner products `p` into its coefficients `a`, which it also writes to
/// `coefficients`. It returns the sum of `½a'Ga − p·a`, where `G = BB'`. A regulariser comes with the number of the
/// block's first sample.
#[inline(always)]
fn project_block<S: Simd>(
    simd: S,
    gram: &ShiftedGram,
    regulariser: Option<(&Regulariser, usize)>,
    rows: &mut [Lanes],
    coefficients: &mut [f64],
    k: usize,
) -> f64 {
    let mut simplex = SimplexSolver::new(simd, gram);
    let mut products = vec![0.0; k];
    let mut scratch = vec![0.0; k];
    let mut total = 0.0;
    let samples = rows.chunks_exact_mut(k.div_ceil(LANES)).zip(coefficients.chunks_exact_mut(k));
    for (index, (row, coefficients)) in samples.enumerate() {
        let row = row.as_flattened_mut();
        products.iter_mut().zip(&*row).for_each(|(double, &single)| *double = f64::from(single));
        total += match regulariser {
            None => simplex.solve(&products, 0.0, coefficients),
            Some((regulariser, first_sample)) => {
                regulariser.solve(&mut simplex, first_sample + index, &products, &mut scratch, coefficients)
            }
        };
        row.iter_mut().zip(&*coefficients).for_each(|(single, &double)| *single = double as f32);
    }
    total
}

/// Applies momentum: moves `bases` further in the direction from `plain_bases`, and saves there the value that they
/// had.
fn extrapolate(bases: &mut [Lanes], plain_bases: &mut [Lanes], momentum: f32) {
    bases.par_iter_mut().zip(plain_bases).with_min_len(1 << 14).for_each(|(new, old)| {
        let before = std::mem::replace(old, *new);
        new.iter_mut().zip(before).for_each(|(new, before)| *new = (*new + momentum * (*new - before)).max(0.0));
    });
}

fn edge_count(tiles: &[Tile]) -> usize {
    tiles.last().map_or(0, |tile| tile.edges.end)
}
