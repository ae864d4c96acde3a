//! One simulated life: latent conditions, the pathways to three outcomes, and bursts of visits.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::Exp1;

use super::catalogue::{self, Pathway};
use super::{FIRST_DAY, Simulator};
use crate::classifier::probability;
use crate::graph::Event;

const DAYS: i64 = 1461;

pub struct Patient<'a> {
    world: &'a Simulator,
    rng: ChaCha8Rng,
    /// The days on record. What happens outside them is never seen.
    enrolled: Range<i64>,
    /// How often the patient seeks care, with a mean of 1.
    frailty: f64,
    /// Each condition's codes, and its day of onset.
    conditions: Vec<(&'static [&'static str], i64)>,
    events: Vec<Event>,
}

impl<'a> Patient<'a> {
    pub fn new(world: &'a Simulator, mut rng: ChaCha8Rng) -> Self {
        let start = rng.random_range(0..180);
        let end = if rng.random_bool(0.15) { rng.random_range(365..DAYS) } else { DAYS };
        let frailty = 0.3 + 0.35 * (rng.sample::<f64, _>(Exp1) + rng.sample::<f64, _>(Exp1));
        Self { world, rng, enrolled: start..end, frailty, conditions: Vec::new(), events: Vec::new() }
    }

    pub fn live(mut self) -> Vec<Event> {
        let mut cardiac_risk = 0.0;
        for condition in catalogue::CHRONIC {
            if self.chance(condition.prevalence * self.frailty.sqrt()) {
                let onset = self.rng.random_range(-2 * DAYS..DAYS / 2);
                self.conditions.push((condition.codes, onset));
                cardiac_risk += condition.cardiac_risk;
            }
        }
        let copd = self.lungs();
        self.heart(cardiac_risk + if copd { 0.7 } else { 0.0 }, copd);
        if self.chance(0.08 * self.frailty) {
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

    /// Says whether the patient develops COPD.
    fn lungs(&mut self) -> bool {
        let smokes = self.chance(0.25);
        if smokes {
            self.conditions.push((catalogue::SMOKING, -DAYS));
        }
        let copd = self.chance(if smokes { 0.45 } else { 0.04 });
        let onset = self.rng.random_range(0..DAYS * 2 / 3);
        if copd || self.chance(0.2) {
            self.pathway(catalogue::TO_COPD, onset - 360..onset, copd);
        }
        if copd {
            self.diagnose(catalogue::COPD, onset);
        }
        copd
    }

    fn heart(&mut self, risk: f64, copd: bool) {
        let fails = self.chance(probability(risk - 2.8));
        let onset = self.rng.random_range(540..DAYS + 180);
        // Many who stay well have the same complaints, so their mere presence says only so much.
        if self.chance(if fails { 0.85 } else { probability(risk - 1.2) }) {
            self.pathway(catalogue::TO_HEART_FAILURE, onset - 540..onset, fails);
        }
        if fails {
            self.diagnose(catalogue::HEART_FAILURE, onset);
            let admitted = self.chance(if copd { 0.3 } else { 0.15 });
            if self.chance(if admitted { 0.85 } else { 0.6 }) {
                self.pathway(catalogue::TO_HOSPITALISATION, onset - 360..onset, admitted);
            }
            if admitted {
                let day = onset + self.rng.random_range(14..365);
                self.record(day, catalogue::HOSPITALISATION);
                self.record(day, catalogue::HEART_FAILURE[0]);
            }
        }
    }

    fn diagnose(&mut self, codes: &'static [&'static str], day: i64) {
        self.record(day, codes[0]);
        self.visit(day, codes);
        self.conditions.push((codes, day));
    }

    fn pathway(&mut self, pairs: Pathway, days: Range<i64>, worsening: bool) {
        for _ in 0..self.rng.random_range(2..=6) {
            let (mut first, mut second) = pairs[self.rng.random_range(0..pairs.len())];
            let mut gap = self.rng.random_range(2..=14);
            if !self.chance(if worsening { 0.85 } else { 0.15 }) {
                if self.chance(0.6) {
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

    /// A visit and its follow-ups, about one complaint.
    fn episode(&mut self, mut day: i64) {
        let drawn = self.rng.random_range(0..self.conditions.len() + 1);
        let codes = match self.conditions.get(drawn) {
            Some(&(codes, onset)) if onset <= day => codes,
            _ => catalogue::ACUTE[self.rng.random_range(0..catalogue::ACUTE.len())],
        };
        self.record(day, codes[0]);
        self.visit(day, codes);
        while self.chance(0.5) {
            day += self.rng.random_range(1..=21);
            self.visit(day, codes);
        }
    }

    fn visit(&mut self, day: i64, codes: &[&'static str]) {
        for (rank, code) in codes.iter().enumerate() {
            if self.chance(0.7 / (1.0 + 0.5 * rank as f64)) {
                self.record(day, code);
            }
        }
        while self.chance(0.65) {
            let code = self.rng.sample(&self.world.tail) as u32;
            self.record_number(day, code);
        }
    }

    fn record(&mut self, day: i64, name: &'static str) {
        self.record_number(day, self.world.numbers[name]);
    }

    fn record_number(&mut self, day: i64, code: u32) {
        if self.enrolled.contains(&day) {
            self.events.push(Event { time: FIRST_DAY + day, code });
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random::<f64>() < probability
    }
}
