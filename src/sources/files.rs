//! The files that a path stands for.
//!
//! DataFusion's own listing passes over subfolders without a word, which would lose a data set's shards.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{exec_datafusion_err, exec_err, plan_datafusion_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use futures::{AsyncRead, AsyncReadExt, TryStreamExt};
use glob::{MatchOptions, Pattern};
use object_store::{GetOptions, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use percent_encoding::percent_decode_str;
use url::Url;

use super::leftovers;
use crate::storage::{self, Location, NULL_PARTITION, Remote};

const GLOB: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct DataFile {
    /// The name by which messages refer to the file.
    pub name: String,
    /// The folders between the listed path and the file, and then the file's name.
    pub relative_path: Vec<String>,
    /// The names, in lower case, and the values of the `name=value` folders among those.
    pub partition: Vec<(String, Option<String>)>,
    pub url: ListingTableUrl,
    pub store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
}

/// Lists all the files of a folder or a glob, in order, whatever their format.
pub async fn list(session: &dyn Session, path: &str) -> Result<Vec<DataFile>> {
    let mut files = list_with_leftovers(session, path).await?;
    // A glob such as `_*.csv` or `*.old.csv` asks for such files.
    let asks_for_leftovers =
        path.rsplit('/').next().is_some_and(|name| leftovers::is_leftover(name) && name.contains('*'));
    files.retain(|file| asks_for_leftovers || !file.is_leftover());
    Ok(files)
}

pub async fn list_with_leftovers(session: &dyn Session, path: &str) -> Result<Vec<DataFile>> {
    let (store, found) = match Location::of(session.runtime_env(), path)? {
        Location::Local(local) => {
            let url = ListingTableUrl::parse("file:///")?;
            (session.runtime_env().object_store(url)?, local_files(&local)?)
        }
        Location::Remote(remote) => (Arc::clone(&remote.store), remote_files(&remote).await?),
    };
    let mut files = Vec::new();
    for ListedFile { name, relative_path, url, meta } in found {
        let folders = &relative_path[..relative_path.len().saturating_sub(1)];
        // Spark and Hive keep unfinished work and metadata under such names.
        let is_set_aside = |name: &String| name.starts_with('_') && !name.contains('=');
        if folders.iter().any(is_set_aside) {
            continue;
        }
        let partition = folders.iter().filter_map(|folder| partition_of(folder)).collect();
        let url = ListingTableUrl::try_new(url, None)?;
        let meta = if let Some(meta) = meta { meta } else { store.head(url.prefix()).await? };
        files.push(DataFile { name, relative_path, partition, url, store: Arc::clone(&store), meta });
    }
    Ok(files)
}

/// Chooses the files that are in one of the `wanted` formats. They must all have the same format and compression, since
/// `a.csv` beside `a.csv.gz` is the same rows twice.
pub async fn of_one_format(files: &[DataFile], wanted: &[Format]) -> Result<Option<(Format, Vec<DataFile>)>> {
    let mut chosen = None::<(Format, Vec<DataFile>)>;
    for file in files {
        let format = file.format().await?;
        match &mut chosen {
            _ if !wanted.contains(&format) => {}
            _ if file.meta.size == 0 && format == Format::Parquet => {
                return exec_err!("{} is an empty file", file.name);
            }
            None => chosen = Some((format, vec![file.clone()])),
            Some((chosen_format, files))
                if *chosen_format == format && files[0].compression() == file.compression() =>
            {
                files.push(file.clone());
            }
            Some((_, files)) => return exec_err!("{} and {} differ in format; use a glob", files[0].name, file.name),
        }
    }
    Ok(chosen)
}

/// Fails if one file is named as a copy of another in its folder, since their rows would count twice.
pub fn refuse_copies<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Result<()> {
    let named = files.into_iter().filter_map(|file| {
        let (name, folders) = file.relative_path.split_last()?;
        Some(((folders, name.to_lowercase()), file))
    });
    let named: Vec<_> = named.collect();
    let by_name: HashMap<_, _> = named.iter().cloned().collect();
    for ((folders, name), copy) in &named {
        if let Some(original) =
            leftovers::originals_of(name).into_iter().find_map(|name| by_name.get(&(*folders, name)))
        {
            return exec_err!(
                "{} looks like a copy of {}, so their rows would count twice; remove one, or rename it if both are data",
                copy.name,
                original.name
            );
        }
    }
    Ok(())
}

impl DataFile {
    /// Whether it was found in a folder under a name that marks metadata, an unfinished copy or a backup.
    pub fn is_leftover(&self) -> bool {
        self.relative_path.last().is_some_and(|name| leftovers::is_leftover(name))
    }

    /// A value that changes whenever the file is written.
    pub fn version(&self) -> (&str, &ObjectMeta) {
        (self.url.as_str(), &self.meta)
    }

    pub fn partition_value(&self, column: &str) -> Option<String> {
        self.partition.iter().find(|(name, _)| name.eq_ignore_ascii_case(column))?.1.clone()
    }

    /// Opens the file and decompresses it. Reads block, so they must be made on a thread that may block.
    pub async fn bytes(&self) -> Result<Box<dyn Read + Send>> {
        let unchanged = GetOptions { if_match: self.meta.e_tag.clone(), ..GetOptions::default() };
        match self.store.get_opts(&self.meta.location, unchanged).await?.payload {
            GetResultPayload::File(file, _) => self.compression().convert_read(file),
            GetResultPayload::Stream(stream) => {
                self.compression().convert_read(Blocking(stream.map_err(io::Error::other).into_async_read()))
            }
        }
    }

    fn compression(&self) -> FileCompressionType {
        storage::compression_of(&self.name).1.into()
    }

    async fn format(&self) -> Result<Format> {
        Ok(match storage::compression_of(&self.name).0.rsplit('.').next() {
            Some("parquet") => Format::Parquet,
            Some("csv" | "tsv") => Format::Csv,
            // Hive gives its shards no suffix.
            _ if self.meta.size >= 4 && self.store.get_range(&self.meta.location, 0..4).await? == "PAR1" => {
                Format::Parquet
            }
            _ => Format::Unknown,
        })
    }
}

/// Reads an asynchronous stream by waiting for it.
struct Blocking<R>(R);

impl<R: AsyncRead + Unpin> Read for Blocking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        futures::executor::block_on(self.0.read(buffer))
    }
}

