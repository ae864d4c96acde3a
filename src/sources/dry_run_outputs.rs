//! The files that a script would have written so far, while it is being checked and not run.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;

/// The path and the columns of each output, in the order of the statements that write them.
#[derive(Default)]
pub struct DryRunOutputs(Mutex<Vec<(String, SchemaRef)>>);

impl DryRunOutputs {
    pub fn pretend_written(&self, path: &str, schema: SchemaRef) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((normalised(path), schema));
    }

    /// The columns of the latest output that `path` names, holds, matches or lies within.
    pub(super) fn columns_at(session: &dyn Session, path: &str) -> Option<SchemaRef> {
        let outputs = session.config().get_extension::<Self>()?;
        let path = normalised(path);
        let is_within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
        let matches = |output: &str| glob::Pattern::new(&path).is_ok_and(|pattern| pattern.matches(output));
        let overlaps = |output: &str| is_within(output, &path) || is_within(&path, output) || matches(output);
        let written = outputs.0.lock().unwrap_or_else(PoisonError::into_inner);
        written.iter().rfind(|(output, _)| overlaps(output)).map(|(_, schema)| Arc::clone(schema))
    }
}

/// Makes a local path absolute, and removes any final slash.
fn normalised(path: &str) -> String {
    let absolute = std::path::absolute(path).ok().filter(|_| !path.contains("://"));
    absolute.map_or(path.into(), |absolute| absolute.display().to_string()).trim_end_matches('/').to_owned()
}
