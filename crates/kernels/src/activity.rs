//! Measures how full and how recent a population's records are.
//!
//! A risk model stores these measures from training. A later batch that falls far short of them suggests a data feed
//! that has stopped, or has lost one of its sources.

/// The activity in the window of one sample that has at least one event.
#[derive(Clone, Copy)]
pub struct SampleActivity {
    /// The number of events.
    pub events: f64,
    /// How long before the end of the window its first and last events were, if the window has an end.
    pub ages: Option<[f64; 2]>,
}

/// A threshold on some measure, and the share of the training samples that met it.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    pub bound: f64,
    pub share: f64,
}

/// Thresholds that about three quarters of the training records met.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// A record is full enough if it has at least this many events.
    pub events: Threshold,
    /// A record is recent enough if its last event is at most this old. This is `None` if windows have no end.
    pub staleness: Option<Threshold>,
}

impl Activity {
    /// Learns the thresholds. `samples` counts all training samples, and `records` has the ones with an event, of which
    /// there must be some.
    pub fn learn(records: &[SampleActivity], samples: usize) -> Self {
        let min_events = quantile(records.iter().map(|record| record.events), 0.25).unwrap_or(1.0);
        let ages = || records.iter().filter_map(|record| record.ages);
        let last_age = quantile(ages().map(|[_, last]| last), 0.75);
        let first_age = quantile(ages().map(|[first, _]| first), 0.5);
        // If every training window ends at a visit, the last event's age is zero. A short lag must not then count as
        // stale, so the threshold is at least a twentieth of the age of a typical record.
        let max_age = last_age.zip(first_age).map(|(last, first)| last.max(first / 20.0));
        let threshold = |bound| Threshold { bound, share: 0.0 };
        let mut activity = Self { events: threshold(min_events), staleness: max_age.map(threshold) };
        let [full_share, recent_share] = activity.count(records).map(|count| count as f64 / samples as f64);
        activity.events.share = full_share;
        if let Some(staleness) = &mut activity.staleness {
            staleness.share = recent_share;
        }
        activity
    }

    /// Returns how many of `records` are full enough, and how many are recent enough.
    pub fn count(&self, records: &[SampleActivity]) -> [usize; 2] {
        let is_full = |record: &&SampleActivity| record.events >= self.events.bound;
        let is_recent = |record: &&SampleActivity| {
            self.staleness.zip(record.ages).is_none_or(|(threshold, [_, last])| last <= threshold.bound)
        };
        [records.iter().filter(is_full).count(), records.iter().filter(is_recent).count()]
    }
}

impl Threshold {
    /// Given that `met` out of `samples` meet the threshold, returns whether that share is below `ratio` times the
    /// training share by more than chance would explain, which is taken as two Poisson standard deviations.
    pub fn is_missed(&self, met: usize, samples: usize, ratio: f64) -> bool {
        let expected = ratio * self.share * samples as f64;
        (met as f64) < expected - 2.0 * expected.sqrt()
    }
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let rank = (share * values.len().checked_sub(1)? as f64).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
