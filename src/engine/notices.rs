//! What the user should hear that is neither a result nor an error.

use std::io::Write;
use std::sync::{Arc, PoisonError, RwLock};

use datafusion::prelude::SessionConfig;

type Listener = Box<dyn Fn(&str) + Send + Sync>;

/// Writes to standard error until it is given a listener.
#[derive(Default)]
pub struct Notices(RwLock<Option<Listener>>);

impl Notices {
    pub fn of(config: &SessionConfig) -> Arc<Self> {
        config.get_extension().unwrap_or_default()
    }

    pub fn send_to(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(listener));
    }

    pub fn tell(&self, function: &str, message: &str) {
        let notice = format!("{function}: {message}");
        match &*self.0.read().unwrap_or_else(PoisonError::into_inner) {
            Some(listener) => listener(&notice),
            // A closed standard error is no reason to fail the query.
            None => drop(writeln!(std::io::stderr(), "notice: {notice}")),
        }
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "a, b or c".
pub fn alternatives(words: &[&str]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// The one of `names` that `given` is likely a slip for.
pub fn nearest<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.map(|name| (strsim::osa_distance(&name.to_lowercase(), &given.to_lowercase()), name));
    scored.min().filter(|(distance, _)| *distance <= given.len().div_ceil(4)).map(|(_, name)| name)
}
