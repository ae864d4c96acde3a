//! The features of the next-visit regression. They describe one code, given a history and the time to the next visit.
//!
//! The columns come in three blocks, whose order is part of the stored model:
//!
//! 1. Weights that all codes share, so that a rare code borrows strength from common ones.
//! 2. A few weights for each code.
//! 3. A weight for each pair of *hubs*, the commonest codes, which says how recently having one affects the other.
//!
//! The regression has a unit ridge penalty, so a block's scale acts as the prior standard deviation of its effects.

use super::groups::{Counts, Groups};
use super::numeric::log_odds;
use super::sequences::Recurrence;
use super::visits::History;
use crate::classifier::{Cell, probability};

/// The number of knots in the curve for the elapsed time. They are the training gaps' minimum, sextiles and maximum.
pub const KNOTS: usize = 7;
/// Three features compare the elapsed time with the patient's previous gap, and the rest place it among the knots.
const TIMING_FEATURES: usize = 3 + KNOTS;
const SHARED_COLUMNS: usize = 30 + 2 * TIMING_FEATURES;
const COLUMNS_PER_CODE: usize = 9;
const MAX_HUBS: usize = 100;
/// Only this many of a history's hubs, the most recent, become features.
const MAX_ACTIVE_HUBS: usize = 24;

const SHARED_SCALE: f64 = 0.5;
const PER_CODE_SCALE: f64 = 0.35;
const HUB_SCALE: f64 = 0.4;
/// In a code's recent rate, each visit weighs this much relative to the one after it.
const DECAY_PER_VISIT: f64 = 0.6;

/// The columns of the regression, and the population statistics that the features of every history use.
pub struct FeatureSpace {
    knots: [f64; KNOTS],
    /// Each code's chance at any visit.
    base_rates: Vec<f64>,
    /// Each code's mean time between appearances, if that is long enough for it to skip visits.
    cycles: Vec<Option<f64>>,
    /// The mean, over codes, of the log-odds of the base rate.
    mean_log_odds: f64,
    /// The mean number of codes in a visit.
    mean_visit_size: f64,
    hub_of_code: Vec<Option<usize>>,
    hub_count: usize,
}

impl FeatureSpace {
    pub fn new(counts: &Counts, recurrence: &Recurrence, knots: [f64; KNOTS]) -> Self {
        let base_rates = counts.base_rates();
        let code_count = base_rates.len();
        // Counts are rounded to whole visits, so that equally common codes are ordered by name and not by rounding error.
        let visits_with =
            |code: usize| counts.seen[code * counts.k()..][..counts.k()].iter().sum::<f64>().round() as u64;
        let mut commonest_first: Vec<_> = (0..code_count).collect();
        commonest_first.sort_by_cached_key(|&code| std::cmp::Reverse(visits_with(code)));
        let mut hub_of_code = vec![None; code_count];
        for (hub, &code) in commonest_first.iter().take(MAX_HUBS).enumerate() {
            hub_of_code[code] = Some(hub);
        }
        let median_gap = knots[KNOTS / 2];
        let cycle = |code| recurrence.overall_gap(code).filter(|&gap| gap > 2.0 * median_gap);
        Self {
            knots,
            cycles: (0..code_count).map(cycle).collect(),
            mean_log_odds: base_rates.iter().map(|&rate| log_odds(rate)).sum::<f64>() / code_count as f64,
            mean_visit_size: base_rates.iter().sum(),
            hub_count: code_count.min(MAX_HUBS),
            base_rates,
            hub_of_code,
        }
    }

    pub fn columns(&self) -> usize {
        SHARED_COLUMNS + COLUMNS_PER_CODE * self.base_rates.len() + self.hub_count * self.hub_count
    }

    fn median_gap(&self) -> f64 {
        self.knots[KNOTS / 2]
    }

    /// Returns the basis of a linear spline in the log of `gap`, which lets the effect of a gap take any shape.
    fn spline_basis(&self, gap: f64) -> [f64; KNOTS] {
        let mut basis = [0.0; KNOTS];
        match self.knots.partition_point(|&knot| knot < gap) {
            0 => basis[0] = 1.0,
            KNOTS => basis[KNOTS - 1] = 1.0,
            above => {
                let (low, high) = (self.knots[above - 1], self.knots[above]);
                basis[above] = (gap / low).ln() / (high / low).ln();
                basis[above - 1] = 1.0 - basis[above];
            }
        }
        basis
    }
}

