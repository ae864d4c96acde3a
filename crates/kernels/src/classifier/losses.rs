//! Evaluates the loss and its gradient for the primal solver. This is where a fit spends most of its time.
//!
//! A sample's *margin* is its score times the sign of its label. The hinge is smoothed by using its augmented
//! Lagrangian, in which each sample has a multiplier between 0 and 1.

use std::array::from_fn;

use rayon::prelude::*;

use super::lanes::{self, Sample};
use super::logistic::LossSum;
use super::options::Loss;
use super::problem::Problem;
use super::vectors::{self, Real};

/// Samples are processed in blocks of this many, whose rows stay in cache.
const BLOCK_SAMPLES: usize = 32;
/// With this width and the initial multiplier of a half, the hinge is smoothed between margins of 0 and 2.
pub const INITIAL_SMOOTHING_WIDTH: f64 = 2.0;

/// The loss of each of `N` models, summed over the samples.
pub struct Losses<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    /// Each sample holds its scores from the latest evaluation that included it.
    pub samples: Vec<Sample<F, N>>,
    /// The length of the range of margins over which the hinge's corner is smoothed.
    pub smoothing_width: f64,
    /// A sample may be shrunk if its margin exceeds this in every model.
    pub shrink_margin: f64,
    /// Marks the samples that evaluations skip for now. It is empty if they skip none.
    shrunk: Vec<bool>,
    /// Evaluations use one block of samples in this many, and scale the result up.
    pub stride: usize,
}

impl<'a, F: Real, const N: usize> Losses<'a, F, N> {
    pub fn new(problem: &'a Problem, mut samples: Vec<Sample<F, N>>) -> Self {
        samples.iter_mut().for_each(|sample| sample.multipliers = [F::of(0.5); N]);
        let shrink_margin = match problem.loss {
            Loss::Hinge => 4.0,
            Loss::Logistic => 16.0,
        };
        Self {
            problem,
            samples,
            smoothing_width: INITIAL_SMOOTHING_WIDTH,
            shrink_margin,
            shrunk: Vec::new(),
            stride: 1,
        }
    }

    /// Returns the total loss and its gradient, which has an entry for each column and a last one for the intercepts.
    pub fn evaluate(&mut self, weights: &[[F; N]], intercepts: [F; N]) -> (f64, Vec<[F; N]>) {
        let Self { problem, ref shrunk, stride, .. } = *self;
        // Each parallel task allocates a whole gradient, so it must have enough cells to be worth that.
        let tasks = (problem.design.cells() / (100_000 + 16 * weights.len())).clamp(1, 64);
        let smoothing_width = F::of(self.smoothing_width);
        let pass = GradientPass { problem, shrunk, stride, smoothing_width, weights, intercepts };
        let (loss, mut gradient) = pass.run(0, &mut self.samples, tasks);
        if stride > 1 {
            gradient.as_flattened_mut().iter_mut().for_each(|slope| *slope *= F::of(stride as f64));
        }
        (loss * stride as f64, gradient)
    }

    /// Makes evaluations skip the samples that are too far from the boundary to have any loss, if those are at least
    /// a third of all. Where the classes nearly separate, they are the great majority.
    pub fn shrink(&mut self) {
        let shrink_margin = F::of(self.shrink_margin);
        let is_far = |sample: &Sample<F, N>| sample.scores.iter().all(|&score| sample.sign * score > shrink_margin);
        self.shrunk = self.samples.iter().map(is_far).collect();
        if self.shrunk.iter().filter(|&&is_shrunk| is_shrunk).count() < self.samples.len() / 3 {
            self.unshrink();
        }
    }

    /// Returns whether evaluations are skipping shrunk samples.
    pub fn is_shrunk(&self) -> bool {
        !self.shrunk.is_empty()
    }

    pub fn unshrink(&mut self) {
        self.shrunk.clear();
    }

    /// Approximates the mean second derivative of the loss with respect to the margin.
    pub fn mean_curvature(&self) -> f64 {
        let width = self.smoothing_width;
        let total = self.weighted_sum(|margin, multiplier| match self.problem.loss {
            Loss::Hinge => f64::from((0.0..=1.0).contains(&(multiplier + (1.0 - margin) / width))) / width,
            Loss::Logistic => 0.25 / (1.0 + margin * margin / 8.0).powi(2),
        });
        total / N as f64
    }

    /// Sets each multiplier to the steepness of its smoothed hinge, and returns the gap, in units of the objective.
    ///
    /// At the optimum, a sample whose multiplier is strictly between 0 and 1 has a margin of exactly 1. The gap sums
    /// how far such samples are from that.
    pub fn update_multipliers(&mut self) -> f64 {
        let width = F::of(self.smoothing_width);
        for sample in &mut self.samples {
            sample.multipliers =
                from_fn(|model| smoothed_hinge(sample.sign * sample.scores[model], sample.multipliers[model], width).1);
        }
        self.weighted_sum(|margin, multiplier| if multiplier < 1.0 { multiplier * (1.0 - margin).abs() } else { 0.0 })
    }

