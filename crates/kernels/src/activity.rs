//! How full and how recent a population's records are. A feed that has stopped, or lost a source, shows in these.

/// One sample's window, if it has an event.
#[derive(Clone, Copy)]
pub struct Record {
    pub events: f64,
    /// How long before the end of the window its first and last events were, if the window has an end.
    pub ages: Option<[f64; 2]>,
}

/// A bound, and the share of the training samples that met it.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    pub bound: f64,
    pub share: f64,
}

/// Bars that about three quarters of the training records met.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// The least number of events.
    pub events: Bar,
    /// The greatest age of the last event.
    pub staleness: Option<Bar>,
}

impl Activity {
    /// `records` has those of `samples` that have an event, and is not empty.
    pub fn learn(records: &[Record], samples: usize) -> Self {
        let least_events = quantile(records.iter().map(|record| record.events), 0.25).unwrap_or(1.0);
        let ages = |end: usize| records.iter().filter_map(move |record| Some(record.ages?[end]));
        // Where every training window ends at a visit, a short lag must not count as stale.
        let oldest = quantile(ages(1), 0.75).zip(quantile(ages(0), 0.5)).map(|(last, first)| last.max(first / 20.0));
        let bar = |bound| Bar { bound, share: 0.0 };
        let mut activity = Self { events: bar(least_events), staleness: oldest.map(bar) };
        let [full, recent] = activity.count(records).map(|count| count as f64 / samples as f64);
        activity.events.share = full;
        activity.staleness.iter_mut().for_each(|bar| bar.share = recent);
        activity
    }

    /// How many of `records` are full enough, and how many are recent enough.
    pub fn count(&self, records: &[Record]) -> [usize; 2] {
        let is_full = |record: &&Record| record.events >= self.events.bound;
        let is_recent =
            |record: &&Record| self.staleness.zip(record.ages).is_none_or(|(bar, [_, last])| last <= bar.bound);
        [records.iter().filter(is_full).count(), records.iter().filter(is_recent).count()]
    }
}

impl Bar {
    /// Whether `met` of `samples` is under `ratio` times the training share, by more than chance would explain.
    pub fn is_missed(&self, met: usize, samples: usize, ratio: f64) -> bool {
        let least = ratio * self.share * samples as f64;
        (met as f64) < least - 2.0 * least.sqrt()
    }
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let rank = (share * values.len().checked_sub(1)? as f64).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
