//! Chooses how to split a node on one column, from the histogram of its gradients.

use std::ops::{Add, AddAssign, Sub};

use super::bins::{BINS, BinnedColumn, MISSING_BIN};

/// The first and second derivatives of the loss by the score, for one row or summed over several.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct Derivatives {
    pub gradient: f64,
    pub hessian: f64,
}

pub type Histogram = [Derivatives; BINS];

#[derive(Clone, Copy, Debug)]
pub struct SplitRules {
    /// The ridge penalty on the value of a leaf.
    pub ridge: f64,
    /// The least sum of second derivatives that a leaf may have.
    pub min_hessian: f64,
    /// How many random thresholds are tried in each column.
    pub thresholds: usize,
}

#[derive(Clone, Copy)]
pub struct Split {
    /// Twice the amount by which the split lowers the loss, to second order.
    pub gain: f64,
    /// The position of the column among the binned ones.
    pub column: usize,
    pub last_left_bin: usize,
    pub missing_goes_left: bool,
    /// The sums over the rows that go left.
    pub left: Derivatives,
}

impl Split {
    pub fn goes_right(&self, bin: usize) -> bool {
        if bin == MISSING_BIN { !self.missing_goes_left } else { bin > self.last_left_bin }
    }
}

impl SplitRules {
    /// The Newton step for a leaf with these sums.
    pub fn leaf_value(&self, sums: Derivatives) -> f64 {
        -sums.gradient / (sums.hessian + self.ridge)
    }

    /// The best of a few random splits of a node, if any lowers the loss.
    ///
    /// `histogram` has only the rows with a cell in the column, and `total` has all the node's rows. `random` is uniform on `[0, 1)`.
    pub fn best_split(
        &self,
        (number, column): (usize, &BinnedColumn),
        histogram: &Histogram,
        total: Derivatives,
        random: f64,
    ) -> Option<Split> {
        let bin_count = column.cuts.len() + 1;
        let mut cumulative = [Derivatives::default(); BINS];
        let mut with_value = Derivatives::default();
        for bin in 0..bin_count {
            with_value += histogram[bin];
            cumulative[bin] = with_value;
        }
        let absent = total - with_value - histogram[MISSING_BIN];
        let mut missing = histogram[MISSING_BIN];
        if column.absent_bin == MISSING_BIN {
            missing += absent;
        } else {
            cumulative[column.absent_bin..bin_count].iter_mut().for_each(|sums| *sums += absent);
        }

        // Only a threshold with rows on both its sides is worth drawing.
        let known_hessian = cumulative[bin_count - 1].hessian;
        let first = cumulative[..bin_count].partition_point(|sums| sums.hessian < self.min_hessian);
        let end = cumulative[..bin_count].partition_point(|sums| sums.hessian <= known_hessian - self.min_hessian);
        if end <= first {
            return None;
        }
        let draws = self.thresholds.min(end - first);
        let drawn =
            (0..draws).map(|draw| first + ((draw as f64 + random) / draws as f64 * (end - first) as f64) as usize);
        // Having a code at all is the likeliest thing to matter, so that split is always tried.
        let presence = (first..end).contains(&column.absent_bin).then_some(column.absent_bin);

        let quality = |sums: Derivatives| sums.gradient * sums.gradient / (sums.hessian + self.ridge);
        let mut best = None::<Split>;
        for last_left_bin in drawn.chain(presence) {
            let below = cumulative[last_left_bin];
            // Where too few rows are missing to learn from, a missing value follows the majority.
            let sides: &[bool] = if missing.hessian < self.min_hessian {
                &[2.0 * below.hessian >= known_hessian]
            } else {
                &[true, false]
            };
            for &missing_goes_left in sides {
                let left = if missing_goes_left { below + missing } else { below };
                let gain = quality(left) + quality(total - left) - quality(total);
                if gain > best.map_or(0.0, |best| best.gain) {
                    best = Some(Split { gain, column: number, last_left_bin, missing_goes_left, left });
                }
            }
        }
        best
    }
}

impl Add for Derivatives {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { gradient: self.gradient + other.gradient, hessian: self.hessian + other.hessian }
    }
}

impl AddAssign for Derivatives {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Derivatives {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}
