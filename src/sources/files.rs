//! The files that a path stands for.
//!
//! DataFusion's own listing passes over subfolders without a word, which would lose a data set's shards.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv(FileCompressionType),
}

const SUFFIXES: [(&str, Format); 6] = [
    (".parquet", Format::Parquet),
    (".csv", Format::Csv(FileCompressionType::UNCOMPRESSED)),
    (".csv.gz", Format::Csv(FileCompressionType::GZIP)),
    (".csv.bz2", Format::Csv(FileCompressionType::BZIP2)),
    (".csv.xz", Format::Csv(FileCompressionType::XZ)),
    (".csv.zst", Format::Csv(FileCompressionType::ZSTD)),
];

pub struct DataFile {
    pub path: PathBuf,
    pub format: Format,
    /// From the `name=value` folders above it.
    pub partition: Vec<(String, Option<String>)>,
}

/// At least one file, and all of one format.
pub fn find(path: &str) -> Result<Vec<DataFile>> {
    let given = Path::new(path);
    let (root, paths) = match given {
        _ if given.is_file() => (given, vec![given.to_owned()]),
        _ if given.is_dir() => (given, matching(&format!("{}/**/*", Pattern::escape(path)))?),
        _ => (given.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("")), matching(path)?),
    };
    let depth = root.iter().filter(|part| *part != ".").count();
    let mut files = Vec::new();
    for file in paths.into_iter().filter(|file| file.is_file()) {
        let below: Vec<_> =
            file.iter().filter(|part| *part != ".").skip(depth).map(|part| part.to_string_lossy()).collect();
        let folders = &below[..below.len().saturating_sub(1)];
        // Spark and Hive keep unfinished work and metadata under such names.
        let aside = |name: &str| name.starts_with('_') && !name.contains('=');
        if folders.iter().any(|name| aside(name)) || below.last().is_some_and(|name| name.ends_with("_metadata")) {
            continue;
        }
        let partition = folders.iter().filter_map(|folder| partition_value(folder)).collect();
        files.extend(format_of(&file)?.map(|format| DataFile { path: file.clone(), format, partition }));
    }
    let Some(first) = files.first() else { return plan_err!("no Parquet or CSV file found at '{path}'") };
    if let Some(other) = files.iter().find(|other| other.format != first.format) {
        return plan_err!(
            "'{path}' mixes formats, as in {} and {}; use a glob",
            first.path.display(),
            other.path.display()
        );
    }
    Ok(files)
}

fn matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let matches =
        glob::glob_with(pattern, options).map_err(|error| plan_datafusion_err!("bad glob '{pattern}': {error}"))?;
    matches.collect::<Result<_, _>>().map_err(|error| plan_datafusion_err!("{error}"))
}

fn format_of(file: &Path) -> Result<Option<Format>> {
    let name = file.to_string_lossy().to_lowercase();
    let named = SUFFIXES.into_iter().find(|(suffix, _)| name.ends_with(suffix)).map(|(_, format)| format);
    let mut start = Vec::new();
    File::open(file)?.take(4).read_to_end(&mut start)?;
    if named.is_some() && start.is_empty() {
        return plan_err!("{} is an empty file", file.display());
    }
    // Hive gives its shards no suffix.
    Ok(named.or((start == b"PAR1").then_some(Format::Parquet)))
}

fn partition_value(folder: &str) -> Option<(String, Option<String>)> {
    let (name, value) = folder.split_once('=')?;
    let value =
        (value != "__HIVE_DEFAULT_PARTITION__").then(|| percent_decode_str(value).decode_utf8_lossy().into_owned());
    Some((name.to_owned(), value))
}
