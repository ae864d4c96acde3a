//! Makes `COPY` all or nothing.
//!
//! DataFusion publishes a valid but truncated file when the query fails, and appends to a folder. Here it writes into
//! a hidden folder beside the target, and the result is moved into place once it is whole and on disk.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use url::Url;

use super::{Failure, Input, Job, Result, fail};

#[derive(Clone, Debug)]
pub struct Staging {
    pub target: PathBuf,
    folder: PathBuf,
    /// In `folder`, under the target's name, whose extension tells DataFusion whether to write one file.
    staged: PathBuf,
    as_folder: bool,
}

impl Staging {
    /// `None` for a target that cannot be renamed over: a device, or an object in a remote store.
    pub fn of(target: &str) -> Result<Option<Self>, DataFusionError> {
        let path = match Url::parse(target) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().unwrap_or_default(),
            Ok(_) if target.contains("://") => return Ok(None),
            _ => PathBuf::from(target),
        };
        let path = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
        if path.exists() && !path.is_file() && !path.is_dir() {
            return Ok(None);
        }
        let folder = parent.join(format!(".phenosql-{:016x}", RandomState::new().hash_one(())));
        let as_folder = target.ends_with('/') || path.is_dir();
        Ok(Some(Self { target: parent.join(name), staged: folder.join(name), folder, as_folder }))
    }

    pub fn url(&self) -> Result<String, DataFusionError> {
        let url =
            if self.as_folder { Url::from_directory_path(&self.staged) } else { Url::from_file_path(&self.staged) };
        url.map(String::from).map_err(|()| plan_datafusion_err!("cannot write to {}", self.target.display()))
    }

    /// What the target's name promises. DataFusion would write plain text under it.
    pub fn compression(&self) -> Option<&'static str> {
        let codecs = [("gz", "gzip"), ("bz2", "bzip2"), ("xz", "xz"), ("zst", "zstd")];
        codecs
            .into_iter()
            .find(|&(extension, _)| self.target.extension() == Some(extension.as_ref()))
            .map(|(_, codec)| codec)
    }

    pub fn publish(&self, job: &Job) -> Result<()> {
        let target = self.target.display();
        if fs::read_dir(&self.target).is_ok_and(|mut entries| entries.next().is_some()) {
            fail!("the folder {target} is not empty, and adding to it would repeat rows; remove it, or write one file");
        }
        let cannot_write = |error| Failure::Invalid(format!("cannot write {target}: {error}"));
        fs::create_dir_all(&self.folder).map_err(cannot_write)?;
        let written = Input { name: "query", job, plan: &job.inputs[0] }.collect();
        let moved = written.and_then(|count| self.move_into_place().map(|()| count).map_err(cannot_write));
        // The outcome is settled, and a leftover hidden folder must not change it.
        drop(fs::remove_dir_all(&self.folder));
        job.send([moved?])
    }

    fn move_into_place(&self) -> io::Result<()> {
        if !self.staged.exists() {
            // DataFusion writes nothing to a folder when there are no rows.
            fs::create_dir(&self.staged)?;
        }
        sync_tree(&self.staged)?;
        if let Ok(old) = fs::metadata(&self.target) {
            fs::set_permissions(&self.staged, old.permissions())?;
        }
        fs::rename(&self.staged, &self.target)?;
        self.target.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
    }
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}
