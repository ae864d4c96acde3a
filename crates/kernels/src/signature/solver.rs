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
use super::dense::{self, Dense, LANES, Lanes};
use super::matrix::{Matrix, Tile};
use super::regulariser::{Omega, Regulariser};
use super::simplex::{Hull, Simplex};
use super::{Options, seeding};
use crate::{Control, Extent, Result};

const PILOT_SAMPLES: usize = 4096;

/// Minimise `½‖W − AB‖² + penalty × ΣB + lambda × ‖W‖² × Ω(A)`.
pub struct Task<'a> {
    pub matrix: &'a Matrix,
    /// `‖W‖²`, with the edges that the matrix leaves out.
    pub squares: f64,
    pub penalty: f64,
    pub omega: Option<Omega<'a>>,
    /// Coefficients to begin with.
    pub start: Option<Array2<f64>>,
    /// A change to each sample's entry in the first column, under which to project the samples once more.
    pub shift: Option<Vec<f64>>,
}

pub struct Solution {
    /// Edges × signatures.
    pub bases: Dense,
    /// Samples × signatures: the projection onto `bases`, which no label has a say in.
    pub coefficients: Array2<f64>,
    /// The same under the task's `shift`.
    pub shifted_coefficients: Option<Array2<f64>>,
    pub residual: f64,
    pub objectives: Vec<f64>,
    pub iterations: usize,
    pub converged: bool,
}

pub fn solve(task: Task, options: &Options, control: &dyn Control) -> Result<Solution> {
    let Task { matrix, squares, penalty, .. } = task;
    let (samples, k, head) = (matrix.samples(), options.k, &matrix.tiles[..1]);
    control.reserve(3 * Dense::bytes(matrix.edges(), k) + 8 * Dense::bytes(samples, k))?;
    let bases = Dense::zeros(matrix.edges(), k);
    let mut solver = match &task.start {
        Some(start) => {
            let mut solver = Solver::new(head, squares, bases, 0, control)?;
            for (sample, own) in start.rows().into_iter().enumerate() {
                solver.by_sample.row_mut(sample).iter_mut().zip(own).for_each(|(narrow, &wide)| *narrow = wide as f32);
            }
            solver.update_bases(head, 0.0)?;
            Solver::new(head, squares, solver.bases, 0, control)?
        }
        None => pilot(&task, bases, options, control)?,
    };
    if let Some(omega) = task.omega {
        solver.descend(head, penalty, options.tol.max(1e-3), options.max_iter / 2)?;
        solver.regulariser = Some(Regulariser::new(omega, samples, k, options.lambda * squares));
    }
    solver.objectives.clear();
    if matrix.tiles.len() > 1 {
        solver.descend(head, penalty, options.tol, options.max_iter * 3 / 4)?;
    }
    let converged = solver.descend(&matrix.tiles, penalty, options.tol, options.max_iter)?;
    // The regularised coefficients have memorised the labels, and must not leave.
    if solver.regulariser.take().is_some() {
        solver.update_coefficients(&matrix.tiles)?;
    }
    let as_array = |rows: &[f64]| Array2::from_shape_vec((samples, k), rows.to_vec()).expect("one row for each sample");
    let coefficients = as_array(&solver.coefficients);
    let residual = solver.residual;
    let mut shifted_coefficients = None;
    if let Some(shift) = &task.shift {
        solver.find_pulls(&matrix.tiles)?;
        for (sample, &change) in shift.iter().enumerate() {
            let pulls = solver.by_sample.row_mut(sample).iter_mut();
            pulls.zip(solver.bases.view().row(0)).for_each(|(pull, weight)| *pull += change as f32 * weight);
        }
        solver.project(&matrix.tiles)?;
        shifted_coefficients = Some(as_array(&solver.coefficients));
    }
    let Solver { bases, objectives, iterations, .. } = solver;
    Ok(Solution { bases, coefficients, shifted_coefficients, residual, objectives, iterations, converged })
}

/// Seeds the bases and improves them on some of the samples, and returns a solver for all.
fn pilot<'a>(task: &Task, mut bases: Dense, options: &Options, control: &'a dyn Control) -> Result<Solver<'a>> {
    let (head, mut rng) = (&task.matrix.tiles[..1], ChaCha8Rng::seed_from_u64(options.seed));
    let pilot = [head[0].sample(PILOT_SAMPLES.max(64 * options.k), &mut rng)];
    let part = pilot[0].rows.len() as f64 / task.matrix.samples() as f64;
    let squares = pilot[0].squares() + part * (task.squares - head[0].squares()).max(0.0);
    seeding::seed(&pilot[0], &mut rng, &mut bases);
    let mut solver = Solver::new(&pilot, squares, bases, 0, control)?;
    if task.penalty > 0.0 {
        // The penalty would empty a signature that is still one patient's graph, before others could take it up.
        solver.descend(&pilot, 0.0, options.tol.max(1e-2), options.max_iter / 4)?;
    }
    if part < 1.0 {
        solver.descend(&pilot, part * task.penalty, options.tol, options.max_iter / 2)?;
        solver = Solver::new(head, task.squares, solver.bases, solver.iterations, control)?;
    }
    Ok(solver)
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
    regulariser: Option<Regulariser<'a>>,
    objectives: Vec<f64>,
    iterations: usize,
}

