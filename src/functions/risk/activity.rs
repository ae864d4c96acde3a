//! Refuses a batch whose records are far thinner or staler than those that a model was fitted on.

use phenosql_kernels::activity::{Activity, Bar};
use phenosql_kernels::risk::Cohort;

use crate::engine::{Job, Result, fail};
use crate::relations::coverage::FEWEST_TO_REFUSE;
use crate::relations::model::Model;

const PART: &str = "activity";

pub fn write(model: &mut Model, training: &Cohort) {
    let Activity { events, staleness } = Activity::learn(&training.activity(), training.records.samples());
    model.add(PART, "events", "", [events.bound, events.share]);
    staleness.iter().for_each(|bar| model.add(PART, "staleness", "", [bar.bound, bar.share]));
}

/// A model in format 1 has none.
pub fn read(model: &Model) -> Result<Option<Activity>> {
    let rows = model.part(PART, 2)?;
    let bar =
        |key| rows.iter().find(|row| row.key == key).map(|row| Bar { bound: row.numbers[0], share: row.numbers[1] });
    Ok(bar("events").map(|events| Activity { events, staleness: bar("staleness") }))
}

/// How many samples of a batch meet the bars of a model's training, summed over its parts.
#[derive(Default)]
pub struct BatchActivity {
    samples: usize,
    full: usize,
    recent: usize,
}

impl BatchActivity {
    pub fn add(&mut self, training: &Activity, part: &Cohort) {
        let [full, recent] = training.count(&part.activity());
        self.samples += part.records.samples();
        self.full += full;
        self.recent += recent;
    }

    /// `unit` follows a duration in a message.
    pub fn check(&self, job: &Job, training: &Activity, unit: &str) -> Result<()> {
        let (ratio, samples) = (job.arguments.number("min_coverage"), self.samples);
        let is_missed = |bar: &Bar, met| samples >= FEWEST_TO_REFUSE && bar.is_missed(met, samples, ratio);
        let shares = |bar: &Bar, met: usize| (100.0 * met as f64 / samples as f64, 100.0 * bar.share);
        if let Some(bar) = training.staleness.filter(|bar| is_missed(bar, self.recent)) {
            let (now, then) = shares(&bar, self.recent);
            fail!(
                "these records are far staler than in training: {now:.0}% of {samples} samples have an event in the last \
                 {}{unit} of their window, against {then:.0}%; check that the feed is up to date, or lower min_coverage",
                bar.bound as f32
            );
        }
        if is_missed(&training.events, self.full) {
            let (now, then) = shares(&training.events, self.full);
            fail!(
                "these records are far thinner than in training: {now:.0}% of {samples} samples have {} or more events in \
                 their window, against {then:.0}%; check that no source of events is missing, or lower min_coverage",
                training.events.bound
            );
        }
        Ok(())
    }
}
