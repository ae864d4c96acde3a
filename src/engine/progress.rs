//! How far the running functions have come, for a terminal to show.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use phenosql_kernels::Extent;

/// The progress of each running job. A session keeps track only if its settings have this extension.
#[derive(Default)]
pub struct Progress(Mutex<Vec<JobProgress>>);

struct JobProgress {
    job: usize,
    function: &'static str,
    /// The stage that the time left is judged by, such as folds. It is the first unfinished stage of known length.
    outer: Stage,
    /// The latest stage within the outer one.
    inner: Option<Stage>,
}

#[derive(Clone, Copy)]
struct Stage {
    name: &'static str,
    done: usize,
    extent: Extent,
    /// The time of the stage's first report, and how much was done by then.
    origin: (Instant, usize),
}

impl Progress {
    /// Records that `job` has finished `done` steps of the stage called `name`.
    pub(super) fn update(&self, job: usize, function: &'static str, name: &'static str, done: usize, extent: Extent) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stage = Stage { name, done, extent, origin: (Instant::now(), done) };
        let Some(entry) = entries.iter_mut().find(|entry| entry.job == job) else {
            return entries.push(JobProgress { job, function, outer: stage, inner: None });
        };
        let outer = entry.outer;
        match outer.extent {
            // The outer stage has advanced.
            _ if outer.name == name && outer.done <= done => entry.outer = Stage { origin: outer.origin, ..stage },
            // The outer stage is unfinished, so another stage must be a part of it.
            Extent::Exactly(total) if outer.done < total && outer.name != name => entry.inner = Some(stage),
            // A new outer stage has begun.
            Extent::Exactly(_) | Extent::AtMost(_) | Extent::Unknown => {
                entry.outer = stage;
                entry.inner = None;
            }
        }
    }

    pub(super) fn finish(&self, job: usize) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|entry| entry.job != job);
    }

    /// Describes the job with the most time left, preferring any that has an estimate.
    pub fn describe(&self) -> Option<String> {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let JobProgress { function, outer, inner, .. } = entries.iter().max_by_key(|entry| entry.outer.time_left())?;
        let inner = inner.map(|stage| format!(" ({})", stage.describe())).unwrap_or_default();
        let left = outer.time_left().map(|left| {
            let bound = if matches!(outer.extent, Extent::AtMost(_)) { "at most" } else { "about" };
            format!(", {bound} {} left", indicatif::HumanDuration(left.max(Duration::from_secs(1))))
        });
        Some(format!("{function}: {}{}{inner}", outer.describe(), left.unwrap_or_default()))
    }
}

impl Stage {
    fn describe(&self) -> String {
        let Self { name, done, .. } = *self;
        match self.extent {
            Extent::Exactly(total) if total <= 100 => format!("{name} {} of {total}", total.min(done + 1)),
            Extent::Exactly(total) => format!("{name} {}%", 100 * done / total),
            Extent::AtMost(_) => format!("{name} {}", done + 1),
            Extent::Unknown => format!("{name} {}", indicatif::HumanCount(done as u64)),
        }
    }

    fn time_left(&self) -> Option<Duration> {
        let (Extent::Exactly(total) | Extent::AtMost(total)) = self.extent else { return None };
        let (first_reported, done_at_first) = self.origin;
        let rate = self.done.saturating_sub(done_at_first) as f64 / first_reported.elapsed().as_secs_f64();
        Duration::try_from_secs_f64(total.saturating_sub(self.done) as f64 / rate).ok()
    }
}
