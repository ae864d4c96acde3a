//! The files that a path stands for.
//!
//! DataFusion's own listing passes over subfolders without a word, which would lose a data set's shards.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use glob::{MatchOptions, Pattern};
use url::Url;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv(FileCompressionType),
}

const SUFFIXES: [(&str, Format); 7] = [
    (".parquet", Format::Parquet),
    (".pq", Format::Parquet),
    (".csv", Format::Csv(FileCompressionType::UNCOMPRESSED)),
    (".csv.gz", Format::Csv(FileCompressionType::GZIP)),
    (".csv.bz2", Format::Csv(FileCompressionType::BZIP2)),
    (".csv.xz", Format::Csv(FileCompressionType::XZ)),
    (".csv.zst", Format::Csv(FileCompressionType::ZSTD)),
];

pub struct Files {
    pub format: Format,
    pub store: Arc<dyn ObjectStore>,
    pub objects: Vec<ObjectMeta>,
    /// Each file, or the one folder above `name=value` partitions, whose files end in `suffix`.
    pub urls: Vec<ListingTableUrl>,
    pub suffix: String,
    pub partition_columns: Vec<String>,
}

impl Files {
    pub async fn find(session: &dyn Session, path: &str) -> Result<Self> {
        let paths = list(path)?;
        let Some(first) = paths.first() else { return plan_err!("no Parquet or CSV file found at '{path}'") };
        let (suffix, format) = format_of(first).unwrap_or(("", Format::Parquet));
        if let Some(other) = paths.iter().find(|other| format_of(other).is_some_and(|(_, own)| own != format)) {
            return plan_err!("'{path}' mixes formats, as in {} and {}; use a glob", first.display(), other.display());
        }
        let mut urls = paths.iter().map(|file| url(file)).collect::<Result<Vec<_>>>()?;
        let store = session.runtime_env().object_store(&urls[0])?;
        let mut objects = Vec::new();
        for (file, url) in paths.iter().zip(&urls) {
            let object = store.head(url.prefix()).await?;
            if object.size == 0 {
                return plan_err!("{} is an empty file", file.display());
            }
            objects.push(object);
        }
        let partition_columns = partition_columns(Path::new(path), first);
        let partitioned = !partition_columns.is_empty();
        if partitioned {
            if paths.iter().any(|file| self::partition_columns(Path::new(path), file) != partition_columns) {
                return plan_err!("the files in '{path}' are not all partitioned by {}", partition_columns.join(", "));
            }
            urls = vec![url(Path::new(path))?];
        }
        Ok(Self {
            format,
            store,
            objects,
            urls,
            suffix: if partitioned { suffix } else { "" }.into(),
            partition_columns,
        })
    }
}

fn list(path: &str) -> Result<Vec<PathBuf>> {
    let given = Path::new(path);
    if given.is_file() {
        return Ok(vec![given.to_owned()]);
    }
    let pattern = if given.is_dir() { format!("{}/**/*", Pattern::escape(path)) } else { path.to_owned() };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let matches =
        glob::glob_with(&pattern, options).map_err(|error| plan_datafusion_err!("bad glob '{path}': {error}"))?;
    let mut files = matches.collect::<Result<Vec<_>, _>>().map_err(|error| plan_datafusion_err!("{error}"))?;
    files.retain(|file| file.is_file() && format_of(file).is_some());
    Ok(files)
}

fn format_of(file: &Path) -> Option<(&'static str, Format)> {
    let name = file.file_name()?.to_string_lossy().to_lowercase();
    SUFFIXES.into_iter().find(|(suffix, _)| name.ends_with(suffix))
}

fn url(path: &Path) -> Result<ListingTableUrl> {
    let whole = path.canonicalize()?;
    let url = if whole.is_dir() { Url::from_directory_path(&whole) } else { Url::from_file_path(&whole) };
    ListingTableUrl::try_new(url.map_err(|()| plan_datafusion_err!("cannot read {}", path.display()))?, None)
}

/// The names of the folders between `root` and `file`, if all are `name=value`.
fn partition_columns(root: &Path, file: &Path) -> Vec<String> {
    let root: PathBuf = root.components().filter(|part| *part != Component::CurDir).collect();
    let file: PathBuf = file.components().filter(|part| *part != Component::CurDir).collect();
    let folders = file.parent().and_then(|parent| parent.strip_prefix(root).ok()).into_iter().flatten();
    let names = folders.map(|folder| Some(folder.to_str()?.split_once('=')?.0.to_owned()));
    names.collect::<Option<_>>().unwrap_or_default()
}
