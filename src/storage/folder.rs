//! Tells the files that a `COPY` wrote in a folder from anything else there, so that replacing it deletes nothing else.
//!
//! Our files have the run's id in their names, and so does an empty, hidden marker file beside them. A manifest that
//! lists them would not do, because Polars refuses a folder that has any other file which is not empty.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::compression::compression_of;

/// The folder name that Hive, Spark and DuckDB give to a partition whose value is null.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// The name that stands for [`NULL_PARTITION`] while writing, since DataFusion refuses that one.
pub const STAGED_NULL: &str = "__phenosql_null__";

const PART_PREFIX: &str = "phenosql-";
const MARKER_PREFIX: &str = ".written-by-phenosql-";

/// The random id of one run of a `COPY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RunId(u64);

impl RunId {
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(()))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16).map(Self)
    }

    /// The run that wrote a file, if its name has our form, `phenosql-<run>-<number>.<format>`.
    pub(super) fn of_part(name: &str) -> Option<Self> {
        let (stem, suffix) = name.strip_prefix(PART_PREFIX)?.split_once('.')?;
        let (run, number) = stem.split_once('-')?;
        let is_known_format = ["parquet", "csv", "json", "arrow"].contains(&compression_of(suffix).0.as_str());
        Self::parse(run).filter(|_| is_known_format && number.parse::<u32>().is_ok())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Gives the files that `run` has just written to `folder` their final names, and adds the marker file.
pub fn mark_as_written_by(folder: &Path, run: RunId) -> io::Result<()> {
    name_null_partitions(folder)?;
    for (number, file) in files_in(folder)?.iter().enumerate() {
        let name = name_of(file);
        let suffix = name.split_once('.').map_or("", |(_, suffix)| suffix);
        fs::rename(file, file.with_file_name(format!("{PART_PREFIX}{run}-{number}.{suffix}")))?;
    }
    fs::write(folder.join(format!("{MARKER_PREFIX}{run}")), "")
}

/// Renames each partition folder beneath `folder` from [`STAGED_NULL`] to [`NULL_PARTITION`].
fn name_null_partitions(folder: &Path) -> io::Result<()> {
    // The folder is listed in full first, since renaming changes it.
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    for entry in entries.iter().filter(|entry| entry.path().is_dir()) {
        name_null_partitions(&entry.path())?;
        if let Some(column) = name_of(&entry.path()).strip_suffix(STAGED_NULL).filter(|prefix| prefix.ends_with('=')) {
            fs::rename(entry.path(), folder.join(format!("{column}{NULL_PARTITION}")))?;
        }
    }
    Ok(())
}

/// Finds a file in `folder` that was not written by the run which wrote the folder.
pub(super) fn foreign_file(folder: &Path) -> io::Result<Option<PathBuf>> {
    let is_ours = |file: &PathBuf| match (name_of(file), file.is_symlink()) {
        (_, true) => false,
        (name, _) if let Some(run) = RunId::of_part(&name) => folder.join(format!("{MARKER_PREFIX}{run}")).exists(),
        (name, _) => name.starts_with(MARKER_PREFIX) && file.parent() == Some(folder),
    };
    Ok(files_in(folder)?.into_iter().find(|file| !is_ours(file)))
}

/// Lists the files at any depth beneath `folder`, sorted by path. Links are not followed.
pub(super) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { files.extend(files_in(&entry.path())?) } else { files.push(entry.path()) }
    }
    files.sort();
    Ok(files)
}

pub(super) fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
