//! Refuses a batch whose records are far thinner or staler than those that a model was fitted on.
//!
//! | part | key | numbers |
//! |---|---|---|
//! | `activity` | `events` or `staleness` | a threshold, and the share of training samples that met it |
//! | `common_code` | a code | its share of the training events, and the share of training patients who had it |

use phenosql_kernels::activity::{Activity, Threshold};
use phenosql_kernels::cohort::Cohort;
use phenosql_kernels::statistics::{most_used, to_significant_digits};

use crate::engine::{Job, Result, fail};
use crate::relations::coverage::{FEWEST_TO_REFUSE, Usage};
use crate::relations::model::Model;
use crate::relations::vocabulary::Vocabulary;

const ACTIVITY_PART: &str = "activity";
const COMMON_CODE_PART: &str = "common_code";
/// The profile has this many of the commonest codes.
const COMMON_CODES: usize = 1000;

/// What the training records were like.
pub struct TrainingProfile {
    activity: Activity,
    /// The commonest comes first.
    common_codes: Vec<CommonCode>,
}

struct CommonCode {
    name: String,
    share_of_events: f64,
    share_of_patients: f64,
}

/// How many samples of a batch meet the thresholds of a profile. It is summed over the parts of the batch.
#[derive(Default)]
pub struct BatchActivity {
    samples: usize,
    patients: usize,
    full_enough: usize,
    recent_enough: usize,
}

impl TrainingProfile {
    pub fn learn(cohort: &Cohort, codes: &Vocabulary) -> Self {
        let records = &cohort.records;
        let event_counts = records.code_uses();
        let patient_counts = records.code_patients();
        let patient_count = records.patient_count() as f64;
        let is_common = most_used(&event_counts, COMMON_CODES);
        let common_codes = (0..codes.len()).filter(|&code| is_common[code]).map(|code| CommonCode {
            name: codes.name(code as u32).to_owned(),
            share_of_events: event_counts[code] as f64 / records.events.items().len() as f64,
            share_of_patients: patient_counts[code] as f64 / patient_count,
        });
        Self::new(Activity::learn(&cohort.activity(), cohort.sample_count()), common_codes.collect())
    }

    fn new(activity: Activity, mut common_codes: Vec<CommonCode>) -> Self {
        common_codes.sort_by(|a, b| b.share_of_events.total_cmp(&a.share_of_events));
        Self { activity, common_codes }
    }

    pub fn write(&self, model: &mut Model) {
        let Activity { events, staleness } = self.activity;
        model.add(ACTIVITY_PART, "events", "", [events.bound, events.share]);
        staleness
            .iter()
            .for_each(|threshold| model.add(ACTIVITY_PART, "staleness", "", [threshold.bound, threshold.share]));
        for code in &self.common_codes {
            model.add(COMMON_CODE_PART, &code.name, "", [code.share_of_events, code.share_of_patients]);
        }
    }

    pub fn read(model: &Model) -> Result<Option<Self>> {
        let rows = model.part(ACTIVITY_PART, 2)?;
        let threshold = |key| {
            rows.iter().find(|row| row.key == key).map(|row| Threshold { bound: row.numbers[0], share: row.numbers[1] })
        };
        let common_codes = model.part(COMMON_CODE_PART, 2)?.iter().map(|row| CommonCode {
            name: row.key.clone(),
            share_of_events: row.numbers[0],
            share_of_patients: row.numbers[1],
        });
        Ok(threshold("events")
            .map(|events| Self::new(Activity { events, staleness: threshold("staleness") }, common_codes.collect())))
    }

    pub fn count(&self, part: &Cohort, batch: &mut BatchActivity) {
        let [full_enough, recent_enough] = self.activity.count(&part.activity());
        batch.samples += part.sample_count();
        batch.patients += part.records.patient_count();
        batch.full_enough += full_enough;
        batch.recent_enough += recent_enough;
    }

    /// `usage` has the batch's codes. `time_unit` follows a duration in a message.
    pub fn check(&self, job: &Job, batch: &BatchActivity, usage: &Usage, time_unit: &str) -> Result<()> {
        let min_coverage = job.arguments.number("min_coverage");
        let samples = batch.samples;
        let is_missed =
            |threshold: &Threshold, met| samples >= FEWEST_TO_REFUSE && threshold.is_missed(met, samples, min_coverage);
        let percentages =
            |threshold: &Threshold, met: usize| (100.0 * met as f64 / samples as f64, 100.0 * threshold.share);
        if let Some(threshold) = self.activity.staleness.filter(|threshold| is_missed(threshold, batch.recent_enough)) {
            let (now, in_training) = percentages(&threshold, batch.recent_enough);
            fail!(
                "these records are far staler than in training: {now:.0}% of {samples} samples have an event in the last \
                 {}{time_unit} of their window, against {in_training:.0}%; check that the feed is up to date, or lower min_coverage",
                to_significant_digits(threshold.bound, 3)
            );
        }
        if is_missed(&self.activity.events, batch.full_enough) {
            let (now, in_training) = percentages(&self.activity.events, batch.full_enough);
            fail!(
                "these records are far thinner than in training: {now:.0}% of {samples} samples have {} or more events in \
                 their window, against {in_training:.0}%; check that no source of events is missing, or lower min_coverage",
                self.activity.events.bound
            );
        }
        if batch.patients >= FEWEST_TO_REFUSE {
            self.require_common_codes(batch.patients, usage, min_coverage)?;
        }
        Ok(())
    }

    /// A feed that has lost its main source, such as all diagnoses, can still have enough events from the others. It
    /// shows in the codes that a batch of this size would have by chance, weighted by their training events.
    fn require_common_codes(&self, patient_count: usize, usage: &Usage, min_coverage: f64) -> Result<()> {
        let code_numbers = usage.codes.index();
        let is_seen =
            |code: &&CommonCode| code_numbers.get(&*code.name).is_some_and(|&number| usage.uses[number as usize] > 0);
        let chance_of_seeing = |code: &CommonCode| 1.0 - (1.0 - code.share_of_patients).powf(patient_count as f64);
        let expected_share: f64 =
            self.common_codes.iter().map(|code| code.share_of_events * chance_of_seeing(code)).sum();
        let seen_share: f64 = self.common_codes.iter().filter(is_seen).map(|code| code.share_of_events).sum();
        let commonest_lost = self.common_codes.iter().find(|code| !is_seen(code) && chance_of_seeing(code) > 0.999);
        if let Some(lost) = commonest_lost.filter(|_| seen_share < min_coverage * expected_share) {
            fail!(
                "none of these {patient_count} patients has '{}', or other codes that together made {:.0}% of the training \
                 events; check that no source of events is missing, or lower min_coverage",
                lost.name,
                100.0 * (expected_share - seen_share)
            );
        }
        Ok(())
    }
}
