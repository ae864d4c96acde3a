//! Refuses the folders of Delta Lake, Iceberg and Hudi. They keep deleted and replaced rows in their Parquet files, and only
//! their logs say which count.

use std::collections::BTreeSet;

use datafusion::common::exec_err;
use datafusion::error::Result;
use futures::{StreamExt, future};
use object_store::path::Path;

use super::files::DataFile;

/// A format's name, the folder of its log, and how a file in that folder ends.
const FORMATS: [(&str, &str, &[&str]); 3] = [
    ("a Delta Lake", "_delta_log", &[""]),
    ("an Iceberg", "metadata", &[".metadata.json", ".metadata.json.gz", "version-hint.text"]),
    ("a Hudi", ".hoodie", &["hoodie.properties"]),
];

/// `files` are those that `path` stands for. It may be a table's root, a folder above one, or a part of one.
pub async fn refuse(path: &str, files: &[DataFile]) -> Result<()> {
    let Some(DataFile { store, .. }) = files.first() else { return Ok(()) };
    for root in files.iter().flat_map(possible_roots).collect::<BTreeSet<_>>() {
        for (format, log, endings) in FORMATS {
            // A folder that is absent, or may not be listed, has no log.
            let entries = store.list(Some(&root.clone().join(log))).take_while(|entry| future::ready(entry.is_ok()));
            let is_log = |name: &str| endings.iter().any(|ending| name.ends_with(ending));
            if entries.any(|entry| future::ready(entry.is_ok_and(|entry| is_log(entry.location.as_ref())))).await {
                return exec_err!(
                    "'{path}' has files of {format} table (see {}/{log}), which still hold its deleted and replaced rows; \
                     export the table to plain Parquet with a tool that reads that format",
                    root.filename().unwrap_or_default()
                );
            }
        }
    }
    Ok(())
}

/// The folders that could be the root of a table that holds `file`. They are those from the file's up to the one that
/// was listed, and any above that which are reached through partitions or Iceberg's `data`.
fn possible_roots(file: &DataFile) -> Vec<Path> {
    let mut parts: Vec<_> = file.meta.location.parts().collect();
    let mut roots = Vec::new();
    let mut listed_levels = file.relative_path.len();
    let mut may_be_higher = listed_levels > 0;
    while may_be_higher && parts.pop().is_some() {
        listed_levels = listed_levels.saturating_sub(1);
        let name = parts.last().map_or("", |part| part.as_ref());
        roots.extend((!name.contains('=')).then(|| parts.iter().cloned().collect::<Path>()));
        may_be_higher =
            listed_levels > 0 || name.contains('=') || ["data", "_change_data", "_delta_log"].contains(&name);
    }
    roots
}
