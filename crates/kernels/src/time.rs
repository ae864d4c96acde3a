//! Times as ordered integers, so that "exactly `delta` apart" is exact for every time type.

use std::ops::RangeInclusive;

/// What a time's `i64` stands for. Durations are in the same unit, and need not be whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// A count of days, microseconds or any other tick.
    Ticks,
    /// A float, through [`encode_real`].
    Real,
}

/// An integer that sorts as the float does.
pub fn encode_real(time: f64) -> i64 {
    // Adding zero turns -0 into 0.
    flip_negative((time + 0.0).to_bits() as i64)
}

pub fn decode_real(time: i64) -> f64 {
    f64::from_bits(flip_negative(time) as u64)
}

fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Axis {
    #[inline]
    pub fn gap(self, earlier: i64, later: i64) -> f64 {
        match self {
            Self::Ticks => later.abs_diff(earlier) as f64,
            Self::Real => decode_real(later) - decode_real(earlier),
        }
    }

    #[inline]
    pub fn within(self, earlier: i64, later: i64, duration: f64) -> bool {
        match self {
            Self::Ticks => later.abs_diff(earlier) <= duration as u64,
            Self::Real => self.gap(earlier, later) <= duration,
        }
    }

    /// The earliest time that is at most `duration` before `time`, and the latest that is at least that far before.
    fn before(self, time: i64, duration: f64) -> (i64, i64) {
        match self {
            Self::Ticks => {
                let back = |ticks: f64| time.saturating_sub_unsigned(ticks as u64);
                (back(duration.floor()), back(duration.ceil()))
            }
            Self::Real => {
                let exact = encode_real(decode_real(time) - duration);
                (exact, exact)
            }
        }
    }
}

/// The times in `[index - gap - length, index - gap)`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub axis: Axis,
    pub length: f64,
    pub gap: f64,
    /// Closes the end.
    pub inclusive: bool,
}

impl Window {
    /// Each end is measured from an index time of its own, because calendar months move the two differently.
    pub fn times(&self, start_index: i64, end_index: i64) -> RangeInclusive<i64> {
        let start = match self.axis {
            Axis::Ticks => self.axis.before(start_index, whole_if_close(self.gap + self.length)).0,
            // Two subtractions round as the same formula does in SQL.
            Axis::Real => self.axis.before(self.axis.before(start_index, self.gap).0, self.length).0,
        };
        let (first_outside, last_closed) = self.axis.before(end_index, self.gap);
        start..=if self.inclusive { last_closed } else { first_outside.saturating_sub(1) }
    }
}

/// Undoes the rounding in a product such as 0.7 days × 86,400 seconds.
pub fn whole_if_close(ticks: f64) -> f64 {
    let whole = ticks.round();
    if (ticks - whole).abs() <= 4.0 * f64::EPSILON * whole { whole } else { ticks }
}

/// Whether a number reads as a `YYYYMMDD` date, alone or followed by `HHMM` or `HHMMSS`.
pub fn is_yyyymmdd(number: f64) -> bool {
    let digits = match number as i64 {
        long @ 10_000_000_000_000.. if long % 1_000_000 < 240_000 => long / 1_000_000,
        long @ 100_000_000_000.. if long % 10_000 < 2400 => long / 10_000,
        short => short,
    };
    number.fract() == 0.0
        && matches!(digits / 10_000, 1800..=2299 | 9999)
        && (1..=12).contains(&(digits / 100 % 100))
        && (1..=31).contains(&(digits % 100))
}
