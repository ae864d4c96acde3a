//! The signature paper's regularisers `Ω(A)`, and how each changes a sample's step in `A`.
//!
//! - Similarity (Equation 5) penalises the distance between the coefficients of linked samples. Before each pass it is
//!   replaced by an upper bound that touches it at the current `A` and separates by sample (majorise-minimise).
//! - A margin loss (Equations 6 and 7) is the loss of a linear classifier `Θ` on the coefficients. Before each pass the
//!   classifier is refitted.
//!
//! In both cases no pass raises the objective. As in the formulas, `a` is the coefficients: all of `A`, row by row, or
//! one sample's row.

use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::Simd;

use super::dual_search::{DualSearch, sign};
use super::simplex::SimplexSolver;
use crate::classifier::{self, Cell, Linear, Loss, log_loss};
use crate::{Control, Result};

/// A margin loss includes the penalty `RIDGE × ‖Θ‖² / 2`. With an unpenalised `Θ`, a tiny change in `A` would bring the
/// loss to zero, and `B` would learn nothing from the labels.
pub const RIDGE: f64 = 0.01;

/// Two samples that should have similar coefficients, and how much that matters.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub samples: [usize; 2],
    pub weight: f64,
}

/// A choice of the regulariser `Ω`, with its data. A label of `None` marks an unlabelled sample.
#[derive(Clone, Copy)]
pub enum Omega<'a> {
    /// Similarity, with a link between every two samples of one class.
    Classes(&'a [Option<bool>]),
    /// Similarity, with the links listed.
    Links(&'a [Link]),
    /// The loss of a linear classifier that predicts the labels from the coefficients.
    Margin(Loss, &'a [Option<bool>]),
}

/// The state of a regulariser during a fit.
pub(super) struct Regulariser<'a> {
    omega: Omega<'a>,
    k: usize,
    /// The weight of `Ω` in the objective, `lambda × ‖W‖²`.
    strength: f64,
    /// The numbers of negative and of positive samples.
    class_sizes: [f64; 2],
    /// The bound on similarity adds `ridge × ‖a‖² / 2 − linear_term·a` to each sample's problem.
    ridges: Vec<f64>,
    linear_terms: Vec<f64>,
    /// The classifier of a margin loss.
    theta: Linear,
    /// For each sample, the multiple of `Θ` that its last step added to the linear term. They are the bits of `f64`s,
    /// so that threads can store them through a shared reference.
    multipliers: Vec<AtomicU64>,
    /// The value of `Θ` to go back to, while a trial step has not yet been accepted.
    theta_before_trial: Option<Linear>,
    /// The size of the next trial step.
    step_size: f64,
}

impl<'a> Regulariser<'a> {
    pub fn new(omega: Omega<'a>, samples: usize, k: usize, strength: f64) -> Self {
        let class_sizes = match omega {
            Omega::Classes(labels) | Omega::Margin(_, labels) => {
                [false, true].map(|class| labels.iter().filter(|&&label| label == Some(class)).count() as f64)
            }
            Omega::Links(_) => [0.0; 2],
        };
        let multipliers = (0..samples).map(|_| AtomicU64::default()).collect();
        let theta = Linear { weights: vec![0.0; k], intercept: 0.0 };
        Self {
            omega,
            k,
            strength,
            class_sizes,
            ridges: vec![0.0; samples],
            linear_terms: vec![0.0; samples * k],
            theta,
            multipliers,
            theta_before_trial: None,
            step_size: 0.05,
        }
    }

    /// The regulariser's term in the objective, `strength × Ω(A)`.
    pub fn value(&self, a: &[f64]) -> f64 {
        match self.omega {
            Omega::Margin(loss, labels) => self.margin_value(loss, labels, a, &self.theta),
            Omega::Classes(_) | Omega::Links(_) => {
                let mut total = 0.0;
                self.for_each_anchor(a, |sample, ridge, anchor| {
                    total +=
                        0.5 * ridge * self.row(a, sample).iter().zip(anchor).map(|(x, y)| (x - y).powi(2)).sum::<f64>();
                });
                total
            }
        }
    }

    /// Prepares for a pass from the coefficients `a`.
    pub fn refresh(&mut self, a: &[f64], control: &dyn Control) -> Result<()> {
        match self.omega {
            Omega::Margin(loss, labels) => self.refit_classifier(loss, labels, a, control)?,
            Omega::Classes(_) | Omega::Links(_) => self.bound_similarity(a),
        }
        Ok(())
    }

    /// Refits `Θ` to the coefficients `a`. If that gains under 1% on a hinge loss, it takes a trial step instead.
    fn refit_classifier(
        &mut self,
        loss: Loss,
        labels: &[Option<bool>],
        a: &[f64],
        control: &dyn Control,
    ) -> Result<()> {
        let cells =
            |sample| (0..).zip(self.row(a, sample)).map(|(column, &value)| Cell { column, value: value as f32 });
        let (rows, known_labels): (Vec<_>, Vec<_>) =
            labelled(labels).map(|(sample, label)| (cells(sample), label)).unzip();
        // The classifier weighs its summed loss by `c` against `‖Θ‖² / 2`.
        let c = 1.0 / (RIDGE * known_labels.len() as f64);
        let theta = classifier::fit_exactly(rows.into_iter().collect(), &known_labels, loss, c, &self.theta, control)?;
        let refitted_value = self.margin_value(loss, labels, a, &theta);
        let current_value = self.value(a);
        // A trial step that the solver has not undone was a success, so the next may be larger.
        if self.theta_before_trial.take().is_some() {
            self.step_size *= 1.3;
        }
        if loss == Loss::Hinge && refitted_value > 0.99 * current_value {
            self.trial_step(labels, a);
        } else if refitted_value < current_value {
            self.theta = theta;
        }
        Ok(())
    }

    /// Rebuilds the upper bound on similarity, with its anchors fixed at the coefficients `a`.
    fn bound_similarity(&mut self, a: &[f64]) {
        let mut ridges = vec![0.0; self.ridges.len()];
        let mut linear_terms = vec![0.0; a.len()];
        self.for_each_anchor(a, |sample, ridge, anchor| {
            ridges[sample] += ridge;
            linear_terms[sample * self.k..]
                .iter_mut()
                .zip(anchor)
                .for_each(|(sum, coefficient)| *sum += ridge * coefficient);
        });
        self.ridges = ridges;
        self.linear_terms = linear_terms;
    }

    /// Takes a gradient step in `Θ` that allows for `A` adapting to it.
    ///
    /// Alternation stalls once samples sit on the hinge's corner, because no change of `Θ` alone can then help. This
    /// step may raise the objective, and the solver then calls [`Self::backtrack`].
    fn trial_step(&mut self, labels: &[Option<bool>], a: &[f64]) {
        let mut next = Linear {
            weights: self.theta.weights.iter().map(|weight| weight * (1.0 - self.step_size)).collect(),
            ..self.theta
        };
        for (sample, _) in labelled(labels) {
            let step = self.step_size * self.multiplier(sample) / (self.strength * RIDGE);
            next.weights
                .iter_mut()
                .zip(self.row(a, sample))
                .for_each(|(weight, coefficient)| *weight += step * (coefficient - 1.0 / self.k as f64));
            next.intercept += step / self.k as f64;
        }
        self.theta_before_trial = Some(std::mem::replace(&mut self.theta, next));
    }

    /// Undoes the last trial step, and returns whether a smaller one is worth trying. It returns `None` if there is no
    /// step to undo.
    pub fn backtrack(&mut self) -> Option<bool> {
        self.theta = self.theta_before_trial.take()?;
        self.step_size /= 3.0;
        Some(self.step_size > 1e-4)
    }

    /// Similarity is a sum of terms `ridge × ‖a − anchor‖² / 2`, where an anchor is a class's mean or a link's
    /// midpoint. This visits the sample, ridge and anchor of each term.
    fn for_each_anchor(&self, a: &[f64], mut visit: impl FnMut(usize, f64, &[f64])) {
        match self.omega {
            Omega::Classes(labels) => {
                let mut means = [vec![0.0; self.k], vec![0.0; self.k]];
                for (sample, label) in labelled(labels) {
                    let size = self.class_sizes[usize::from(label)];
                    means[usize::from(label)]
                        .iter_mut()
                        .zip(self.row(a, sample))
                        .for_each(|(mean, coefficient)| *mean += coefficient / size);
                }
                let link_strength = self.strength / self.class_sizes.iter().map(|size| size * size).sum::<f64>();
                for (sample, class) in labelled(labels).map(|(sample, label)| (sample, usize::from(label))) {
                    visit(sample, link_strength * self.class_sizes[class], &means[class]);
                }
            }
            Omega::Links(links) => {
                let total_weight: f64 = links.iter().map(|link| link.weight).sum();
                let mut midpoint = Vec::new();
                for &Link { samples, weight } in links {
                    midpoint.clear();
                    midpoint.extend(
                        self.row(a, samples[0]).iter().zip(self.row(a, samples[1])).map(|(x, y)| x.midpoint(*y)),
                    );
                    samples
                        .into_iter()
                        .for_each(|sample| visit(sample, self.strength * weight / total_weight, &midpoint));
                }
            }
            Omega::Margin(..) => {}
        }
    }

    /// `strength × Ω(A)` for a margin loss with the classifier `theta`.
    fn margin_value(&self, loss: Loss, labels: &[Option<bool>], a: &[f64], theta: &Linear) -> f64 {
        let losses = labelled(labels).map(|(sample, label)| {
            let margin = margin(theta, self.row(a, sample), label);
            let sample_loss = match loss {
                Loss::Hinge => (1.0 - margin).max(0.0),
                Loss::Logistic => log_loss(margin, true),
            };
            self.loss_weight(loss, label) * sample_loss
        });
        losses.sum::<f64>()
            + self.strength * RIDGE / 2.0 * theta.weights.iter().map(|weight| weight * weight).sum::<f64>()
    }

    /// The weight of one sample's loss. The hinge gives the two classes equal total weight.
    fn loss_weight(&self, loss: Loss, label: bool) -> f64 {
        match loss {
            Loss::Hinge => self.strength / (2.0 * self.class_sizes[usize::from(label)]),
            Loss::Logistic => self.strength / (self.class_sizes[0] + self.class_sizes[1]),
        }
    }

    fn row<'b>(&self, a: &'b [f64], sample: usize) -> &'b [f64] {
        &a[sample * self.k..][..self.k]
    }

    fn multiplier(&self, sample: usize) -> f64 {
        f64::from_bits(self.multipliers[sample].load(Ordering::Relaxed))
    }

    /// Takes one sample's regularised step in `A`, given its inner `products` with the signatures. It returns
    /// `½a'Ga − products·a`, without the regulariser's part. `scratch` is as long as `products`.
    ///
    /// Either regulariser adds a multiple of a direction to the linear term. For similarity the multiple is 1. For a
    /// margin loss the direction is `Θ`, and a [`DualSearch`] finds the multiple.
    #[inline(always)]
    pub fn solve<S: Simd>(
        &self,
        simplex: &mut SimplexSolver<S>,
        sample: usize,
        products: &[f64],
        scratch: &mut [f64],
        a: &mut [f64],
    ) -> f64 {
        let (direction, mut search) = match self.omega {
            Omega::Margin(loss, labels) if let Some(label) = labels[sample] => {
                let search = DualSearch::new(loss, label, self.loss_weight(loss, label), self.multiplier(sample));
                (&self.theta.weights[..], Some(search))
            }
            // A margin loss leaves an unlabelled sample alone, because its linear terms stay zero.
            Omega::Classes(_) | Omega::Links(_) | Omega::Margin(..) => (self.row(&self.linear_terms, sample), None),
        };
        loop {
            let multiplier = search.as_ref().map_or(1.0, DualSearch::multiplier);
            for ((linear, product), component) in scratch.iter_mut().zip(products).zip(direction) {
                *linear = product + multiplier * component;
            }
            let minimum = simplex.solve(scratch, self.ridges[sample], a);
            if let Some(search) = &mut search {
                if search.advance(margin(&self.theta, a, search.label), || simplex.sensitivity(direction)) {
                    continue;
                }
                self.multipliers[sample].store(multiplier.to_bits(), Ordering::Relaxed);
            }
            let regulariser_part = |(coefficient, component): (&f64, &f64)| {
                coefficient * (0.5 * self.ridges[sample] * coefficient - multiplier * component)
            };
            return minimum - a.iter().zip(direction).map(regulariser_part).sum::<f64>();
        }
    }
}

/// Yields each sample that has a label, with that label.
fn labelled(labels: &[Option<bool>]) -> impl Iterator<Item = (usize, bool)> {
    labels.iter().enumerate().filter_map(|(sample, &label)| Some((sample, label?)))
}

/// The classifier's score for one sample, signed so that it is positive on the side of the sample's label.
fn margin(theta: &Linear, a: &[f64], label: bool) -> f64 {
    sign(label)
        * (theta.intercept + theta.weights.iter().zip(a).map(|(weight, coefficient)| weight * coefficient).sum::<f64>())
}
