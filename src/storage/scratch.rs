//! A hidden folder in which an output is put together.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::folder::RunId;

const PREFIX: &str = ".phenosql-";
/// The scratch folders that this process has finished with, for [`Scratch::clear_again`].
static DROPPED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A scratch folder, which is removed when this is dropped. The output is written in its subfolder `new`.
///
/// It holds a locked file until then, which is how a later run tells it from a folder that was abandoned.
pub struct Scratch {
    pub path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// The path that [`Self::create`] will use, for plans that must name it before it exists.
    pub fn path_for(parent: &Path, run: RunId) -> PathBuf {
        parent.join(format!("{PREFIX}{run}"))
    }

    fn is_scratch_name(name: &str) -> bool {
        name.strip_prefix(PREFIX).and_then(RunId::parse).is_some()
    }

    /// Makes the scratch folder for `run`, and clears any that killed runs have left in `parent`.
    pub fn create(parent: &Path, run: RunId) -> io::Result<Self> {
        create_durably(parent)?;
        let _parent_lock = lock_folder(parent);
        let entries = fs::read_dir(parent)?.flatten();
        for entry in entries.filter(|entry| Self::is_scratch_name(&entry.file_name().to_string_lossy())) {
            // This fails for another user's folder, which is theirs to clear.
            drop(clear_if_abandoned(&entry.path()));
        }
        let path = Self::path_for(parent, run);
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(&path)?;
        let lock = File::create(path.join("lock"))?;
        // On a file system without locks this fails, and no folder there is ever taken to be abandoned.
        drop(lock.lock());
        fs::create_dir(path.join("new"))?;
        Ok(Self { path, _lock: lock })
    }

    /// Removes this process's scratch folders once more. The writers of a failed query can create the folder again
    /// before they stop, so call this when they have stopped.
    pub fn clear_again() {
        DROPPED.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(|path| drop(clear(&path)));
    }

    /// Where the output that is being replaced waits, on a file system that cannot swap two folders.
    pub(super) fn old(&self) -> PathBuf {
        self.path.join("old")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(clear(&self.path));
        DROPPED.lock().unwrap_or_else(PoisonError::into_inner).push(self.path.clone());
    }
}

/// Keeps other runs from changing `folder` until the result is dropped, on file systems that can lock a folder.
pub(super) fn lock_folder(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|handle| handle.lock().is_ok())
}

/// Creates `folder` and any missing parents, and syncs their entries to disk.
fn create_durably(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.iter().filter_map(|ancestor| ancestor.parent()).try_for_each(|parent| File::open(parent)?.sync_all())
}

fn clear_if_abandoned(scratch: &Path) -> io::Result<()> {
    match File::options().write(true).open(scratch.join("lock")).map(|lock| lock.try_lock()) {
        Ok(Err(TryLockError::WouldBlock | TryLockError::Error(_))) => Ok(()),
        _ => clear(scratch),
    }
}

/// Removes a scratch folder. If it holds an old output that nothing has replaced, that is first put back.
fn clear(scratch: &Path) -> io::Result<()> {
    for old in fs::read_dir(scratch.join("old")).into_iter().flatten() {
        let old = old?;
        if !scratch.with_file_name(old.file_name()).exists() {
            fs::rename(old.path(), scratch.with_file_name(old.file_name()))?;
        }
    }
    fs::remove_dir_all(scratch)
}
