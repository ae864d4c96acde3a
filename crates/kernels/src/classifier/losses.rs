//! The models' losses and their gradient. The hinge's corner is rounded, about each sample's multiplier.

use std::array::from_fn;

use rayon::prelude::*;

use super::Loss;
use super::lanes::{self, Sample};
use super::problem::Problem;
use super::vectors::{self, Real};

const BLOCK: usize = 32;
/// Over this stretch of margins, a multiplier of a half rounds the hinge from 0 to 2.
pub const USUAL_WIDTH: f64 = 2.0;

pub struct Losses<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    /// With the scores of the latest evaluation that saw them.
    pub samples: Vec<Sample<F, N>>,
    /// The stretch of margins over which the hinge's corner is rounded.
    pub width: f64,
    /// The margin past which a sample may rest.
    pub certain: f64,
    /// Samples that evaluations pass over for now. It may be empty.
    resting: Vec<bool>,
    /// Evaluations estimate the whole from one block of samples in this many.
    pub stride: usize,
}

impl<'a, F: Real, const N: usize> Losses<'a, F, N> {
    pub fn new(problem: &'a Problem, mut samples: Vec<Sample<F, N>>) -> Self {
        samples.iter_mut().for_each(|own| own.multipliers = [F::of(0.5); N]);
        let certain = if problem.loss == Loss::Hinge { 4.0 } else { 16.0 };
        Self { problem, samples, width: USUAL_WIDTH, certain, resting: Vec::new(), stride: 1 }
    }

    /// The gradient has the weights' slopes, and then the intercepts'.
    pub fn evaluate(&mut self, weights: &[[F; N]], intercepts: [F; N]) -> (f64, Vec<[F; N]>) {
        let Self { problem, ref resting, stride, .. } = *self;
        // Each stripe costs a gradient of its own.
        let stripes = (problem.design.cells() / (100_000 + 16 * weights.len())).clamp(1, 64);
        let pass = Pass { problem, resting, stride, width: F::of(self.width), weights, intercepts };
        let (loss, mut gradient) = pass.over(0, &mut self.samples, stripes);
        if stride > 1 {
            gradient.as_flattened_mut().iter_mut().for_each(|slope| *slope *= F::of(stride as f64));
        }
        (loss * stride as f64, gradient)
    }

    /// Where the classes nearly separate, most samples are too far from the boundary to have any loss.
    pub fn rest_the_certain(&mut self) {
        let certain = F::of(self.certain);
        self.resting =
            self.samples.iter().map(|own| own.scores.iter().all(|&score| own.sign * score > certain)).collect();
        if self.resting.iter().filter(|&&rests| rests).count() < self.samples.len() / 3 {
            self.wake();
        }
    }

    pub fn some_rest(&self) -> bool {
        !self.resting.is_empty()
    }

    pub fn wake(&mut self) {
        self.resting.clear();
    }

    /// About the mean second derivative of the loss.
    pub fn curvature(&self) -> f64 {
        let width = self.width;
        let total = self.sum(|margin, multiplier| match self.problem.loss {
            Loss::Hinge => f64::from((0.0..=1.0).contains(&(multiplier + (1.0 - margin) / width))) / width,
            Loss::Logistic => 0.25 / (1.0 + margin * margin / 8.0).powi(2),
        });
        total / N as f64
    }

    /// Moves the multipliers to the rounded hinge's slopes. Returns how far those between their bounds are from a
    /// margin of 1, in units of the objective.
    pub fn update_multipliers(&mut self) -> f64 {
        let width = F::of(self.width);
        for own in &mut self.samples {
            own.multipliers = from_fn(|at| rounded_hinge(own.sign * own.scores[at], own.multipliers[at], width).1);
        }
        self.sum(|margin, multiplier| if multiplier < 1.0 { multiplier * (1.0 - margin).abs() } else { 0.0 })
    }

    /// Of a weighted `term` of each margin and its multiplier.
    fn sum(&self, term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
        let of_sample = |own: &Sample<F, N>| -> f64 {
            let term = |at: usize| term((own.sign * own.scores[at]).into(), own.multipliers[at].into());
            (0..N).map(|at| own.weights[at].into() * term(at)).sum()
        };
        let parts: Vec<f64> = self.samples.par_chunks(8192).map(|part| part.iter().map(of_sample).sum()).collect();
        parts.iter().sum()
    }
}

