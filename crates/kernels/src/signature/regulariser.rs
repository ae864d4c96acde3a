//! The paper's regularisers `Ω(A)`, and what each does to a sample's step in `A`.
//!
//! Before each pass a regulariser is refreshed at the current `A`. Similarity is replaced by a bound that touches it
//! there and separates by sample. A margin loss refits its classifier. No pass raises the objective.

use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::Simd;

use super::simplex::Simplex;
use crate::classifier::{self, Cell, Linear, Loss, log_loss, probability};
use crate::{Control, Result};

/// `Ω` has `RIDGE × ‖Θ‖² / 2` too. With a free `Θ` the loss falls to zero by moving `A` a hair, and `B` learns nothing.
pub const RIDGE: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub samples: [usize; 2],
    pub weight: f64,
}

#[derive(Clone, Copy)]
pub enum Omega<'a> {
    /// Every two samples of one class are linked.
    Classes(&'a [Option<bool>]),
    Links(&'a [Link]),
    Margin(Loss, &'a [Option<bool>]),
}

pub(super) struct Regulariser<'a> {
    omega: Omega<'a>,
    k: usize,
    /// `λ‖W‖²`.
    strength: f64,
    /// The labelled samples of each class.
    class_sizes: [f64; 2],
    /// Similarity adds `ridge × ‖a‖² / 2 − attraction·a` to each sample's problem.
    ridges: Vec<f64>,
    attractions: Vec<f64>,
    theta: Linear,
    /// The bits of the force with which the loss last pulled each sample.
    forces: Vec<AtomicU64>,
    /// `Θ` from before a venture that has not yet been judged, and the size of the next venture.
    safe_theta: Option<Linear>,
    daring: f64,
}

impl<'a> Regulariser<'a> {
    pub fn new(omega: Omega<'a>, samples: usize, k: usize, strength: f64) -> Self {
        let class_sizes = match omega {
            Omega::Classes(labels) | Omega::Margin(_, labels) => {
                [false, true].map(|class| labels.iter().filter(|&&label| label == Some(class)).count() as f64)
            }
            Omega::Links(_) => [0.0; 2],
        };
        let forces = (0..samples).map(|_| AtomicU64::default()).collect();
        let theta = Linear { weights: vec![0.0; k], intercept: 0.0 };
        Self {
            omega,
            k,
            strength,
            class_sizes,
            ridges: vec![0.0; samples],
            attractions: vec![0.0; samples * k],
            theta,
            forces,
            safe_theta: None,
            daring: 0.05,
        }
    }

    /// `strength × Ω(A)`.
    pub fn value(&self, a: &[f64]) -> f64 {
        match self.omega {
            Omega::Margin(loss, labels) => self.margin_value(loss, labels, a, &self.theta),
            _ => {
                let mut total = 0.0;
                self.for_each_tie(a, |sample, ridge, anchor| {
                    total +=
                        0.5 * ridge * self.row(a, sample).iter().zip(anchor).map(|(x, y)| (x - y).powi(2)).sum::<f64>();
                });
                total
            }
        }
    }

    pub fn refresh(&mut self, a: &[f64], control: &dyn Control) -> Result<()> {
        if let Omega::Margin(loss, labels) = self.omega {
            let cells =
                |sample| (0..).zip(self.row(a, sample)).map(|(column, &value)| Cell { column, value: value as f32 });
            let (rows, known): (Vec<_>, Vec<_>) =
                labelled(labels).map(|(sample, label)| (cells(sample), label)).unzip();
            let c = 1.0 / (RIDGE * known.len() as f64);
            let theta = classifier::fit_exactly(rows.into_iter().collect(), &known, loss, c, &self.theta, control)?;
            let (refitted, current) = (self.margin_value(loss, labels, a, &theta), self.value(a));
            if self.safe_theta.take().is_some() {
                self.daring *= 1.3;
            }
            if loss == Loss::Hinge && refitted > 0.99 * current {
                self.venture(labels, a);
            } else if refitted < current {
                self.theta = theta;
            }
            return Ok(());
        }
        let (mut ridges, mut attractions) = (vec![0.0; self.ridges.len()], vec![0.0; a.len()]);
        self.for_each_tie(a, |sample, ridge, anchor| {
            ridges[sample] += ridge;
            attractions[sample * self.k..].iter_mut().zip(anchor).for_each(|(sum, share)| *sum += ridge * share);
        });
        (self.ridges, self.attractions) = (ridges, attractions);
        Ok(())
    }

    /// Samples come to rest on the hinge's corner, and then no change of `Θ` alone can help. This step is along the
    /// slope that allows for `A` following it. It may fail, and the solver then calls [`Self::retreat`].
    fn venture(&mut self, labels: &[Option<bool>], a: &[f64]) {
        let mut next = Linear {
            weights: self.theta.weights.iter().map(|weight| weight * (1.0 - self.daring)).collect(),
            ..self.theta
        };
        for (sample, _) in labelled(labels) {
            let step =
                self.daring * f64::from_bits(self.forces[sample].load(Ordering::Relaxed)) / (self.strength * RIDGE);
            next.weights
                .iter_mut()
                .zip(self.row(a, sample))
                .for_each(|(weight, share)| *weight += step * (share - 1.0 / self.k as f64));
            next.intercept += step / self.k as f64;
        }
        self.safe_theta = Some(std::mem::replace(&mut self.theta, next));
    }

    /// Undoes a venture, if there was one. Says whether a smaller one is worth a try.
    pub fn retreat(&mut self) -> Option<bool> {
        self.theta = self.safe_theta.take()?;
        self.daring /= 3.0;
        Some(self.daring > 1e-4)
    }

    /// Similarity is a sum of `ridge × ‖a − anchor‖² / 2`, each anchor being a class's mean or a link's midpoint.
    fn for_each_tie(&self, a: &[f64], mut tie: impl FnMut(usize, f64, &[f64])) {
        match self.omega {
            Omega::Classes(labels) => {
                let mut means = [vec![0.0; self.k], vec![0.0; self.k]];
                for (sample, label) in labelled(labels) {
                    let size = self.class_sizes[usize::from(label)];
                    means[usize::from(label)]
                        .iter_mut()
                        .zip(self.row(a, sample))
                        .for_each(|(mean, share)| *mean += share / size);
                }
                let each_link = self.strength / self.class_sizes.iter().map(|size| size * size).sum::<f64>();
                for (sample, class) in labelled(labels).map(|(sample, label)| (sample, usize::from(label))) {
                    tie(sample, each_link * self.class_sizes[class], &means[class]);
                }
            }
            Omega::Links(links) => {
                let (total, mut middle) = (links.iter().map(|link| link.weight).sum::<f64>(), Vec::new());
                for &Link { samples, weight } in links {
                    middle.clear();
                    middle.extend(
                        self.row(a, samples[0]).iter().zip(self.row(a, samples[1])).map(|(x, y)| x.midpoint(*y)),
                    );
                    samples.into_iter().for_each(|sample| tie(sample, self.strength * weight / total, &middle));
                }
            }
            Omega::Margin(..) => {}
        }
    }

    fn margin_value(&self, loss: Loss, labels: &[Option<bool>], a: &[f64], theta: &Linear) -> f64 {
        let losses = labelled(labels).map(|(sample, label)| {
            let margin = margin(theta, self.row(a, sample), label);
            self.loss_weight(loss, label)
                * if loss == Loss::Hinge { (1.0 - margin).max(0.0) } else { log_loss(margin, true) }
        });
        losses.sum::<f64>()
            + self.strength * RIDGE / 2.0 * theta.weights.iter().map(|weight| weight * weight).sum::<f64>()
    }

    fn loss_weight(&self, loss: Loss, label: bool) -> f64 {
        let sizes = self.class_sizes;
        self.strength / if loss == Loss::Hinge { 2.0 * sizes[usize::from(label)] } else { sizes[0] + sizes[1] }
    }

    fn row<'b>(&self, a: &'b [f64], sample: usize) -> &'b [f64] {
        &a[sample * self.k..][..self.k]
    }

    /// One sample's step, which returns `½a'Ga − pull·a`. `scratch` is as long as `pull`.
    #[inline(always)]
    pub fn solve<S: Simd>(
        &self,
        simplex: &mut Simplex<S>,
        sample: usize,
        pull: &[f64],
        scratch: &mut [f64],
        a: &mut [f64],
    ) -> f64 {
        let (direction, mut search) = match self.omega {
            Omega::Margin(loss, labels) if let Some(label) = labels[sample] => {
                let weight = self.loss_weight(loss, label);
                let force = (f64::from_bits(self.forces[sample].load(Ordering::Relaxed)).abs() / weight).min(1.0);
                (
                    &self.theta.weights[..],
                    Some((label, weight, ForceSearch { loss, force, bracket: [None; 2], rounds: 0 })),
                )
            }
            _ => (self.row(&self.attractions, sample), None),
        };
        loop {
            let force = search.as_ref().map_or(1.0, |(label, weight, own)| own.force * weight * sign(*label));
            scratch.iter_mut().zip(pull).zip(direction).for_each(|((sum, pull), along)| *sum = pull + force * along);
            let minimum = simplex.solve(scratch, self.ridges[sample], a);
            if let Some((label, weight, search)) = &mut search {
                if search.advance(margin(&self.theta, a, *label), || *weight * simplex.sensitivity(direction)) {
                    continue;
                }
                self.forces[sample].store(force.to_bits(), Ordering::Relaxed);
            }
            let own_part = |(share, along): (&f64, &f64)| share * (0.5 * self.ridges[sample] * share - force * along);
            return minimum - a.iter().zip(direction).map(own_part).sum::<f64>();
        }
    }
}

