//! Statistics of the time gaps behind each edge, which its weight does not show: how many pairs of events it has, how
//! far apart they are, and whether they draw closer over time.

use foldhash::HashMap;

use super::decay::{Decay, Ties};
use super::edges::{Edges, Fan};
use super::event::Event;

/// A summary of the pairs of distinct events behind one edge. Gaps are in ticks, and a pair's time is that of its
/// second event.
///
/// The means and sums are updated by Welford's method, which keeps its precision however large the times are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gaps {
    /// The number of pairs.
    pub pairs: f64,
    mean_time: f64,
    mean_gap: f64,
    /// The sum of the squared deviations of the times from their mean.
    time_squares: f64,
    /// The sum of the products of the deviations of time and of gap.
    cross_products: f64,
}

impl Gaps {
    /// Adds pairs that all end at `time`.
    fn add(&mut self, pairs: f64, time: f64, mean_gap: f64) {
        let time_deviation = time - self.mean_time;
        let gap_deviation = mean_gap - self.mean_gap;
        let share = pairs / (self.pairs + pairs);
        self.time_squares += self.pairs * share * time_deviation * time_deviation;
        self.cross_products += self.pairs * share * time_deviation * gap_deviation;
        self.mean_time += share * time_deviation;
        self.mean_gap += share * gap_deviation;
        self.pairs += pairs;
    }

    /// The mean gap, or `None` if there is no pair.
    pub fn mean(&self) -> Option<f64> {
        (self.pairs > 0.0).then_some(self.mean_gap)
    }

    /// The least-squares slope of a pair's gap against the time of its second event.
    pub fn trend(&self) -> Option<f64> {
        (self.time_squares > 0.0).then(|| self.cross_products / self.time_squares)
    }
}

/// Appends the [`Gaps`] of each edge of `fans`, which must be the graph of `history`. The cost is at most events ×
/// codes.
pub(super) fn append(history: &[Event], decay: &Decay, edges: &Edges, fans: &[Fan], out: &mut Vec<Gaps>) {
    let mut times_of_code: HashMap<u32, Vec<i64>> = HashMap::default();
    history.iter().for_each(|event| times_of_code.entry(event.code).or_default().push(event.time));
    let since_start = |time| decay.axis.gap(history[0].time, time);
    for fan in fans {
        let source_times = &times_of_code[&fan.source];
        let targets = &edges.targets[fan.edges.clone()];
        let mut gaps = vec![Gaps::default(); targets.len()];
        // The window `source_times[oldest..next]` holds the source's events that are earlier than the current event and
        // within `delta` of it. `window_sum` is the sum of their times since the start.
        let mut oldest = 0;
        let mut next = 0;
        let mut window_sum = 0.0;
        let mut position = 0;
        while let Some(&Event { time, code }) = history.get(position) {
            while source_times.get(next).is_some_and(|&source_time| source_time < time) {
                window_sum += since_start(source_times[next]);
                next += 1;
            }
            while oldest < next && !decay.axis.within(source_times[oldest], time, decay.delta) {
                window_sum -= since_start(source_times[oldest]);
                oldest += 1;
            }
            let simultaneous = source_times[next..].partition_point(|&source_time| source_time == time) as f64;
            if oldest == next && simultaneous == 0.0 {
                // No pair can end before the source's next event, so the scan skips to it.
                let Some(&upcoming) = source_times.get(next) else { break };
                position = history.partition_point(|event| event.time < upcoming);
                window_sum = 0.0;
                continue;
            }
            let tied_pairs = match decay.ties {
                Ties::None => 0.0,
                // Two events of one code are one pair, and each of them counts half of it.
                Ties::Split | Ties::Both if code == fan.source => (simultaneous - 1.0).max(0.0) / 2.0,
                Ties::Split | Ties::Both => simultaneous,
            };
            let earlier_pairs = (next - oldest) as f64;
            let pairs = earlier_pairs + tied_pairs;
            if pairs > 0.0
                && let Ok(edge) = targets.binary_search(&code)
            {
                let now = since_start(time);
                let mean_gap = if earlier_pairs > 0.0 { (earlier_pairs * now - window_sum) / pairs } else { 0.0 };
                gaps[edge].add(pairs, now, mean_gap);
            }
            position += 1;
        }
        out.extend(gaps);
    }
}
