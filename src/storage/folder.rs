//! Tells the files that a job wrote in a folder from anything else there.
//!
//! They have the run's id in their names, and so has an empty hidden file beside them. A list of them would not do:
//! Polars refuses a folder that has any other file which is not empty.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

/// The folder name that Hive, Spark and DuckDB give to a partition whose value is null.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// Stands for it while writing, since DataFusion refuses that name.
pub const STAGED_NULL: &str = "__phenosql_null__";

const PART: &str = "phenosql-";
const MARK: &str = ".written-by-phenosql-";

/// One `COPY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run(u64);

impl Run {
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(()))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16).map(Self)
    }

    /// The run that gave a file this name.
    pub(super) fn of_part(name: &str) -> Option<Self> {
        let (stem, suffix) = name.strip_prefix(PART)?.split_once('.')?;
        let (run, number) = stem.split_once('-')?;
        let is_ours = ["parquet", "csv", "json", "arrow"].contains(&super::compression_of(suffix).0.as_str());
        Self::parse(run).filter(|_| is_ours && number.parse::<u32>().is_ok())
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Renames the files of a folder that `run` has just written.
pub fn mark_as_written_by(folder: &Path, run: Run) -> io::Result<()> {
    name_null_partitions(folder)?;
    for (number, file) in files_in(folder)?.iter().enumerate() {
        let name = name_of(file);
        let suffix = name.split_once('.').map_or("", |(_, suffix)| suffix);
        fs::rename(file, file.with_file_name(format!("{PART}{run}-{number}.{suffix}")))?;
    }
    fs::write(folder.join(format!("{MARK}{run}")), "")
}

fn name_null_partitions(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?.iter().filter(|own| own.path().is_dir()) {
        name_null_partitions(&entry.path())?;
        if let Some(column) = name_of(&entry.path()).strip_suffix(STAGED_NULL).filter(|own| own.ends_with('=')) {
            fs::rename(entry.path(), folder.join(format!("{column}{NULL_PARTITION}")))?;
        }
    }
    Ok(())
}

/// A file in `folder` that the run which wrote the folder did not write.
pub(super) fn foreign_file(folder: &Path) -> io::Result<Option<PathBuf>> {
    let is_ours = |file: &PathBuf| match (name_of(file), file.is_symlink()) {
        (_, true) => false,
        (name, _) if let Some(run) = Run::of_part(&name) => folder.join(format!("{MARK}{run}")).exists(),
        (name, _) => name.starts_with(MARK) && file.parent() == Some(folder),
    };
    Ok(files_in(folder)?.into_iter().find(|file| !is_ours(file)))
}

/// In order. Links are not followed.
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
