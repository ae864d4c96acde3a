//! Notices, which are messages for the user that are neither results nor errors.

use std::io::Write;
use std::sync::{Arc, PoisonError, RwLock};

use datafusion::prelude::SessionConfig;

type Listener = Box<dyn Fn(&str) + Send + Sync>;

/// Where a session's notices go. They are written to standard error until a listener is set.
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
