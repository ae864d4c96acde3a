//! What a weight leaves out: how many pairs an edge has, how far apart, and whether they draw closer.

use foldhash::HashMap;

use super::{Decay, Edges, Event, Fan, Ties};

/// Of the pairs of distinct events behind an edge. Gaps are in ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gaps {
    pub pairs: f64,
    /// Running means, which keep their precision however large the times are.
    mean_time: f64,
    mean_gap: f64,
    time_squares: f64,
    products: f64,
}

impl Gaps {
    /// Adds pairs that all end at `time`.
    fn add(&mut self, pairs: f64, time: f64, mean_gap: f64) {
        let (later, longer, share) = (time - self.mean_time, mean_gap - self.mean_gap, pairs / (self.pairs + pairs));
        self.time_squares += self.pairs * share * later * later;
        self.products += self.pairs * share * later * longer;
        self.mean_time += share * later;
        self.mean_gap += share * longer;
        self.pairs += pairs;
    }

    pub fn mean(&self) -> Option<f64> {
        (self.pairs > 0.0).then_some(self.mean_gap)
    }

    /// The least-squares slope of a pair's gap against the time of its second event.
    pub fn trend(&self) -> Option<f64> {
        (self.time_squares > 0.0).then(|| self.products / self.time_squares)
    }
}

/// For each edge of `fans`, which are the graph of `history`. Costs at most events × codes.
pub(super) fn append(history: &[Event], decay: &Decay, edges: &Edges, fans: &[Fan], out: &mut Vec<Gaps>) {
    let mut times_of_code: HashMap<u32, Vec<i64>> = HashMap::default();
    history.iter().for_each(|event| times_of_code.entry(event.code).or_default().push(event.time));
    let since_start = |time| decay.axis.gap(history[0].time, time);
    for fan in fans {
        let (sources, targets) = (&times_of_code[&fan.source], &edges.targets[fan.edges.clone()]);
        let mut gaps = vec![Gaps::default(); targets.len()];
        // Sources from `oldest` to `next` are earlier than the event in hand and within its reach.
        let (mut oldest, mut next, mut sum, mut at) = (0, 0, 0.0, 0);
        while let Some(&Event { time, code }) = history.get(at) {
            while sources.get(next).is_some_and(|&source| source < time) {
                (sum, next) = (sum + since_start(sources[next]), next + 1);
            }
            while oldest < next && !decay.axis.within(sources[oldest], time, decay.delta) {
                (sum, oldest) = (sum - since_start(sources[oldest]), oldest + 1);
            }
            let simultaneous = sources[next..].partition_point(|&source| source == time) as f64;
            if oldest == next && simultaneous == 0.0 {
                let Some(&upcoming) = sources.get(next) else { break };
                (at, sum) = (history.partition_point(|event| event.time < upcoming), 0.0);
                continue;
            }
            let tied = match decay.ties {
                Ties::None => 0.0,
                // Two events of one code are one pair, and each of them counts half of it.
                _ if code == fan.source => (simultaneous - 1.0).max(0.0) / 2.0,
                _ => simultaneous,
            };
            let (earlier, now) = ((next - oldest) as f64, since_start(time));
            if let (Ok(edge), true) = (targets.binary_search(&code), earlier + tied > 0.0) {
                gaps[edge].add(
                    earlier + tied,
                    now,
                    if earlier > 0.0 { (earlier * now - sum) / (earlier + tied) } else { 0.0 },
                );
            }
            at += 1;
        }
        out.extend(gaps);
    }
}