    /// Sums `term(margin, multiplier)` over all samples and models, with the weights of their losses.
    fn weighted_sum(&self, term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
        let sample_sum = |sample: &Sample<F, N>| -> f64 {
            let weighted_term = |model: usize| {
                let margin = sample.sign * sample.scores[model];
                sample.loss_weights[model].into() * term(margin.into(), sample.multipliers[model].into())
            };
            (0..N).map(weighted_term).sum()
        };
        let chunk_sums: Vec<f64> =
            self.samples.par_chunks(8192).map(|chunk| chunk.iter().map(sample_sum).sum()).collect();
        chunk_sums.iter().sum()
    }
}

/// What the parallel tasks of one evaluation share.
struct GradientPass<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    shrunk: &'a [bool],
    stride: usize,
    smoothing_width: F,
    weights: &'a [[F; N]],
    intercepts: [F; N],
}

impl<F: Real, const N: usize> GradientPass<'_, F, N> {
    /// Updates the scores of `samples`, which begin at `first_index`, and returns their loss and its gradient.
    fn run(&self, first_index: usize, samples: &mut [Sample<F, N>], tasks: usize) -> (f64, Vec<[F; N]>) {
        if tasks > 1 {
            // Splitting in halves fixes the order of the sums, whatever the number of threads.
            let middle = samples.len() / 2;
            let (left, right) = samples.split_at_mut(middle);
            let ((left_loss, mut gradient), (right_loss, right_gradient)) = rayon::join(
                || self.run(first_index, left, tasks / 2),
                || self.run(first_index + middle, right, tasks / 2),
            );
            vectors::add_scaled(gradient.as_flattened_mut(), right_gradient.as_flattened(), 1.0);
            return (left_loss + right_loss, gradient);
        }
        let mut losses = [LossSum::ZERO; N];
        let mut intercept_slopes = [0.0; N];
        let mut gradient = vec![[F::zero(); N]; self.weights.len() + 1];
        let tiles = &self.problem.design.tiles;
        let in_stride = |index: usize| self.stride == 1 || (index / BLOCK_SAMPLES).is_multiple_of(self.stride);
        let is_active = |index: usize| in_stride(index) && self.shrunk.get(index) != Some(&true);
        let mut active: Vec<_> = (first_index..).zip(samples).filter(|&(index, _)| is_active(index)).collect();
        // For each sample of a block, this holds the derivative of its weighted loss with respect to its scores.
        let mut score_slopes = Vec::new();
        // With one tile, small blocks keep the rows in cache between scoring them and adding them to the gradient.
        // With several, one large block keeps each tile's weights in cache instead.
        for block in active.chunks_mut(if tiles.len() == 1 { BLOCK_SAMPLES } else { usize::MAX }) {
            block.iter_mut().for_each(|(_, sample)| sample.scores = self.intercepts);
            for tile in tiles {
                for (index, sample) in block.iter_mut() {
                    sample.scores = lanes::scores(&tile[*index], self.weights, sample.scores);
                }
            }
            score_slopes.resize(block.len(), [F::zero(); N]);
            for ((_, sample), slopes) in block.iter().zip(&mut score_slopes) {
                let steepness: [F; N] = from_fn(|model| {
                    let margin = sample.sign * sample.scores[model];
                    let weight = sample.loss_weights[model];
                    match self.problem.loss {
                        Loss::Hinge => {
                            let (loss, steepness) =
                                smoothed_hinge(margin, sample.multipliers[model], self.smoothing_width);
                            losses[model].add(weight.into() * loss);
                            steepness
                        }
                        // A model that holds the sample out can skip the exponential.
                        Loss::Logistic if weight == F::zero() => weight,
                        Loss::Logistic => losses[model].add_logistic(margin, weight.into()),
                    }
                });
                *slopes = from_fn(|model| -sample.sign * sample.loss_weights[model] * steepness[model]);
                intercept_slopes = from_fn(|model| intercept_slopes[model] + slopes[model].into());
            }
            for tile in tiles {
                for ((index, _), &slopes) in block.iter().zip(&score_slopes) {
                    lanes::add_row(&mut gradient, &tile[*index], slopes);
                }
            }
        }
        gradient[self.weights.len()] = intercept_slopes.map(F::of);
        (losses.iter().map(LossSum::value).sum(), gradient)
    }
}

/// Returns the hinge's augmented Lagrangian, shifted to be zero at a wide margin, and its steepness: how fast it falls
/// with the margin.
#[inline(always)]
fn smoothed_hinge<F: Real>(margin: F, multiplier: F, width: F) -> (f64, F) {
    let steepness = (multiplier + (F::one() - margin) / width).max(F::zero()).min(F::one());
    let steepness_f64: f64 = steepness.into();
    let loss = steepness_f64 * (1.0 - margin.into() + width.into() * (multiplier.into() - 0.5 * steepness_f64));
    (loss, steepness)
}
