//! Platt's scaling: turns a margin into log-odds.

use super::{Linear, log_loss, probability};
use crate::statistics::mean_and_spread;

#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub slope: f64,
    pub offset: f64,
}

impl Calibration {
    pub const NONE: Self = Self { slope: 1.0, offset: 0.0 };

    /// The slope is always positive: scores with no signal keep their order, and give the base rate.
    pub fn fit(scores: &[f64], labels: &[bool]) -> Self {
        const FLATTEST: f64 = 1e-3;
        let count = scores.len() as f64;
        let positives = labels.iter().filter(|&&label| label).count() as f64;
        // Targets short of 0 and 1 keep the slope finite when the classes separate.
        let targets = [1.0 / (count - positives + 2.0), (positives + 1.0) / (positives + 2.0)];
        let (mean, spread) = mean_and_spread(scores);
        let spread = if spread > 1e-12 { spread } else { 1.0 };
        let points =
            scores.iter().zip(labels).map(|(score, &label)| ((score - mean) / spread, targets[usize::from(label)]));
        let base = (positives / (count - positives)).ln();
        let (slope, offset) = match newton(&points.collect::<Vec<_>>(), base) {
            (slope, offset) if slope > FLATTEST => (slope, offset),
            _ => (FLATTEST, base),
        };
        Self { slope: slope / spread, offset: offset - slope * mean / spread }
    }

    pub fn of(&self, score: f64) -> f64 {
        self.slope * score + self.offset
    }

    pub fn apply(&self, linear: &mut Linear) {
        linear.weights.iter_mut().for_each(|weight| *weight *= self.slope);
        linear.intercept = self.of(linear.intercept);
    }
}

/// The slope and offset of a logistic curve through `(x, target)` points.
fn newton(points: &[(f64, f64)], base: f64) -> (f64, f64) {
    let loss = |(slope, offset): (f64, f64)| -> f64 {
        let term = |&(x, target): &(f64, f64)| log_loss(slope * x + offset, false) - target * (slope * x + offset);
        points.iter().map(term).sum()
    };
    let mut line = (0.0, base);
    let mut lowest = loss(line);
    for _ in 0..100 {
        let (mut gx, mut g, mut hxx, mut hx, mut h) = (0.0, 0.0, 1e-9, 0.0, 1e-9);
        for &(x, target) in points {
            let p = probability(line.0 * x + line.1);
            let curvature = p * (1.0 - p);
            (gx, g) = (gx + (p - target) * x, g + p - target);
            (hxx, hx, h) = (hxx + curvature * x * x, hx + curvature * x, h + curvature);
        }
        let determinant = hxx * h - hx * hx;
        let step = ((h * gx - hx * g) / determinant, (hxx * g - hx * gx) / determinant);
        if step.0 * gx + step.1 * g <= 1e-12 * lowest {
            break;
        }
        let trials = (0..30).map(|halvings| 0.5f64.powi(halvings)).map(|t| (line.0 - t * step.0, line.1 - t * step.1));
        let Some(better) = trials.map(|trial| (trial, loss(trial))).find(|&(_, loss)| loss < lowest) else { break };
        (line, lowest) = better;
    }
    line
}
