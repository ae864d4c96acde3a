//! The files that a script would have written so far, while it is being checked and not run.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;

#[derive(Default)]
pub struct Rehearsal(Mutex<Vec<(String, SchemaRef)>>);

impl Rehearsal {
    pub fn pretend_written(&self, path: &str, schema: SchemaRef) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((whole(path), schema));
    }

    /// The columns of the latest output that `path` names, holds, matches or lies within.
    pub(super) fn columns_at(session: &dyn Session, path: &str) -> Option<SchemaRef> {
        let (rehearsal, path) = (session.config().get_extension::<Self>()?, whole(path));
        let is_within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
        let matches = |target: &str| glob::Pattern::new(&path).is_ok_and(|pattern| pattern.matches(target));
        let written = rehearsal.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = written.iter().rfind(|(own, _)| is_within(own, &path) || is_within(&path, own) || matches(own));
        found.map(|(_, schema)| Arc::clone(schema))
    }
}

fn whole(path: &str) -> String {
    let absolute = std::path::absolute(path).ok().filter(|_| !path.contains("://"));
    absolute.map_or(path.into(), |own| own.display().to_string()).trim_end_matches('/').to_owned()
}
