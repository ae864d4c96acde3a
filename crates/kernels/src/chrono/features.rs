//! What the calibrated rule knows of one code, given a history and the time to the next visit.
//!
//! Most weights are shared by all codes, so a rare code borrows from common ones. Each code also has a few weights
//! of its own, and common codes have a weight on each other. A feature's scale is its prior standard deviation.

use super::groups::log_odds;
use super::{Counts, Groups, History, Recurrence};
use crate::classifier::{Cell, probability};

/// The training gaps' minimum, sextiles and maximum.
pub const KNOTS: usize = 7;
const SHARED: usize = 30 + 2 * (3 + KNOTS);
const OWN: usize = 9;
/// Codes common enough to weigh on each other, and how many of a history's most recent do.
const HUBS: usize = 100;
const ACTIVE_HUBS: usize = 24;

const SHARED_SCALE: f64 = 0.5;
const OWN_SCALE: f64 = 0.35;
const HUB_SCALE: f64 = 0.4;
/// What a visit weighs beside the one after it.
const FADING: f64 = 0.6;

/// What all histories share.
pub struct Layout {
    knots: [f64; KNOTS],
    base_rates: Vec<f64>,
    /// For codes that usually skip visits, the mean time until they come again.
    cycles: Vec<Option<f64>>,
    mean_log_odds: f64,
    usual_size: f64,
    hub_of_code: Vec<Option<usize>>,
    hubs: usize,
}

impl Layout {
    pub fn new(counts: &Counts, recurrence: &Recurrence, knots: [f64; KNOTS]) -> Self {
        let base_rates = counts.base_rates();
        let mut commonest: Vec<_> = (0..base_rates.len()).collect();
        // Rounded to whole visits, so that equally common codes are ordered by name and not by rounding error.
        let visits = |code: usize| counts.seen[code * counts.k()..][..counts.k()].iter().sum::<f64>().round() as u64;
        commonest.sort_by_cached_key(|&code| std::cmp::Reverse(visits(code)));
        let mut hub_of_code = vec![None; base_rates.len()];
        commonest.iter().take(HUBS).enumerate().for_each(|(hub, &code)| hub_of_code[code] = Some(hub));
        Self {
            knots,
            cycles: (0..base_rates.len())
                .map(|code| recurrence.overall_gap(code).filter(|&gap| gap > 2.0 * knots[KNOTS / 2]))
                .collect(),
            mean_log_odds: base_rates.iter().map(|&rate| log_odds(rate)).sum::<f64>() / base_rates.len() as f64,
            usual_size: base_rates.iter().sum(),
            hubs: base_rates.len().min(HUBS),
            base_rates,
            hub_of_code,
        }
    }

    pub fn columns(&self) -> usize {
        SHARED + OWN * self.base_rates.len() + self.hubs * self.hubs
    }

    fn usual_gap(&self) -> f64 {
        self.knots[KNOTS / 2]
    }

    /// Tents over the knots, which let the effect of a gap take any shape.
    fn tents(&self, gap: f64) -> [f64; KNOTS] {
        let mut tents = [0.0; KNOTS];
        match self.knots.partition_point(|&knot| knot < gap) {
            0 => tents[0] = 1.0,
            KNOTS => tents[KNOTS - 1] = 1.0,
            above => {
                let (low, high) = (self.knots[above - 1], self.knots[above]);
                tents[above] = (gap / low).ln() / (high / low).ln();
                tents[above - 1] = 1.0 - tents[above];
            }
        }
        tents
    }
}

/// One code in one history.
#[derive(Clone, Copy, Default)]
struct Past {
    visits: f64,
    in_last: f64,
    in_previous: f64,
    /// The share of visits that had it, with older ones fading by their order, and by time.
    recent: f64,
    lately: f64,
    last_seen: f64,
}

/// A history, and the gap to the visit that is to be predicted.
pub struct Situation<'a> {
    layout: &'a Layout,
    groups: &'a Groups,
    membership: Vec<f64>,
    pasts: Vec<Past>,
    active_hubs: Vec<(usize, f64)>,
    visits: f64,
    next_time: f64,
    elapsed: f64,
    timing: [f64; 3 + KNOTS],
    last_size: f64,
    mean_size: f64,
    /// How often this patient's codes have lasted from one visit to the next, less a half.
    persistence: f64,
}