struct Pass<'a, F, const N: usize> {
    problem: &'a Problem<'a>,
    resting: &'a [bool],
    stride: usize,
    width: F,
    weights: &'a [[F; N]],
    intercepts: [F; N],
}

impl<F: Real, const N: usize> Pass<'_, F, N> {
    /// Halving fixes the order of the sums whatever the number of threads.
    fn over(&self, first: usize, samples: &mut [Sample<F, N>], stripes: usize) -> (f64, Vec<[F; N]>) {
        if stripes > 1 {
            let middle = samples.len() / 2;
            let (early, late) = samples.split_at_mut(middle);
            let (mut early, late) =
                rayon::join(|| self.over(first, early, stripes / 2), || self.over(first + middle, late, stripes / 2));
            vectors::add_scaled(early.1.as_flattened_mut(), late.1.as_flattened(), 1.0);
            return (early.0 + late.0, early.1);
        }
        let (mut totals, mut pulls, mut gradient) =
            ([Total::ZERO; N], [0.0; N], vec![[F::zero(); N]; self.weights.len() + 1]);
        let tiles = &self.problem.design.tiles;
        let in_stride = |number: usize| self.stride == 1 || (number / BLOCK).is_multiple_of(self.stride);
        let awake =
            (first..).zip(samples).filter(|&(number, _)| in_stride(number) && self.resting.get(number) != Some(&true));
        let (mut awake, mut slopes): (Vec<_>, Vec<_>) = (awake.collect(), Vec::new());
        // Either a block's rows stay in cache between their two uses, or a tile's weights do between its rows.
        for block in awake.chunks_mut(if tiles.len() == 1 { BLOCK } else { usize::MAX }) {
            block.iter_mut().for_each(|(_, sample)| sample.scores = self.intercepts);
            for tile in tiles {
                block
                    .iter_mut()
                    .for_each(|(number, own)| own.scores = lanes::scores(&tile[*number], self.weights, own.scores));
            }
            slopes.resize(block.len(), [F::zero(); N]);
            for ((_, sample), slopes) in block.iter().zip(&mut slopes) {
                let falls: [F; N] = from_fn(|at| {
                    let (margin, weight) = (sample.sign * sample.scores[at], sample.weights[at]);
                    match self.problem.loss {
                        Loss::Hinge => {
                            let (loss, fall) = rounded_hinge(margin, sample.multipliers[at], self.width);
                            totals[at].plain += weight.into() * loss;
                            fall
                        }
                        Loss::Logistic if weight == F::zero() => weight,
                        Loss::Logistic => totals[at].add_logistic(margin, weight.into()),
                    }
                });
                *slopes = from_fn(|at| -sample.sign * sample.weights[at] * falls[at]);
                pulls = from_fn(|at| pulls[at] + slopes[at].into());
            }
            for tile in tiles {
                block
                    .iter()
                    .zip(&slopes)
                    .for_each(|((number, _), &own)| lanes::add_row(&mut gradient, &tile[*number], own));
            }
        }
        gradient[self.weights.len()] = pulls.map(F::of);
        (totals.iter().map(Total::value).sum(), gradient)
    }
}

/// A weighted sum of losses: `plain + weight × ln(product)`. One logarithm of a product stands for many.
#[derive(Clone, Copy)]
pub struct Total {
    plain: f64,
    weight: f64,
    product: f64,
}

impl Total {
    pub const ZERO: Self = Self { plain: 0.0, weight: 0.0, product: 1.0 };

    /// Returns how fast the loss falls with the margin.
    #[inline(always)]
    pub fn add_logistic<F: Real>(&mut self, margin: F, weight: f64) -> F {
        if weight != self.weight || self.product > 1e300 {
            *self = Self { plain: self.value(), weight, product: 1.0 };
        }
        let odds = (-margin.abs()).exp();
        self.plain += weight * (-margin.into()).max(0.0);
        self.product *= 1.0 + odds.into();
        (if margin > F::zero() { odds } else { F::one() }) / (F::one() + odds)
    }

    pub fn value(&self) -> f64 {
        self.plain + self.weight * self.product.ln()
    }
}

/// The hinge's augmented Lagrangian, raised to be zero for a wide margin, and how fast it falls.
#[inline(always)]
fn rounded_hinge<F: Real>(margin: F, multiplier: F, width: F) -> (f64, F) {
    let slope = (multiplier + (F::one() - margin) / width).max(F::zero()).min(F::one());
    let own: f64 = slope.into();
    (own * (1.0 - margin.into() + width.into() * (multiplier.into() - 0.5 * own)), slope)
}