/// At the optimum, the loss pulls a sample along `Θ` with a force from 0 to 1: its slope at the margin that results.
/// The margin rises with the force, piece by linear piece, so Newton's method finds it, within a bracket.
struct ForceSearch {
    loss: Loss,
    force: f64,
    /// A force that is too weak, and one that is too strong.
    bracket: [Option<f64>; 2],
    rounds: usize,
}

impl ForceSearch {
    /// Takes the margin under `force`, and how fast it rises. Says whether there is another force to try.
    #[inline(always)]
    fn advance(&mut self, margin: f64, rise: impl FnOnce() -> f64) -> bool {
        let slope = if self.loss == Loss::Hinge { 0.0 } else { probability(-margin) };
        let excess = if self.loss == Loss::Hinge { margin - 1.0 } else { self.force - slope };
        let side = usize::from(excess > 0.0);
        self.rounds += 1;
        if excess.abs() < 1e-5 || self.rounds == 40 || self.force == [1.0, 0.0][side] {
            return false;
        }
        self.bracket[side] = Some(self.force);
        let rate = if self.loss == Loss::Hinge { rise() } else { 1.0 + slope * (1.0 - slope) * rise() };
        let [low, high] = self.bracket;
        self.force = match (self.force - excess / rate).clamp(0.0, 1.0) {
            next if low.is_none_or(|low| low < next) && high.is_none_or(|high| next < high) => next,
            _ => low.unwrap_or(0.0).midpoint(high.unwrap_or(1.0)),
        };
        true
    }
}

fn labelled(labels: &[Option<bool>]) -> impl Iterator<Item = (usize, bool)> {
    labels.iter().enumerate().filter_map(|(sample, &label)| Some((sample, label?)))
}

fn sign(label: bool) -> f64 {
    if label { 1.0 } else { -1.0 }
}

fn margin(theta: &Linear, a: &[f64], label: bool) -> f64 {
    sign(label) * (theta.intercept + theta.weights.iter().zip(a).map(|(weight, share)| weight * share).sum::<f64>())
}
