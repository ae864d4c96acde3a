//! Simulates one patient: their chronic conditions, the pathways to three outcomes, and bursts of visits.
//!
//! Days here count from [`FIRST_DAY`], and can be negative. The order of the random draws decides what a seed gives.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::Exp1;

use super::catalogue::{self, FIRST_DAY, Pathway};
use super::vocabulary::Vocabulary;
use crate::classifier::probability;
use crate::graph::Event;

/// The records cover four years.
const DAYS: i64 = 1461;

pub struct Patient<'a> {
    vocabulary: &'a Vocabulary,
    rng: ChaCha8Rng,
    /// The days on which the patient is enrolled. Events on other days are not recorded.
    enrolled: Range<i64>,
    /// How often the patient seeks care, with a mean of 1.
    frailty: f64,
    /// Each condition's codes, and its day of onset.
    conditions: Vec<(&'static [&'static str], i64)>,
    events: Vec<Event>,
}

impl<'a> Patient<'a> {
    pub fn new(vocabulary: &'a Vocabulary, mut rng: ChaCha8Rng) -> Self {
        let start = rng.random_range(0..180);
        let end = if rng.random_bool(0.15) { rng.random_range(365..DAYS) } else { DAYS };
        let frailty = 0.3 + 0.35 * (rng.sample::<f64, _>(Exp1) + rng.sample::<f64, _>(Exp1));
        Self { vocabulary, rng, enrolled: start..end, frailty, conditions: Vec::new(), events: Vec::new() }
    }

    pub fn simulate(mut self) -> Vec<Event> {
        let mut cardiac_risk = 0.0;
        for condition in catalogue::CHRONIC {
            if self.happens(condition.prevalence * self.frailty.sqrt()) {
                let onset = self.rng.random_range(-2 * DAYS..DAYS / 2);
                self.conditions.push((condition.codes, onset));
                cardiac_risk += condition.cardiac_risk;
            }
        }
        let has_copd = self.simulate_copd();
        self.simulate_heart_failure(cardiac_risk + if has_copd { 0.7 } else { 0.0 }, has_copd);
        if self.happens(0.08 * self.frailty) {
            let day = self.rng.random_range(0..DAYS);
            self.record(day, catalogue::HOSPITALISATION);
        }
        let mut day = self.enrolled.start;
        while day < self.enrolled.end {
            self.episode(day);
            let mean_wait = 190.0 / (self.frailty * (1.0 + 0.15 * self.conditions.len() as f64));
            day += 1 + (mean_wait * self.rng.sample::<f64, _>(Exp1)) as i64;
        }
        self.events.sort_unstable_by_key(|event| (event.time, event.code));
        self.events.dedup_by_key(|event| (event.time, event.code));
        self.events
    }

    /// Simulates smoking and COPD, and returns whether the patient develops COPD.
    fn simulate_copd(&mut self) -> bool {
        let smokes = self.happens(0.25);
        if smokes {
            self.conditions.push((catalogue::SMOKING, -DAYS));
        }
        let has_copd = self.happens(if smokes { 0.45 } else { 0.04 });
        let onset = self.rng.random_range(0..DAYS * 2 / 3);
        if has_copd || self.happens(0.2) {
            self.pathway(catalogue::TO_COPD, onset - 360..onset, has_copd);
        }
        if has_copd {
            self.diagnose(catalogue::COPD, onset);
        }
        has_copd
    }

    /// Simulates heart failure, and admission to hospital in the year after it. `risk` adds to the log-odds of failure.
    fn simulate_heart_failure(&mut self, risk: f64, has_copd: bool) {
        let has_heart_failure = self.happens(probability(risk - 2.8));
        let onset = self.rng.random_range(540..DAYS + 180);
        // Many who stay well have the same complaints, so the codes alone, without their order, predict only weakly.
        if self.happens(if has_heart_failure { 0.85 } else { probability(risk - 1.2) }) {
            self.pathway(catalogue::TO_HEART_FAILURE, onset - 540..onset, has_heart_failure);
        }
        if has_heart_failure {
            self.diagnose(catalogue::HEART_FAILURE, onset);
            let admitted = self.happens(if has_copd { 0.3 } else { 0.15 });
            if self.happens(if admitted { 0.85 } else { 0.6 }) {
                self.pathway(catalogue::TO_HOSPITALISATION, onset - 360..onset, admitted);
            }
            if admitted {
                let day = onset + self.rng.random_range(14..365);
                self.record(day, catalogue::HOSPITALISATION);
                self.record(day, catalogue::HEART_FAILURE[0]);
            }
        }
    }

    /// Records the first visit for a new condition, which later episodes can then be about.
    fn diagnose(&mut self, codes: &'static [&'static str], day: i64) {
        self.record(day, codes[0]);
        self.visit(day, codes);
        self.conditions.push((codes, day));
    }

    /// Records a few of the `pairs` within `days`. Unless they lead to the outcome, most are reversed or far apart.
    fn pathway(&mut self, pairs: Pathway, days: Range<i64>, leads_to_outcome: bool) {
        for _ in 0..self.rng.random_range(2..=6) {
            let (mut first, mut second) = pairs[self.rng.random_range(0..pairs.len())];
            let mut gap = self.rng.random_range(2..=14);
            if !self.happens(if leads_to_outcome { 0.85 } else { 0.15 }) {
                if self.happens(0.6) {
                    std::mem::swap(&mut first, &mut second);
                } else {
                    gap = self.rng.random_range(45..=85);
                }
            }
            let day = self.rng.random_range(days.start..days.end - gap);
            self.record(day, first);
            self.record(day + gap, second);
        }
    }

    /// Records a visit and its follow-ups, all about one chronic condition or acute complaint.
    fn episode(&mut self, mut day: i64) {
        let drawn = self.rng.random_range(0..self.conditions.len() + 1);
        let codes = match self.conditions.get(drawn) {
            Some(&(codes, onset)) if onset <= day => codes,
            _ => catalogue::ACUTE[self.rng.random_range(0..catalogue::ACUTE.len())],
        };
        self.record(day, codes[0]);
        self.visit(day, codes);
        while self.happens(0.5) {
            day += self.rng.random_range(1..=21);
            self.visit(day, codes);
        }
    }

    /// Records some of `codes`, the earlier ones more often, and some noise codes.
    fn visit(&mut self, day: i64, codes: &[&'static str]) {
        for (rank, code) in codes.iter().enumerate() {
            if self.happens(0.7 / (1.0 + 0.5 * rank as f64)) {
                self.record(day, code);
            }
        }
        while self.happens(0.65) {
            let code = self.vocabulary.draw_noise_code(&mut self.rng);
            self.record_code(day, code);
        }
    }

    fn record(&mut self, day: i64, name: &'static str) {
        self.record_code(day, self.vocabulary.code(name));
    }

    fn record_code(&mut self, day: i64, code: u32) {
        if self.enrolled.contains(&day) {
            self.events.push(Event { time: FIRST_DAY + day, code });
        }
    }

    /// Returns true with the given probability.
    fn happens(&mut self, probability: f64) -> bool {
        self.rng.random::<f64>() < probability
    }
}
