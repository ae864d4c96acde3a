//! Arithmetic on times and windows. Every type of time is held as an `i64` that sorts as the time does, so that whether
//! two events are exactly some duration apart can be decided without rounding.

use std::ops::RangeInclusive;

/// What a time's `i64` stands for. Durations are in the same unit, and need not be whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// A count of days, microseconds or any other tick.
    Ticks,
    /// A float, encoded by [`encode_real`].
    Real,
}

/// Returns an integer that sorts as the float does.
pub fn encode_real(time: f64) -> i64 {
    // Adding zero turns -0 into 0.
    flip_negative((time + 0.0).to_bits() as i64)
}

/// Undoes [`encode_real`].
pub fn decode_real(time: i64) -> f64 {
    f64::from_bits(flip_negative(time) as u64)
}

/// Reverses the order of negative values, because the bits of a negative float grow as its value falls.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Axis {
    /// Returns the duration from `earlier` to `later`, which must be in that order.
    #[inline]
    pub fn gap(self, earlier: i64, later: i64) -> f64 {
        match self {
            Self::Ticks => later.abs_diff(earlier) as f64,
            Self::Real => decode_real(later) - decode_real(earlier),
        }
    }

    /// Returns whether `later` is at most `duration` after `earlier`.
    #[inline]
    pub fn within(self, earlier: i64, later: i64, duration: f64) -> bool {
        match self {
            Self::Ticks => later.abs_diff(earlier) <= duration as u64,
            Self::Real => self.gap(earlier, later) <= duration,
        }
    }

    /// Returns the earliest time that is at most `duration` before `time`, and the latest that is at least that far
    /// before. The two differ only if the duration is not a whole number of ticks.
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

/// An observation window before an index time. It holds the times in `[index - gap - length, index - gap)`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub axis: Axis,
    pub length: f64,
    pub gap: f64,
    /// If true, events at exactly the end of the window are included.
    pub inclusive: bool,
}

impl Window {
    /// Returns the times in the window. Each end is measured from a separate index time, because durations in calendar
    /// months move the two ends differently.
    pub fn times(&self, start_index: i64, end_index: i64) -> RangeInclusive<i64> {
        let start = match self.axis {
            Axis::Ticks => self.axis.before(start_index, whole_if_close(self.gap + self.length)).0,
            // Subtracting twice rounds as `index - gap - length` does in SQL.
            Axis::Real => self.axis.before(self.axis.before(start_index, self.gap).0, self.length).0,
        };
        let (first_from_end, last_up_to_end) = self.axis.before(end_index, self.gap);
        start..=if self.inclusive { last_up_to_end } else { first_from_end.saturating_sub(1) }
    }
}

/// Rounds to a whole number if that is within rounding error, as in the product 0.7 days × 86,400 seconds.
pub fn whole_if_close(ticks: f64) -> f64 {
    let whole = ticks.round();
    if (ticks - whole).abs() <= 4.0 * f64::EPSILON * whole { whole } else { ticks }
}

/// Returns whether a number reads as a `YYYYMMDD` date, alone or followed by `HHMM` or `HHMMSS`.
pub fn is_yyyymmdd(number: f64) -> bool {
    let date = match number as i64 {
        with_seconds @ 10_000_000_000_000.. if with_seconds % 1_000_000 < 240_000 => with_seconds / 1_000_000,
        with_minutes @ 100_000_000_000.. if with_minutes % 10_000 < 2400 => with_minutes / 10_000,
        date => date,
    };
    number.fract() == 0.0
        && matches!(date / 10_000, 1800..=2299 | 9999)
        && (1..=12).contains(&(date / 100 % 100))
        && (1..=31).contains(&(date % 100))
}