struct ListedFile {
    name: String,
    relative_path: Vec<String>,
    url: Url,
    meta: Option<ObjectMeta>,
}

fn local_files(given: &Path) -> Result<Vec<ListedFile>> {
    let text = given.to_string_lossy();
    let (root, pattern) = match given {
        _ if given.is_file() => (given, Pattern::escape(&text)),
        _ if given.is_dir() => (given, format!("{}/**/*", Pattern::escape(&text))),
        _ => (given.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("")), text.to_string()),
    };
    let depth = root.iter().filter(|part| *part != ".").count();
    let mut found = Vec::new();
    for file in glob::glob_with(&pattern, GLOB).map_err(|error| plan_datafusion_err!("bad glob '{text}': {error}"))? {
        let file = file.map_err(|error| exec_datafusion_err!("{error}"))?;
        if file.is_file() {
            let relative_path =
                file.iter().filter(|part| *part != ".").skip(depth).map(|part| part.to_string_lossy().into());
            let name = file.display().to_string();
            let url =
                Url::from_file_path(file.canonicalize()?).map_err(|()| exec_datafusion_err!("cannot read {name}"))?;
            found.push(ListedFile { name, relative_path: relative_path.collect(), url, meta: None });
        }
    }
    Ok(found)
}

async fn remote_files(remote: &Remote) -> Result<Vec<ListedFile>> {
    let listed = |meta: ObjectMeta, relative_path| ListedFile {
        name: remote.name_of(&meta.location),
        relative_path,
        url: remote.url_of(&meta.location),
        meta: Some(meta),
    };
    let parts: Vec<_> = remote.key.as_ref().split('/').collect();
    let (root, pattern) =
        parts.split_at(parts.iter().position(|part| part.contains(['*', '?', '['])).unwrap_or(parts.len()));
    if pattern.is_empty() && !remote.key.as_ref().is_empty() {
        match remote.store.head(&remote.key).await {
            Err(object_store::Error::NotFound { .. }) | Ok(ObjectMeta { size: 0, .. }) => {}
            meta => return Ok(vec![listed(meta?, Vec::new())]),
        }
    }
    let root = object_store::path::Path::parse(root.join("/")).map_err(object_store::Error::from)?;
    let pattern = if pattern.is_empty() { "**/*".into() } else { pattern.join("/") };
    let pattern = Pattern::new(&pattern).map_err(|error| plan_datafusion_err!("bad glob '{pattern}': {error}"))?;
    let objects = storage::published(remote.store.as_ref(), &root).await?;
    // Hadoop marks each folder with an empty object of its name.
    let parents =
        objects.iter().flat_map(|meta| std::iter::successors(meta.location.parent(), |folder| folder.parent()));
    let folders: HashSet<_> = parents.collect();
    let matching =
        objects.into_iter().filter(|meta| meta.size > 0 || !folders.contains(&meta.location)).filter_map(|meta| {
            let relative_path: Vec<_> =
                meta.location.prefix_match(&root)?.map(|part| part.as_ref().to_owned()).collect();
            pattern.matches_with(&relative_path.join("/"), GLOB).then(|| listed(meta, relative_path))
        });
    Ok(matching.collect())
}

fn partition_of(folder: &str) -> Option<(String, Option<String>)> {
    let (name, value) = folder.split_once('=')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(name).to_lowercase(), (value != NULL_PARTITION).then(|| decode(value))))
}
