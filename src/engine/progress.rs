//! How far the running functions have come, for a terminal to show.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use phenosql_kernels::Extent;

/// A session keeps track only if its settings have one of these.
#[derive(Default)]
pub struct Progress(Mutex<Vec<Entry>>);

struct Entry {
    job: usize,
    function: &'static str,
    /// The stage that the time left is judged by, such as folds. It is the first of known length that is unfinished.
    outer: Stage,
    /// The latest within it.
    inner: Option<Stage>,
}

#[derive(Clone, Copy)]
struct Stage {
    name: &'static str,
    done: usize,
    extent: Extent,
    /// When it was first heard of, and how far it had come by then.
    origin: (Instant, usize),
}

impl Progress {
    pub(super) fn update(&self, job: usize, function: &'static str, name: &'static str, done: usize, extent: Extent) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stage = Stage { name, done, extent, origin: (Instant::now(), done) };
        let Some(entry) = entries.iter_mut().find(|own| own.job == job) else {
            return entries.push(Entry { job, function, outer: stage, inner: None });
        };
        let outer = entry.outer;
        match outer.extent {
            _ if outer.name == name && outer.done <= done => entry.outer = Stage { origin: outer.origin, ..stage },
            Extent::Exactly(total) if outer.done < total && outer.name != name => entry.inner = Some(stage),
            _ => (entry.outer, entry.inner) = (stage, None),
        }
    }

    pub(super) fn finish(&self, job: usize) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|own| own.job != job);
    }

    /// Of the function that can say most.
    pub fn describe(&self) -> Option<String> {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Entry { function, outer, inner, .. } = entries.iter().max_by_key(|own| own.outer.time_left())?;
        let inner = inner.map(|own| format!(" ({})", own.describe())).unwrap_or_default();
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
        let rate = self.done.saturating_sub(self.origin.1) as f64 / self.origin.0.elapsed().as_secs_f64();
        Duration::try_from_secs_f64(total.saturating_sub(self.done) as f64 / rate).ok()
    }
}