/// What one history shows of one code.
#[derive(Clone, Copy, Default)]
struct CodeHistory {
    /// The number of visits that had the code.
    appearances: f64,
    /// 1 if the last visit had the code, and otherwise 0.
    in_last: f64,
    /// The same for the visit before the last, or for the only visit.
    in_previous: f64,
    /// The share of visits that had the code, where a visit's weight decays with each later visit.
    recent_rate: f64,
    /// The same share, where a visit's weight decays with time.
    time_decayed_rate: f64,
    /// The time of the latest visit that had the code.
    last_seen: f64,
}

/// What is known ahead of one visit. It is worked out once, and then gives the features of any code.
pub struct VisitContext<'a> {
    space: &'a FeatureSpace,
    groups: &'a Groups,
    membership: Vec<f64>,
    code_histories: Vec<CodeHistory>,
    /// The hubs that the patient has had recently, each with its `recent_rate`.
    active_hubs: Vec<(usize, f64)>,
    visit_count: f64,
    /// The time of the visit to predict.
    next_time: f64,
    /// The log of the time since the last visit, relative to the median gap.
    log_elapsed: f64,
    timing: [f64; TIMING_FEATURES],
    /// A visit's size is its number of codes.
    last_visit_size: f64,
    mean_visit_size: f64,
    /// The share of this patient's codes that have lasted from one visit to the next, minus a half.
    persistence: f64,
}

impl<'a> VisitContext<'a> {
    /// Describes a visit that comes `elapsed` after the last in `history`, which must have at least one.
    pub fn new(space: &'a FeatureSpace, groups: &'a Groups, history: History, elapsed: f64) -> Self {
        let visit_count = history.times.len();
        let last_time = history.times[visit_count - 1];
        let median_gap = space.median_gap();

        let mut code_histories = vec![CodeHistory::default(); space.base_rates.len()];
        let mut total_order_weight = 0.0;
        let mut total_time_weight = 0.0;
        let mut total_appearances = 0.0;
        // This counts the appearances of a code that was also in the visit before.
        let mut repeats = 0.0;
        for (visit, (&time, codes)) in history.times.iter().zip(history.visits()).enumerate() {
            let order_weight = DECAY_PER_VISIT.powi((visit_count - 1 - visit) as i32);
            let time_weight = ((time - last_time) / (3.0 * median_gap)).exp();
            total_order_weight += order_weight;
            total_time_weight += time_weight;
            total_appearances += codes.len() as f64;
            for &code in codes {
                let past = &mut code_histories[code as usize];
                repeats += f64::from(past.appearances > 0.0 && past.last_seen == history.times[visit - 1]);
                *past = CodeHistory {
                    appearances: past.appearances + 1.0,
                    in_last: f64::from(visit + 1 == visit_count),
                    in_previous: past.in_previous.max(f64::from(visit == visit_count.saturating_sub(2))),
                    recent_rate: past.recent_rate + order_weight,
                    time_decayed_rate: past.time_decayed_rate + time_weight,
                    last_seen: time,
                };
            }
        }
        for past in &mut code_histories {
            past.recent_rate /= total_order_weight;
            past.time_decayed_rate /= total_time_weight;
        }

        let hubs =
            code_histories.iter().zip(&space.hub_of_code).filter_map(|(past, &hub)| Some((hub?, past.recent_rate)));
        let mut active_hubs: Vec<_> = hubs.filter(|&(_, rate)| rate > 0.02).collect();
        active_hubs.sort_by(|(hub_a, rate_a), (hub_b, rate_b)| rate_b.total_cmp(rate_a).then(hub_a.cmp(hub_b)));
        active_hubs.truncate(MAX_ACTIVE_HUBS);

        // A visit that departs from the patient's schedule tends to have a reason, so the gap is compared with the last.
        let gap_change = if visit_count > 1 {
            let previous_gap = last_time - history.times[visit_count - 2];
            (elapsed / previous_gap).ln().clamp(-2.0, 2.0)
        } else {
            0.0
        };
        let mut timing = [0.0; TIMING_FEATURES];
        timing[..3].copy_from_slice(&[gap_change, gap_change.abs(), (4.0 * gap_change.abs()).min(1.0)]);
        timing[3..].copy_from_slice(&space.spline_basis(elapsed));

        let last_visit_size = history.visit(visit_count - 1).len() as f64;
        Self {
            space,
            groups,
            membership: groups.membership(&history.summary()),
            code_histories,
            active_hubs,
            visit_count: visit_count as f64,
            next_time: last_time + elapsed,
            log_elapsed: bounded_log_ratio(elapsed, median_gap),
            timing,
            last_visit_size,
            mean_visit_size: total_appearances / visit_count as f64,
            persistence: (repeats + 1.0) / (total_appearances - last_visit_size + 2.0) - 0.5,
        }
    }