impl<'a> Situation<'a> {
    /// The history has at least one visit.
    pub fn new(layout: &'a Layout, groups: &'a Groups, history: History, elapsed: f64) -> Self {
        let (count, usual) = (history.times.len(), layout.usual_gap());
        let now = history.times[count - 1];
        let mut pasts = vec![Past::default(); layout.base_rates.len()];
        let (mut by_order, mut by_time, mut sightings, mut lasted) = (0.0, 0.0, 0.0, 0.0);
        for (at, (&time, codes)) in history.times.iter().zip(history.visits()).enumerate() {
            let (recent, lately) = (FADING.powi((count - 1 - at) as i32), ((time - now) / (3.0 * usual)).exp());
            (by_order, by_time, sightings) = (by_order + recent, by_time + lately, sightings + codes.len() as f64);
            for &code in codes {
                let past = &mut pasts[code as usize];
                lasted += f64::from(past.visits > 0.0 && past.last_seen == history.times[at - 1]);
                *past = Past {
                    visits: past.visits + 1.0,
                    in_last: f64::from(at + 1 == count),
                    in_previous: past.in_previous.max(f64::from(at == count.saturating_sub(2))),
                    recent: past.recent + recent,
                    lately: past.lately + lately,
                    last_seen: time,
                };
            }
        }
        pasts.iter_mut().for_each(|past| (past.recent, past.lately) = (past.recent / by_order, past.lately / by_time));
        let hubs = pasts.iter().zip(&layout.hub_of_code).filter_map(|(past, &hub)| Some((hub?, past.recent)));
        let mut active_hubs: Vec<_> = hubs.filter(|&(_, recent)| recent > 0.02).collect();
        active_hubs.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        active_hubs.truncate(ACTIVE_HUBS);

        // A visit off the patient's own schedule tends to have a reason.
        let change = if count > 1 { (elapsed / (now - history.times[count - 2])).ln().clamp(-2.0, 2.0) } else { 0.0 };
        let mut timing = [0.0; 3 + KNOTS];
        timing[..3].copy_from_slice(&[change, change.abs(), (4.0 * change.abs()).min(1.0)]);
        timing[3..].copy_from_slice(&layout.tents(elapsed));
        let last_size = history.visit(count - 1).len() as f64;
        Self {
            layout,
            groups,
            membership: groups.membership(&history.summary()),
            pasts,
            active_hubs,
            visits: count as f64,
            next_time: now + elapsed,
            elapsed: log_ratio(elapsed, usual),
            timing,
            last_size,
            mean_size: sightings / count as f64,
            persistence: (lasted + 1.0) / (sightings - last_size + 2.0) - 0.5,
        }
    }

    pub fn has_had(&self, code: usize) -> bool {
        self.pasts[code].visits > 0.0
    }

    /// Gives `take` each feature of `code` that is not zero.
    #[inline]
    pub fn features(&self, code: usize, mut take: impl FnMut(Cell)) {
        let Self { layout, elapsed, visits, .. } = *self;
        let Past { visits: seen, in_last: last, in_previous, recent, lately, last_seen } = self.pasts[code];
        let (ever, base) = (f64::from(seen > 0.0), layout.base_rates[code]);
        let commonness = log_odds(base) - layout.mean_log_odds;
        let (in_group, in_all) = self
            .groups
            .chances(code)
            .iter()
            .zip(&self.membership)
            .zip(&self.groups.shares)
            .fold((1e-9, 1e-9), |(own, all), ((chance, membership), share)| {
                (own + chance * membership, all + chance * share)
            });
        let others_last = ((self.last_size - last + 1.0) / (layout.usual_size + 1.0)).ln();
        let others_ever = ((self.mean_size - seen / visits + 1.0) / (layout.usual_size + 1.0)).ln();
        let since = if seen > 0.0 { log_ratio(self.next_time - last_seen, layout.usual_gap()) } else { 0.0 };
        let depth = visits.ln();

        // Where the next visit falls in the code's own cycle: early, just due, or late.
        let phase = layout.cycles[code].filter(|_| seen > 0.0).map(|cycle| (self.next_time - last_seen) / cycle);
        let [early, due, late] = phase.map_or([0.0; 3], |phase| {
            let late = probability(40.0 * (phase - 0.96));
            [1.0 - late, 2.0 * late * (-4.0 * (phase - 1.0).powi(2)).exp(), late]
        });

        let own = [1.0, last, ever, recent, elapsed, elapsed * last, early, due, late];
        let history = [log_odds((seen + base) / (visits + 1.0)) - log_odds(base), lately, in_previous, since];
        let population = [commonness, commonness * last, log_ratio(in_group, in_all)];
        let time = [elapsed * ever, elapsed.abs(), elapsed.abs() * last];
        let patient = [
            others_last,
            others_last * last,
            others_ever,
            others_ever * last,
            self.persistence,
            self.persistence * last,
        ];
        let record = [
            depth,
            depth * last,
            depth * ever,
            f64::from(self.last_size == 0.0) * recent,
            f64::from(visits == 1.0) * last,
        ];
        let shared: [&[f64]; 8] =
            [&own, &history, &population, &time, &patient, &record, &self.timing, &self.timing.map(|own| own * recent)];

        let mut put = |column: usize, value: f64| {
            if value != 0.0 {
                take(Cell { column: column as u32, value: value as f32 });
            }
        };
        shared.into_iter().flatten().enumerate().for_each(|(at, value)| put(at, SHARED_SCALE * value));
        own.iter().enumerate().for_each(|(at, value)| put(SHARED + OWN * code + at, OWN_SCALE * value));
        if let Some(hub) = layout.hub_of_code[code] {
            let start = SHARED + OWN * self.pasts.len() + hub * layout.hubs;
            self.active_hubs.iter().for_each(|&(other, recent)| put(start + other, HUB_SCALE * recent));
        }
    }
}

/// Bounded, so that a gap far outside those of training is not extrapolated to certainty.
fn log_ratio(value: f64, reference: f64) -> f64 {
    (value / reference).ln().clamp(-5.0, 5.0)
}