impl<'a> Solver<'a> {
    fn new(tiles: &[Tile], squares: f64, bases: Dense, iterations: usize, control: &'a dyn Control) -> Result<Self> {
        let (samples, k) = (tiles[0].rows.len(), bases.k());
        let (coefficients, by_sample) = (vec![0.0; samples * k], Dense::zeros(samples, k));
        let mut solver = Self {
            squares,
            control,
            bases,
            coefficients,
            by_sample,
            residual: squares,
            regulariser: None,
            objectives: Vec::new(),
            iterations,
        };
        solver.update_coefficients(tiles)?;
        Ok(solver)
    }

    /// Runs passes over `tiles` until one gains under `tol` of the objective, and says whether that happened.
    fn descend(&mut self, tiles: &[Tile], penalty: f64, tol: f64, max_iter: usize) -> Result<bool> {
        let active = edges(tiles) * self.bases.width();
        let objective = |solver: &Self| {
            let omega = solver.regulariser.as_ref().map_or(0.0, |own| own.value(&solver.coefficients));
            let total = if penalty > 0.0 { dense::sum(&solver.bases.vectors()[..active]) } else { 0.0 };
            0.5 * solver.residual + penalty * total + omega
        };
        let mut before = objective(self);
        let mut plain = vec![Lanes::default(); active];
        let mut momentum = 0.0;
        while self.iterations < max_iter {
            self.control.report("pass", self.iterations, Extent::AtMost(max_iter));
            self.iterations += 1;
            if let Some(regulariser) = &mut self.regulariser {
                regulariser.refresh(&self.coefficients, self.control)?;
            }
            self.update_bases(tiles, penalty)?;
            extrapolate(&mut self.bases.vectors_mut()[..active], &mut plain, momentum);
            self.update_coefficients(tiles)?;
            let mut after = objective(self);
            let has_risen = after > before;
            let may_retry = self.regulariser.as_mut().filter(|_| has_risen).and_then(Regulariser::retreat);
            let overshot = has_risen && (momentum > 0.0 || may_retry.is_some());
            if overshot {
                self.bases.vectors_mut()[..active].copy_from_slice(&plain);
                self.update_coefficients(tiles)?;
                after = objective(self);
            }
            self.objectives.push(after / self.squares);
            // The floor ends a near-perfect fit before its gains are only rounding.
            if before - after <= tol * after.max(1e-3 * self.squares) && may_retry != Some(true) {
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
        self.find_pulls(tiles)?;
        self.project(tiles)
    }

    /// Puts `WB'` in `by_sample`.
    fn find_pulls(&mut self, tiles: &[Tile]) -> Result<()> {
        self.by_sample.vectors_mut().fill(Lanes::default());
        for tile in tiles {
            self.control.checkpoint()?;
            tile.times_bases(&self.bases, &mut self.by_sample);
        }
        Ok(())
    }

    /// Turns the pulls in `by_sample` into coefficients.
    fn project(&mut self, tiles: &[Tile]) -> Result<()> {
        const BLOCK: usize = 128;
        let hull = Hull::new(&dense::gram(self.bases.view().slice(s![..edges(tiles), ..])));
        let (k, width) = (self.bases.k(), self.bases.width());
        let blocks = self.by_sample.vectors_mut().par_chunks_mut(BLOCK * width);
        let minima =
            blocks.zip(self.coefficients.par_chunks_mut(BLOCK * k)).enumerate().map(|(block, (rows, coefficients))| {
                self.control.checkpoint()?;
                let regulariser = self.regulariser.as_ref().map(|own| (own, block * BLOCK));
                Ok(dispatch!(Level::new(), simd => project_block(simd, &hull, regulariser, rows, coefficients, k)))
            });
        let minimum: f64 = minima.collect::<Result<Vec<_>>>()?.iter().sum();
        self.residual = (self.squares + 2.0 * minimum).max(0.0);
        Ok(())
    }
}

/// Turns each of `rows` from a sample's pull into its coefficients, and sums `½a'Ga − pull·a`. A regulariser comes
/// with the block's first sample.
#[inline(always)]
fn project_block<S: Simd>(
    simd: S,
    hull: &Hull,
    regulariser: Option<(&Regulariser, usize)>,
    rows: &mut [Lanes],
    coefficients: &mut [f64],
    k: usize,
) -> f64 {
    let mut simplex = Simplex::new(simd, hull);
    let (mut pull, mut scratch, mut total) = (vec![0.0; k], vec![0.0; k], 0.0);
    for (at, (row, own)) in rows.chunks_exact_mut(k.div_ceil(LANES)).zip(coefficients.chunks_exact_mut(k)).enumerate() {
        let row = row.as_flattened_mut();
        pull.iter_mut().zip(&*row).for_each(|(wide, &narrow)| *wide = f64::from(narrow));
        total += match regulariser {
            None => simplex.solve(&pull, 0.0, own),
            Some((regulariser, first)) => regulariser.solve(&mut simplex, first + at, &pull, &mut scratch, own),
        };
        row.iter_mut().zip(&*own).for_each(|(narrow, &wide)| *narrow = wide as f32);
    }
    total
}

/// Carries `bases` further along their move from `plain`, and leaves their unextended value there.
fn extrapolate(bases: &mut [Lanes], plain: &mut [Lanes], momentum: f32) {
    bases.par_iter_mut().zip(plain).with_min_len(1 << 14).for_each(|(new, old)| {
        let before = std::mem::replace(old, *new);
        new.iter_mut().zip(before).for_each(|(new, before)| *new = (*new + momentum * (*new - before)).max(0.0));
    });
}

fn edges(tiles: &[Tile]) -> usize {
    tiles.last().map_or(0, |tile| tile.edges.end)
}