    pub fn has_had(&self, code: usize) -> bool {
        self.code_histories[code].appearances > 0.0
    }

    /// Calls `emit` with each non-zero feature of `code`.
    #[inline]
    pub fn for_each_feature(&self, code: usize, mut emit: impl FnMut(Cell)) {
        let Self { space, log_elapsed, visit_count, persistence, .. } = *self;
        let CodeHistory { appearances, in_last, in_previous, recent_rate, time_decayed_rate, last_seen } =
            self.code_histories[code];
        let ever_seen = f64::from(appearances > 0.0);
        let base_rate = space.base_rates[code];
        let commonness = log_odds(base_rate) - space.mean_log_odds;
        let mut chance_in_patients_groups = 1e-9;
        let mut chance_overall = 1e-9;
        for ((chance, membership), share) in
            self.groups.chances(code).iter().zip(&self.membership).zip(&self.groups.shares)
        {
            chance_in_patients_groups += chance * membership;
            chance_overall += chance * share;
        }
        // These compare the number of other codes, in the last visit and in an average one, with the population's.
        let log_relative_size = |size: f64| ((size + 1.0) / (space.mean_visit_size + 1.0)).ln();
        let others_in_last = log_relative_size(self.last_visit_size - in_last);
        let others_on_average = log_relative_size(self.mean_visit_size - appearances / visit_count);
        let time_unseen = self.next_time - last_seen;
        let log_time_unseen = if appearances > 0.0 { bounded_log_ratio(time_unseen, space.median_gap()) } else { 0.0 };
        let log_visit_count = visit_count.ln();

        // These are soft indicators of where the next visit falls in the code's cycle.
        let phase = space.cycles[code].filter(|_| appearances > 0.0).map(|cycle| time_unseen / cycle);
        let [early, due, late] = phase.map_or([0.0; 3], |phase| {
            let late = probability(40.0 * (phase - 0.96));
            [1.0 - late, 2.0 * late * (-4.0 * (phase - 1.0).powi(2)).exp(), late]
        });

        // These features get a weight for this code, as well as a shared one.
        let per_code: [f64; COLUMNS_PER_CODE] =
            [1.0, in_last, ever_seen, recent_rate, log_elapsed, log_elapsed * in_last, early, due, late];
        let patient_rate = (appearances + base_rate) / (visit_count + 1.0);
        let history = [log_odds(patient_rate) - log_odds(base_rate), time_decayed_rate, in_previous, log_time_unseen];
        let population =
            [commonness, commonness * in_last, bounded_log_ratio(chance_in_patients_groups, chance_overall)];
        let elapsed = [log_elapsed * ever_seen, log_elapsed.abs(), log_elapsed.abs() * in_last];
        let patient = [
            others_in_last,
            others_in_last * in_last,
            others_on_average,
            others_on_average * in_last,
            persistence,
            persistence * in_last,
        ];
        let record = [
            log_visit_count,
            log_visit_count * in_last,
            log_visit_count * ever_seen,
            f64::from(self.last_visit_size == 0.0) * recent_rate,
            f64::from(visit_count == 1.0) * in_last,
        ];
        let timing_by_rate = self.timing.map(|value| value * recent_rate);
        let shared: [&[f64]; 8] =
            [&per_code, &history, &population, &elapsed, &patient, &record, &self.timing, &timing_by_rate];

        let mut put = |column: usize, value: f64| {
            if value != 0.0 {
                emit(Cell { column: column as u32, value: value as f32 });
            }
        };
        shared.into_iter().flatten().enumerate().for_each(|(column, value)| put(column, SHARED_SCALE * value));
        let code_start = SHARED_COLUMNS + COLUMNS_PER_CODE * code;
        per_code.iter().enumerate().for_each(|(offset, value)| put(code_start + offset, PER_CODE_SCALE * value));
        if let Some(hub) = space.hub_of_code[code] {
            let hub_start = SHARED_COLUMNS + COLUMNS_PER_CODE * self.code_histories.len() + hub * space.hub_count;
            self.active_hubs.iter().for_each(|&(other_hub, rate)| put(hub_start + other_hub, HUB_SCALE * rate));
        }
    }
}

/// The bounds stop a value far outside those of training from being extrapolated to certainty.
fn bounded_log_ratio(value: f64, reference: f64) -> f64 {
    (value / reference).ln().clamp(-5.0, 5.0)
}
