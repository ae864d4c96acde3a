//! Puts a finished output in place in an object store.
//!
//! The upload of one object is already atomic, but a folder cannot be renamed there. So a small object beside the
//! folder, its ledger, names the run whose files count, and one conditional write of that ledger replaces the folder.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::error::Result;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, WriteMultipart};
use url::Url;

use super::folder::{RunId, files_in, name_of};

const CHUNK_BYTES: usize = 16 << 20;
/// The most parts that S3 takes in one upload.
const MAX_CHUNKS: u64 = 10_000;

/// A file or a folder in an object store.
#[derive(Clone, Debug)]
pub struct Remote {
    pub store: Arc<dyn ObjectStore>,
    pub bucket: ObjectStoreUrl,
    pub key: Path,
}

impl Remote {
    /// The name of an object in this bucket, for messages.
    pub fn name_of(&self, key: &Path) -> String {
        format!("{}{key}", self.bucket)
    }

    pub fn url_of(&self, key: &Path) -> Url {
        let mut url: Url = AsRef::<Url>::as_ref(&self.bucket).clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(key.parts());
        }
        url
    }

    pub async fn put_file(&self, file: &std::path::Path) -> Result<()> {
        upload(self.store.as_ref(), file, &self.key).await
    }

    /// Fails if the folder holds anything but the output of earlier runs. Otherwise returns the files of those runs.
    pub async fn require_replaceable(&self) -> Result<Vec<ObjectMeta>> {
        if self.key.filename().is_none() {
            return Err(io::Error::other("a whole bucket cannot be replaced; write to a folder in it").into());
        }
        let has_ledger = Ledger::read(self.store.as_ref(), &self.key).await?.is_some();
        let objects: Vec<_> = self.store.list(Some(&self.key)).try_collect().await?;
        // Some servers list a folder as an empty object.
        match objects.iter().find(|object| object.size > 0 && (!has_ledger || run_of(object).is_none())) {
            None => Ok(objects.into_iter().filter(|object| run_of(object).is_some()).collect()),
            Some(foreign) => Err(io::Error::other(format!(
                "the folder has {}, which was not written with it; move that, or write elsewhere",
                foreign.location
            ))
            .into()),
        }
    }

    /// Replaces this folder with the local `folder`, whose files must be named for `run`.
    ///
    /// It claims the ledger, uploads the files, points the ledger at them, and then deletes those of earlier runs.
    pub async fn put_folder(&self, folder: &std::path::Path, run: RunId) -> Result<()> {
        let store = self.store.as_ref();
        let (published_ledger, version) = Ledger::read(store, &self.key).await?.unzip();
        let stale = self.require_replaceable().await?;
        // From here on, no run that began earlier can finish, so what those have uploaded is safe to delete.
        let claim = Ledger { writer: run, ..published_ledger.unwrap_or(Ledger { run, files: 0, writer: run }) };
        let claim = claim.write(store, &self.key, version.map_or(PutMode::Create, PutMode::Update)).await?;
        let mut files = files_in(folder)?;
        files.retain(|file| RunId::of_part(&name_of(file)).is_some());
        for file in &files {
            let relative_path = file.strip_prefix(folder).unwrap_or(file).display();
            upload(store, file, &Path::parse(format!("{}/{relative_path}", self.key)).map_err(Error::from)?).await?;
        }
        Ledger { run, files: files.len(), writer: run }.write(store, &self.key, PutMode::Update(claim)).await?;
        for object in stale {
            match store.delete(&object.location).await {
                Err(Error::NotFound { .. }) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

/// Lists the objects beneath `root` in order, leaving out those of runs that are unfinished or have been replaced.
pub async fn published(store: &dyn ObjectStore, root: &Path) -> Result<Vec<ObjectMeta>> {
    let mut objects: Vec<_> = store.list(Some(root)).try_collect().await?;
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    let mut ledgers = HashMap::<Path, Option<Ledger>>::new();
    let mut published = Vec::new();
    for object in objects {
        let mut is_published = true;
        if let Some(run) = run_of(&object) {
            let mut folders: Vec<_> = object.location.parts().collect();
            folders.pop();
            // A folder named `column=value` may be a partition of an output, or may be an output itself.
            while folders.pop_if(|last| last.as_ref().contains('=')).is_some() {
                let partition = object.location.parts().take(folders.len() + 1);
                is_published &= ledger_allows(store, &mut ledgers, partition, run).await?;
            }
            is_published &= ledger_allows(store, &mut ledgers, folders.into_iter(), run).await?;
        }
        published.extend(is_published.then_some(object));
    }
    // Another run may have replaced a folder between the listing and the reading of its ledger, so check the counts.
    for (folder, ledger) in ledgers.iter().filter_map(|(folder, ledger)| Some((folder, (*ledger)?))) {
        let is_current = |object: &&ObjectMeta| run_of(object) == Some(ledger.run);
        let folder_objects: Vec<_> = store.list(Some(folder)).try_collect().await?;
        let current: Vec<_> = folder_objects.iter().filter(is_current).collect();
        let expected_count = current.iter().filter(|object| object.location.prefix_matches(root)).count();
        let listed = published.iter().filter(is_current).filter(|object| object.location.prefix_matches(folder));
        if current.len() != ledger.files || listed.count() != expected_count {
            return Err(io::Error::other(format!("{folder} lacks some of its files, or was just replaced")).into());
        }
    }
    Ok(published)
}

/// Whether `folder` has no ledger, or has one that publishes `run`. `ledgers` caches those that have been read.
async fn ledger_allows<'a>(
    store: &dyn ObjectStore,
    ledgers: &mut HashMap<Path, Option<Ledger>>,
    folder: impl Iterator<Item = object_store::path::PathPart<'a>>,
    run: RunId,
) -> Result<bool> {
    let folder: Path = folder.collect();
    if !ledgers.contains_key(&folder) {
        ledgers.insert(folder.clone(), Ledger::read(store, &folder).await?.map(|(ledger, _)| ledger));
    }
    Ok(ledgers[&folder].is_none_or(|ledger| ledger.run == run && ledger.files > 0))
}

fn run_of(object: &ObjectMeta) -> Option<RunId> {
    RunId::of_part(object.location.filename()?)
}

/// The hidden object beside a folder that says which run's files are its content.
#[derive(Clone, Copy, PartialEq)]
struct Ledger {
    run: RunId,
    /// How many files `run` wrote. It is zero until the folder's first run has finished.
    files: usize,
    /// The last run to begin. It makes each claim's bytes, and so its version, unlike any other's.
    writer: RunId,
}

impl Ledger {
    fn key(folder: &Path) -> Result<Path> {
        let (parent, name) = folder.as_ref().rsplit_once('/').unwrap_or(("", folder.as_ref()));
        Ok(Path::parse(format!("{parent}/.{name}.phenosql")).map_err(Error::from)?)
    }

    async fn read(store: &dyn ObjectStore, folder: &Path) -> Result<Option<(Self, UpdateVersion)>> {
        let key = Self::key(folder)?;
        let object = match store.get(&key).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            object => object?,
        };
        let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
        let parse = |text: &str| match text.split(' ').collect::<Vec<_>>()[..] {
            [run, files, writer] => {
                Some(Self { run: RunId::parse(run)?, files: files.parse().ok()?, writer: RunId::parse(writer)? })
            }
            _ => None,
        };
        let ledger = parse(&String::from_utf8_lossy(&object.bytes().await?));
        Ok(Some((ledger.ok_or_else(|| io::Error::other(format!("{key} is damaged")))?, version)))
    }

    /// Writes the ledger on the condition in `mode`, and fails if another run has written it first.
    async fn write(self, store: &dyn ObjectStore, folder: &Path, mode: PutMode) -> Result<UpdateVersion> {
        let text = format!("{} {} {}", self.run, self.files, self.writer);
        match store.put_opts(&Self::key(folder)?, text.into(), mode.into()).await {
            Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => match Self::read(store, folder).await? {
                // The write landed, its answer was lost, and it was the retry that was refused.
                Some((stored, version)) if stored == self => Ok(version),
                _ => Err(io::Error::other("another run is writing the same folder, and takes over").into()),
            },
            written => Ok(written?.into()),
        }
    }
}

/// Uploads a file, in parts if it is large.
async fn upload(store: &dyn ObjectStore, file: &std::path::Path, key: &Path) -> Result<()> {
    let mut file = File::open(file)?;
    let chunk_bytes = chunk_bytes(file.metadata()?.len());
    let mut next_chunk = || -> io::Result<_> {
        let mut chunk = Vec::new();
        (&mut file).take(chunk_bytes as u64).read_to_end(&mut chunk).map(|_| chunk)
    };
    let mut chunk = next_chunk()?;
    if chunk.len() < chunk_bytes {
        return Ok(store.put(key, chunk.into()).await.map(drop)?);
    }
    let mut parts = WriteMultipart::new_with_chunk_size(store.put_multipart(key).await?, chunk_bytes);
    while !chunk.is_empty() {
        parts.wait_for_capacity(4).await?;
        parts.put(chunk.into());
        chunk = next_chunk()?;
    }
    Ok(parts.finish().await.map(drop)?)
}

fn chunk_bytes(file_bytes: u64) -> usize {
    CHUNK_BYTES.max(file_bytes.div_ceil(MAX_CHUNKS) as usize)
}

#[test]
fn a_terabyte_is_uploaded_in_no_more_parts_than_s3_takes() {
    assert_eq!((1u64 << 40).div_ceil(chunk_bytes(1 << 40) as u64), 10_000);
    assert_eq!(chunk_bytes(1 << 30), 16 << 20);
}

#[tokio::test]
async fn the_retry_of_a_write_that_had_landed_is_not_another_runs() {
    let store = object_store::memory::InMemory::new();
    let folder = Path::from("scores");
    let [ours, theirs] = [RunId::random(), RunId::random()].map(|run| Ledger { run, files: 0, writer: run });
    let version = ours.write(&store, &folder, PutMode::Create).await.unwrap();
    assert_eq!(ours.write(&store, &folder, PutMode::Create).await.unwrap(), version);
    assert!(theirs.write(&store, &folder, PutMode::Create).await.is_err());
}
